// Looks for the sum over keys of exp(score - largest score) / sum of those * value, where the
// scores come from a matmul through elementwise ops. It is found in the arithmetic, and not by the
// names of ops, so it does not matter how an exporter has written the softmax.
#include "compiler/builder/contractions.h"
#include "compiler/ir/rewriting.h"
#include "compiler/optimize/raise/raise.h"

namespace ingot {
namespace {

using enum Primitive;

/// The most maps that make a score of a product, or that make a mask.
constexpr int kMostSteps = 12;
/// In elements. A smaller mask of static size is cheaper to load than to compute for each head.
constexpr double kLargeMask = 1 << 20;

/// The map that computes an element, if it is elementwise.
ir::MapOp elementwiseProducerOf(const Access& access) {
  auto map = access.source.getDefiningOp<ir::MapOp>();
  return access.guards.empty() && Expression::of(access) && !ir::hasControl(map) ? map : nullptr;
}

llvm::SmallVector<Access> operandsOf(ir::MapOp map, const Access& element) {
  return llvm::map_to_vector(ir::loadsOf(map), [&](ir::LoadOp load) {
    return Access::of(load).at(element.indices).resolved();
  });
}

/// In a body: an element, with `operand` in the place of each load of its map.
Scalar recompute(Builder& builder, ir::MapOp map, const Access& element,
                 function_ref<Scalar(const Access&)> operand) {
  mlir::IRMapping loaded;
  for (auto [load, access] : llvm::zip(ir::loadsOf(map), operandsOf(map, element)))
    loaded.map(ir::LoadOp(load).getResult(), operand(access).value());
  return {builder, ir::inlineBody(builder.scalarOps(), map.getBody(), element.indices, loaded)[0]};
}

/// Accesses are written in the axes of the last matmul's result, and then the axis of the keys.
class Matcher {
 public:
  Matcher(Builder& builder, ir::ContractOp last)
      : builder_(builder),
        last_(last),
        shape_(ir::shapeOf(last)),
        keys_(last.getReduction()[0]),
        key_(Dim::axis(shape_.size(), keys_)) {}

  bool match(const Access& weights, const Access& value) {
    value_ = value;
    const std::optional<Access> score = scoreBehind(weights);
    if (!score || !findProduct(*score, kMostSteps)) return false;
    score_ = *score;
    auto first = product_.source.getDefiningOp<ir::ContractOp>();
    depth_ = product(first.getReduction());
    Indices at = product_.indices;
    at.append(delinearize(Dim::axis(shape_.size() + 1, depth_), first.getReduction()));
    query_ = Access{first.getLhs(), compose(first.getLhsIndices(), at)}.resolved();
    keyOperand_ = Access{first.getRhs(), compose(first.getRhsIndices(), at)}.resolved();
    if (query_.dependsOn(key_)) std::swap(query_, keyOperand_);
    return !query_.dependsOn(key_) && sortAxes(weights) && !escapes(first);
  }

  /// Layers with weights around a softmax are better off packed and quantized as other layers are.
  bool hasOnlyWeights(Constness& constness) const {
    return constness.isFixed(keyOperand_.source) && constness.isFixed(value_.source);
  }

  Tensor rewrite() {
    // `escapes` has been through every op of the pattern but the last.
    auto ops = llvm::to_vector(seen_);
    llvm::erase_if(ops, [&](mlir::Operation* op) {
      return mlir::isa<ir::ViewOp>(op) || op->getBlock() != last_->getBlock();
    });
    llvm::sort(ops, std::mem_fn(&mlir::Operation::isBeforeInBlock));
    ops.push_back(last_);
    builder_.setLocation(builder_.tensorOps().getFusedLoc(
        llvm::map_to_vector(ops, std::mem_fn(&mlir::Operation::getLoc))));

    const size_t rank = shape_.size();
    Shape batch;
    Indices old(rank + 2);
    for (const int64_t axis : ArrayRef(order_).drop_back(2)) {
      old[axis] = Dim::axis(batch.size(), shape_[axis]);
      batch.push_back(shape_[axis]);
    }
    // For a matrix whose rows and columns are these two of the old axes.
    const Shape sizes = join({shape_, {keys_, depth_}});
    auto axesFor = [&](size_t rows, size_t columns) {
      return with(with(old, rows, Dim::axis(batch.size(), sizes[rows])), columns,
                  Dim::axis(batch.size() + 1, sizes[columns]));
    };
    auto matrices = [&](const Access& access, size_t rows, size_t columns) {
      return access.at(axesFor(rows, columns))
          .view(builder_, join({batch, {sizes[rows], sizes[columns]}}));
    };
    const size_t queries = order_[rank - 2], features = order_[rank - 1];
    const AttentionOperands operands{matrices(query_, queries, rank + 1),
                                     matrices(keyOperand_, rank, rank + 1),
                                     matrices(value_, rank, features)};
    const Tensor result = attention(operands, {}, zeroed_, [&](Scalar product, ArrayRef<Dim>) {
      return scoreOf(score_.at(axesFor(queries, rank)), product);
    });
    Axes back(rank);
    for (auto [i, axis] : llvm::enumerate(order_)) back[axis] = static_cast<int64_t>(i);
    return transpose(result, back);
  }

 private:
  /// Notes that a map belongs to the pattern.
  Expression visit(const Expression& x) {
    members_.insert(x.defined().scalar.getParentRegion()->getParentOfType<ir::MapOp>());
    return x;
  }

  std::optional<Access> termOf(const Expression& x, Primitive primitive, double start) {
    auto movesWithKey = [&](const Dim& index) { return index.dependsOn(key_); };
    if (llvm::any_of(x.defined().axes, movesWithKey)) return std::nullopt;
    Shape extents;
    const auto term = visit(x).termOf(primitive, start, shape_.size(), extents);
    return term && extents == Shape{keys_} ? term->asLoad() : std::nullopt;
  }

  /// The x of `isNaN(x) ? 0 : x`, which PyTorch's exporter puts after a softmax.
  Expression beforeNaNsAreZeroed(const Expression& element) {
    const auto choice = element.operandsOf(Select);
    if (choice.empty() || choice[1].asLiteral() != 0) return element;
    const auto compared = choice[0].operandsOf(NotEqual);
    if (compared.empty() || !isSameElement(compared[0].asLoad(), choice[2].asLoad()) ||
        !isSameElement(compared[1].asLoad(), choice[2].asLoad()))
      return element;
    zeroed_ = ir::ZeroedRows::All;
    visit(element), visit(choice[0]);
    return choice[2];
  }

  /// The x and y of `x == special ? 0 : y`.
  std::optional<std::pair<Expression, Expression>> zeroedAt(const Expression& element,
                                                            double special) {
    const auto choice = element.operandsOf(Select);
    if (choice.empty() || choice[1].asLiteral() != 0) return std::nullopt;
    const auto compared = choice[0].operandsOf(Equal);
    if (compared.empty() || compared[1].asLiteral() != special) return std::nullopt;
    visit(element), visit(choice[0]);
    return std::pair(compared[0], choice[2]);
  }

  std::optional<Access> scoreBehind(const Access& weights) {
    const std::optional<Expression> element = Expression::of(weights);
    if (!element || !weights.guards.empty()) return std::nullopt;
    members_.insert(weights.source.getDefiningOp());
    const Expression share = visit(beforeNaNsAreZeroed(*element));
    auto parts = share.operandsOf(Div);
    // A softmax that gives zeros for a row with no key guards both its sum and its maximum.
    bool guardsRows = false;
    if (const auto factors = share.operandsOf(Mul); !factors.empty())
      for (const size_t side : {0, 1}) {
        const auto guarded = zeroedAt(factors[side], 0);
        const auto inverse = (guarded ? guarded->second : factors[side]).operandsOf(Div);
        if (inverse.empty() || inverse[0].asLiteral() != 1 ||
            (guarded && !isSameElement(guarded->first.asLoad(), inverse[1].asLoad())))
          continue;
        visit(factors[side]), parts = {factors[1 - side], inverse[1]};
        guardsRows = guarded.has_value();
      }
    if (parts.empty() || !isSameElement(termOf(parts[1], Add, 0), parts[0].asLoad()))
      return std::nullopt;

    auto exponent = visit(parts[0]).operandsOf(Exp);
    // As softmaxWeight writes it.
    if (const auto size = exponent.empty() ? exponent : exponent[0].operandsOf(Neg); !size.empty())
      exponent = size[0].operandsOf(Abs);
    const auto sides = exponent.empty() ? exponent : visit(exponent[0]).operandsOf(Sub);
    if (sides.empty()) return std::nullopt;
    Expression largest = sides[1];
    if (guardsRows) {
      const auto guarded = zeroedAt(largest, -INFINITY);
      if (!guarded || !isSameElement(guarded->first.asLoad(), guarded->second.asLoad()))
        return std::nullopt;
      largest = guarded->second;
      if (zeroed_ == ir::ZeroedRows::None) zeroed_ = ir::ZeroedRows::Masked;
    }
    largest = visit(largest).withoutMaxOfLowest();
    const std::optional<Access> score = sides[0].asLoad();
    return isSameElement(termOf(largest, Max, -INFINITY), score) ? score : std::nullopt;
  }

  /// Follows an element back to a matmul. Each map on the way has one operand that leads there.
  bool findProduct(const Access& element, int steps) {
    if (!element.guards.empty() || !element.dependsOn(key_) || --visitsLeft_ < 0) return false;
    if (element.source.getDefiningOp<ir::ContractOp>()) {
      product_ = element;
      return ir::elementOf(element.source) == ir::elementOf(last_);
    }
    ir::MapOp map = elementwiseProducerOf(element);
    if (!map || steps == 0) return false;
    const llvm::SmallVector<Access> operands = operandsOf(map, element);
    for (const Access& operand : operands) {
      if (!findProduct(operand, steps - 1)) continue;
      chain_.insert(map);
      return llvm::all_of(operands, [&](const Access& other) {
        return other.source == operand.source
                   ? other.guards.empty() && isSameElement(other, operand)
                   : other.source != product_.source &&
                         !chain_.contains(other.source.getDefiningOp());
      });
    }
    return false;
  }

  /// Puts the axes in the order batch, queries, features.
  bool sortAxes(const Access& weights) {
    const Indices axes = axesOf(shape_);
    std::optional<int64_t> queries, features;
    for (auto [i, axis] : llvm::enumerate(axes)) {
      if (axis == 0) continue;
      if (!weights.dependsOn(axis))
        features = i;
      else if (!keyOperand_.dependsOn(axis) && !value_.dependsOn(axis))
        queries = i;
    }
    if (!queries || !features) return false;
    for (const int64_t axis : axisRange(0, std::ssize(axes)))
      if (axis != queries && axis != features) order_.push_back(axis);
    order_.append({*queries, *features});
    return true;
  }

  /// Whether anything but the pattern uses what comes from `op`, which would then be computed
  /// twice.
  bool escapes(mlir::Operation* op) {
    if (op == last_ || !seen_.insert(op).second) return false;
    return llvm::any_of(op->getUsers(), [&](mlir::Operation* user) {
      if (mlir::isa<ir::LoadOp>(user)) user = user->getParentOfType<ir::MapOp>();
      const bool isOwn = user && (user == last_ || mlir::isa<ir::ViewOp>(user) ||
                                  members_.contains(user) || chain_.contains(user));
      return !isOwn || escapes(user);
    });
  }

  Scalar scoreOf(const Access& element, Scalar product) {
    if (element.source == product_.source) return product;
    auto map = element.source.getDefiningOp<ir::MapOp>();
    if (!chain_.contains(map)) return element.load(builder_);
    if (!scores_.contains(map)) {
      const Scalar score = recompute(
          builder_, map, element, [&](const Access& operand) { return scoreOf(operand, product); });
      scores_[map] = score;
    }
    return scores_[map];
  }

  Builder& builder_;
  ir::ContractOp last_;
  const Shape shape_;
  const Dim keys_, key_;
  Dim depth_;
  Access score_, product_, query_, keyOperand_, value_;
  ir::ZeroedRows zeroed_ = ir::ZeroedRows::None;
  Axes order_;
  /// Bounds the search among maps with several operands.
  int visitsLeft_ = 8 * kMostSteps;
  /// The maps of the softmax, and those between the first matmul and the scores.
  llvm::DenseSet<mlir::Operation*> members_, chain_, seen_;
  llvm::DenseMap<mlir::Operation*, Scalar> scores_;
};

/// Computes the elements of masks, which move with both the query and the key, where they are used.
class MaskAbsorber {
 public:
  MaskAbsorber(Builder& builder, ir::AttentionOp op)
      : builder_(builder), axes_(axesOf(ir::scoreShapeOf(op))) {}

  void absorb(ir::LoadOp load) {
    const Access access = Access::of(load).resolved();
    const ArrayRef<Dim> shape = ir::shapeOf(access.source);
    int steps = kMostSteps;
    if (!isSquare(access) || (isStatic(shape) && ir::estimateCount(shape) < kLargeMask) ||
        !comesFromSmallTensors(access, steps))
      return;
    builder_.scalarOps().setInsertionPoint(load);
    load.replaceAllUsesWith(compute(access).value());
  }

 private:
  bool isSquare(const Access& access) const {
    return access.dependsOn(axes_.back()) && access.dependsOn(axes_[axes_.size() - 2]);
  }

  bool comesFromSmallTensors(const Access& access, int& steps) const {
    if (!isSquare(access)) return true;
    ir::MapOp map = elementwiseProducerOf(access);
    return map && --steps >= 0 && llvm::all_of(operandsOf(map, access), [&](const Access& operand) {
             return comesFromSmallTensors(operand, steps);
           });
  }

  Scalar compute(const Access& access) {
    if (!isSquare(access)) return access.load(builder_);
    return recompute(builder_, elementwiseProducerOf(access), access,
                     [&](const Access& operand) { return compute(operand); });
  }

  Builder& builder_;
  const Indices axes_;
};

}  // namespace

void raiseAttention(Builder& builder, Constness& constness, ir::ContractOp product) {
  if (!isFloat(ir::elementOf(product)) || product.getReduction().size() != 1) return;
  const std::array operands = {
      Access{product.getLhs(), Indices(product.getLhsIndices())}.resolved(),
      Access{product.getRhs(), Indices(product.getRhsIndices())}.resolved()};
  for (const size_t side : {0, 1}) {
    Matcher matcher(builder, product);
    if (!matcher.match(operands[side], operands[1 - side]) || matcher.hasOnlyWeights(constness))
      continue;
    return product.replaceAllUsesWith(matcher.rewrite().value());
  }
}

void absorbMasks(Builder& builder, ir::AttentionOp op) {
  MaskAbsorber absorber(builder, op);
  for (ir::LoadOp load : ir::loadsOf(op)) absorber.absorb(load);
}

}  // namespace ingot

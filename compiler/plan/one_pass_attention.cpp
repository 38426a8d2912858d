// It looks for the sum over keys of exp(score - base) * share * value, where base and share are the
// same for all keys. Those two stay as the model computes them, from the largest score and the sum
// of the weights. So a row with every key hidden gives what it did, be that zeros or NaNs.
#include "compiler/plan/one_pass_attention.h"

#include "compiler/ir/rewriting.h"
#include "compiler/optimize/access.h"

namespace ingot {
namespace {

using enum Primitive;
using Accesses = llvm::SmallVector<Access, 2>;

/// Fewer rows fill no tile. Each tile of columns computes the scores anew, so they must be few.
constexpr double kFewestRows = 8, kMostColumns = 128;
/// How many ops may lie between a row's largest score or sum, and its base or share.
constexpr int kMostRowOps = 4;

/// The map that computes an element, if its body can be read without following indices in data.
ir::MapOp producerOf(const Access& access) {
  auto map = access.source.getDefiningOp<ir::MapOp>();
  return map && map.getNumResults() == 1 && access.guards.empty() &&
                 map.getBody().getOps<ir::LetOp>().empty()
             ? map
             : ir::MapOp();
}

/// What a body reads, if it yields `primitive` of loads and of its argument alone.
Accesses loadsUnder(mlir::Region& body, Primitive primitive) {
  auto apply = ir::yieldedBy(body)[0].getDefiningOp<ir::ApplyOp>();
  if (!apply || apply.getPrimitive() != primitive || !body.getOps<ir::LetOp>().empty()) return {};
  Accesses accesses;
  for (const mlir::Value input : apply.getInputs())
    if (auto load = input.getDefiningOp<ir::LoadOp>()) accesses.push_back(Access::of(load));
  const bool carries =
      body.getNumArguments() == 1 && llvm::is_contained(apply.getInputs(), body.getArgument(0));
  return accesses.size() + carries == apply.getInputs().size() &&
                 carries == (body.getNumArguments() > 0)
             ? accesses
             : Accesses();
}

/// The operands of an element that is `primitive` of other elements, and is read `uses` times.
Accesses operandsOf(const Access& element, Primitive primitive, unsigned uses) {
  ir::MapOp map = producerOf(element);
  if (!map || !element.source.hasNUses(uses)) return {};
  return llvm::map_to_vector<2>(loadsUnder(map.getBody(), primitive),
                                [&](const Access& operand) { return operand.at(element.indices); });
}

/// What a loop folds by `primitive` in its step `key`, at the point `at` of its map.
Accesses termsOf(ir::LoopOp loop, Primitive primitive, Indices at, const Dim& key) {
  const Dim variable = loop.getVariable();
  if (loop.getNumResults() != 1 || variable.asAtom()->extent() != key.asAtom()->extent()) return {};
  const Dim next = Dim::axis(at.size(), key.asAtom()->extent());
  at.push_back(key);
  Accesses terms = loadsUnder(loop.getBody(), primitive);
  for (Access& term : terms) {
    for (Dim& dim : llvm::concat<Dim>(term.indices, term.guards))
      dim = dim.substitute([&](const Atom& atom) {
        return atom.kind != Atom::Kind::Axis && atom.id == variable.asAtom()->id
                   ? std::optional(next)
                   : std::nullopt;
      });
    term = term.at(at);
  }
  return terms;
}

bool isSameElement(const Access& a, const Access& b) {
  return a.source == b.source && a.guards.empty() && b.guards.empty() &&
         recombine(a.position()) == recombine(b.position());
}

/// The x of `select(isNaN(x), 0, x)`, which PyTorch's exporter puts after a softmax.
std::optional<Access> beforeNaNsAreZeroed(const Access& element) {
  ir::MapOp map = producerOf(element);
  auto choice = map ? ir::yieldedBy(map.getBody())[0].getDefiningOp<ir::ApplyOp>() : nullptr;
  if (!choice || choice.getPrimitive() != Select || !map->hasOneUse()) return {};
  auto test = choice.getInputs()[0].getDefiningOp<ir::LoadOp>();
  auto zero = choice.getInputs()[1].getDefiningOp<ir::LiteralOp>();
  auto kept = choice.getInputs()[2].getDefiningOp<ir::LoadOp>();
  if (!test || !zero || zero.getBits() != 0 || !kept) return {};
  Access x = Access::of(kept).at(element.indices);
  const Accesses compared = operandsOf(Access::of(test).at(element.indices), NotEqual, 1);
  if (compared.empty() || !isSameElement(compared[0], x) || !isSameElement(compared[1], x))
    return {};
  return x;
}

/// In the axes of the product, and then `key`.
struct Attention {
  Dim key;
  Access score, base, weight, share, value;
  /// Mul or Div.
  Primitive sharing;
  bool zeroesNaNs;
};

std::optional<Attention> recognize(ir::MapOp product) {
  auto loop = ir::yieldedBy(product.getBody())[0].getDefiningOp<ir::LoopOp>();
  const Indices axes = axesOf(ir::shapeOf(product.getResult(0)));
  if (!loop || axes.empty() || ir::elementOf(product.getResult(0)) != ElementType::F32) return {};
  const Dim key = Dim::axis(axes.size(), loop.getVariable().asAtom()->extent());
  const Accesses factors = termsOf(loop, MulAdd, axes, key);
  if (factors.size() != 2 || factors[0].dependsOn(axes.back())) return {};
  const std::optional<Access> raw = beforeNaNsAreZeroed(factors[0]);
  for (const Primitive sharing : {Mul, Div}) {
    Accesses parts = operandsOf(raw.value_or(factors[0]), sharing, raw ? 2 : 1);
    if (parts.empty()) continue;
    if (sharing == Mul && parts[1].dependsOn(key)) std::swap(parts[0], parts[1]);
    const Accesses exponent = operandsOf(parts[0], Exp, 2);
    const Accesses sides = exponent.empty() ? exponent : operandsOf(exponent[0], Sub, 1);
    if (!sides.empty() && !parts[1].dependsOn(key) && !sides[1].dependsOn(key))
      return Attention{key,      sides[0],   sides[1], parts[0],
                       parts[1], factors[1], sharing,  raw.has_value()};
  }
  return {};
}

bool pays(const Attention& attention, ArrayRef<Dim> shape) {
  double rows = 1;
  for (auto [axis, size] : llvm::zip(axesOf(shape), shape))
    if (!attention.value.dependsOn(axis)) rows *= estimate(size);
  return rows >= kFewestRows && estimate(shape.back()) <= kMostColumns;
}

class Rewriter {
 public:
  Rewriter(Builder& builder, Attention attention) : builder_(builder), a_(std::move(attention)) {}

  /// Takes the place of `product`, if the base and the share do come from the scores.
  void rewrite(ir::MapOp product) {
    const Tensor result = builder_.generate(ir::shapeOf(product.getResult(0)),
                                            [&](ArrayRef<Dim> at) { return element(at); });
    if (found_ != 2) return;
    mlir::Operation* map = result.value().getDefiningOp();
    map->setAttr(ir::kContraction, builder_.tensorOps().getUnitAttr());
    product.getResult(0).replaceAllUsesWith(result.value());
  }

 private:
  Scalar element(ArrayRef<Dim> at) {
    const Scalar hidden = builder_.literal(ElementType::F32, -INFINITY);
    const Scalar zero = builder_.literal(ElementType::F32, 0);
    const Dim keys = a_.key.asAtom()->extent();
    const Scalars sums =
        builder_.loop(keys, {hidden, zero, zero}, [&](const Dim& key, ArrayRef<Scalar> sofar) {
          Indices all(at);
          all.push_back(key);
          const Scalar score = a_.score.at(all).load(builder_);
          const Scalar value = a_.value.at(all).load(builder_);
          const Scalar largest = builder_.apply(Max, ElementType::F32, {sofar[0], score});
          auto weigh = [&](Scalar x) {
            return select(abs(largest) < INFINITY, exp(x - largest), 0);
          };
          const Scalar earlier = sofar[1] * weigh(sofar[0]), weight = weigh(score);
          const Scalar total = earlier + weight, divisor = maximum(total, 1);
          return Scalars{largest, total,
                         mulAdd(weight / divisor, value, sofar[2] * (earlier / divisor))};
        });
    sums[0].value().getDefiningOp()->setAttr(kAttends, builder_.tensorOps().getUnitAttr());
    const Scalar rebase = exp(sums[0] - rowValue(a_.base, {Max, a_.score, sums[0]}));
    const Scalar total = sums[1] * rebase, share = rowValue(a_.share, {Add, a_.weight, total});
    auto shared = [&](Scalar x) {
      return builder_.apply(a_.sharing, ElementType::F32, {x, share});
    };
    Scalar mean = shared(total) * sums[2];
    // Weights of zero still make a NaN of a value that is not finite.
    if (a_.zeroesNaNs) mean = select(isNaN(shared(rebase)), abs(sums[2] * 0), mean);
    return provablyLess(0, keys) ? mean : select(builder_.index(keys) > 0, mean, zero);
  }

  /// A fold over the keys whose result is at hand.
  struct Known {
    Primitive primitive;
    Access term;
    Scalar result;
  };

  /// Computes an element in place, down to the known fold. Whatever else it needs is loaded.
  Scalar rowValue(const Access& access, const Known& known, int depth = 0) {
    ir::MapOp map = producerOf(access);
    if (!map || depth > kMostRowOps) return access.load(builder_);
    llvm::DenseMap<mlir::Value, Scalar> values;
    for (mlir::Operation& op : map.getBody().front().without_terminator()) {
      Scalars inputs;
      for (const mlir::Value operand : op.getOperands()) inputs.push_back(values.lookup(operand));
      Scalar result;
      if (auto load = mlir::dyn_cast<ir::LoadOp>(op)) {
        result = rowValue(Access::of(load).at(access.indices), known, depth + 1);
      } else if (auto literal = mlir::dyn_cast<ir::LiteralOp>(op)) {
        result = builder_.literalBits(ir::elementOf(literal), literal.getBits());
      } else if (auto apply = mlir::dyn_cast<ir::ApplyOp>(op)) {
        result = builder_.apply(apply.getPrimitive(), ir::elementOf(apply), inputs);
      } else if (auto loop = mlir::dyn_cast<ir::LoopOp>(op)) {
        const Accesses terms = termsOf(loop, known.primitive, access.indices, a_.key);
        if (terms.size() == 1 && isSameElement(terms[0], known.term)) {
          ++found_;
          result = builder_.apply(known.primitive, ElementType::F32, {inputs[0], known.result});
        }
      }
      if (!result) return access.load(builder_);
      values[op.getResult(0)] = result;
    }
    return values.lookup(ir::yieldedBy(map.getBody())[0]);
  }

  Builder& builder_;
  Attention a_;
  int found_ = 0;
};

/// Moves into the loop what computes the scores and nothing else, as far back as their matmul.
void takeInScores(ir::MapOp attention, ir::LoopOp loop) {
  auto scores = mlir::cast<ir::LoadOp>(loop.getBody().front().front());
  const double count = ir::estimateCount(ir::shapeOf(scores.getSource()));
  llvm::SmallVector<mlir::Location> sources = {attention.getLoc()};
  llvm::SmallVector<ir::LoadOp> pending = {scores};
  for (bool multiplied = false; !pending.empty();) {
    ir::LoadOp load = pending.pop_back_val();
    ir::MapOp map = producerOf(Access::of(load));
    if (!map || !map->hasOneUse() || map->getBlock() != attention->getBlock() ||
        map->hasAttr(ir::kPacking) || ir::estimateCount(ir::shapeOf(load.getSource())) < count ||
        (ir::hasControl(map) &&
         (!map->hasAttr(ir::kContraction) || std::exchange(multiplied, true))))
      continue;
    mlir::OpBuilder at(load);
    const mlir::Operation* before = load->getPrevNode();
    load.replaceAllUsesWith(ir::inlineBody(at, map.getBody(), load.getIndices())[0]);
    for (mlir::Operation* op = load->getPrevNode(); op != before; op = op->getPrevNode())
      if (auto next = mlir::dyn_cast<ir::LoadOp>(op)) pending.push_back(next);
    sources.insert(sources.begin(), map.getLoc());
    load.erase();
    map.erase();
  }
  attention->setLoc(mlir::OpBuilder(attention).getFusedLoc(sources));
}

}  // namespace

void attendInOnePass(ir::Program& program, bool always) {
  Builder builder(program);
  bool tried = false;
  ir::forEachHostBlock(program, [&](mlir::Block& block) {
    for (ir::MapOp map : llvm::to_vector(block.getOps<ir::MapOp>())) {
      std::optional<Attention> attention;
      if (map->hasAttr(ir::kContraction)) attention = recognize(map);
      if (!attention || !(always || pays(*attention, ir::shapeOf(map.getResult(0))))) continue;
      builder.tensorOps().setInsertionPoint(map);
      builder.setLocation(
          builder.tensorOps().getFusedLoc({attention->weight.source.getLoc(), map.getLoc()}));
      Rewriter(builder, std::move(*attention)).rewrite(map);
      tried = true;
    }
  });
  if (!tried) return;
  ir::removeDeadCode(program);
  llvm::SmallVector<ir::LoopOp> loops;
  program.module->walk([&](ir::LoopOp loop) {
    if (loop->hasAttr(kAttends)) loops.push_back(loop);
  });
  for (ir::LoopOp loop : loops) takeInScores(loop->getParentOfType<ir::MapOp>(), loop);
}

}  // namespace ingot

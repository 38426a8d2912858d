#include "compiler/optimize/products.h"

#include "compiler/builder/views.h"
#include "compiler/ir/rewriting.h"
#include "compiler/optimize/value_range.h"

namespace ingot {
namespace {

using enum ElementType;

/// Each block along K is a kernel to compile.
constexpr int64_t kMostBlocks = 8;
/// In terms. A block starts on a cache line of the rows.
constexpr int64_t kBlockAlignment = 16;

struct Dot {
  Primitive primitive;
  /// Of the rows, and of the weights.
  std::array<ElementType, 2> types;

  bool suits(Contraction& c, const Lowering& lowering) const {
    const Target& target = lowering.target;
    auto holds = [&](const Access& operand, ElementType type) {
      const ElementType own = ir::elementOf(operand.source);
      if (isFloat(type)) return own == F32 && lowering.roundsToBf16();
      return own == I32 && fits(rangeOfElements(operand), type);
    };
    const Dim terms = c.domain.back();
    return (mod(terms, productsIn(primitive)) == 0 ||
            (isInteger(types[0]) && c.columns().guards.empty())) &&
           llvm::all_of_zip(c.operands, types, holds) &&
           (primitive == Primitive::Dot4I8 ? takesDot4(target, rangeOfElements(c.columns()))
                                           : target.hasDot(primitive));
  }
};

/// The fastest first.
constexpr auto kDots = std::to_array<Dot>({{Primitive::Dot4I8, {U8, I8}},
                                           {Primitive::Dot2I16, {I16, I16}},
                                           {Primitive::Dot2Bf16, {BF16, BF16}}});

/// Lengthens the innermost loop to a multiple of `count`, by terms whose weights are 0.
void fillLastWord(Contraction& c, int64_t count) {
  const Dim terms = c.domain.back();
  Shape domain = c.domain;
  domain.back() = ceilDiv(terms, count) * count;
  const Dim inner = c.change(domain, axesOf(domain)).back();
  c.columns().guards.push_back(terms - 1 - inner);
  c.columns().fill = 0;
  Access& rows = c.rows();
  for (auto [index, size] : llvm::zip(rows.indices, ir::shapeOf(rows.source)))
    for (const Dim& edge : {index, size - 1 - index})
      if (edge.dependsOn(inner) && !provablyNonNegative(edge) &&
          !llvm::is_contained(rows.guards, edge))
        rows.guards.push_back(edge);
}

/// K blocking, for packed weights whose panels are too long for the cache. The sum is cut along its
/// longest axis, and each block adds to the one before.
Tensor sumInBlocks(const TiledSum& sum) {
  const Contraction& c = sum.c;
  Builder& builder = sum.builder;
  const ElementType type = ir::elementOf(c.operands[1].source);
  const int64_t panelBytes = sum.lowering.target.costs.panelBytes;
  if (panelBytes == 0 || !isStatic(c.reduction()) || !isFloat(type)) return {};
  const size_t axis =
      std::ranges::max_element(c.domain.begin() + c.rank, c.domain.end(), {}, &Dim::value) -
      c.domain.begin();
  const int64_t terms = c.domain[axis].value();
  const int64_t bytes = product(c.reduction()).value() * sum.width * byteSize(type);
  const int64_t blocks = std::clamp<int64_t>(llvm::divideCeil(bytes, panelBytes), 1, kMostBlocks);
  const int64_t length = llvm::alignTo(llvm::divideCeil(terms, blocks), kBlockAlignment);
  if (length >= terms) return {};
  Tensor total;
  for (int64_t first = 0; first < terms; first += length) {
    Contraction block = c;
    const Shape domain = with(c.domain, axis, std::min(length, terms - first));
    Indices old = axesOf(domain);
    old[axis] += first;
    block.change(domain, old);
    block.columns() = inPanels(builder, block, block.columns(), sum.width);
    const Tensor own = sumPlainly(builder, block, sum.width);
    auto add = [&](ArrayRef<Dim> at) { return own(at) + total(at); };
    total = total ? builder.generate(c.shape(), add) : own;
  }
  return total;
}

/// Both operands in words of two or four.
Tensor sumByDots(TiledSum sum) {
  Contraction& c = sum.c;
  // The terms of a word should be neighbours, even if padding then has to be copied in.
  Axes order = axisRange(0, std::ssize(c.domain));
  std::ranges::sort(order.begin() + c.rank, order.end(), {}, [&](int64_t i) {
    return std::pair(strideOf(c.rows().position(), c.axis(i)) == Dim(1), i);
  });
  c.permute(order);
  const Dot* dot =
      llvm::find_if(kDots, [&](const Dot& each) { return each.suits(c, sum.lowering); });
  if (dot == kDots.end()) return {};
  const ElementType type = ir::elementOf(c.rows().source);
  const int64_t count = productsIn(dot->primitive);
  c.rows() = narrowed(sum.lowering, c.rows(), dot->types[0]);
  if (mod(c.domain.back(), count) != 0) fillLastWord(c, count);
  c.rows() = withoutInnerGuards(sum.lowering, c, c.rows());
  c.split(sum.last(), count);
  const Access weights = sum.wordsOf(c.columns(), [&](const Indices& at) {
    return cast(sum.load(c.columns(), at), dot->types[1]);
  });
  return sumUpTo(sum.builder, c, sum.last(), type, [&](const Indices& at, Scalar total) {
    const Scalar row = sum.loadWord(c.rows(), at, count);
    return sum.accumulate(dot->primitive, row, sum.load(weights, at), total);
  });
}

}  // namespace

Scalar word(int64_t count, function_ref<Scalar(int64_t)> field) {
  const int64_t bits = bitWidth(I32) / count;
  Scalar whole;
  for (int64_t i = 0; i < count; ++i) {
    Scalar part = field(i);
    if (isFloat(part.type())) part = bitcast(part, U16);
    part = cast(cast(part, integerType(bits, false)), I32);
    whole = whole ? whole | (part << (i * bits)) : part;
  }
  return whole;
}

Scalar accumulate(Primitive product, Scalar lhs, Scalar rhs, Scalar total, int64_t panelWidth,
                  bool smallFactors) {
  Builder& builder = total.builder();
  return {builder,
          ir::AccumulateOp::create(builder.scalarOps(), builder.location(), total.value().getType(),
                                   lhs.value(), rhs.value(), total.value(), product, panelWidth,
                                   smallFactors, false)};
}

Scalars onlineSoftmax(Scalar score, Scalar value, ArrayRef<Scalar> sofar, ArrayRef<Dim> guards) {
  Builder& builder = score.builder();
  const mlir::Type type = score.value().getType();
  auto op = ir::OnlineSoftmaxOp::create(
      builder.scalarOps(), builder.location(), type, type, type, score.value(), value.value(),
      sofar[0].value(), sofar[1].value(), sofar[2].value(),
      llvm::filter_to_vector(guards, std::not_fn(provablyNonNegative)));
  return llvm::map_to_vector<2>(op.getResults(), [&](mlir::Value x) { return Scalar(builder, x); });
}

TiledSum::TiledSum(Lowering& within, Contraction contraction)
    : lowering(within),
      builder(within.builder),
      c(std::move(contraction)),
      width(panelWidth(within.target, c)) {}

Scalar TiledSum::loadWord(const Access& access, Indices at, int64_t count) {
  auto element = [&](int64_t i) { return access.at(with(at, at.size() - 1, at.back() + i)); };
  const Access first = element(0);
  const bool areNeighbours = llvm::all_of(llvm::seq<int64_t>(1, count), [&](int64_t i) {
    const Access other = element(i);
    return other.position() == first.position() + i && other.guards == first.guards;
  });
  if (areNeighbours) return first.load(builder, count);
  return word(count, [&](int64_t i) { return element(i).load(builder); });
}

Access TiledSum::wordsOf(const Access& access, function_ref<Scalar(Indices)> field) {
  return packed(tabulate(builder, c.domain, last(), access, [&](Indices at) {
    return word(c.domain.back().value(), [&](int64_t i) {
      at.back() = i;
      return field(at);
    });
  }));
}

Scalar TiledSum::accumulate(Primitive product, Scalar lhs, Scalar rhs, Scalar total) {
  const bool saturates = product == Primitive::Dot4I8 && !lowering.target.hasDot(product);
  return ingot::accumulate(product, lhs, rhs, total, width, saturates);
}

Scalar sumOver(const Contraction& c, size_t first, size_t end, Indices at, Scalar start,
               TiledSum::Step step) {
  auto inLoops = [&](ArrayRef<Dim> inner, ArrayRef<Scalar> total) {
    llvm::copy(inner, at.begin() + first);
    return Scalars{step(at, total[0])};
  };
  return start.builder().loops(ArrayRef(c.domain).slice(first, end - first), start, inLoops)[0];
}

Tensor sumUpTo(Builder& builder, const Contraction& c, size_t end, ElementType type,
               TiledSum::Step step) {
  return builder.generate(c.shape(), [&](ArrayRef<Dim> outer) {
    Indices at(outer);
    at.resize(c.domain.size());
    return sumOver(c, c.rank, end, at, builder.literal(type, 0), step);
  });
}

Scalar sumPlainlyAt(Builder& builder, const Contraction& c, int64_t panelWidth, ArrayRef<Dim> at) {
  const Scalar zero = builder.literal(ir::elementOf(c.operands[0].source), 0);
  return builder.loops(c.reduction(), zero, [&](ArrayRef<Dim> inner, ArrayRef<Scalar> total) {
    const Indices all = join({at, inner});
    const Scalar row = c.operands[0].at(all).load(builder);
    const Scalar column = c.operands[1].at(all).load(builder);
    const Scalar sum = accumulate(Primitive::MulAdd, row, column, total[0], panelWidth);
    sum.value().getDefiningOp<ir::AccumulateOp>().setFiniteRhs(c.hasFiniteWeights);
    return Scalars{sum};
  })[0];
}

Tensor sumPlainly(Builder& builder, const Contraction& c, int64_t panelWidth) {
  return builder.generate(
      c.shape(), [&](ArrayRef<Dim> at) { return sumPlainlyAt(builder, c, panelWidth, at); });
}

bool takesDot4(const Target& target, Interval weights) {
  if (target.hasDot(Primitive::Dot4I8)) return fits(weights, I8);
  return target.cpu && target.cpu->hasSaturatingDot4 && weights.low >= -ir::kSmallFactor &&
         weights.high <= ir::kSmallFactor;
}

Tensor sumInTiles(Lowering& lowering, Contraction c) {
  Builder& builder = lowering.builder;
  const Dim column = c.axis(c.rank - 1);
  const bool packs = packsColumns(lowering, c), fixed = lowering.isFixed(c.columns());
  if (!fixed) c.isUsed = hasRows(c);
  const TiledSum sum(lowering, c);
  if (c.rows().dependsOn(column)) {
    c.rows() = withColumnLast(lowering, c.rows(), column);
  } else {
    const bool packsWeights = packs && fixed && !c.reduction().empty();
    if (const Tensor result = packsWeights ? sumOverNarrowWeights(sum) : Tensor()) return result;
    if (packsWeights || (packs && hasNarrowIntegers(lowering.target, c)))
      if (const Tensor result = sumByDots(sum)) return result;
    c.rows() = withoutInnerGuards(lowering, c, c.rows());
    if (const Tensor result = packsWeights ? sumInBlocks({lowering, c}) : Tensor()) return result;
  }
  if (!packs) return sumPlainly(builder, c);
  c.columns() = inPanels(builder, c, c.columns(), sum.width);
  return sumPlainly(builder, c, sum.width);
}

}  // namespace ingot

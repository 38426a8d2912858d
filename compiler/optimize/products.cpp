#include "compiler/optimize/products.h"

#include "compiler/builder/views.h"
#include "compiler/ir/rewriting.h"
#include "compiler/optimize/value_range.h"

namespace ingot {
namespace {

using enum ElementType;

/// Each piece of a sum is a kernel to compile.
constexpr int64_t kMostPieces = 8;
/// A piece starts on a cache line of the rows.
constexpr int64_t kPieceAlignment = 16;

/// An i32 of `count` fields, with the first in its low bits.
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

struct Dot {
  Primitive primitive;
  /// Of the rows, and of the weights.
  std::array<ElementType, 2> types;

  bool suits(Contraction& c, const Capabilities& target) const {
    auto holds = [&](const Access& operand, ElementType type) {
      const ElementType own = ir::elementOf(operand.source);
      if (isFloat(type)) return own == F32 && target.bf16Products;
      return own == I32 && fits(rangeOfElements(operand), type);
    };
    const Dim terms = c.domain.back();
    return (mod(terms, productsIn(primitive)) == 0 ||
            (isInteger(types[0]) && terms.isConstant() && c.columns().guards.empty())) &&
           llvm::all_of_zip(c.operands, types, holds) &&
           (primitive == Primitive::DotQuads ? takesQuads(target, rangeOfElements(c.columns()))
                                             : target.has(primitive));
  }
};

/// The fastest first.
constexpr auto kDots = std::to_array<Dot>({{Primitive::DotQuads, {U8, I8}},
                                           {Primitive::DotPairs, {I16, I16}},
                                           {Primitive::DotBf16, {BF16, BF16}}});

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

/// For packed weights whose panels are too long for the cache. The sum is cut along its longest
/// axis, and each piece adds to the one before.
Tensor sumInPieces(const TiledSum& sum) {
  const Contraction& c = sum.c;
  Builder& builder = sum.builder;
  const ElementType type = ir::elementOf(c.operands[1].source);
  if (sum.target.panelBytes == 0 || !isStatic(c.reduction()) || (type != F32 && type != F64))
    return {};
  const size_t axis =
      std::ranges::max_element(c.domain.begin() + c.rank, c.domain.end(), {}, &Dim::value) -
      c.domain.begin();
  const int64_t terms = c.domain[axis].value();
  const int64_t bytes = product(c.reduction()).value() * sum.width * byteSize(type);
  const int64_t pieces =
      std::clamp<int64_t>(llvm::divideCeil(bytes, sum.target.panelBytes), 1, kMostPieces);
  const int64_t length = llvm::alignTo(llvm::divideCeil(terms, pieces), kPieceAlignment);
  if (length >= terms) return {};
  Tensor total;
  for (int64_t first = 0; first < terms; first += length) {
    Contraction piece = c;
    Shape domain = c.domain;
    domain[axis] = std::min(length, terms - first);
    Indices old = axesOf(domain);
    old[axis] += first;
    piece.change(domain, old);
    piece.columns() = inPanels(builder, piece, piece.columns(), sum.width);
    const Tensor own = sumPlainly(builder, piece);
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
  const Dot* dot = llvm::find_if(kDots, [&](const Dot& each) { return each.suits(c, sum.target); });
  if (dot == kDots.end()) return {};
  const ElementType type = ir::elementOf(c.rows().source);
  const int64_t count = productsIn(dot->primitive);
  c.rows() = narrowed(sum.builder, c.rows(), dot->types[0]);
  if (mod(c.domain.back(), count) != 0) fillLastWord(c, count);
  c.rows() = withoutInnerGuards(sum.builder, c, c.rows());
  c.split(sum.last(), count);
  const Access weights = sum.wordsOf(c.columns(), [&](const Indices& at) {
    return cast(sum.load(c.columns(), at), dot->types[1]);
  });
  return sumUpTo(sum.builder, c, sum.last(), type, [&](const Indices& at, Scalar total) {
    const Scalar row = sum.loadWord(c.rows(), at, count);
    return sum.dot(dot->primitive, row, sum.load(weights, at), total);
  });
}

}  // namespace

TiledSum::TiledSum(Builder& into, Contraction contraction, const Capabilities& capabilities)
    : builder(into),
      c(std::move(contraction)),
      target(capabilities),
      width(panelWidth(c.domain[c.rank - 1], target.lanes(ir::elementOf(c.rows().source)),
                       target.tileVectors)) {}

Scalar TiledSum::loadWord(const Access& access, Indices at, int64_t count) {
  const Dim first = at.back();
  return word(count, [&](int64_t i) {
    at.back() = first + i;
    return load(access, at);
  });
}

Access TiledSum::wordsOf(const Access& access, function_ref<Scalar(Indices)> field) {
  return packed(tabulate(builder, c.domain, last(), access, [&](Indices at) {
    return word(c.domain.back().value(), [&](int64_t i) {
      at.back() = i;
      return field(at);
    });
  }));
}

Scalar TiledSum::dot(Primitive primitive, Scalar a, Scalar b, Scalar total) {
  const Scalar sum = builder.apply(primitive, total.type(), {a, b, total});
  if (!target.has(primitive))
    sum.value().getDefiningOp()->setAttr(ir::kSmallFactors, builder.tensorOps().getUnitAttr());
  return sum;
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
  const Tensor result = builder.generate(c.shape(), [&](ArrayRef<Dim> outer) {
    Indices at(outer);
    at.resize(c.domain.size());
    return sumOver(c, c.rank, end, at, builder.literal(type, 0), step);
  });
  result.value().getDefiningOp()->setAttr(ir::kContraction, builder.tensorOps().getUnitAttr());
  return result;
}

Tensor sumPlainly(Builder& builder, const Contraction& c) {
  return sumUpTo(builder, c, c.domain.size(), ir::elementOf(c.operands[0].source),
                 [&](const Indices& at, Scalar total) {
                   const Scalar row = c.operands[0].at(at).load(builder);
                   return mulAdd(row, c.operands[1].at(at).load(builder), total);
                 });
}

bool takesQuads(const Capabilities& target, Interval weights) {
  if (target.has(Primitive::DotQuads)) return fits(weights, I8);
  return target.smallQuads && weights.low >= -ir::kSmallFactor && weights.high <= ir::kSmallFactor;
}

Tensor sumInTiles(Builder& builder, Contraction c, Constness& constness,
                  const Capabilities& target) {
  TiledSum sum(builder, c, target);
  const Dim column = c.axis(c.rank - 1);
  const bool fixed = constness.of(c.columns().source) != Settled::AtCall;
  const bool copies = isWorthCopying(c, c.columns());
  if (c.rows().dependsOn(column)) {
    c.rows() = withColumnLast(builder, c.rows(), column);
  } else {
    const bool packsWeights = fixed && copies && !c.reduction().empty();
    if (packsWeights) {
      if (const Tensor result = sumOverNarrowWeights(sum)) return result;
      if (const Tensor result = sumByDots(sum)) return result;
    }
    c.rows() = withoutInnerGuards(builder, c, c.rows());
    if (const Tensor result = packsWeights ? sumInPieces({builder, c, target}) : Tensor())
      return result;
  }
  const bool scattered = ir::estimateCount(c.reduction()) >= 256 &&
                         estimate(c.domain[c.rank - 1]) > static_cast<double>(sum.width) &&
                         c.reuseOf(c.columns()) >= 8 * kRowsToPack;
  if (copies && (fixed || scattered || !c.columns().isContiguous(column)))
    c.columns() = sum.packed(c.columns());
  return sumPlainly(builder, c);
}

}  // namespace ingot

#include "compiler/optimize/packing.h"

#include <numeric>

#include "compiler/builder/views.h"
#include "compiler/ir/rewriting.h"
#include "compiler/optimize/encoding.h"
#include "compiler/optimize/value_range.h"

namespace ingot {
namespace {

/// With fewer terms in each run, testing for padding costs more than a padded copy.
constexpr double kShortRun = 16;
/// How many times larger than its source a packed copy may be.
constexpr int64_t kMaxOverlap = 64;

Tensor markedCopy(Builder& builder, ArrayRef<Dim> shape, const Access& access) {
  const Tensor copy = builder.generate(shape, [&](ArrayRef<Dim>) { return access.load(builder); });
  copy.value().getDefiningOp<ir::MapOp>().setRole(ir::MapRole::Packing);
  return copy;
}

}  // namespace

Access tabulate(Builder& builder, ArrayRef<Dim> domain, size_t axes, ArrayRef<Access> inputs,
                function_ref<Scalar(Indices)> element) {
  Shape shape;
  Indices from(domain.size()), to;
  for (size_t i = 0; i < axes; ++i) {
    const Dim axis = Dim::axis(i, domain[i]);
    if (llvm::none_of(inputs, [&](const Access& input) { return input.dependsOn(axis); })) continue;
    from[i] = Dim::axis(shape.size(), domain[i]);
    shape.push_back(domain[i]);
    to.push_back(axis);
  }
  return {builder.generate(shape, [&](ArrayRef<Dim>) { return element(from); }).value(), to};
}

Access narrowed(Lowering& lowering, const Access& access, ElementType type) {
  Builder& builder = lowering.builder;
  Access result = beforeWidening(access);
  const Tensor wide(builder, result.source);
  if (wide.type() == type) return result;
  result.fill = encode(decode(result.fill, wide.type()), type);
  auto narrow = [&] {
    return builder.generate(wide.shape(), [&](ArrayRef<Dim> at) { return cast(wide(at), type); });
  };
  result.source =
      lowering.prepared(result.source, builder.tensorOps().getStringAttr(nameOf(type)), narrow)
          .value();
  return result;
}

/// A tile one vector wide has too few sums to keep the multipliers busy, so no panel is.
int64_t panelWidth(const Target& target, const Contraction& c) {
  const Dim& size = c.shape().back();
  const ElementType type = ir::elementOf(c.operands[0].source);
  const int64_t lanes = target.columnMultiple(type),
                tileVectors = target.panelColumns(type) / lanes;
  if (!size.isConstant()) return tileVectors * lanes;
  const int64_t needed = llvm::divideCeil(size.offset(), lanes);
  if (needed <= tileVectors) return size.offset() < lanes ? size.offset() : needed * lanes;
  const bool narrower = needed % tileVectors == 1 && needed % (tileVectors - 1) != 1;
  return (narrower && tileVectors > 2 ? tileVectors - 1 : tileVectors) * lanes;
}

bool isWorthCopying(const Contraction& c, const Access& access) {
  double count = 1;
  for (auto [i, size] : llvm::enumerate(c.domain))
    if (access.dependsOn(c.axis(i))) count *= estimate(size);
  return count <= kMaxOverlap * ir::estimateCount(ir::shapeOf(access.source));
}

Dim hasRows(const Contraction& c) {
  Dim all = 1;
  for (const Dim& size : c.sharersOf(c.operands[1])) all = min(all, max(size, 0));
  return all;
}

bool fallsIntoFewSets(const Contraction& c, const Access& access) {
  // Of a first-level cache with 64 sets of at least 8 lines.
  constexpr int64_t kSets = 64, kWays = 8, kLine = 64, kFewSets = 2;
  // Half of a small second-level cache.
  constexpr double kOuterBytes = 256 << 10;
  if (c.reduction().empty()) return false;
  const int64_t step =
      strideOf(access.position(), c.axis(c.domain.size() - 1)).value_or(0).constant().value_or(0) *
      byteSize(ir::elementOf(access.source));
  // Each line that is read keeps this many bytes of the cache from the others.
  const int64_t spacing = std::gcd(step, kSets * kLine);
  const int64_t sets = kSets * kLine / spacing;
  const double terms = ir::estimateCount(c.reduction());
  return std::abs(step) >= kLine &&
         ((sets <= kFewSets && terms > static_cast<double>(sets * kWays)) ||
          terms * static_cast<double>(spacing) > kOuterBytes);
}

bool hasNarrowIntegers(const Target& target, const Contraction& c) {
  using enum ElementType;
  const auto& [rows, columns] = c.operands;
  if (ir::elementOf(rows.source) != I32 || c.reduction().empty()) return false;
  const Interval a = rangeOfElements(rows), b = rangeOfElements(columns);
  return (target.hasDot(Primitive::Dot2I16) && fits(a, I16) && fits(b, I16)) ||
         (target.hasDot(Primitive::Dot4I8) && fits(a, U8) && fits(b, I8));
}

bool packsColumns(Lowering& lowering, const Contraction& c) {
  const Access& columns = c.operands[1];
  const Costs& costs = lowering.target.costs;
  const bool isScattered =
      (ir::estimateCount(c.reduction()) >= costs.termsToRepack || fallsIntoFewSets(c, columns)) &&
      estimate(c.shape().back()) > panelWidth(lowering.target, c) &&
      c.reuseOf(columns) >= costs.rowsToRepack;
  const bool makesWords =
      c.reuseOf(columns) >= costs.rowsToPack && hasNarrowIntegers(lowering.target, c);
  return isWorthCopying(c, columns) && (lowering.isFixed(columns) || isScattered || makesWords ||
                                        !c.loadsInVectors(columns, c.axis(c.rank - 1)));
}

Access inPanels(Builder& builder, const Contraction& c, const Access& access, int64_t width) {
  const size_t last = c.rank - 1;
  const Dim column = c.axis(last), size = c.domain[last];
  if (!access.dependsOn(column)) return access;
  Shape shape;
  Indices from(c.domain.size()), to;
  if (c.isUsed != 1) shape = {c.isUsed}, to = {0};
  for (size_t i = 0; i < c.domain.size(); ++i) {
    if (!access.dependsOn(c.axis(i))) continue;
    shape.push_back(i == last ? ceilDiv(size, width) : c.domain[i]);
    from[i] = Dim::axis(to.size(), shape.back());
    to.push_back(i == last ? floorDiv(column, width) : c.axis(i));
  }
  from[last] = from[last] * width + Dim::axis(shape.size(), width);
  shape.push_back(width);
  to.push_back(mod(column, width));
  // The guard is added after composing: `column` alone would count as in range.
  Access source = access.at(from);
  if (const Dim inside = size - 1 - from[last]; !provablyNonNegative(inside))
    source.guards.push_back(inside);
  return {markedCopy(builder, shape, source).value(), to};
}

Access inLoopOrder(Builder& builder, const Contraction& c, const Access& access) {
  if (!isWorthCopying(c, access)) return access;
  const Access copy = tabulate(builder, c.domain, c.domain.size(), access,
                               [&](const Indices& at) { return access.at(at).load(builder); });
  copy.source.getDefiningOp<ir::MapOp>().setRole(ir::MapRole::Packing);
  return copy;
}

bool hasIrregularWindows(const Contraction& c, const Access& access) {
  const Indices axes = axesOf(c.domain);
  for (const Dim& index : access.indices)
    for (const Term& term : index.terms()) {
      auto occurs = [&](const Dim& axis) { return toDim(term).dependsOn(axis); };
      if (countOperators(toDim(term)) > 0 &&
          llvm::any_of(ArrayRef(axes).take_front(c.rank), occurs) &&
          llvm::any_of(ArrayRef(axes).drop_front(c.rank), occurs))
        return true;
    }
  return false;
}

Tensor storedCopy(Tensor x) { return markedCopy(x.builder(), x.shape(), Access::whole(x.value())); }

Access withColumnLast(Lowering& lowering, Access access, const Dim& column) {
  Builder& builder = lowering.builder;
  const std::optional<size_t> sole = access.soleIndexOf(column);
  if (!sole || estimateStride(access.position(), column) <= 1) return access;
  auto copy = [&] {
    return storedCopy(moveAxis({builder, access.source}, static_cast<int64_t>(*sole), -1));
  };
  access.source =
      lowering.prepared(access.source, builder.tensorOps().getIndexAttr(*sole), copy).value();
  Dim* index = &access.indices[*sole];
  std::rotate(index, index + 1, access.indices.end());
  return access;
}

Access withRowFirst(Lowering& lowering, Access access, const Dim& row) {
  const std::optional<size_t> sole = access.soleIndexOf(row);
  if (!sole) return access;
  const Tensor source(lowering.builder, access.source);
  access.source = storedCopy(moveAxis(source, static_cast<int64_t>(*sole), 0)).value();
  Dim* index = &access.indices[*sole];
  std::rotate(access.indices.begin(), index, index + 1);
  return access;
}

Access withoutInnerGuards(Lowering& lowering, const Contraction& c, const Access& access) {
  const size_t inner = c.domain.size() - 1;
  if (inner < c.rank || c.domain[inner] == 1 ||
      c.reuseOf(access) < lowering.target.costs.rowsToPack)
    return access;
  if (estimate(c.domain[inner]) >= kShortRun && !access.isGuardedAlong(c.axis(inner)))
    return access;
  return withPaddingStored(lowering, access);
}

Access withPaddingStored(Lowering& lowering, const Access& access) {
  if (access.guards.empty() || countOperators(access.indices) > 0) return access;
  // Each index, being affine, gets an axis that spans its values, padding included.
  const ArrayRef<Dim> sizes = ir::shapeOf(access.source);
  Shape shape;
  Indices to, spans;
  for (auto [index, size] : llvm::zip(access.indices, sizes)) {
    Dim low = lowerBound(index), high = upperBound(index);
    // With equal margins, the phases of a transposed convolution share a copy.
    if (const Dim margin = max(-low, high + 1 - size); margin == 1 || margin == 2)
      low = -margin, high = size - 1 + margin;
    shape.push_back(high - low + 1);
    spans.push_back(Dim::axis(to.size(), shape.back()) + low);
    to.push_back(index - low);
  }
  auto isEdge = [&](const Dim& guard) {
    return llvm::any_of(llvm::zip(access.indices, sizes), [&](auto pair) {
      return guard == std::get<0>(pair) || guard == std::get<1>(pair) - 1 - std::get<0>(pair);
    });
  };
  if (!llvm::all_of(access.guards, isEdge)) return access;
  Access source{access.source, spans, {}, access.fill};
  for (auto [span, size, extent] : llvm::zip(spans, sizes, shape)) {
    source.guards.append({span, size - 1 - span});
    extent = max(extent, 0);
  }
  llvm::erase_if(source.guards, provablyNonNegative);
  mlir::OpBuilder& ops = lowering.builder.tensorOps();
  const mlir::Attribute recipe =
      ops.getArrayAttr({ops.getAttr<ir::DimsAttr>(shape), ops.getAttr<ir::DimsAttr>(spans),
                        ops.getI64IntegerAttr(static_cast<int64_t>(access.fill))});
  auto copy = [&] { return markedCopy(lowering.builder, shape, source); };
  return {lowering.prepared(access.source, recipe, copy).value(), to};
}

}  // namespace ingot

#include "compiler/import/torch/conventions.h"

#include "compiler/builder/elementwise.h"

namespace ingot::torch_import {
namespace {

using enum ElementType;

/// The processor converts to i32 or i64, and gives that type's lowest value for NaN and for what is
/// out of its range. Narrower types keep the low bits.
Scalar truncateToInteger(Scalar x, ElementType type) {
  x = cast(x, computeType(x.type()));
  // PyTorch takes u8 through i64 too, but an f32 beyond i32 has no low bits to keep.
  const bool isWide = bitWidth(type) == 64 || type == U32 || (type == U8 && x.type() == F64);
  const ElementType via = isWide ? I64 : I32;
  const Scalar whole = cast(select(x < (isWide ? 0x1p63 : 0x1p31), cast(x, via),
                                   x.builder().literalBits(via, lowestBits(via))),
                            type);
  return type == U64 ? select(x >= 0x1p63, select(x < 0x1p64, cast(x, U64), 0), whole) : whole;
}

}  // namespace

Scalar convert(Scalar x, ElementType type) {
  if (x.type() == type) return x;
  if (isInteger(type) && isFloat(realType(x.type()))) return truncateToInteger(real(x), type);
  if (!isNarrowFloat(type)) return cast(x, type);
  x = cast(x, F32);
  // This type has no infinity, and PyTorch saturates.
  if (type == F8E4M3FN) x = clamp(x, -largestFinite(type), largestFinite(type));
  return cast(x, type);
}

Tensor convert(Tensor x, ElementType type) {
  return x.type() == type ? x : map(x, [&](Scalar element) { return convert(element, type); });
}

Tensor atLeastVector(Tensor x) { return x.rank() == 0 ? unsqueeze(x, 0) : x; }

Tensor withRankOf(Tensor original, Tensor result) {
  return original.rank() == 0 ? reshape(result, {}) : result;
}

Tensor perChannel(Tensor values, int64_t rank) {
  Shape shape(std::max<int64_t>(rank - 1, 1), Dim(1));
  shape.front() = values.count();
  return reshape(values, shape);
}

Dim wrapPosition(const Dim& position, const Dim& size) {
  return position + lessThan(position, 0) * size;
}

Tensor asVector(Tensor x) { return reshape(x, x.count()); }

Tensor withRank(Tensor x, int64_t rank) {
  return unsqueeze(x, axisRange(0, std::max<int64_t>(rank - x.rank(), 0)));
}

Tensor atLeast3d(Tensor x) { return x.rank() < 3 ? unsqueeze(withRank(x, 2), 2) : x; }

Tensor inGroups(Tensor x, const Dim& groups) {
  Shape shape(x.shape());
  shape[x.axis(1)] = floorDiv(x.dim(1), groups);
  shape.insert(shape.begin() + 1, groups);
  return reshape(x, shape);
}

Tensor rolled(Tensor x, int64_t axis, const Dim& shift) {
  const Dim size = x.dim(axis), moved = mod(shift, max(size, 1));
  return concat({slice(x, axis, size - moved, moved), slice(x, axis, 0, size - moved)}, axis);
}

Tensor diagonalOf(Tensor x, const Dim& offset) {
  const Dim firstRow = max(-offset, 0), firstColumn = max(offset, 0);
  const Dim length = max(min(x.dim(-2) - firstRow, x.dim(-1) - firstColumn), 0);
  Shape shape(x.shape().drop_back());
  shape.back() = length;
  Indices at = axesOf(shape);
  const Dim position = at.pop_back_val();
  at.append({firstRow + position, firstColumn + position});
  return x.builder().view(x, shape, at);
}

Tensor identityMatrices(Builder& builder, ArrayRef<Dim> shape, ElementType type) {
  return builder.generate(shape, [&](ArrayRef<Dim> at) {
    return cast(eq(builder.index(at.back()), builder.index(at.drop_back().back())), type);
  });
}

}  // namespace ingot::torch_import

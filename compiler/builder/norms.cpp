#include "compiler/builder/norms.h"

#include "compiler/builder/elementwise.h"
#include "compiler/builder/reductions.h"

namespace ingot {
namespace {

using enum Reduction;
using Row = ArrayRef<Scalar>;

Tensor widen(Tensor x) { return cast(x, computeType(x.type())); }

Tensor countAlong(Tensor x, ArrayRef<int64_t> axes) {
  Dim count = 1;
  for (const int64_t axis : axes) count *= x.dim(axis);
  return cast(x.builder().fromDim(count), x.type());
}

/// For each row, the sum of `term` of an element and of the row's elements of `perRow`. The terms
/// are computed in the loop, so they are never stored.
Tensor sumOver(Tensor x, ArrayRef<int64_t> givenAxes, ArrayRef<Tensor> perRow,
               function_ref<Scalar(Scalar, Row)> term) {
  Builder& builder = x.builder();
  Axes axes = normalizeAxes(givenAxes, x.rank());
  llvm::sort(axes);
  Shape rows(x.shape()), extents;
  for (const int64_t axis : axes) extents.push_back(std::exchange(rows[axis], 1));
  return builder.generate(rows, [&](ArrayRef<Dim> row) {
    const Scalars own = llvm::map_to_vector<2>(perRow, [&](Tensor values) { return values(row); });
    const Scalar zero = builder.literal(x.type(), 0);
    return builder.loops(extents, zero, [&](ArrayRef<Dim> inner, ArrayRef<Scalar> sum) {
      Indices at(row);
      for (auto [axis, index] : llvm::zip(axes, inner)) at[axis] = index;
      return Scalars{sum[0] + term(x(at), own)};
    })[0];
  });
}

Scalar square(Scalar x) { return x * x; }

Tensor sumOfScaledSquares(Tensor x, ArrayRef<int64_t> axes, Tensor scale) {
  return sumOver(x, axes, scale, [](Scalar e, Row row) { return square(e * row[0]); });
}

/// A power of two near 1 / magnitude. Beside the root of `epsilon`, smaller magnitudes do not
/// count.
Tensor inversePowerOfTwo(Tensor magnitudes, double epsilon) {
  const ElementType type = magnitudes.type();
  // Scaled by this or by its inverse, every float has a square that is a normal number.
  const double most = type == ElementType::F32 ? 0x1p100 : 0x1p900;
  const double least = std::clamp(std::sqrt(std::abs(epsilon)), 1 / most, most);
  return map(magnitudes, [&](Scalar magnitude) {
    const Scalar bounded = select(magnitude < most, maximum(magnitude, least), most);
    const Scalar bits = bitcast(bounded, integerType(bitWidth(type), false));
    // Reflecting the exponent's bits about those of 1 negates the exponent.
    return bitcast(2 * encode(1, type) - (bits & encode(INFINITY, type)), type);
  });
}

/// The first element of each row, or zero for an empty one.
Tensor firstAlong(Tensor x, ArrayRef<int64_t> axes) {
  for (const int64_t axis : axes) x = slice(x, axis, 0, min(x.dim(axis), 1));
  auto hasOne = [&](int64_t axis) { return x.dim(axis) == 1; };
  return llvm::all_of(axes, hasOne) ? x : reduce(x, Sum, axes, true);
}

/// A view with the last `count` axes as two: equal blocks, and their elements. Null if those axes
/// fit in a core's cache, or have no such blocks.
Tensor inBlocks(Tensor x, size_t count) {
  constexpr int64_t kLongRow = 128 << 10, kLongestBlock = 16 << 10, kShortestBlock = 1 << 10;
  const int64_t length = product(x.shape().take_back(count)).constant().value_or(0);
  for (int64_t block = kLongestBlock; length >= kLongRow && block >= kShortestBlock; --block)
    if (length % block == 0)
      return reshape(x, join({x.shape().drop_back(count), {length / block, block}}));
  return {};
}

}  // namespace

Tensor scaleFor(Tensor x, ArrayRef<int64_t> axes, double epsilon) {
  // A sum bounds the elements at less cost than their maximum, and may overflow with no harm.
  return inversePowerOfTwo(sumOver(widen(x), axes, {}, [](Scalar e, Row) { return abs(e); }),
                           epsilon);
}

Tensor vectorNorm(Tensor x, double order, ArrayRef<int64_t> axes, bool keepAxes) {
  x = order == 2 && !isComplex(x.type()) ? widen(x) : map(widen(x), abs);
  if (std::isinf(order)) return reduce(x, order > 0 ? Max : Min, axes, keepAxes);
  if (order == 0) return reduce(cast(cast(x, ElementType::Bool), x.type()), Sum, axes, keepAxes);
  if (order == 1) return reduce(x, Sum, axes, keepAxes);
  Tensor norm;
  const Axes reduced = normalizeAxes(axes, x.rank());
  const bool isTrailing =
      llvm::all_of(reduced, [&](int64_t axis) { return axis + std::ssize(axes) >= x.rank(); });
  if (const Tensor blocks = order == 2 && isTrailing ? inBlocks(x, axes.size()) : Tensor()) {
    // Each block is still in the cache when it is read again to be scaled.
    const Tensor parts = vectorNorm(blocks, 2, {-1}, true);
    parts.value().getDefiningOp<ir::MapOp>().setRole(ir::MapRole::Packing);
    Shape shape(x.shape());
    for (const int64_t axis : reduced) shape[axis] = 1;
    norm = reshape(vectorNorm(parts, 2, {-2, -1}, false), shape);
  } else if (order == 2) {
    const Tensor scale = scaleFor(x, axes);
    norm = map(sumOfScaledSquares(x, axes, scale), sqrt) / scale;
  } else {
    // A high power of any ratio but 1 may leave the type's range, so the leading term is made 1.
    const Tensor unit = map(reduce(x, order > 0 ? Max : Min, axes, true), [](Scalar leading) {
      return select(isFinite(leading) & (leading > 0), leading, 1);
    });
    const Tensor powers = map(x / unit, [&](Scalar ratio) { return pow(ratio, order); });
    norm = map(reduce(powers, Sum, axes, true), [&](Scalar sum) { return pow(sum, 1 / order); }) *
           unit;
  }
  return keepAxes ? norm : squeeze(norm, axes);
}

Tensor Deviations::scaledVariance(double correction) const {
  return map(squares, count, [&](Scalar sum, Scalar n) {
    return sum / (correction == 0 ? n : maximum(n - correction, 0));
  });
}

Tensor Deviations::variance(double correction) const {
  return scaledVariance(correction) / scale / scale;
}

Tensor Deviations::standardDeviation(double correction) const {
  return map(scaledVariance(correction), sqrt) / scale;
}

Normalized Deviations::normalized() const {
  const Tensor inverse = map(scaledVariance(), scale, [&](Scalar variance, Scalar by) {
    return rsqrt(variance + by * epsilon * by);
  });
  return {scaled * inverse, mean, inverse * scale};
}

Deviations deviationsOf(Tensor x, ArrayRef<int64_t> axes, double epsilon) {
  x = widen(x);
  // The rounding of a mean would swamp the deviations of a row with a large offset. So a row that
  // lies close to its first element is measured from that one, by subtractions that are exact.
  const Tensor first = firstAlong(x, axes), count = countAlong(x, axes);
  const Tensor spread = sumOver(x, axes, first, [](Scalar e, Row row) { return abs(e - row[0]); });
  const Tensor origin = map(first, spread, count, [](Scalar x0, Scalar sum, Scalar n) {
    return select(sum < abs(x0) * (n * 0.5), x0, 0);
  });
  const Tensor scale = inversePowerOfTwo(spread, epsilon);
  auto shifted = [](Scalar e, Row row) { return (e - row[0]) * row[1]; };
  // The scale is a power of two, so the product is exact whether it is fused or not.
  auto deviation = [](Scalar e, Row row) { return mulAdd(e - row[0], row[1], -row[2]); };
  const Tensor centre = sumOver(x, axes, {origin, scale}, shifted) / count;
  const Tensor squares = sumOver(x, axes, {origin, scale, centre},
                                 [&](Scalar e, Row row) { return square(deviation(e, row)); });
  return {mapAll({x, origin, scale, centre},
                 [&](Row all) { return deviation(all[0], all.drop_front()); }),
          origin + centre / scale,
          scale,
          squares,
          count,
          epsilon};
}

Normalized normalize(Tensor x, ArrayRef<int64_t> axes, double epsilon, bool centre) {
  if (centre) return deviationsOf(x, axes, epsilon).normalized();
  x = widen(x);
  const Tensor scale = scaleFor(x, axes, epsilon), squares = sumOfScaledSquares(x, axes, scale);
  return Deviations{x * scale, {}, scale, squares, countAlong(x, axes), epsilon}.normalized();
}

}  // namespace ingot

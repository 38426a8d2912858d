// Both rest on the one-sided Jacobi method (Hestenes, 1958), which rotates pairs of vectors until
// all are orthogonal. A step rotates disjoint pairs, so it is a few ordinary parallel kernels.
#include "compiler/builder/spectra.h"

#include "compiler/builder/contractions.h"
#include "compiler/builder/elementwise.h"
#include "compiler/builder/indexing.h"
#include "compiler/builder/linear_algebra.h"
#include "compiler/builder/norms.h"
#include "compiler/builder/reductions.h"
#include "compiler/builder/sequences.h"

namespace ingot {
namespace {

using enum ElementType;

/// A sweep rotates each pair once. Convergence is quadratic, and usually takes under a dozen.
constexpr int64_t kMostSweeps = 60;

Tensor transposed(Tensor x) { return swapAxes(x, -1, -2); }
Tensor adjoint(Tensor x) { return map(transposed(x), conj); }
Tensor times(Tensor x, Tensor reals) { return x * cast(reals, x.type()); }
Scalar squared(Scalar x) { return real(x) * real(x) + imag(x) * imag(x); }
Tensor squaredLengths(Tensor rows) { return reduce(map(rows, squared), Reduction::Sum, {-1}); }

/// Matrices as [count, rows, columns], scaled by powers of two so that squares cannot overflow.
struct Batch {
  explicit Batch(Tensor a) : type(a.type()) {
    if (a.rank() < 2) fail("expected matrices, but got the shape {}", toString(a.shape()));
    if (!isFloat(realType(type))) fail("expected float matrices, not {}", nameOf(type));
    shape = Shape(a.shape().drop_back(2));
    a = cast(reshape(a, {product(shape), a.dim(-2), a.dim(-1)}), computeType(type));
    const Tensor sizes = map(a, [](Scalar x) { return maximum(abs(real(x)), abs(imag(x))); });
    scale = scaleFor(sizes, {1, 2});
    poison = reduce(sizes * 0, Reduction::Sum, {1, 2}, true);
    matrices = where(map(poison, isNaN), 0, times(a, scale));
  }

  Tensor vectors(Tensor x) const {
    return cast(reshape(x + cast(poison, x.type()), join({shape, x.shape().drop_front()})), type);
  }
  Tensor values(Tensor x) const {
    const Tensor restored = unsqueeze(x, {1}) / scale + poison;
    return cast(reshape(restored, join({shape, {x.dim(1)}})), realType(type));
  }

  ElementType type;
  Shape shape;
  /// `poison` is NaN for a matrix that is not finite, and otherwise 0.
  Tensor matrices, scale, poison;
};

/// Step s pairs row i with row (s - i) mod n, so n steps meet each pair once. Only the first
/// `length` columns decide the rotations. Also gives whether any pair was rotated.
std::pair<Tensor, Tensor> rotatePairs(Tensor rows, const Dim& length, Tensor step) {
  Builder& builder = rows.builder();
  const Dim count = rows.dim(1);
  const ElementType type = rows.type(), realPart = realType(type);
  const double epsilon = realPart == F64 ? 0x1p-52 : 0x1p-23;
  auto partnerOf = [&](const Dim& row) {
    const Scalar other = step({}) - builder.index(row);
    return builder.checkedIndex(select(other < 0, other + builder.index(count), other), count);
  };
  // Both rows of a pair work on it in one order, so that they agree on the rotation to the bit.
  const Tensors terms = builder.generateAll({rows.dim(0), count, length}, [&](ArrayRef<Dim> at) {
    const Dim partner = partnerOf(at[1]);
    const Scalar low = rows({at[0], min(at[1], partner), at[2]});
    const Scalar high = rows({at[0], max(at[1], partner), at[2]});
    return Scalars{squared(low), squared(high), conj(low) * high};
  });
  const Tensors sums =
      llvm::map_to_vector<2>(terms, [](Tensor each) { return reduce(each, Reduction::Sum, {2}); });
  const Tensors factors = builder.generateAll({rows.dim(0), count}, [&](ArrayRef<Dim> at) {
    const Scalar own = builder.index(at[1]), partner = builder.index(partnerOf(at[1]));
    const Scalar low = sums[0](at), high = sums[1](at), overlap = abs(sums[2](at));
    // A product of two vectors is no more exact than this. A vector so short is rounding noise.
    const Scalar noise = sqrt(cast(builder.index(length), realPart)) * (epsilon / 2);
    const Scalar rotates = ne(own, partner) &
                           (overlap > (noise + epsilon) * sqrt(low) * sqrt(high)) &
                           (minimum(low, high) > std::pow(epsilon, 4));
    const Scalar slope = (high - low) / (2 * overlap);
    const Scalar tangent = copySign(1 / (abs(slope) + hypot(slope, slope.like(1))), slope);
    const Scalar cosine = 1 / sqrt(1 + tangent * tangent);
    const Scalar sine = sums[2](at) * cast(tangent * cosine / overlap, type);
    return Scalars{cast(select(rotates, cosine, 1), type),
                   select(rotates, select(own < partner, -conj(sine), sine), 0), rotates};
  });
  const Tensor rotated = builder.generate(rows.shape(), [&](ArrayRef<Dim> at) {
    return factors[0](at.drop_back()) * rows(at) +
           factors[1](at.drop_back()) * rows({at[0], partnerOf(at[1]), at[2]});
  });
  return {rotated, reduce(factors[2], Reduction::Max, {0, 1})};
}

/// Finds a unitary q for which the rows of q @ rows are orthogonal. Gives that product, and q.
std::pair<Tensor, Tensor> orthogonalize(Tensor rows) {
  Builder& builder = rows.builder();
  const Dim count = rows.dim(1), length = rows.dim(2);
  const Tensor identity = builder.generate({rows.dim(0), count, count}, [&](ArrayRef<Dim> at) {
    return cast(eq(builder.index(at[1]), builder.index(at[2])), rows.type());
  });
  // The values are the rows, the steps so far, and the steps since a pair was last rotated.
  const Tensor steps = builder.fromDim(count), zero = builder.fromDim(0);
  const Tensor both = builder.whileLoop(
      {concat({rows, identity}, 2), zero, zero},
      [&](ArrayRef<Tensor> now) {
        return map(now[1], now[2], steps, [](Scalar done, Scalar idle, Scalar sweep) {
          return (idle < sweep) & (done < sweep * kMostSweeps);
        });
      },
      [&](ArrayRef<Tensor> now) {
        const Tensor step = map(now[1], steps, [](Scalar done, Scalar n) { return done % n; });
        const auto [rotated, hasChanged] = rotatePairs(now[0], length, step);
        return Tensors{rotated, now[1] + 1, where(hasChanged, 0, now[2] + 1)};
      })[0];
  // Rounded sines and cosines change a row's length a little in each step.
  const Tensor drift = unsqueeze(map(squaredLengths(slice(both, 2, length, count)), rsqrt), {2});
  const Tensor even = times(both, drift);
  return {slice(even, 2, 0, length), slice(even, 2, length, count)};
}

Tensor rowsAt(Tensor rows, Tensor order) {
  const Shape shape = {order.dim(0), order.dim(1), rows.dim(2)};
  return takeAlongAxis(rows, broadcastAlong(order, shape, {0, 1}), 1, OutOfRange::Fail);
}

/// `count` orthonormal columns, of which the first point along the given orthogonal ones, even
/// where those are zero.
Tensor basisAlong(Tensor columns, const Dim& count) {
  Builder& builder = columns.builder();
  const auto [packed, scales] = factorQR(columns);
  const Tensor zero = builder.full({}, columns.type(), 0);
  const Tensor wide = pad(packed, {{}, {}, {0, count - columns.dim(2)}}, zero);
  const Tensor basis = multiplyReflectors(wide, scales);
  return builder.generate(basis.shape(), [&](ArrayRef<Dim> at) {
    const Scalar diagonal = wide({at[0], min(at[2], wide.dim(1) - 1), at[2]});
    return select(real(diagonal) < 0, -basis(at), basis(at));
  });
}

}  // namespace

std::pair<Tensor, Tensor> hermitianEigen(Tensor a, bool lower) {
  Builder& builder = a.builder();
  if (a.rank() >= 2)
    a = assumeShape(a, with(a.shape(), a.rank() - 1, a.dim(-2)), "the sides of a square matrix");
  const Tensor stored = lower ? a : adjoint(a), mirrored = adjoint(stored);
  const Batch batch(builder.generate(a.shape(), [&](ArrayRef<Dim> at) {
    const Scalar row = builder.index(at[at.size() - 2]), column = builder.index(at.back());
    return select(eq(row, column), cast(real(stored(at)), a.type()),
                  select(row > column, stored(at), mirrored(at)));
  }));
  // Beyond the spectral radius, a shift makes the eigenvectors the singular vectors.
  const Tensor x = batch.matrices;
  const Tensor rowSums = reduce(map(x, [](Scalar each) { return abs(each); }), Reduction::Sum, {2});
  const Tensor shift =
      map(reduce(rowSums, Reduction::Max, {1}), reduce(squaredLengths(x), Reduction::Sum, {1}),
          [](Scalar sum, Scalar squares) { return minimum(sum, sqrt(squares)); });
  const Tensor shifted = builder.generate(x.shape(), [&](ArrayRef<Dim> at) {
    const Scalar isDiagonal = eq(builder.index(at[1]), builder.index(at[2]));
    return x(at) + cast(select(isDiagonal, shift(at[0]) * 1.125, 0), x.type());
  });
  const Tensor rows = orthogonalize(shifted).second;
  const Tensor quotients =
      reduce(map(matmul(rows, x) * map(rows, conj), real), Reduction::Sum, {2});
  const auto [values, order] = topK(quotients, x.dim(1), 1, false);
  return {batch.values(values), batch.vectors(adjoint(rowsAt(rows, order)))};
}

SingularFactors singularFactors(Tensor a, bool square) {
  if (a.rank() >= 2 && estimate(a.dim(-2)) < estimate(a.dim(-1))) {
    const SingularFactors turned = singularFactors(adjoint(a), square);
    return {adjoint(turned.adjointRight), turned.values, adjoint(turned.left)};
  }
  const Batch batch(a);
  const Dim rows = a.dim(-2), columns = a.dim(-1), rank = min(rows, columns);
  const auto [scaled, right] = orthogonalize(adjoint(batch.matrices));
  const auto [values, order] = topK(vectorNorm(scaled, 2, {2}, false), columns, 1, true);
  const Tensor largest = slice(order, 1, 0, rank);
  return {batch.vectors(basisAlong(adjoint(rowsAt(scaled, largest)), square ? rows : rank)),
          batch.values(slice(values, 1, 0, rank)),
          batch.vectors(rowsAt(right, square ? order : largest))};
}

}  // namespace ingot

// Fourier transforms as matmuls, so that they run in the tiles of every target. Each pass
// multiplies by the matrix of a small radix, and then by twiddle factors (Cooley and Tukey, with
// decimation in frequency). Complex numbers are held as [..., 2, length]: the real parts, then the
// imaginary.
#include <numbers>

#include "compiler/builder/contractions.h"
#include "compiler/builder/elementwise.h"
#include "compiler/optimize/decompose/decompose.h"

namespace ingot {
namespace {

using enum ElementType;

/// A pass takes 8 * radix operations for each element. Up to the first of these, that costs no more
/// than the pass's reads and writes. A prime beyond the second is slower than Bluestein's method.
constexpr int64_t kUsualRadix = 16, kLargestRadix = 127;
/// Bluestein's method pads to a power of one radix, with this many passes for any length.
constexpr int kPaddedPasses = 4;
/// That radix is found bit by bit. It serves for lengths up to 2^35.
constexpr int64_t kHighestRadixBit = 256;

/// Empty for a length that is dynamic or has a large prime factor.
Shape radicesOf(const Dim& length) {
  if (!length.isConstant()) return {};
  std::vector<int64_t> primes;
  int64_t rest = length.value();
  for (int64_t prime = 2; prime <= kLargestRadix; ++prime)
    for (; rest % prime == 0; rest /= prime) primes.push_back(prime);
  if (rest != 1) return {};
  // The fewest passes that will do, with radices as even as can be.
  for (size_t passes = 1;; ++passes) {
    std::vector<int64_t> radices(passes, 1);
    for (const int64_t prime : llvm::reverse(primes)) *std::ranges::min_element(radices) *= prime;
    if (llvm::all_of(radices,
                     [&](int64_t r) { return r <= kUsualRadix || llvm::is_contained(primes, r); }))
      return {radices.begin(), radices.end()};
  }
}

/// One part of exp(-2 pi i * steps / period), or of its conjugate. Quarter turns are exact.
Scalar rootOfUnity(Builder& builder, const Dim& steps, const Dim& period, const Dim& part,
                   bool inverse) {
  // The imaginary part is the real part a quarter turn later or earlier.
  const Scalar quarter = builder.index(period), whole = quarter * 4;
  const Scalar quarters =
      (builder.index(mod(steps, period)) * 4 + builder.index(part) * quarter * (inverse ? 3 : 1)) %
      whole;
  const Scalar beforeZero = quarter - minimum(quarters, whole - quarters);
  return sin(cast(beforeZero, F64) / cast(quarter, F64) * (std::numbers::pi / 2));
}

/// In a body: one part of the product of two complex numbers.
Scalar multiplied(Builder& builder, const Dim& part, function_ref<Scalar(const Dim&)> a,
                  function_ref<Scalar(const Dim&)> b) {
  const Scalar cross = a(1 - part) * b(1);
  return mulAdd(a(part), b(0), select(eq(builder.index(part), 0), -cross, cross));
}

/// The tables for transforms of one length.
class Plan {
 public:
  Plan(Builder& builder, Shape radices, ElementType type, bool inverse)
      : builder_(builder), radices_(std::move(radices)) {
    std::unordered_map<Dim, Tensor> matrices;
    for (auto [pass, radix] : llvm::enumerate(radices_)) {
      Tensor& matrix = matrices[radix];
      // As [part of the input, input, part of the result, result].
      if (!matrix)
        matrix = builder.generate({2, radix, 2, radix}, [&](ArrayRef<Dim> at) {
          const Scalar root =
              rootOfUnity(builder, at[1] * at[3], radix, mod(at[0] + at[2], 2), inverse);
          return cast(select(builder.index(at[0] - at[2]) > 0, -root, root), type);
        });
      matrices_.push_back(matrix);
      const Dim left = product(ArrayRef(radices_).drop_front(pass + 1));
      twiddles_.push_back(builder.generate({2, left, radix}, [&](ArrayRef<Dim> at) {
        return cast(rootOfUnity(builder, at[1] * at[2], left * radix, at[0], inverse), type);
      }));
    }
  }

  /// A pass takes the highest digit of the position, and appends the lowest digit of the frequency.
  /// So the digits end in reverse order.
  Tensor transform(Tensor x) const {
    const size_t rank = x.rank() - 2;
    const Shape batch(x.shape().take_front(rank));
    for (auto [pass, radix] : llvm::enumerate(radices_)) {
      const Dim done = product(ArrayRef(radices_).take_front(pass));
      const Dim rows = done * product(ArrayRef(radices_).drop_front(pass + 1));
      const Shape shape = join({batch, {2, rows, radix}}), domain = join({shape, {2, radix}});
      const Indices axes = axesOf(domain);
      const ArrayRef<Dim> line = ArrayRef(axes).take_front(rank),
                          own = ArrayRef(axes).drop_front(rank);
      Tensor sums =
          contract(domain, shape.size(), x, join({line, {own[3], own[4] * rows + own[1]}}),
                   matrices_[pass], {own[3], own[4], own[0], own[2]});
      if (pass + 1 < radices_.size())
        sums = builder_.generate(shape, [&](ArrayRef<Dim> at) {
          return multiplied(
              builder_, at[rank], [&](const Dim& part) { return sums(with(at, rank, part)); },
              [&](const Dim& part) {
                return twiddles_[pass]({part, floorDiv(at[rank + 1], done), at.back()});
              });
        });
      x = flatten(sums, rank + 1, rank + 3);
    }
    Axes order = axisRange(0, rank + 1 + radices_.size());
    std::reverse(order.begin() + rank + 1, order.end());
    return reshape(transpose(reshape(x, join({batch, {2}, radices_})), order), x.shape());
  }

 private:
  Builder& builder_;
  Shape radices_;
  Tensors matrices_, twiddles_;
};

/// The least whose power for kPaddedPasses reaches `length`.
Dim paddedRadix(Builder& builder, const Dim& length) {
  Dim below = 0;
  for (int64_t bit = kHighestRadixBit; bit > 0; bit /= 2) {
    const Dim tried = below + bit;
    below = builder.define("radix",
                           below + bit * lessThan(product(Shape(kPaddedPasses, tried)), length),
                           {0, 2 * kHighestRadixBit - 1}, {kUsualRadix});
  }
  const Dim radix = builder.define("radix", below + 1, {1, 2 * kHighestRadixBit}, {kUsualRadix});
  builder.require(product(Shape(kPaddedPasses, radix)) - length,
                  "a Fourier transform of this length can have at most 2^35 points");
  return radix;
}

/// The elementwise product of `x` and `y`, which has one line.
Tensor multiplyLines(Tensor x, Tensor y) {
  Builder& builder = x.builder();
  const size_t parts = x.rank() - 2;
  return builder.generate(x.shape(), [&](ArrayRef<Dim> at) {
    return multiplied(
        builder, at[parts], [&](const Dim& part) { return x(with(at, parts, part)); },
        [&](const Dim& part) { return y({part, at.back()}); });
  });
}

/// Bluestein's method writes a transform of any length as a convolution with a chirp. It is done in
/// f64, since its errors follow the whole padded line.
Tensor byBluestein(Tensor x, bool inverse) {
  Builder& builder = x.builder();
  const Dim n = x.dim(-1);
  const Shape radices(kPaddedPasses, paddedRadix(builder, 2 * n - 1));
  const Dim padded = product(radices);
  const Plan plan(builder, radices, F64, false);
  const Tensor chirp = builder.generate({2, n}, [&](ArrayRef<Dim> at) {
    return rootOfUnity(builder, at[1] * at[1], 2 * n, at[0], inverse);
  });
  auto conjugate = [&](Tensor z) {
    return builder.generate(z.shape(), [&](ArrayRef<Dim> at) {
      return select(eq(builder.index(at[at.size() - 2]), 0), z(at), -z(at));
    });
  };
  // `z`, cut or filled with zeros, at an index that follows from the position.
  auto resized = [&](Tensor z, const Dim& length, function_ref<Dim(const Dim&)> index) {
    const Shape shape = with(z.shape(), z.rank() - 1, length);
    Indices indices = axesOf(shape);
    indices.back() = index(indices.back());
    return builder.view(z, shape, indices, n - 1 - indices.back());
  };
  auto same = [](const Dim& i) { return i; };
  const Tensor filter = plan.transform(
      resized(conjugate(chirp), padded, [&](const Dim& i) { return min(i, padded - i); }));
  const Tensor spectrum = plan.transform(resized(multiplyLines(cast(x, F64), chirp), padded, same));
  // The inverse transform is the forward one between two conjugates.
  const Tensor sums = plan.transform(
      conjugate(multiplyLines(spectrum, filter / cast(builder.fromDim(padded), F64))));
  return multiplyLines(conjugate(resized(sums, n, same)), chirp);
}

}  // namespace

Tensors decompose(Builder& builder, ir::FftOp op) {
  const Tensor x(builder, op.getInput());
  const ArrayRef<Dim> batch = x.shape().drop_back();
  const Tensor parts = builder.generate(join({batch, {2, x.dim(-1)}}), [&](ArrayRef<Dim> at) {
    const Scalar z = x(join({at.take_front(batch.size()), at.back()}));
    return select(eq(builder.index(at[batch.size()]), 0), real(z), imag(z));
  });
  const Shape radices = radicesOf(x.dim(-1));
  const Tensor sums = radices.empty()
                          ? byBluestein(parts, op.getInverse())
                          : Plan(builder, radices, parts.type(), op.getInverse()).transform(parts);
  return {builder.generate(x.shape(), [&](ArrayRef<Dim> at) {
    auto part = [&](int64_t i) {
      return cast(sums(join({at.drop_back(), {i, at.back()}})), parts.type());
    };
    const Scalar first = part(0);
    return makeComplex(first, part(1));
  })};
}

}  // namespace ingot

// Fourier transforms by Stockham's method. Each pass takes the highest digit of the position, does
// transforms of that small length, multiplies by twiddle factors, and so gives the next higher
// digit of the frequency.
#include <numbers>

#include "compiler/builder/elementwise.h"
#include "compiler/builder/sequences.h"
#include "compiler/builder/views.h"
#include "compiler/optimize/decompose/decompose.h"

namespace ingot {
namespace {

using enum ElementType;

/// Up to the first of these, a small transform is written out. A prime beyond the second is slower
/// than Bluestein's method.
constexpr int64_t kUsualRadix = 16, kLargestRadix = 127;
/// Bluestein's method pads a dynamic length to a power of one radix, with this many passes.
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

/// `sum` + `z` * (`re` + i `im`). `sum` may be null.
Scalar addProduct(Scalar sum, Scalar z, Scalar re, Scalar im) {
  auto plus = [&](Scalar a, Scalar b, Scalar (*part)(Scalar)) {
    return sum ? mulAdd(a, b, part(sum)) : a * b;
  };
  const Scalar first = mulAdd(real(z), re, plus(imag(z), -im, real));
  return makeComplex(first, mulAdd(imag(z), re, plus(real(z), im, imag)));
}

Scalar times(Scalar z, Scalar w) {
  const Scalar re = real(w);
  return addProduct({}, z, re, imag(w));
}

/// In a body: the transform of a few complex numbers, written out.
Scalars butterfly(ArrayRef<Scalar> x, bool inverse) {
  const int64_t n = std::ssize(x);
  const Scalar zero = real(x[0]).like(0);
  auto angle = [&](int64_t steps) {
    return (inverse ? 2 : -2) * std::numbers::pi * static_cast<double>(steps % n) /
           static_cast<double>(n);
  };
  auto timesI = [](Scalar z) {
    const Scalar first = -imag(z);
    return makeComplex(first, real(z));
  };
  Scalars y(n, x[0]);
  if (n % 2 == 0) {
    std::array<Scalars, 2> halves;
    for (auto [i, z] : llvm::enumerate(x)) halves[i % 2].push_back(z);
    for (Scalars& half : halves) half = butterfly(half, inverse);
    for (int64_t k = 0; k < n / 2; ++k) {
      Scalar odd = halves[1][k];
      if (4 * k == n)
        odd = timesI(inverse ? odd : -odd);
      else if (k > 0)
        odd = addProduct({}, odd, zero.like(std::cos(angle(k))), zero.like(std::sin(angle(k))));
      y[k] = halves[0][k] + odd;
      y[k + n / 2] = halves[0][k] - odd;
    }
    return y;
  }
  // Elements that mirror each other share their cosines and their sines.
  Scalars sums, differences;
  for (int64_t j = 1; 2 * j < n; ++j) {
    sums.push_back(x[j] + x[n - j]);
    differences.push_back(x[j] - x[n - j]);
    y[0] = y[0] + sums.back();
  }
  auto addScaled = [](Scalar sum, Scalar z, double factor) {
    const Scalar first = mulAdd(real(z), factor, real(sum));
    return makeComplex(first, mulAdd(imag(z), factor, imag(sum)));
  };
  for (int64_t k = 1; 2 * k < n; ++k) {
    Scalar even = x[0], odd = makeComplex(zero, zero);
    for (int64_t j = 1; 2 * j < n; ++j) {
      even = addScaled(even, sums[j - 1], std::cos(angle(j * k)));
      odd = addScaled(odd, differences[j - 1], std::sin(angle(j * k)));
    }
    y[k] = even + timesI(odd);
    y[n - k] = even - timesI(odd);
  }
  return y;
}

/// The tables for transforms of one length.
class Plan {
 public:
  Plan(Builder& builder, ArrayRef<Dim> radices, ElementType type, bool inverse)
      : builder_(builder), inverse_(inverse) {
    auto roots = [&](const Dim& rows, const Dim& columns, const Dim& period) {
      return builder.generate({rows, columns}, [&](ArrayRef<Dim> at) {
        return cast(rootOfUnity(builder, at[0] * at[1], period, inverse), type);
      });
    };
    for (auto [i, radix] : llvm::enumerate(radices)) {
      Pass& pass = passes_.emplace_back(product(radices.take_front(i)), radix,
                                        product(radices.drop_front(i + 1)));
      pass.isLate = 2 * i >= radices.size();
      if (pass.left != 1) pass.twiddles = roots(radix, pass.left, radix * pass.left);
      if (!radix.isConstant() || radix.offset() > kUsualRadix)
        pass.matrix = roots(radix, radix, radix);
    }
  }

  /// Along the last axis.
  Tensor transform(Tensor x) const {
    const Shape shape(x.shape());
    const Dim lines = product(x.shape().drop_back());
    for (auto [i, pass] : llvm::enumerate(passes_)) {
      const Dim rest = pass.radix * pass.left;
      if (pass.isLate && !passes_[i - 1].isLate)
        x = transposed(reshape(x, {lines, pass.done, rest}));
      x = run(pass, reshape(x, pass.isLate ? Shape{lines, pass.radix, pass.left, pass.done}
                                           : Shape{lines, pass.done, pass.radix, pass.left}));
    }
    return reshape(x, shape);
  }

 private:
  /// An element has a frequency among `done`, and a position among `radix` * `left`. Vectors lie
  /// along the one that has more values, which is the frequency in a late pass.
  struct Pass {
    Dim done, radix, left;
    bool isLate = false;
    /// The matrix is for a radix that is not written out.
    Tensor twiddles = {}, matrix = {};
  };

  Tensor transposed(Tensor x) const {
    const Shape shape = {x.dim(0), x.dim(2), x.dim(1)};
    return builder_.nest(builder_.empty(shape, x.type()), shape,
                         [&](ArrayRef<Tensor> out, ArrayRef<Dim> at) {
                           out[0].store(at, x({at[0], at[2], at[1]}));
                         })[0];
  }

  Tensor run(const Pass& pass, Tensor x) const {
    const Dim &outer = pass.isLate ? pass.left : pass.done,
              &inner = pass.isLate ? pass.done : pass.left;
    const Shape shape = pass.isLate ? Shape{x.dim(0), outer, pass.radix, inner}
                                    : Shape{x.dim(0), pass.radix, outer, inner};
    // A point does one small transform, or with a matrix one of its results.
    const Shape domain = {x.dim(0), outer, pass.matrix ? pass.radix : 1, inner};
    auto body = [&](ArrayRef<Tensor> out, ArrayRef<Dim> at) {
      auto place = [&](const Dim& digit, bool isBeforeOuter) {
        return isBeforeOuter ? Indices{at[0], digit, at[1], at[3]}
                             : Indices{at[0], at[1], digit, at[3]};
      };
      auto load = [&](const Dim& j) { return x(place(j, pass.isLate)); };
      auto store = [&](const Dim& k, Scalar z) {
        if (pass.twiddles && k != 0) z = times(z, pass.twiddles({k, at[pass.isLate ? 1 : 3]}));
        out[0].store(place(k, !pass.isLate), z);
      };
      if (pass.matrix) return store(at[2], rowTimes(pass.matrix, at[2], load));
      const auto digits = llvm::seq<int64_t>(pass.radix.value());
      for (auto [k, z] : llvm::zip(digits, butterfly(llvm::map_to_vector(digits, load), inverse_)))
        store(k, z);
    };
    return builder_.nest(builder_.empty(shape, x.type()), domain, body)[0];
  }

  Scalar rowTimes(Tensor matrix, const Dim& row, function_ref<Scalar(const Dim&)> element) const {
    const Scalar zero = builder_.literal(realType(matrix.type()), 0);
    const Scalars parts =
        builder_.loop(matrix.dim(1), {zero, zero}, [&](const Dim& j, ArrayRef<Scalar> sum) {
          const Scalar root = matrix({row, j}), re = real(root), im = imag(root), z = element(j);
          const Scalar next = addProduct(makeComplex(sum[0], sum[1]), z, re, im);
          return Scalars{real(next), imag(next)};
        });
    return makeComplex(parts[0], parts[1]);
  }

  Builder& builder_;
  bool inverse_;
  std::vector<Pass> passes_;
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

/// Those of a length that is at least `least`, and not much more.
Shape paddedRadices(Builder& builder, const Dim& least) {
  if (!least.isConstant()) return Shape(kPaddedPasses, paddedRadix(builder, least));
  const auto step = static_cast<int64_t>(std::bit_ceil<uint64_t>(least.value()) / kUsualRadix);
  return radicesOf(ceilDiv(least, step) * step);
}

/// Bluestein's method writes a transform of any length as a convolution with a chirp. It is done in
/// f64, since its errors follow the whole padded line.
Tensor byBluestein(Tensor x, bool inverse) {
  Builder& builder = x.builder();
  const Dim n = x.dim(-1);
  const Shape radices = paddedRadices(builder, 2 * n - 1);
  const Dim padded = product(radices);
  const Plan plan(builder, radices, C128, false);
  const Tensor chirp = builder.generate(
      n, [&](ArrayRef<Dim> at) { return rootOfUnity(builder, at[0] * at[0], 2 * n, inverse); });
  // `z`, cut or filled with zeros, at an index that follows from the position.
  auto resized = [&](Tensor z, const Dim& length, function_ref<Dim(const Dim&)> index) {
    const Shape shape = with(z.shape(), z.rank() - 1, length);
    Indices indices = axesOf(shape);
    indices.back() = index(indices.back());
    return builder.view(z, shape, indices, n - 1 - indices.back());
  };
  auto same = [](const Dim& i) { return i; };
  const Tensor filter =
      map(plan.transform(
              resized(map(chirp, conj), padded, [&](auto& i) { return min(i, padded - i); })),
          [&](Scalar z) {
            const Scalar count = cast(builder.index(padded), F64), first = real(z) / count;
            return makeComplex(first, imag(z) / count);
          });
  const Tensor spectrum = plan.transform(resized(map(cast(x, C128), chirp, times), padded, same));
  // The inverse transform is the forward one between two conjugates.
  const Tensor sums = plan.transform(map(map(spectrum, filter, times), conj));
  return cast(map(map(resized(sums, n, same), conj), chirp, times), x.type());
}

}  // namespace

Tensors decompose(Builder& builder, ir::FftOp op) {
  const Tensor x(builder, op.getInput());
  const Shape radices = radicesOf(x.dim(-1));
  return {radices.empty() ? byBluestein(x, op.getInverse())
                          : Plan(builder, radices, x.type(), op.getInverse()).transform(x)};
}

}  // namespace ingot

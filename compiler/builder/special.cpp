#include "compiler/builder/special.h"

#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <numbers>

#include "compiler/builder/builder.h"

namespace ingot {
namespace {

using std::numbers::pi;
constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

/// B2, B4, ... With these, the asymptotic series below are exact in f64 from kShift on.
constexpr std::array kBernoulli{1.0 / 6,  -1.0 / 30,     1.0 / 42, -1.0 / 30,
                                5.0 / 66, -691.0 / 2730, 7.0 / 6,  -3617.0 / 510};
constexpr int kShift = 10;

void requireFloat(Scalar x) {
  if (!isFloat(x.type())) fail("this function needs real floats, not {}", nameOf(x.type()));
}

Scalar widen(Scalar x) {
  requireFloat(x);
  return cast(x, ElementType::F64);
}

Scalar isWhole(Scalar x) { return eq(x, floor(x)); }

/// The sum of B(2k) / divisor(2k) / x^2k over k >= 1.
Scalar bernoulliSeries(Scalar x, double (*divisor)(double)) {
  const Scalar step = 1 / (x * x);
  Scalar sum = x.like(0);
  for (size_t k = kBernoulli.size(); k > 0; --k)
    sum = (sum + kBernoulli.at(k - 1) / divisor(2 * static_cast<double>(k))) * step;
  return sum;
}

/// Stirling's series, once Γ(x + 1) = x Γ(x) has moved a small argument up.
Scalar lgammaOfPositive(Scalar x) {
  const Scalar small = x < kShift;
  Scalar skipped = x;
  for (int k = 1; k < kShift; ++k) skipped = skipped * (x + k);
  const Scalar y = select(small, x + kShift, x);
  const Scalar stirling = (y - 0.5) * (log(y) - 1) + (std::log(2 * pi) - 1) / 2 +
                          y * bernoulliSeries(y, [](double n) { return n * (n - 1); });
  return select(eq(x, 1) | eq(x, 2), 0, stirling - log(select(small, skipped, 1)));
}

Scalar digammaOfPositive(Scalar x) {
  const Scalar y = x + kShift;
  Scalar sum = log(y) - 0.5 / y - bernoulliSeries(y, [](double n) { return n; });
  for (int k = kShift - 1; k > 0; --k) sum = sum - 1 / (x + k);
  return sum - 1 / x;
}

/// The first terms as they are, and the rest by the Euler-Maclaurin formula.
Scalar zetaOfPositive(Scalar s, Scalar q) {
  constexpr int kTerms = 2 * kShift;
  Builder& builder = s.builder();
  const Scalar y = q + kTerms;
  Scalar term = pow(y, -s);
  Scalar tail = pow(y, 1 - s) / (s - 1) + term * 0.5;
  term = term * s / (y * 2);
  double n = 2;
  for (const double bernoulli : kBernoulli) {
    tail = tail + term * bernoulli;
    term = term * (s + (n - 1)) / y * (s + n) / (y * ((n + 1) * (n + 2)));
    n += 2;
  }
  return builder.loop(kTerms, tail, [&](const Dim& k, ArrayRef<Scalar> sum) -> Scalars {
    return {sum[0] + pow(q + cast(builder.index(kTerms - 1 - k), q.type()), -s)};
  })[0];
}

/// Up to 20 the power series, and beyond it the asymptotic one. Each has converged in 40 terms.
Scalar scaledBessel(int order, Scalar x) {
  Builder& builder = x.builder();
  const Scalar near = x <= 20;
  const Scalar one = x.like(1);
  const Scalar sum = builder.loop(40, {one, one}, [&](const Dim& i, ArrayRef<Scalar> state) {
    const Scalar k = cast(builder.index(i + 1), x.type());
    const Scalar odd = k * 2 - 1;
    const Scalar term = state[1] * select(near, x * x, odd * odd - 4 * order * order) /
                        (k * select(near, (k + order) * 4, x * 8));
    return Scalars{state[0] + term, term};
  })[0];
  return sum * select(near, exp(-x) * (order == 0 ? one : x * 0.5), 1 / sqrt(x * (2 * pi)));
}

/// Within 3 ULP, and cheap, because JAX draws normal numbers with it. As Giles showed, erfInv(x) /
/// x is smooth in w = -log(1 - x * x), and in the tails in sqrt(w). The polynomials interpolate it
/// at Chebyshev points: for w in [0, 5], and for sqrt(w) in [sqrt(5), 4].
Scalar erfInvOfF32(Scalar x) {
  constexpr std::array<std::pair<double, double>, 10> kCentreAndTail{{
      {-8.931926e-09, 0.00012924701},
      {2.3335968e-08, -0.00031992828},
      {4.6813136e-07, -7.605623e-05},
      {-3.4639852e-06, 0.0014972239},
      {-4.97242e-06, -0.0035878115},
      {0.00021834939, 0.0056826784},
      {-0.0012527264, -0.00763914},
      {-0.004177393, 0.009445744},
      {0.24664028, 1.001675},
      {1.5014094, 2.8329768},
  }};
  const Scalar w = -log((1 - x) * (1 + x));
  const Scalar central = w < 5;
  const Scalar t = select(central, w - 2.5, sqrt(w) - 3);
  Scalar ratio = x.like(0);
  for (const auto [centre, tail] : kCentreAndTail)
    ratio = mulAdd(ratio, t, select(central, centre, x.like(tail)));
  return select(eq(abs(x), 1), kInfinity, ratio) * x;
}

/// Of y >= 0. `rest` is 1 - y, whose digits y lacks when it is near 1.
Scalar erfInvOfF64(Scalar y, Scalar rest) {
  // Winitzki's estimate is within 0.4%, and each of Halley's steps triples the correct digits.
  constexpr double kShape = 0.147;
  const Scalar w = -log(rest * (1 + y));
  const Scalar middle = 2 / (pi * kShape) - w * 0.5;
  const Scalar estimate = sqrt(sqrt(middle * middle + w / kShape) - middle);
  constexpr double kSlope = 1 / (2 * std::numbers::inv_sqrtpi);
  Scalar root = select(y < 0.01, y * kSlope, estimate);
  for (int step = 0; step < 4; ++step) {
    const Scalar error = select(y < 0.5, erf(root) - y, rest - erfc(root));
    const Scalar halfGrowth = exp(root * root * 0.5);  // Its square may overflow.
    const Scalar newton = error * halfGrowth * halfGrowth * kSlope;
    root = root - newton / (1 + root * newton);
  }
  return select(eq(rest, 0), kInfinity, root);
}

Scalar bitsOf(Scalar x, bool isSigned) {
  requireFloat(x);
  return bitcast(x, integerType(bitWidth(x.type()), isSigned));
}

/// All bits but the sign.
uint64_t magnitudeMask(ElementType type) { return (uint64_t{1} << (bitWidth(type) - 1)) - 1; }

}  // namespace

Scalar lgamma(Scalar x) {
  const Scalar y = widen(x);
  const Scalar direct = lgammaOfPositive(abs(y));
  const Scalar reflected = std::log(pi) - log(abs(y * sin((y - roundEven(y)) * pi))) - direct;
  const Scalar result = select(y < -0x1p-60, reflected, direct);
  return cast(select(isInfinite(y), kInfinity, result), x.type());
}

Scalar digamma(Scalar x) {
  const Scalar y = widen(x);
  const Scalar negative = y < 0;
  const Scalar direct = digammaOfPositive(select(negative, 1 - y, y));
  const Scalar reflected = select(isWhole(y), kNaN, direct - pi / tan((y - roundEven(y)) * pi));
  return cast(select(negative, reflected, direct), x.type());
}

Scalar polygamma(Scalar order, Scalar x) {
  const Scalar n = widen(order);
  const Scalar y = widen(x);
  const Scalar size = exp(lgamma(n + 1)) * zeta(n + 1, y);
  const Scalar result = select(eq(n, 0), digamma(y), select(isWhole(n * 0.5), -size, size));
  return cast(select(isWhole(n) & (n >= 0), result, kNaN), x.type());
}

Scalar zeta(Scalar s, Scalar q) {
  // This power gives the same limits as an infinite one, whose products with 0 would be NaN.
  const Scalar power = minimum(widen(s), 1e300);
  const Scalar start = widen(q);
  const auto positive = [&] { return Scalars{zetaOfPositive(power, start)}; };
  // The terms with a negative base are the difference of two series that run the other way.
  const auto negative = [&] {
    const Scalar fraction = start - floor(start);
    const Scalar even = isWhole(power * 0.5);
    const Scalar mirrored =
        zetaOfPositive(power, ceil(start) - start) - zetaOfPositive(power, 1 - start);
    const Scalar sum = zetaOfPositive(power, fraction) + select(even, mirrored, -mirrored);
    const Scalar pole = select(even, kInfinity, power.like(kNaN));
    return Scalars{select(isWhole(start), pole, select(isWhole(power), sum, kNaN))};
  };
  const Scalar sum = s.builder().branch(start <= 0, negative, positive)[0];
  return cast(select(eq(power, 1), kInfinity, select(power < 1, kNaN, sum)), s.type());
}

Scalar erfInv(Scalar x) {
  requireFloat(x);
  if (x.type() != ElementType::F64) return cast(erfInvOfF32(cast(x, ElementType::F32)), x.type());
  return copySign(erfInvOfF64(abs(x), 1 - abs(x)), x);
}

Scalar normalQuantile(Scalar probability) {
  const Scalar p = widen(probability), centred = p * 2 - 1;
  const Scalar root = erfInvOfF64(abs(centred), minimum(p, 1 - p) * 2);
  return cast(copySign(root, centred) * std::numbers::sqrt2, probability.type());
}

Scalar besselI0e(Scalar x) { return cast(scaledBessel(0, abs(widen(x))), x.type()); }

Scalar besselI1e(Scalar x) {
  const Scalar y = widen(x);
  return cast(copySign(scaledBessel(1, abs(y)), y), x.type());
}

Scalar nextAfter(Scalar x, Scalar towards) {
  const Scalar bits = bitsOf(x, false);
  const Scalar outwards = eq(x < towards, x > 0);
  const Scalar neighbour = bitcast(select(outwards, bits + 1, bits - 1), x.type());
  const Scalar smallest = x.builder().literalBits(x.type(), 1);
  // Stepping down to zero is a case of its own, because some types have no negative zero.
  const Scalar next = select(eq(abs(x), smallest) & ~outwards, x * 0, neighbour);
  const Scalar result = select(eq(x, 0), copySign(smallest, towards), next);
  return select(isNaN(x), x, select(isNaN(towards) | eq(x, towards), towards, result));
}

Scalar reducePrecision(Scalar x, int64_t exponentBits, int64_t mantissaBits) {
  if (exponentBits < 1 || mantissaBits < 0)
    fail("a float needs at least 1 exponent bit and 0 mantissa bits, not {} and {}", exponentBits,
         mantissaBits);
  const ElementType type = x.type();
  Scalar bits = bitsOf(x, false);
  const int ownMantissa = std::countr_zero(encode(2, type) - encode(1, type));
  if (const int64_t dropped = ownMantissa - mantissaBits; dropped > 0) {
    const uint64_t unit = uint64_t{1} << dropped;
    bits = (bits + (unit / 2 - 1) + ((bits >> dropped) & 1)) >> dropped << dropped;
  }
  Scalar result = bitcast(bits, type);
  if (exponentBits < static_cast<int64_t>(bitWidth(type)) - 1 - ownMantissa) {
    const int bias = (1 << (exponentBits - 1)) - 1;
    const Scalar size = abs(result);
    result = copySign(select(size >= std::ldexp(1.0, bias + 1), kInfinity,
                             select(size < std::ldexp(1.0, 1 - bias), 0, size)),
                      x);
  }
  return select(isNaN(x), x, result);
}

Scalar totalOrderKey(Scalar x) {
  const Scalar bits = bitsOf(x, true);
  return select(bits < 0, bits ^ magnitudeMask(x.type()), bits);
}

}  // namespace ingot

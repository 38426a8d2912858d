// No formula here needs a fused multiply-add, or subnormal arithmetic, which devices may lack.
#include "compiler/codegen/gpu/math_functions.h"

#include <numbers>

#include "compiler/codegen/gpu/float_bits.h"
#include "compiler/codegen/gpu/polynomial.h"

namespace ingot::gpu {
namespace {

using codegen::kErfcCentre;
using codegen::kErfcEnd;
using std::numbers::ln2, std::numbers::sqrt2;

Value sqrt(Value x) { return apply(Op::Sqrt, x); }
/// It keeps a NaN.
Value atMost(Value x, double high) { return select(x > high, high, x); }
Value withSignOf(Value x, Value size) { return negateIf(signBit(x), size); }

/// The leading half of its digits, so that the product of two such is exact.
Value leadingHalf(Value x) {
  return fromBits(bitsOf(x) & -(int64_t{1} << (mantissaBits(x.type()) / 2 + 1)));
}

/// ln 2 in two parts, of which the first has so few bits that its multiples by exponents are exact.
struct Ln2 {
  explicit Ln2(Value like)
      : high(like.type() == Type::F32 ? 0x1.62ep-1 : 0x1.62e42feep-1),
        low(like.type() == Type::F32 ? ln2 - high : 0x1.a39ef35793c76p-33) {}
  double high, low;
};

/// For a signed word within the type's exponents.
Value twoToThe(Value power, Type type) {
  return fromBits(resize(power + exponentBias(type), type == Type::F32 ? Type::Word : Type::Long)
                  << mantissaBits(type));
}

/// e^(x + correction) as (1 + excess) * 2^power.
struct Exponential {
  explicit Exponential(Value x, Value correction = {}) {
    // Beyond it all results are zero or infinite.
    const double limit = (exponentBias(x.type()) + mantissaBits(x.type()) + 4) * ln2;
    const Value beyond = abs(x) > limit;
    x = select(beyond, withSignOf(x, x.like(limit)), x);
    if (correction) correction = select(beyond, 0, correction);
    const Value n = apply(Op::RoundEven, (correction ? x + correction : x) * std::numbers::log2e);
    Value r = settled(mulAdd(n, -Ln2(x).high, x));
    r = mulAdd(n, -Ln2(x).low, correction ? r + correction : r);
    excess = mulAdd(r * r, approximateSlope(r, Curve::Expm1), r);
    power = x.isPair() ? toInteger(n, 32, true)
                       : x.code->compute(Op::ConvertSigned, Type::Word, select(isNaN(x), 0, n));
  }

  /// Times `factor` and 2^shift. In two steps, so that results overflow and underflow as they
  /// should.
  Value value(int shift = 0, Value factor = {}) const {
    const Value total = power + shift, half = shiftRightSigned(total, 1);
    return (factor ? mulAdd(excess, factor, factor) : excess + 1) * twoToThe(half, excess.type()) *
           twoToThe(total - half, excess.type());
  }

  Value lessOne() const {
    constexpr int kFar = 60;
    const Value scale = twoToThe(maxSigned(minSigned(power, kFar), -kFar), excess.type());
    return select(lessSigned(kFar, power), value(), mulAdd(excess, scale, scale - 1));
  }

  Value excess, power;
};

/// A positive number as (1 + f) * 2^n, with 1 + f between sqrt(1/2) and sqrt(2).
struct Logarithm {
  explicit Logarithm(Value x) {
    const Unpacked parts = Unpacked::of(x).normalized();
    const int top = widthOf(x) - 1;
    const Value digits = parts.mantissa << 1 >> (top + 1 - mantissaBits(x.type()));
    const Value upper = (digits | bitsOf(x.like(1))) > bitsOf(x.like(sqrt2));
    f = fromBits(digits | bitsOf(select(upper, x.like(0.5), 1))) - 1;
    n = toFloat(parts.exponent + top + resize(upper, Type::Word), x.type(), true);
  }

  /// With s = f / (2 + f), log(1 + f) is 2s + s * tail(s).
  static Value tail(Value s) { return s * s * approximateSlope(s * s, Curve::Atanh); }

  Value value(Value correction = {}) const {
    const Value s = f / (f + 2), half = f * f * 0.5;
    const Value small =
        mulAdd(s, half + tail(s), correction ? mulAdd(n, Ln2(f).low, correction) : n * Ln2(f).low);
    return mulAdd(n, Ln2(f).high, f - (half - small));
  }

  Value f, n;
};

/// The logarithm of `x`, given what it is for a finite, positive one.
Value withSpecialLogarithms(Value x, Value ordinary) {
  return select(isZero(x), -INFINITY,
                select(signBit(x), NAN, select(isBeyondFinite(x), x, ordinary)));
}

Value log(Value x) { return withSpecialLogarithms(x, Logarithm(x).value()); }

Value log1p(Value x) {
  const Value sum = x + 1;
  Logarithm parts(sum);
  const Value near = isZero(parts.n);
  parts.f = select(near, x, parts.f);
  const Value lost = select(near | (x > 0x1p60), 0, (x - (sum - 1)) / sum);
  return select(abs(x) < 0x1p-60, x, withSpecialLogarithms(sum, parts.value(lost)));
}

Value pow(Value x, Value y) {
  const Value size = abs(x);
  // The logarithm, and then its product with y, as sums of two numbers.
  const Logarithm parts(size);
  const Value f = parts.f, divisor = f + 2, s = f / divisor, sHigh = leadingHalf(s);
  const Value divisorHigh = leadingHalf(divisor), divisorLow = f - settled(divisorHigh - 2);
  const Value sLow = mulAdd(-sHigh, divisorLow, settled(mulAdd(-sHigh, divisorHigh, f))) / divisor;
  const Value rest = mulAdd(parts.n, Ln2(x).low, mulAdd(s, Logarithm::tail(s), sLow * 2));
  const Value whole = settled(parts.n * Ln2(x).high),
              high = leadingHalf(whole + (sHigh * 2 + rest));
  const Value low = settled(mulAdd(sHigh, 2, settled(whole - high))) + rest, yHigh = leadingHalf(y);
  Value result =
      Exponential(settled(yHigh * high), mulAdd(settled(y - yHigh), high, y * low)).value();

  // A power of whole numbers is one, and is often converted to an integer.
  auto isWhole = [](Value value) { return eq(apply(Op::Trunc, value), value); };
  result = select(isWhole(x) & isWhole(y) & ~signBit(y), apply(Op::RoundEven, result), result);
  result = select(isZero(x) | isBeyondFinite(x) | isBeyondFinite(y),
                  select((size > 1) ^ signBit(y), x.like(INFINITY), 0), result);
  result = negateIf(signBit(x) & isWhole(y) & ~isWhole(y * 0.5), select(eq(size, 1), 1, result));
  const Value invalid = signBit(x) & ~isZero(x) & ~isBeyondFinite(x) & ~isWhole(y);
  return select(isZero(y) | eq(x, 1), 1, select(invalid | isNaN(x) | isNaN(y), NAN, result));
}

/// erfc(a) * e^(a^2), for a between 0 and kErfcEnd.
Value scaledErfc(Value a) {
  return approximate((a - kErfcCentre) / (a + kErfcCentre), Curve::Erfc) / mulAdd(a, 2, 1);
}

/// For `a` between -1 and 1.
Value erfNearZero(Value a) { return a * approximate(a * a, Curve::Erf); }

Value erfc(Value x) {
  const Value a = atMost(abs(x), kErfcEnd), high = leadingHalf(a);
  const Value tail = Exponential(-(high * high), (high - a) * (a + high)).value(0, scaledErfc(a));
  return select(a < 0.5, 1 - erfNearZero(x), select(signBit(x), 2 - tail, tail));
}

/// From 1 on, erfc is small beside erf, so in f32 it needs no division and no exact exponential.
Value erf(Value x) {
  const bool isSingle = x.type() == Type::F32;
  const Value a = atMost(abs(x), isSingle ? 4 : 6);
  const Value tail = isSingle ? roughExp2(a * approximate(a - 1, Curve::LogErfc))
                              : Exponential(-(a * a)).value(0, scaledErfc(a));
  return withSignOf(x, select(a < 1, erfNearZero(a), 1 - tail));
}

Value hyperbolic(Primitive primitive, Value x) {
  constexpr double kFar = 20;
  const Value a = abs(x);
  if (primitive == Primitive::Tanh) {
    const Value grown = Exponential(atMost(a, kFar) * 2).lessOne();
    return withSignOf(x, grown / (grown + 2));
  }
  const Exponential power(a);
  const Value half = power.value(-1);
  if (primitive == Primitive::Cosh) return select(a > kFar, half, half + 0.25 / half);
  const Value grown = power.lessOne();
  return withSignOf(x, select(a > kFar, half, (grown + grown / (grown + 1)) * 0.5));
}

Value inverseHyperbolic(Primitive primitive, Value x) {
  const Value a = abs(x), far = a > 0x1p28;
  if (primitive == Primitive::Atanh)
    return withSignOf(x, select(a > 1, NAN, log1p(a * 2 / (1 - a)) * 0.5));
  const Value excess = primitive == Primitive::Asinh ? a + a * a / (sqrt(mulAdd(a, a, 1)) + 1)
                                                     : a - 1 + sqrt((a - 1) * (a + 1));
  const Value size = log1p(select(far, a - 1, excess)) + select(far, a.like(ln2), 0);
  return primitive == Primitive::Asinh ? withSignOf(x, size) : select(x < 1, NAN, size);
}

Value cbrt(Value x) {
  const Value a = abs(x), guess = Exponential(Logarithm(a).value() * (1.0 / 3)).value();
  const Value root = guess - (guess - a / guess / guess) * (1.0 / 3);
  return select(isZero(x) | isBeyondFinite(x), x, withSignOf(x, root));
}

}  // namespace

Value roughExp2(Value x) {
  if (x.code->target().language != ShaderLanguage::Cuda) return Exponential(x * ln2).value();
  return x.code->computeBy("ex2.approx.ftz.f32 %0, %1", Type::F32, x);
}

Value hidden(Value x) {
  return fromBits(bitsOf(x) ^ resize(x.code->unknownThree() ^ 3, bitsOf(x).type()));
}

Value settled(Value x) { return x.code->target().followsIeee || x.isPair() ? x : hidden(x); }

Value mathFunction(Primitive primitive, Value x, Value y) {
  using enum Primitive;
  auto side = [&] { return sqrt((1 - x) * (1 + x)); };
  // clang-format off
  switch (primitive) {
    case Exp: return Exponential(x).value();
    case Expm1: return withSignOf(x, abs(Exponential(x).lessOne()));
    case Log: return log(x);
    case Log1p: return log1p(x);
    case Sin: case Cos: case Tan: return circularFunction(primitive, x);
    case Asin: return atan2(x, side());
    case Acos: return atan2(side(), x);
    case Atan: return atan2(x, x.like(1));
    case Atan2: return atan2(x, y);
    case Sinh: case Cosh: case Tanh: return hyperbolic(primitive, x);
    case Asinh: case Acosh: case Atanh: return inverseHyperbolic(primitive, x);
    case Erf: return erf(x);
    case Erfc: return erfc(x);
    case Cbrt: return cbrt(x);
    default: return pow(x, y);
  }
  // clang-format on
}

}  // namespace ingot::gpu

// Exponentials, logarithms, and the functions that are made of them. A list of coefficients is a
// minimax fit of the relative error in f32, over the range stated beside it. Other polynomials
// come from polynomials.h.
#include "compiler/codegen/cpu/vector_math.h"

#include <numbers>

#include <llvm/IR/IntrinsicsX86.h>
#include <llvm/IR/PatternMatch.h>

#include "compiler/codegen/cpu/indexing.h"
#include "compiler/codegen/cpu/library_calls.h"

namespace ingot::cpu {
namespace {

using codegen::Curve;
using std::numbers::ln2;
namespace Intrinsic = llvm::Intrinsic;

/// The precision of an f32 function that is computed in f64. A power multiplies the error of its
/// logarithm by up to 2^7.
constexpr int kWidenedBits = 26, kWidenedLogarithmBits = 33;

/// ln 2 in two parts, of which the first has so few bits that its multiples by exponents are exact.
struct Ln2 {
  explicit Ln2(Term like)
      : high(like.isF32() ? 0x1.62ep-1 : 0x1.62e42feep-1),
        low(like.isF32() ? ln2 - high : 0x1.a39ef35793c76p-33) {}
  double high, low;
};

/// For an integer whose low bits are one of the type's exponents, with its bias.
Term twoToThe(Term biased) { return fromBits(biased << biased.mantissaBits()); }

/// Of e^r, for |r| <= ln 2 / 2.
constexpr auto kExpTerms = std::to_array<double>(
    {1, 1, 0.49999994, 0.166665211, 0.0416682698, 0.00836868025, 0.0013820437});

/// From here down, e^x rounds to zero in f32.
constexpr double kExpUnderflow = -104;

/// e^x as 2^n * e^r, where |r| <= ln 2 / 2.
struct Exponential {
  /// 2^(n + shift) will be made of so many floats, and `n.bits` has the bias of each.
  explicit Exponential(Term x, int factors = 1, int shift = 0)
      : n(x, std::numbers::log2e, factors * x.exponentBias() + shift) {
    r = mulAdd(n.whole, -Ln2(x).low, mulAdd(n.whole, -Ln2(x).high, x));
  }
  /// Beyond these limits every result, even halved, is zero or infinite.
  static Exponential ofAny(Term x) {
    return Exponential(
        x.isF32() ? atMost(atLeast(x, kExpUnderflow), 90) : atMost(atLeast(x, -746), 711), 2);
  }

  /// (e^r - 1 - r) / r^2.
  Term curve(int bits) const { return slopeAt(r, Curve::Expm1, bits); }
  Term fraction(int bits) const {
    return r.isF32() ? polynomial(r, kExpTerms) : mulAdd(r * r, curve(bits), r) + 1;
  }

  /// Times 2^(n + shift). In two factors, so that results overflow and become subnormal as they
  /// should.
  Term scaled(Term x, int shift = 0) const {
    const Term half = n.bits >> 1;
    return x * twoToThe(half) * twoToThe(n.bits - half + shift);
  }

  Rounded n;
  Term r;
};

/// Of an f32 that is not positive. Its 2^n is one normal float if the polynomial takes a part.
Term decay(Term x) {
  constexpr int kShift = 32;
  const Exponential e(atLeast(x, kExpUnderflow), 1, kShift);
  const auto terms =
      llvm::map_to_vector(kExpTerms, [](double c) { return std::ldexp(c, -kShift); });
  return polynomial(e.r, terms) * twoToThe(e.n.bits);
}

bool isNeverPositive(Term x) {
  using namespace llvm::PatternMatch;
  return match(x.value, m_FNeg(m_FAbs(m_Value())));
}

Term exp(Term x, int bits) {
  if (x.isF32() && isNeverPositive(x)) return decay(x);
  const Exponential e = Exponential::ofAny(x);
  return e.scaled(e.fraction(bits));
}

Term expm1(Term x) {
  const Exponential e(atMost(atLeast(x, -(x.mantissaBits() + 3) * ln2), x.isF32() ? 89 : 710));
  // Half of 2^n never overflows.
  const Term half = twoToThe(e.n.bits - 1);
  const Term sum =
      mulAdd(e.r * e.r * half, e.curve(x.mantissaBits()), mulAdd(e.r, half, half - 0.5));
  return select(abs(x) < 0x1p-60, x, sum + sum);
}

/// A positive, normal number as (1 + f) * 2^n, with 1 + f between sqrt(1/2) and sqrt(2).
struct Logarithm {
  explicit Logarithm(Term x) {
    const int places = x.mantissaBits();
    const Term one = bitsOf(x.like(1)), unit = x.like(std::ldexp(1.0, places));
    const Term field = (bitsOf(x) + (one - bitsOf(x.like(std::numbers::sqrt2 / 2)))) >> places;
    f = fromBits(bitsOf(x) + one - (field << places)) - 1;
    n = fromBits(field | bitsOf(unit)) - (unit + x.exponentBias());
  }

  /// Plus a small `correction`, if there is one.
  Term value(int bits, Term correction = {}) const {
    Term small = correction ? mulAdd(n, Ln2(f).low, correction) : n * Ln2(f).low;
    if (f.isF32()) {
      small = mulAdd(f * f,
                     polynomial(f, {-0.5, 0.333333313, -0.250008225, 0.200012505, -0.166233167,
                                    0.142012626, -0.131601483, 0.12764892, -0.0763854906}),
                     small);
    } else {
      // The logarithm of 1 + f is 2 atanh(s).
      const Term s = f / (f + 2), half = f * f * 0.5;
      small = mulAdd(s, mulAdd(s * s, slopeAt(s * s, Curve::Atanh, bits), half), small) - half;
    }
    return mulAdd(n, Ln2(f).high, f + small);
  }

  Term f, n;
};

/// The logarithm of `x`, given what it is for a finite, positive one.
Term withSpecialLogarithms(Term x, Term ordinary) {
  ordinary = select(eq(x, 0), -INFINITY, select(x < INFINITY, ordinary, x));
  return select(x < 0, NAN, ordinary);
}

Term log(Term x) {
  const int places = x.mantissaBits();
  const Term isSubnormal = x < std::ldexp(1.0, 1 - x.exponentBias());
  Logarithm parts(select(isSubnormal, x * std::ldexp(1.0, places), x));
  parts.n = parts.n - select(isSubnormal, x.like(places), 0);
  return withSpecialLogarithms(x, parts.value(places));
}

Term log1p(Term x) {
  const Term sum = x + 1, lost = (x - (sum - 1)) / sum;
  return select(eq(x, 0), x,
                withSpecialLogarithms(sum, Logarithm(sum).value(x.mantissaBits(), lost)));
}

/// Of f32, in f64, where whole powers of whole numbers come out exact.
Term pow(Term x, Term y) {
  const Term size = abs(x);
  // Zero and infinity pass for the ends of f64's range, whose powers are beyond that of f32.
  const Term power = Logarithm(otherWidth(size)).value(kWidenedLogarithmBits) * otherWidth(y);
  const Exponential e(atMost(atLeast(power, -110), 90));
  Term result = otherWidth(e.fraction(kWidenedBits) * twoToThe(e.n.bits));

  result = select(eq(size, 0) | eq(size, INFINITY),
                  select((size > 1) ^ signBit(y), x.like(INFINITY), 0), result);
  auto isWhole = [](Term value) {
    return eq(abs(value) + 0x1p23 - 0x1p23, abs(value)) | (abs(value) > 0x1p23);
  };
  result = select(eq(size, 1), 1, result);
  result = select(signBit(x) & isWhole(y) & ~isWhole(y * 0.5), -result, result);
  const Term isInvalid = (x < 0) & (x > -INFINITY) & ~isWhole(y);
  return select(eq(y, 0) | eq(x, 1), 1, select(isInvalid | isNaN(x) | isNaN(y), NAN, result));
}

/// For a quotient that has a bit after the point, the nearest whole number is right or one too
/// high. What it leaves is a float, which a fused product gives exactly, and so does one of f32 in
/// f64.
Term remainder(Term x, Term y, bool fuses) {
  const Term a = abs(x), b = abs(y), whole = Rounded(a / b).whole;
  const Term left = fuses ? x.with(x.ir->CreateFMA((-whole).value, b.value, a.value))
                          : otherWidth(otherWidth(a) - otherWidth(whole) * otherWidth(b));
  const Term isUsual = (a * std::ldexp(1.0, 1 - x.mantissaBits()) < b) & (b < INFINITY);
  return x.with(callLibraryWhere(*x.ir, (~isUsual).value, Primitive::Rem, {x.value, y.value},
                                 withSignOf(x, select(left < 0, left + b, left)).value));
}

Term cbrt(Term x) {
  const Term a = abs(x), guess = exp(log(a) * (1.0 / 3), x.mantissaBits());
  const Term root = guess - (guess - a / guess / guess) * (1.0 / 3);
  return select((a > 0) & (a < INFINITY), withSignOf(x, root), x);
}

/// With g = (e^2x - 1) / 2, it is g / (g + 1). The errors of a large g cancel, so one part of ln 2
/// is enough.
Term tanh(Term x) {
  const Term a = atMost(abs(x), 20);
  const Rounded n(a, 2 * std::numbers::log2e, x.exponentBias());
  const Term r = mulAdd(n.whole, -ln2 / 2, a), scale = twoToThe(n.bits);
  auto terms = llvm::to_vector(polynomialFor(Curve::Expm1, x.mantissaBits()).slope);
  for (auto [i, term] : llvm::enumerate(terms)) term = std::ldexp(term, static_cast<int>(i) + 1);
  const Term grown =
      mulAdd(mulAdd(r * r, polynomial(r, terms), r), scale, mulAdd(scale, 0.5, -0.5));
  return withSignOf(x, grown / (grown + 1));
}

Term hyperbolic(Primitive primitive, Term x) {
  const Term a = abs(x);
  const Exponential e = Exponential::ofAny(a);
  const Term half = e.scaled(e.fraction(x.mantissaBits()), -1);
  if (primitive == Primitive::Cosh) return half + 0.25 / half;
  const Term near = mulAdd(slopeAt(a * a, Curve::Sinh, a.mantissaBits()) * (a * a), a, a);
  return withSignOf(x, select(a < 1, near, half - 0.25 / half));
}

Term inverseHyperbolic(Primitive primitive, Term x) {
  const Term a = abs(x), isFar = a > 0x1p28;
  if (primitive == Primitive::Atanh)
    return withSignOf(x, log1p(select(a > 1, NAN, (a + a) / (1 - a))) * 0.5);
  const Term excess = primitive == Primitive::Asinh ? a + a * a / (sqrt(mulAdd(a, a, 1)) + 1)
                                                    : a - 1 + sqrt((a - 1) * (a + 1));
  const Term size = log1p(select(isFar, a - 1, excess)) + select(isFar, a.like(ln2), 0);
  return primitive == Primitive::Asinh ? withSignOf(x, size) : select(x < 1, NAN, size);
}

/// Of an f64 between -1 and 1.
Term erfNearZero(Term x, int bits) { return x * valueAt(x * x, Curve::Erf, bits); }

/// Of an f64 that is not negative: e^(-a^2) times a curve that is nearly flat in q.
Term erfcTail(Term a, int bits) {
  a = atMost(a, codegen::kErfcEnd);
  const Term q = (a - codegen::kErfcCentre) / (a + codegen::kErfcCentre);
  const Term factor = valueAt(q, Curve::Erfc, bits) / mulAdd(a, 2, 1);
  // The square of the leading half of its digits is exact.
  const Term high = fromBits(bitsOf(a) & -(int64_t{1} << 27));
  Exponential e(-(high * high), 2);
  e.r = mulAdd(high - a, a + high, e.r);
  return e.scaled(e.fraction(bits) * factor);
}

Term erfc(Term x, int bits) {
  const Term tail = erfcTail(abs(x), bits);
  return select(abs(x) < 0.5, 1 - erfNearZero(x, bits), select(signBit(x), 2 - tail, tail));
}

Term erf(Term x) {
  const Term size = abs(x);
  if (!x.isF32())
    return select(size < 1, erfNearZero(x, x.mantissaBits()),
                  withSignOf(x, 1 - erfcTail(size, x.mantissaBits())));
  // With r for the fourth root of erfc, these are 4 (1 - r), 2 (1 - r^2) and 1 - r^4. None of the
  // steps cancels. From 4 on, erf rounds to 1.
  const Term a = atMost(size, 4);
  const Term first = mulAdd(polynomial(a, {0.128379151, 0.477466285, -0.0618699566, -0.0743968561,
                                           0.00463168183, 0.00808632094, -0.00103829196,
                                           -0.000457303191, 0.00013072064, -9.86216037e-06}),
                            a, a);
  const Term second = mulAdd(first * -0.125, first, first);
  return withSignOf(x, mulAdd(second * -0.25, second, second));
}

// ---- With AVX-512, on 16 f32

Term expByScaling(Term x) {
  const Exponential e =
      isNeverPositive(x) ? Exponential(atLeast(x, kExpUnderflow)) : Exponential::ofAny(x);
  llvm::Value* fraction = e.fraction(x.mantissaBits()).value;
  return x.with(x.ir->CreateIntrinsic(
      Intrinsic::x86_avx512_mask_scalef_ps_512, {},
      {fraction, e.n.whole.value, fraction, x.ir->getInt16(0xFFFF), x.ir->getInt32(4)}));
}

/// For each power, its coefficients in Taylor's series of erf around 0, 1/8, 2/8 and so on.
/// Around the last point it is the constant 1, which erf must reach and is within 1.2 ULP of there.
auto seriesOfErf() {
  constexpr int kPoints = 32, kTerms = 6;
  std::array<std::array<float, kPoints>, kTerms> terms{};
  terms[0].back() = 1;
  for (int i = 0; i + 1 < kPoints; ++i) {
    const double at = i / 8.0;
    double before = 0, term = 2 * std::numbers::inv_sqrtpi * std::exp(-at * at);
    terms[0][i] = static_cast<float>(std::erf(at));
    for (int n = 1; n < kTerms; ++n) {
      terms[n][i] = static_cast<float>(term);
      before = std::exchange(term, -2 * (at * n * term + (n - 1) * before) / (n * (n + 1)));
    }
  }
  return terms;
}

/// Taylor's series around the nearest eighth.
Term erfByTable(Term x) {
  static const auto terms = seriesOfErf();
  const Term size = atMost(abs(x), 3.93);
  const Rounded eighths(size, 8);
  const Term rest = mulAdd(eighths.whole, -0.125, size);
  // In a table of two vectors, by the low five bits.
  auto lookUp = [&](ArrayRef<float> table) {
    auto vector = [&](ArrayRef<float> half) {
      return llvm::ConstantDataVector::get(x.ir->getContext(), half);
    };
    return x.with(x.ir->CreateIntrinsic(
        Intrinsic::x86_avx512_vpermi2var_ps_512, {},
        {vector(table.take_front(16)), eighths.bits.value, vector(table.take_back(16))}));
  };
  Term sum = lookUp(terms.back());
  for (const auto& term : llvm::drop_begin(llvm::reverse(terms)))
    sum = mulAdd(sum, rest, lookUp(term));
  return withSignOf(x, sum);
}

}  // namespace

Term mathFunction(const CpuTarget& target, Primitive primitive, Term x, Term y) {
  using enum Primitive;
  const bool isAvx512 = x.isF32() && lanesOf(x.value) == 16 && target.has("avx512f");
  // clang-format off
  switch (primitive) {
    case Exp: return isAvx512 ? expByScaling(x) : exp(x, x.mantissaBits());
    case Expm1: return expm1(x);
    case Log: return log(x);
    case Log1p: return log1p(x);
    case Sin: case Cos: case Tan: return circularFunction(primitive, x);
    case Asin: case Acos: return inverseCircularFunction(primitive, x);
    case Atan: return atan2(x, x.like(1));
    case Atan2: return atan2(x, y);
    case Sinh: case Cosh: return hyperbolic(primitive, x);
    case Tanh: return tanh(x);
    case Asinh: case Acosh: case Atanh: return inverseHyperbolic(primitive, x);
    case Erf: return isAvx512 ? erfByTable(x) : erf(x);
    case Erfc: return x.isF32() ? otherWidth(erfc(otherWidth(x), kWidenedBits)) : erfc(x, x.mantissaBits());
    case Rem: return remainder(x, y, target.fusesMulAdd);
    case Cbrt: return cbrt(x);
    default: return pow(x, y);
  }
  // clang-format on
}

}  // namespace ingot::cpu

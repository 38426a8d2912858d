#include "compiler/builder/scalar.h"

#include <numbers>

#include "compiler/builder/builder.h"
#include "compiler/builder/complex.h"

namespace ingot {
namespace {

using enum Primitive;
constexpr ElementType kBool = ElementType::Bool;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

std::pair<Scalar, Scalar> unify(ScalarOperand a, ScalarOperand b) {
  const Scalar x = a.value ? a.value : b.value.like(a.number);
  const Scalar y = b.value ? b.value : x.like(b.number);
  if (x.type() != y.type())
    fail("the operands have different types: {} and {}", nameOf(x.type()), nameOf(y.type()));
  return {x, y};
}

Scalar widen(Scalar x) { return cast(x, computeType(x.type())); }

/// Computes in f32 for narrow floats, and rounds once.
Scalar widened(Scalar x, function_ref<Scalar(Scalar)> function) {
  return cast(function(widen(x)), x.type());
}

Scalar primitive(Primitive kind, ArrayRef<Scalar> inputs) {
  const ElementType type = inputs[0].type();
  return cast(
      inputs[0].builder().apply(kind, computeType(type), llvm::map_to_vector(inputs, widen)), type);
}

void expect(bool holds, Primitive kind, Scalar x) {
  if (!holds) fail("{} is not defined for {}", nameOf(kind), nameOf(x.type()));
}

Scalar mathFunction(Primitive kind, ArrayRef<Scalar> inputs) {
  if (isComplex(inputs[0].type())) return applyToComplex(kind, inputs);
  expect(isFloat(inputs[0].type()), kind, inputs[0]);
  return primitive(kind, inputs);
}

Scalar rounding(Primitive kind, Scalar x) {
  expect(!isComplex(x.type()), kind, x);
  return isFloat(x.type()) ? primitive(kind, x) : x;
}

Scalar bitwise(Primitive kind, ScalarOperand a, ScalarOperand b) {
  const auto [x, y] = unify(a, b);
  expect(isInteger(x.type()) || (x.type() == kBool && kind <= Xor), kind, x);
  return primitive(kind, {x, y});
}

Scalar compare(Primitive kind, ScalarOperand a, ScalarOperand b) {
  const auto [x, y] = unify(a, b);
  if (!isComplex(x.type())) return x.builder().apply(kind, kBool, {widen(x), widen(y)});
  const Scalar second = compare(kind, imag(x), imag(y));
  if (kind == NotEqual) return ne(real(x), real(y)) | second;
  const Scalar tied = eq(real(x), real(y)) & second;
  return kind == Equal ? tied : (real(x) < real(y)) | tied;
}

Scalar sum(Primitive kind, ScalarOperand a, ScalarOperand b) {
  const auto [x, y] = unify(a, b);
  if (x.type() == kBool) return kind == Add ? x | y : x ^ y;
  if (!isComplex(x.type())) return primitive(kind, {x, y});
  return makeComplex(sum(kind, real(x), real(y)), sum(kind, imag(x), imag(y)));
}

Scalar extremum(Primitive kind, ScalarOperand a, ScalarOperand b) {
  const auto [x, y] = unify(a, b);
  if (x.type() == kBool) return kind == Max ? x | y : x & y;
  if (!isComplex(x.type())) return primitive(kind, {x, y});
  return select(isNaN(x) | (kind == Max ? x >= y : x <= y), x, y);
}

Scalar part(Primitive kind, Scalar x) {
  auto made = x.value().getDefiningOp<ir::ApplyOp>();
  if (made && made.getPrimitive() == MakeComplex)
    return {x.builder(), made.getInputs()[kind == Real ? 0 : 1]};
  return x.builder().apply(kind, realType(x.type()), x);
}

Scalar integerPower(Scalar base, Scalar exponent) {
  const Scalar bits = bitcast(exponent, integerType(bitWidth(base.type()), false));
  const Scalar power = base.builder().repeatWhile(
      {base.like(1), base, bits}, [](ArrayRef<Scalar> state) { return ne(state[2], 0); },
      [](ArrayRef<Scalar> state) -> Scalars {
        const Scalar odd = ne(state[2] & 1, 0);
        return {select(odd, state[0] * state[1], state[0]), state[1] * state[1], state[2] >> 1};
      })[0];
  if (!isSigned(base.type())) return power;
  return select((exponent < 0) & ne(abs(base), 1), 0, power);
}

/// The bits of a 16-bit float's magnitude, which are in its order and twice as many to a vector as
/// those of an f32. Null for other types.
Scalar magnitudeBits(Scalar x) {
  return isFloat(x.type()) && bitWidth(x.type()) == 16 ? bitcast(x, ElementType::I16) & 0x7FFF
                                                       : Scalar();
}

/// Whether a remainder must be moved by the divisor to take its sign.
Scalar signsDiffer(Scalar remainder, Scalar divisor) {
  return ne(remainder, 0) & ne(remainder < 0, divisor < 0);
}

}  // namespace

Scalar Scalar::like(Number number) const { return builder_->literal(type(), number); }

std::optional<double> Scalar::literal() const {
  auto op = value_.getDefiningOp<ir::LiteralOp>();
  return op ? std::optional(decode(op.getBits(), type())) : std::nullopt;
}

Scalar cast(Scalar x, ElementType type) {
  const ElementType from = x.type();
  if (from == type) return x;
  if (isComplex(type))
    return makeComplex(cast(real(x), realType(type)), cast(imag(x), realType(type)));
  if (isComplex(from)) return type == kBool ? ne(x, 0) : cast(real(x), type);
  if (const std::optional<double> value = x.literal()) {
    if (isFloat(from)) return x.builder().literal(type, *value);
    if (std::abs(*value) < 0x1p53) return x.builder().literal(type, static_cast<int64_t>(*value));
  }
  if (isNarrowFloat(from) && type != ElementType::F32) return cast(widen(x), type);
  if (isNarrowFloat(type) && !isFloat(from))
    return cast(cast(x, bitWidth(from) <= 16 ? ElementType::F32 : ElementType::F64), type);
  return x.builder().apply(Convert, type, x);
}

Scalar bitcast(Scalar x, ElementType type) {
  if (x.type() == type) return x;
  if (bitWidth(x.type()) != bitWidth(type) || isComplex(type) || isComplex(x.type()))
    fail("the bits of {} cannot be read as {}", nameOf(x.type()), nameOf(type));
  return x.builder().apply(isInteger(type) && isInteger(x.type()) ? Convert : Bitcast, type, x);
}

Scalar operator+(ScalarOperand a, ScalarOperand b) { return sum(Add, a, b); }
Scalar operator-(ScalarOperand a, ScalarOperand b) { return sum(Sub, a, b); }

Scalar operator*(ScalarOperand a, ScalarOperand b) {
  const auto [x, y] = unify(a, b);
  if (x.type() == kBool) return x & y;
  if (!isComplex(x.type())) return primitive(Mul, {x, y});
  return makeComplex(real(x) * real(y) - imag(x) * imag(y), real(x) * imag(y) + imag(x) * real(y));
}

Scalar operator/(ScalarOperand a, ScalarOperand b) {
  const auto [x, y] = unify(a, b);
  if (x.type() == kBool) return x | ~y;
  return isComplex(x.type()) ? applyToComplex(Div, {x, y}) : primitive(Div, {x, y});
}

Scalar operator%(ScalarOperand a, ScalarOperand b) {
  const auto [x, y] = unify(a, b);
  expect(!isComplex(x.type()), Rem, x);
  return x.type() == kBool ? x & ~y : primitive(Rem, {x, y});
}

Scalar operator-(Scalar x) {
  if (isComplex(x.type())) return makeComplex(-real(x), -imag(x));
  return x.type() == kBool ? x : primitive(Neg, x);
}

Scalar abs(Scalar x) {
  if (isComplex(x.type())) return hypot(real(x), imag(x));
  return isFloat(x.type()) || isSigned(x.type()) ? primitive(Abs, x) : x;
}

Scalar sign(Scalar x) {
  if (const Scalar size = magnitudeBits(x))
    return select(eq(size, 0) | isNaN(x), x,
                  bitcast(bitcast(x, size.type()) ^ size ^ encode(1, x.type()), x.type()));
  if (!isComplex(x.type()))
    return widened(x, [](Scalar y) { return select(y > 0, 1, select(y < 0, -1, y)); });
  const Scalar size = abs(x);
  return select(eq(size, 0), x, makeComplex(real(x) / size, imag(x) / size));
}

Scalar select(Scalar condition, ScalarOperand a, ScalarOperand b) {
  if (condition.type() != kBool) fail("a condition must be i1, not {}", nameOf(condition.type()));
  const auto [x, y] = unify(a, b);
  if (const std::optional<double> known = condition.literal()) return *known != 0 ? x : y;
  return x.builder().apply(Select, x.type(), {condition, x, y});
}

Scalar eq(ScalarOperand a, ScalarOperand b) { return compare(Equal, a, b); }
Scalar ne(ScalarOperand a, ScalarOperand b) { return compare(NotEqual, a, b); }
Scalar operator<(ScalarOperand a, ScalarOperand b) { return compare(Less, a, b); }
Scalar operator<=(ScalarOperand a, ScalarOperand b) { return compare(LessEqual, a, b); }
Scalar operator>(ScalarOperand a, ScalarOperand b) { return compare(Less, b, a); }
Scalar operator>=(ScalarOperand a, ScalarOperand b) { return compare(LessEqual, b, a); }
Scalar minimum(ScalarOperand a, ScalarOperand b) { return extremum(Min, a, b); }
Scalar maximum(ScalarOperand a, ScalarOperand b) { return extremum(Max, a, b); }
Scalar clamp(Scalar x, ScalarOperand low, ScalarOperand high) {
  return minimum(maximum(x, low), high);
}

Scalar makeComplex(Scalar real, Scalar imaginary) {
  unify(real, imaginary);
  const bool single = real.type() == ElementType::F32;
  expect(single || real.type() == ElementType::F64, MakeComplex, real);
  return real.builder().apply(MakeComplex, single ? ElementType::C64 : ElementType::C128,
                              {real, imaginary});
}

Scalar real(Scalar x) { return isComplex(x.type()) ? part(Real, x) : x; }
Scalar imag(Scalar x) { return isComplex(x.type()) ? part(Imaginary, x) : x.like(0); }
Scalar conj(Scalar x) { return isComplex(x.type()) ? makeComplex(real(x), -imag(x)) : x; }

Scalar isNaN(Scalar x) {
  const Scalar size = magnitudeBits(x);
  return size ? size > encode(kInfinity, x.type()) : ne(x, x);
}

Scalar isInfinite(Scalar x) {
  if (isComplex(x.type())) return isInfinite(real(x)) | isInfinite(imag(x));
  if (const Scalar size = magnitudeBits(x)) return eq(size, encode(kInfinity, x.type()));
  return isFloat(x.type()) ? eq(abs(widen(x)), kInfinity) : x.builder().literal(kBool, 0);
}

Scalar isFinite(Scalar x) {
  if (isComplex(x.type())) return isFinite(real(x)) & isFinite(imag(x));
  if (const Scalar size = magnitudeBits(x)) return size < encode(kInfinity, x.type());
  return isFloat(x.type()) ? abs(widen(x)) < kInfinity : x.builder().literal(kBool, 1);
}

Scalar floorDivide(ScalarOperand a, ScalarOperand b) {
  const auto [dividend, divisor] = unify(a, b);
  const Scalar x = widen(dividend), y = widen(divisor), remainder = x % y;
  const Scalar borrow = cast(signsDiffer(remainder, y), x.type());
  if (!isFloat(x.type())) return x / y - borrow;
  // floor(x / y) is one too high where the division rounds up to a whole number.
  const Scalar whole = roundEven((x - remainder) / y - borrow);
  return cast(select(eq(y, 0), x / y, select(eq(whole, 0), copySign(whole, x / y), whole)),
              dividend.type());
}

Scalar floorModulo(ScalarOperand a, ScalarOperand b) {
  const auto [x, y] = unify(a, b);
  const Scalar remainder = x % y;
  return select(signsDiffer(remainder, y), remainder + y, remainder);
}

Scalar mulAdd(ScalarOperand a, ScalarOperand b, ScalarOperand c) {
  const auto [x, y] = unify(a, b.value || a.value ? b : c.value.like(b.number));
  const Scalar z = unify(x, c).second;
  return isFloat(x.type()) ? primitive(MulAdd, {x, y, z}) : x * y + z;
}

Scalar copySign(Scalar magnitude, Scalar sign) {
  const Scalar size = abs(magnitude);
  return select(signBit(sign), -size, size);
}

Scalar signBit(Scalar x) {
  if (!isFloat(x.type())) return x < 0;
  if (bitWidth(x.type()) < 16) x = widen(x);
  return bitcast(x, integerType(bitWidth(x.type()), true)) < 0;
}

Scalar operator&(ScalarOperand a, ScalarOperand b) { return bitwise(And, a, b); }
Scalar operator|(ScalarOperand a, ScalarOperand b) { return bitwise(Or, a, b); }
Scalar operator^(ScalarOperand a, ScalarOperand b) { return bitwise(Xor, a, b); }
Scalar operator~(Scalar x) { return x ^ -1; }
Scalar operator<<(Scalar x, ScalarOperand amount) { return bitwise(ShiftLeft, x, amount); }
Scalar operator>>(Scalar x, ScalarOperand amount) { return bitwise(ShiftRight, x, amount); }

Scalar popCount(Scalar x) {
  if (x.type() == kBool) return x;
  expect(isInteger(x.type()), PopCount, x);
  return primitive(PopCount, x);
}

Scalar leadingZeros(Scalar x) {
  if (x.type() == kBool) return ~x;
  expect(isInteger(x.type()), LeadingZeros, x);
  return primitive(LeadingZeros, x);
}

Scalar floor(Scalar x) { return rounding(Floor, x); }
Scalar ceil(Scalar x) { return rounding(Ceil, x); }
Scalar trunc(Scalar x) { return rounding(Trunc, x); }
Scalar roundEven(Scalar x) { return rounding(RoundEven, x); }

Scalar roundAway(Scalar x) {
  if (!isFloat(x.type())) return trunc(x);
  return widened(x, [](Scalar y) {
    const Scalar whole = trunc(y);
    return select(abs(y - whole) >= 0.5, whole + sign(y), whole);
  });
}

Scalar sqrt(Scalar x) { return mathFunction(Sqrt, x); }
Scalar cbrt(Scalar x) { return mathFunction(Cbrt, x); }
Scalar exp(Scalar x) { return mathFunction(Exp, x); }
Scalar expm1(Scalar x) { return mathFunction(Expm1, x); }
Scalar log(Scalar x) { return mathFunction(Log, x); }
Scalar log1p(Scalar x) { return mathFunction(Log1p, x); }
Scalar sin(Scalar x) { return mathFunction(Sin, x); }
Scalar cos(Scalar x) { return mathFunction(Cos, x); }
Scalar tan(Scalar x) { return mathFunction(Tan, x); }
Scalar asin(Scalar x) { return mathFunction(Asin, x); }
Scalar acos(Scalar x) { return mathFunction(Acos, x); }
Scalar atan(Scalar x) { return mathFunction(Atan, x); }
Scalar sinh(Scalar x) { return mathFunction(Sinh, x); }
Scalar cosh(Scalar x) { return mathFunction(Cosh, x); }
Scalar tanh(Scalar x) { return mathFunction(Tanh, x); }
Scalar asinh(Scalar x) { return mathFunction(Asinh, x); }
Scalar acosh(Scalar x) { return mathFunction(Acosh, x); }
Scalar atanh(Scalar x) { return mathFunction(Atanh, x); }
Scalar erf(Scalar x) { return mathFunction(Erf, x); }
Scalar erfc(Scalar x) { return mathFunction(Erfc, x); }

Scalar rsqrt(Scalar x) {
  return widened(x, [](Scalar y) { return 1 / sqrt(y); });
}

Scalar sigmoid(Scalar x) {
  return widened(x, [](Scalar y) {
    // The exponential of what is never positive is the cheaper, and cannot overflow.
    const Scalar isNegative = real(y) < 0;
    const Scalar decay = exp(isComplex(y.type()) ? select(isNegative, y, -y) : -abs(y));
    return select(isNegative, decay, 1) / (1 + decay);
  });
}

Scalar softplus(Scalar x) {
  return widened(x, [](Scalar z) { return maximum(z, 0) + log1p(exp(-abs(z))); });
}

Scalar mish(Scalar x) {
  return widened(x, [](Scalar z) {
    // tanh(softplus(z)) is n / (n + 2), which rounds to 1 long before the power overflows.
    const Scalar power = exp(minimum(z, 30)), n = power * (power + 2);
    return z * (n / (n + 2));
  });
}

Scalar gelu(Scalar x) {
  return widened(x,
                 [](Scalar y) { return y * mulAdd(erf(y * (std::numbers::sqrt2 / 2)), 0.5, 0.5); });
}

Scalar geluTanh(Scalar x) {
  // (1 + tanh(u)) / 2 is sigmoid(2u), which is cheaper and does not cancel.
  constexpr double kScale = -2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return widened(
      x, [](Scalar y) { return y / (1 + exp(y * mulAdd(y * y, kScale * 0.044715, kScale))); });
}

Scalar atan2(ScalarOperand y, ScalarOperand x) {
  const auto [a, b] = unify(y, x);
  return mathFunction(Atan2, {a, b});
}

Scalar hypot(Scalar x, Scalar y) {
  const Scalar a = abs(cast(x, ElementType::F64)), b = abs(cast(y, ElementType::F64));
  // A power of two keeps the squares in range, and costs no accuracy.
  const Scalar larger = maximum(a, b);
  const Scalar scale =
      x.type() != ElementType::F64
          ? a.like(1)
          : select(larger > 0x1p500, 0x1p-600, select(larger < 0x1p-500, 0x1p600, a.like(1)));
  const Scalar p = a * scale, q = b * scale;
  return cast(select(isInfinite(a) | isInfinite(b), kInfinity, sqrt(p * p + q * q) / scale),
              x.type());
}

Scalar pow(ScalarOperand base, ScalarOperand exponent) {
  const auto [x, y] = unify(base, exponent);
  if (x.type() == kBool) return x | ~y;
  const std::optional<double> known = y.literal();
  if (known == 1) return x;
  if (known == 2) return x * x;
  if (known == 3) return widened(x, [](Scalar z) { return z * z * z; });
  if (isInteger(x.type())) return integerPower(x, y);
  if (known == -1) return 1 / x;
  if (known == 0.5 || known == -0.5)
    return widened(x, [&](Scalar z) {
      const Scalar root = select(eq(z, -kInfinity), kInfinity, abs(sqrt(z)));
      return known > 0 ? root : 1 / root;
    });
  // The usual exponent of a local response norm.
  if (known == 0.75 && isFloat(x.type()))
    return widened(x, [&](Scalar z) {
      const Scalar root = pow(z, 0.5);
      return root * sqrt(root);
    });
  return mathFunction(Pow, {x, y});
}

}  // namespace ingot

// Arithmetic on one element, for the bodies of maps and nests. Each function picks the right
// primitives for its operands' type, which must be the same for all of them: nothing is promoted.
// Narrow floats are computed in f32 and rounded back. On bools, + and max are or; * and min, and.
#pragma once

#include <concepts>
#include <optional>
#include <variant>

#include "compiler/ir/dialect.h"

namespace ingot {

class Builder;

/// A C++ number that takes on whatever element type it is used with.
struct Number {
  template <std::integral T>
  Number(T integer) : value(static_cast<int64_t>(integer)) {}
  Number(double real) : value(real) {}
  std::variant<int64_t, double> value;
};

/// The bits of `number` as a `type` that is not complex, converted as by Primitive::Convert.
uint64_t encode(Number number, ElementType type);
/// The value of the low bits of `bits`.
double decode(uint64_t bits, ElementType type);
/// The bits of the least and greatest values of a type: infinities where it has them.
uint64_t lowestBits(ElementType type);
uint64_t highestBits(ElementType type);
/// Of a float type.
double largestFinite(ElementType type);
/// f32 for a narrow float, otherwise `type`: what to compute and accumulate in.
ElementType computeType(ElementType type);

class Scalar {
 public:
  Scalar() = default;
  Scalar(Builder& builder, mlir::Value value) : builder_(&builder), value_(value) {}

  explicit operator bool() const { return static_cast<bool>(value_); }
  Builder& builder() const { return *builder_; }
  mlir::Value value() const { return value_; }
  ElementType type() const { return ir::elementOf(value_); }
  /// A literal of this one's type.
  Scalar like(Number number) const;
  /// Its value, when it is a literal.
  std::optional<double> literal() const;

 private:
  Builder* builder_ = nullptr;
  mlir::Value value_;
};
using Scalars = llvm::SmallVector<Scalar, 2>;

/// A Scalar or Tensor, or else a number that takes the type of the operand beside it.
template <typename Value>
struct Operand {
  Operand(Value given) : value(given) {}
  template <typename T>
    requires std::is_arithmetic_v<T>
  Operand(T given) : number(given) {}
  Value value;
  Number number = 0;
};
using ScalarOperand = Operand<Scalar>;

/// Between any two types. From complex to real drops the imaginary part.
Scalar cast(Scalar x, ElementType type);
/// Between types of one width, neither complex.
Scalar bitcast(Scalar x, ElementType type);

// These take complex numbers too.
Scalar operator+(ScalarOperand a, ScalarOperand b);
Scalar operator-(ScalarOperand a, ScalarOperand b);
Scalar operator*(ScalarOperand a, ScalarOperand b);
/// Integers truncate.
Scalar operator/(ScalarOperand a, ScalarOperand b);
Scalar operator-(Scalar x);
/// Of a complex number it is real.
Scalar abs(Scalar x);
/// -1, 1, or else x itself. Of a complex number, x / |x|.
Scalar sign(Scalar x);
Scalar select(Scalar condition, ScalarOperand a, ScalarOperand b);
// Complex numbers are ordered by their real parts, then by their imaginary parts.
Scalar eq(ScalarOperand a, ScalarOperand b);
Scalar ne(ScalarOperand a, ScalarOperand b);
Scalar operator<(ScalarOperand a, ScalarOperand b);
Scalar operator<=(ScalarOperand a, ScalarOperand b);
Scalar operator>(ScalarOperand a, ScalarOperand b);
Scalar operator>=(ScalarOperand a, ScalarOperand b);
/// These three propagate NaN.
Scalar minimum(ScalarOperand a, ScalarOperand b);
Scalar maximum(ScalarOperand a, ScalarOperand b);
Scalar clamp(Scalar x, ScalarOperand low, ScalarOperand high);
Scalar makeComplex(Scalar real, Scalar imaginary);
/// Of a real number: itself, zero, and itself.
Scalar real(Scalar x);
Scalar imag(Scalar x);
Scalar conj(Scalar x);
Scalar isNaN(Scalar x);
Scalar isInfinite(Scalar x);
Scalar isFinite(Scalar x);

/// Has the dividend's sign.
Scalar operator%(ScalarOperand a, ScalarOperand b);
/// Python's // and %.
Scalar floorDivide(ScalarOperand a, ScalarOperand b);
Scalar floorModulo(ScalarOperand a, ScalarOperand b);
/// a * b + c, fused where that is fast.
Scalar mulAdd(ScalarOperand a, ScalarOperand b, ScalarOperand c);
Scalar copySign(Scalar magnitude, Scalar sign);
Scalar signBit(Scalar x);

// Bitwise on integers, logical on bools.
Scalar operator&(ScalarOperand a, ScalarOperand b);
Scalar operator|(ScalarOperand a, ScalarOperand b);
Scalar operator^(ScalarOperand a, ScalarOperand b);
Scalar operator~(Scalar x);
Scalar operator<<(Scalar x, ScalarOperand amount);
/// Arithmetic for signed types.
Scalar operator>>(Scalar x, ScalarOperand amount);
Scalar popCount(Scalar x);
Scalar leadingZeros(Scalar x);

// These leave integers as they are.
Scalar floor(Scalar x);
Scalar ceil(Scalar x);
Scalar trunc(Scalar x);
Scalar roundEven(Scalar x);
/// Ties go away from zero.
Scalar roundAway(Scalar x);

// Floats, and complex numbers where that has a meaning.
Scalar sqrt(Scalar x);
Scalar rsqrt(Scalar x);
Scalar cbrt(Scalar x);
Scalar exp(Scalar x);
Scalar expm1(Scalar x);
Scalar log(Scalar x);
Scalar log1p(Scalar x);
Scalar sin(Scalar x);
Scalar cos(Scalar x);
Scalar tan(Scalar x);
Scalar asin(Scalar x);
Scalar acos(Scalar x);
Scalar atan(Scalar x);
Scalar sinh(Scalar x);
Scalar cosh(Scalar x);
Scalar tanh(Scalar x);
Scalar asinh(Scalar x);
Scalar acosh(Scalar x);
Scalar atanh(Scalar x);
Scalar erf(Scalar x);
Scalar erfc(Scalar x);
Scalar sigmoid(Scalar x);
Scalar softplus(Scalar x);
Scalar mish(Scalar x);
Scalar gelu(Scalar x);
Scalar geluTanh(Scalar x);
Scalar atan2(ScalarOperand y, ScalarOperand x);
Scalar hypot(Scalar x, Scalar y);
/// Integers too: a negative exponent gives 0, unless the base is 1 or -1.
Scalar pow(ScalarOperand base, ScalarOperand exponent);

}  // namespace ingot

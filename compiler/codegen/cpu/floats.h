// Formulas on floats, or on vectors of them, in C++'s own notation.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include "compiler/builder/scalar.h"
#include "compiler/codegen/polynomials.h"

namespace ingot::cpu {

/// An f32 or an f64, the integer of its bits, or a bool.
struct Term {
  llvm::IRBuilder<>* ir = nullptr;
  llvm::Value* value = nullptr;

  explicit operator bool() const { return value != nullptr; }
  Term with(llvm::Value* other) const { return {ir, other}; }
  /// A constant of this one's type.
  Term like(Number number) const;
  bool isF32() const { return value->getType()->getScalarSizeInBits() == 32; }
  /// The stored bits of the mantissa, and the bias of the exponent.
  int mantissaBits() const { return isF32() ? 23 : 52; }
  int exponentBias() const { return isF32() ? 127 : 1023; }
};
using AnyTerm = Operand<Term>;

Term operator+(AnyTerm a, AnyTerm b);
Term operator-(AnyTerm a, AnyTerm b);
Term operator*(AnyTerm a, AnyTerm b);
Term operator/(AnyTerm a, AnyTerm b);
Term operator-(Term x);
Term mulAdd(AnyTerm a, AnyTerm b, AnyTerm c);
Term select(Term condition, AnyTerm a, AnyTerm b);
/// These are false for a NaN. Integers have only `eq`.
Term eq(AnyTerm a, AnyTerm b);
Term operator<(AnyTerm a, AnyTerm b);
inline Term operator>(AnyTerm a, AnyTerm b) { return b < a; }
Term isNaN(Term x);
/// These two keep a NaN.
inline Term atLeast(Term x, double low) { return select(x.like(low) > x, low, x); }
inline Term atMost(Term x, double high) { return select(x.like(high) < x, high, x); }
Term abs(Term x);
Term sqrt(Term x);
Term withSignOf(Term x, Term size);
Term signBit(Term x);
/// Between f32 and f64.
Term otherWidth(Term x);

Term bitsOf(Term x);
Term fromBits(Term bits);
Term operator&(AnyTerm a, AnyTerm b);
Term operator|(AnyTerm a, AnyTerm b);
Term operator^(AnyTerm a, AnyTerm b);
Term operator~(Term x);
Term operator<<(Term x, int amount);
/// It shifts in zeros.
Term operator>>(Term x, int amount);

/// The coefficients go from the lowest power up.
Term polynomial(Term x, ArrayRef<double> coefficients);
/// curve(z), and (curve(z) - curve(0)) / z, to so many bits.
Term valueAt(Term z, codegen::Curve curve, int bits);
Term slopeAt(Term z, codegen::Curve curve, int bits);

/// The whole number nearest to a small `x * factor`.
struct Rounded {
  explicit Rounded(Term x, double factor = 1, int bias = 0);
  Term whole;
  /// An integer whose low bits, as many as an exponent has and more, are those of `whole + bias`.
  Term bits;
};

}  // namespace ingot::cpu

// The circular functions and their inverses.
#include <numbers>

#include "compiler/codegen/cpu/library_calls.h"
#include "compiler/codegen/cpu/vector_math.h"

namespace ingot::cpu {
namespace {

using codegen::Curve;
using std::numbers::pi;

/// In radians. The C library reduces larger angles.
constexpr double kLargestAngle = 0x1p18;
/// pi / 2 in parts, of which all but the last have 33 bits, so that their multiples are exact.
constexpr std::array kRightAngle = {0x1.921fb544p0, 0x1.0b4611a6p-34, 0x1.3198a2ep-69,
                                    0x1.b839a252049c1p-104};

/// What is left of an angle after some right angles. An f32 needs f64 for that.
Term lessRightAngles(Term angle, Term count) {
  if (angle.isF32()) {
    const Term wide = otherWidth(count);
    return otherWidth(mulAdd(wide, -(kRightAngle[1] + kRightAngle[2]),
                             mulAdd(wide, -kRightAngle[0], otherWidth(angle))));
  }
  for (const double part : kRightAngle) angle = mulAdd(count, -part, angle);
  return angle;
}

}  // namespace

Term circularFunction(Primitive primitive, Term x) {
  const Rounded quadrant(abs(x), 2 / pi);
  const Term r = lessRightAngles(abs(x), quadrant.whole), z = r * r;
  const Term sine = mulAdd(z * r, slopeAt(z, Curve::Sin, x.mantissaBits()), r);
  const Term cosine = mulAdd(z, slopeAt(z, Curve::Cos, x.mantissaBits()), 1);

  const Term turn = primitive == Primitive::Cos ? quadrant.bits + 1 : quadrant.bits;
  const int top = x.isF32() ? 31 : 63;
  const Term odd = turn << top, isOdd = signBit(fromBits(odd)), first = select(isOdd, cosine, sine);
  Term result = primitive == Primitive::Tan ? bitsOf(first / select(isOdd, sine, cosine)) ^ odd
                                            : bitsOf(first) ^ (turn >> 1 << top);
  if (primitive != Primitive::Cos) result = result ^ bitsOf(x) ^ bitsOf(abs(x));
  return x.with(callLibraryWhere(*x.ir, (abs(x) > kLargestAngle).value, primitive, x.value,
                                 fromBits(result).value));
}

Term inverseCircularFunction(Primitive primitive, Term x) {
  // Beyond 1/2, asin(a) = pi / 2 - 2 asin(sqrt((1 - a) / 2)).
  const Term a = abs(x), isFar = a > 0.5, z = select(isFar, mulAdd(a, -0.5, 0.5), a * a);
  const Term s = select(isFar, sqrt(z), a);
  const Term angle = mulAdd(z * s, slopeAt(z, Curve::Asin, x.mantissaBits()), s);
  if (primitive == Primitive::Asin)
    return withSignOf(x, select(isFar, mulAdd(angle, -2, pi / 2), angle));
  const Term withSign = withSignOf(x, angle);
  return select(isFar, mulAdd(withSign, 2, select(signBit(x), x.like(pi), 0)), pi / 2 - withSign);
}

Term atan2(Term y, Term x) {
  const Term isSteep = abs(y) > abs(x);
  const Term larger = select(isSteep, abs(y), abs(x)), smaller = select(isSteep, abs(x), abs(y));
  // Beyond an eighth of pi, the angle is measured from the diagonal. Halving keeps the sum finite.
  const Term isDiagonal = (smaller > larger * (std::numbers::sqrt2 - 1)) | eq(smaller, INFINITY);
  const Term scale = select(larger > 1, x.like(0.5), 1);
  const Term above = select(isDiagonal, (smaller - larger) * scale, smaller);
  const Term below = select(isDiagonal, mulAdd(smaller, scale, larger * scale), larger);
  const Term t = select(eq(smaller, 0) | eq(smaller, INFINITY), 0, above / below);
  // The arctangent of t, less t.
  Term tail = t * t * t * slopeAt(t * t, Curve::AtanNearZero, x.mantissaBits());
  // Complex functions are made of the f64 one, so it also takes in what the quotient has lost.
  if (!x.isF32()) {
    const Term lost = select(isDiagonal, larger * scale - below + smaller * scale, 0);
    tail = tail + select(abs(t) > 0x1p-30, (mulAdd(-t, below, above) - t * lost) / below, 0);
  }

  const Term isMirrored = isSteep ^ signBit(x);
  const Term eighths = select(isDiagonal, select(signBit(x), x.like(3), 1),
                              select(isSteep, 2, select(signBit(x), x.like(4), 0)));
  // An eighth of a turn in two parts, of which the first has so few bits that these multiples are
  // exact.
  constexpr double kHigh = 0x1.921fp-1, kLow = 0x1.6a8885a308d31p-18;
  const Term base = eighths * kHigh, step = select(isMirrored, -t, t), sum = base + step;
  const Term angle =
      sum + (base - sum + step + mulAdd(eighths, kLow, select(isMirrored, -tail, tail)));
  return withSignOf(y, select(isNaN(x) | isNaN(y), NAN, angle));
}

}  // namespace ingot::cpu

// Angles are reduced in integer arithmetic, by Payne and Hanek's method, so that all are accurate.
#include <numbers>

#include <llvm/ADT/APInt.h>

#include "compiler/codegen/gpu/float_bits.h"
#include "compiler/codegen/gpu/math_functions.h"
#include "compiler/codegen/gpu/polynomial.h"

namespace ingot::gpu {
namespace {

using llvm::APInt;
using std::numbers::pi;

/// Zero words before the binary point, for angles whose last place is below 1.
constexpr unsigned kLeadingWords = 2;
constexpr unsigned kPrecision = 1408, kRoom = 2 * kPrecision + 8;

/// pi * 2^kPrecision, by Machin's formula.
const APInt& scaledPi() {
  static const APInt kValue = [] {
    auto arctanOfInverse = [](uint64_t n) {
      APInt sum(kRoom, 0), power = APInt::getOneBitSet(kRoom, kPrecision).udiv(n);
      for (uint64_t k = 1; !power.isZero(); k += 2, power = power.udiv(n * n))
        sum += k % 4 == 1 ? power.udiv(k) : -power.udiv(k);
      return sum;
    };
    return arctanOfInverse(5) * 16 - arctanOfInverse(239) * 4;
  }();
  return kValue;
}

/// The words of 1 / (2 pi), from the most significant.
std::vector<uint32_t> turnsPerRadian(unsigned count) {
  const APInt scaled = APInt::getOneBitSet(kRoom, 2 * kPrecision - 1).udiv(scaledPi());
  std::vector<uint32_t> words;
  for (unsigned i = 1; i <= count; ++i)
    words.push_back(scaled.extractBitsAsZExtValue(32, kPrecision + 32 * kLeadingWords - 32 * i));
  return words;
}

/// The fraction of a turn that the angle is, in words from the most significant.
Values turnsOf(const Unpacked& angle, Type type) {
  ShaderBuilder& code = *angle.exponent.code;
  const Values digits = wordsOf(angle.mantissa);
  const size_t count = 3 * digits.size();
  const uint32_t table =
      code.table(turnsPerRadian(exponentBias(type) / 32 + kLeadingWords + count + 1));
  // The bits before these give whole turns.
  const Value start = maxSigned(angle.exponent + 32 * kLeadingWords, 0);
  auto tableWord = [&](size_t i) { return code.load(table, Type::Word, (start >> 5) + i); };
  Values sum(count, code.word(0));
  for (auto [place, digit] : llvm::enumerate(digits)) {
    Value carry = code.word(0);
    for (size_t i = count; i-- > place;) {
      const Value window = tableWord(i) << start | (tableWord(i + 1) >> 1) >> ~start;
      const Value total = resize(window, Type::Long) * resize(digit, Type::Long) +
                          resize(sum[i - place], Type::Long) + resize(carry, Type::Long);
      sum[i - place] = total.part(0);
      carry = total.part(1);
    }
  }
  return sum;
}

/// An angle that is not negative, as a number of right angles and a rest of at most half of one.
std::pair<Value, Value> reduce(Value a) {
  ShaderBuilder& code = *a.code;
  Values turns = turnsOf(Unpacked::of(a), a.type());
  turns.resize(4, code.word(0));
  const Value upper = code.pair(Type::Long, turns[1], turns[0]);
  const Value lower = code.pair(Type::Long, turns[3], turns[2]);
  const Value negative = lessSigned(upper << 2, 0), flip = select(negative, upper.like(-1), 0);
  const Value high = (upper << 2 | lower >> 62) ^ flip, low = lower << 2 ^ flip;
  const Value zeros = leadingZeros(high), fraction = high << zeros | (low >> 1) >> ~zeros;
  const Value quarterPi = high.like(scaledPi().extractBitsAsZExtValue(64, kPrecision - 62));
  const Unpacked rest{negative, multiplyHigh(fraction, quarterPi), -63 - zeros};
  const Value small = a < pi / 4;
  return {select(small, 0, (turns[0] + (1 << 29)) >> 30), select(small, a, rest.rounded(a.type()))};
}

}  // namespace

Value circularFunction(Primitive primitive, Value x) {
  auto [quadrant, r] = reduce(abs(x));
  const Value sine = mulAdd(r * r * r, approximateSlope(r * r, Curve::Sin), r);
  const Value cosine = approximate(r * r, Curve::Cos);
  if (primitive == Primitive::Cos) quadrant = quadrant + 1;
  const Value odd = ne(quadrant & 1, 0), first = select(odd, cosine, sine);
  Value result = primitive == Primitive::Tan ? negateIf(odd, first / select(odd, sine, cosine))
                                             : negateIf(ne(quadrant & 2, 0), first);
  if (primitive != Primitive::Cos) result = negateIf(signBit(x), result);
  return select(isBeyondFinite(x), NAN, result);
}

Value atan2(Value y, Value x) {
  const Value steep = bitsOf(abs(y)) > bitsOf(abs(x));
  const Value larger = abs(select(steep, y, x)), smaller = abs(select(steep, x, y));
  const Value t = select(isZero(smaller), 0, select(isBeyondFinite(smaller), 1, smaller / larger));
  const Value near = mulAdd(t * t * t, approximateSlope(t * t, Curve::Atan), t);
  const Value base = select(steep, pi / 2, select(signBit(x), x.like(pi), 0));
  const Value angle = base + negateIf(steep ^ signBit(x), near);
  return select(isNaN(x) | isNaN(y), NAN, negateIf(signBit(y), angle));
}

}  // namespace ingot::gpu

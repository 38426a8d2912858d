// Conversions between f32 and the narrow floats. No step has a subnormal f32 that matters, so
// devices that flush those give the same bits.
#include "compiler/codegen/gpu/float_bits.h"
#include "compiler/codegen/gpu/primitives.h"
#include "compiler/codegen/narrow_format.h"

namespace ingot::gpu {
namespace {

using Specials = codegen::NarrowFormat::Specials;

constexpr int kMantissa = 23, kBias = 127;
constexpr uint32_t kInfinity = 0x7F800000, kNaN = 0x7FC00000;

bool isNative(Value x, ElementType type) {
  return type == ElementType::F16 && x.code->target().hasNarrowTypes && !x.constant();
}

/// x / 2^places, rounded to the nearest even number. It needs 0 < places < 32.
Value roundedShift(Value x, Value places) {
  return (x + (x >> places & 1) + ((x.like(1) << (places - 1)) - 1)) >> places;
}

}  // namespace

Value widenFloat(Value bits, ElementType type) {
  if (isNative(bits, type)) return bits.code->compute(Op::WidenHalf, Type::F32, bits);
  if (type == ElementType::BF16) return fromBits(bits << 16);
  if (type == ElementType::F8E8M0FNU)
    return fromBits(
        select(eq(bits, 0), 1 << (kMantissa - 1), select(eq(bits, 255), kNaN, bits << kMantissa)));

  const auto [mantissa, bias, specials] = codegen::formatOf(type);
  const uint32_t sign = 1U << (bitWidth(type) - 1), top = sign - 1;
  const Value size = bits & top, placed = size << (kMantissa - mantissa);
  const Value subnormal = toFloat(size, Type::F32, false) * std::ldexp(1.0, 1 - bias - mantissa);
  Value result =
      select(size < (1 << mantissa), bitsOf(subnormal), placed + ((kBias - bias) << kMantissa));
  if (specials == Specials::Ieee)
    result = select(size >= (top >> mantissa << mantissa), placed | kInfinity, result);
  if (specials == Specials::NaNAtTop) result = select(eq(size, top), kNaN, result);
  if (specials == Specials::NaNAtMinusZero) result = select(eq(bits, sign), kNaN, result);
  return fromBits(result | (bits & sign) << (32 - bitWidth(type)));
}

Value narrowFloat(Value x, ElementType type) {
  x = convertFloat(x, Type::F32, true);
  if (isNative(x, type)) return x.code->compute(Op::NarrowToHalf, Type::Word, x);
  const Value size = bitsOf(abs(x));
  if (type == ElementType::F8E8M0FNU)
    return select(size < (3 << (kMantissa - 2)), 0,
                  minSigned((size + (1 << (kMantissa - 1))) >> kMantissa, 255));

  const auto [mantissa, bias, specials] = codegen::formatOf(type);
  const int dropped = kMantissa - mantissa;
  Value code = roundedShift(size, size.like(dropped)) - ((kBias - bias) << mantissa);
  if (bias != kBias) {
    // A subnormal loses one more bit for each step of the exponent below the smallest.
    const Value below = (kBias + 1 - bias) - (size >> kMantissa);
    const Value digits = (size & ((1 << kMantissa) - 1)) | (1 << kMantissa);
    code = select(lessSigned(0, below), roundedShift(digits, minSigned(below + dropped, 31)), code);
  }
  const uint32_t signMask = 1U << (bitWidth(type) - 1), top = signMask - 1;
  const uint32_t infinity = top >> mantissa << mantissa;
  const Value sign = bitsOf(x) >> (32 - bitWidth(type)) & signMask;
  switch (specials) {
    case Specials::Ieee:
      return select(isNaN(x), infinity | 1U << (mantissa - 1), minSigned(code, infinity)) | sign;
    case Specials::NaNAtTop:
      return minSigned(code, top) | sign;
    case Specials::NaNAtMinusZero:
      return select(eq(code, 0), 0, minSigned(code, signMask) | sign);
    default:
      return select(isNaN(x), 0, minSigned(code, top) | sign);
  }
}

}  // namespace ingot::gpu

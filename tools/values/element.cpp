#include "tools/values/element.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

namespace ingot::tools {
namespace {

/// A float of fewer than 32 bits. Its magnitudes rise with their codes up to `largest`. Then comes
/// infinity, if it has one; any code after that is NaN.
struct NarrowFloat {
  ElementType type;
  unsigned mantissaBits;
  int bias;
  uint64_t largest;
  bool hasInfinity;
  std::optional<uint64_t> nan;
  /// Zero for the one type that has no sign, no zero and no denormals.
  uint64_t signBit;

  double magnitude(uint64_t code) const {
    const auto exponent = static_cast<int>(code >> mantissaBits);
    const uint64_t one = uint64_t{1} << mantissaBits;
    const bool denormal = exponent == 0 && signBit != 0;
    return std::ldexp(static_cast<double>(code % one + (denormal ? 0 : one)),
                      (denormal ? 1 : exponent) - bias - static_cast<int>(mantissaBits));
  }
};

constexpr auto kNarrowFloats = std::to_array<NarrowFloat>({
    {ElementType::F16, 10, 15, 0x7bff, true, 0x7e00, 0x8000},
    {ElementType::BF16, 7, 127, 0x7f7f, true, 0x7fc0, 0x8000},
    {ElementType::F8E4M3FN, 3, 7, 0x7e, false, 0x7f, 0x80},
    {ElementType::F8E4M3FNUZ, 3, 8, 0x7f, false, 0x80, 0x80},
    {ElementType::F8E5M2, 2, 15, 0x7b, true, 0x7e, 0x80},
    {ElementType::F8E5M2FNUZ, 2, 16, 0x7f, false, 0x80, 0x80},
    {ElementType::F8E8M0FNU, 0, 127, 0xfe, false, 0xff, 0},
    {ElementType::F4E2M1FN, 1, 1, 0x7, false, std::nullopt, 0x8},
});

const NarrowFloat& narrowFloat(ElementType type) {
  return *std::ranges::find(kNarrowFloats, type, &NarrowFloat::type);
}

double decodeNarrow(const NarrowFloat& format, uint64_t bits) {
  const uint64_t code = bits & ~format.signBit;
  const double sign = (bits & format.signBit) != 0 ? -1 : 1;
  if (bits == format.nan) return NAN;
  if (code <= format.largest) return sign * format.magnitude(code);
  return format.hasInfinity && code == format.largest + 1 ? sign * INFINITY : NAN;
}

std::optional<uint64_t> encodeNarrow(const NarrowFloat& format, double value) {
  if (std::isnan(value)) return format.nan;
  if (format.signBit == 0 && value <= 0) return std::nullopt;
  const uint64_t sign = std::signbit(value) ? format.signBit : 0;
  if (std::isinf(value) && format.hasInfinity) return sign | (format.largest + 1);

  // The last code that is not above the value, and then perhaps the next.
  const double target = std::abs(value);
  uint64_t code = 0;
  for (uint64_t step = std::bit_floor(format.largest); step > 0; step /= 2)
    if (code + step <= format.largest && format.magnitude(code + step) <= target) code += step;
  const double middle = (format.magnitude(code) + format.magnitude(code + 1)) / 2;
  if (target > middle || (target == middle && code % 2 == 1)) ++code;
  if (code > format.largest) return std::nullopt;
  return (sign | code) == format.nan ? 0 : sign | code;
}

}  // namespace

size_t partCount(const HostTensor& tensor) {
  return tensor.bytes.size() / byteSize(realType(tensor.type));
}

uint64_t bitsAt(const HostTensor& tensor, size_t part) {
  const size_t size = byteSize(realType(tensor.type));
  uint64_t bits = 0;
  std::memcpy(&bits, tensor.bytes.data() + part * size, size);
  return bits;
}

uint64_t integerAt(const HostTensor& tensor, size_t part) {
  const size_t spare = isSigned(tensor.type) ? 64 - 8 * byteSize(tensor.type) : 0;
  return static_cast<int64_t>(bitsAt(tensor, part) << spare) >> spare;
}

double numberAt(const HostTensor& tensor, size_t part) {
  const ElementType type = realType(tensor.type);
  const uint64_t bits = bitsAt(tensor, part);
  if (type == ElementType::F32) return std::bit_cast<float>(static_cast<uint32_t>(bits));
  if (type == ElementType::F64) return std::bit_cast<double>(bits);
  if (isFloat(type)) return decodeNarrow(narrowFloat(type), bits);
  return isSigned(type) ? static_cast<double>(static_cast<int64_t>(integerAt(tensor, part)))
                        : static_cast<double>(bits);
}

std::optional<uint64_t> encodeFloat(ElementType type, double value) {
  if (type == ElementType::F64) return std::bit_cast<uint64_t>(value);
  if (type != ElementType::F32) return encodeNarrow(narrowFloat(type), value);
  const auto single = static_cast<float>(value);
  if (std::isinf(single) && !std::isinf(value)) return std::nullopt;
  return std::bit_cast<uint32_t>(single);
}

uint64_t ulpDistance(ElementType type, uint64_t x, uint64_t y) {
  const uint64_t signBit =
      isNarrowFloat(type) ? narrowFloat(type).signBit : uint64_t{1} << (bitWidth(type) - 1);
  if (((x ^ y) & signBit) != 0) return (x & ~signBit) + (y & ~signBit);
  return std::max(x, y) - std::min(x, y);
}

}  // namespace ingot::tools

// The values of `--quantize`.
#pragma once

#include <cstdint>

namespace ingot {

enum class Quantization : uint8_t {
  None,
  /// Weights of 8 bits, with a scale for each output channel.
  Int8,
  /// Weights of 4 bits, with a scale for each block of 32.
  Int4,
  /// As Int8, and what they multiply has 8 bits too.
  W8A8
};

}  // namespace ingot

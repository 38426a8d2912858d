// How far the optimizer may trade accuracy for speed.
#pragma once

#include <cstdint>

namespace ingot {

enum class Precision : uint8_t {
  Model,
  /// Allows quicker methods whose errors follow an element's neighbours, and not its own terms.
  Fast,
  /// The same, and matmuls and convolutions may round f32 operands to bf16 where that is faster.
  Bf16
};

}  // namespace ingot

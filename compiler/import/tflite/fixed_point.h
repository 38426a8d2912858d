// The integer arithmetic of quantized models. It gives the bits of TFLite's reference kernels.
#pragma once

#include "compiler/import/tflite/operator.h"

namespace ingot::tflite {

/// A real factor as `mantissa` * 2^(`exponent` - 31).
struct Multiplier {
  explicit Multiplier(double factor);
  /// The same divided by a count of elements.
  Multiplier over(int64_t count) const;

  int64_t mantissa = 0, exponent = 0;
};

/// Multiplies i32 values, with one multiplier for all or one for each position on the last axis.
Tensor rescale(Tensor x, ArrayRef<Multiplier> multipliers);

/// Applies the activation that is fused into an op. It takes floats or plain integers.
Tensor activated(Tensor x, schema::Activation activation);
/// From i32 steps of a quantized result to what is stored: with the zero point, activated, and
/// saturated.
Tensor fromSteps(Tensor steps, const Declared& result, schema::Activation activation = {});

}  // namespace ingot::tflite

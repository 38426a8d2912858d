// Variances, norms and normalizations. They scale each row by a power of two before they square it,
// so its elements may have any size that their type holds. Narrow floats become f32.
#pragma once

#include "compiler/builder/views.h"

namespace ingot {

/// For each row along `axes`, which are kept: a power of two that brings its elements near 1,
/// unless their squares are smaller than `epsilon`.
Tensor scaleFor(Tensor x, ArrayRef<int64_t> axes, double epsilon = 0);

/// (sum of |x| ** order) ** (1 / order). Order 0 counts what is not zero, and the infinities give
/// the largest and the smallest |x|. `x` may be complex.
Tensor vectorNorm(Tensor x, double order, ArrayRef<int64_t> axes, bool keepAxes);

struct Normalized {
  Tensor value;                   ///< Not yet scaled or shifted.
  Tensor mean, inverseDeviation;  ///< The reduced axes are kept. `mean` is null unless centred.
};

/// How far elements lie from the means of their rows. The rows' axes are kept in every tensor.
struct Deviations {
  /// (x - mean) * scale. It is exactly zero in a row of equal elements.
  Tensor scaled;
  Tensor mean, scale;
  /// The sum of the squares of `scaled`, and how many they are.
  Tensor squares, count;
  double epsilon;

  /// The sum of squares is divided by the count less `correction`.
  Tensor scaledVariance(double correction = 0) const;
  Tensor variance(double correction = 0) const;
  Tensor standardDeviation(double correction = 0) const;
  Normalized normalized() const;
};
/// `epsilon` is what `normalized` adds to the variance.
Deviations deviationsOf(Tensor x, ArrayRef<int64_t> axes, double epsilon = 0);

/// (x - mean) / sqrt(variance + epsilon), or with no centring x / sqrt(mean(x * x) + epsilon).
Normalized normalize(Tensor x, ArrayRef<int64_t> axes, double epsilon, bool centre = true);

}  // namespace ingot

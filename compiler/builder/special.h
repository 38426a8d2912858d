// Special functions of real floats, and functions of a float's representation. The first group
// computes in f64 and rounds once, except `erfInv`.
#pragma once

#include "compiler/builder/scalar.h"

namespace ingot {

/// log |Γ(x)|.
Scalar lgamma(Scalar x);
/// The derivative of lgamma. NaN at the negative integers, and an infinity at zero.
Scalar digamma(Scalar x);
/// The derivative number `order` of digamma. NaN unless `order` is a whole number.
Scalar polygamma(Scalar order, Scalar x);
/// Hurwitz's: the sum of (q + k)^-s over k >= 0.
Scalar zeta(Scalar s, Scalar q);
Scalar erfInv(Scalar x);
/// The inverse of the standard normal distribution function.
Scalar normalQuantile(Scalar probability);
/// The modified Bessel functions of the first kind, times exp(-|x|).
Scalar besselI0e(Scalar x);
Scalar besselI1e(Scalar x);

/// The neighbour of `x` on the side of `towards`.
Scalar nextAfter(Scalar x, Scalar towards);
/// Rounds to a format with these widths and no subnormals, and keeps the type.
Scalar reducePrecision(Scalar x, int64_t exponentBits, int64_t mantissaBits);
/// A signed integer that sorts as IEEE 754's total order does: -NaN, -inf, -0, +0, inf, NaN.
Scalar totalOrderKey(Scalar x);

}  // namespace ingot

// Polynomials that stand in for smooth functions. Each is fitted when a kernel first needs it, to
// the precision that it asks for, so that one formula serves f32 and f64.
#pragma once

#include <vector>

namespace ingot::codegen {

using Smooth = long double (*)(long double);

/// function(z), for z in [low, high], where that must be of the order of 1 and hold 0. At 0 the
/// function is never called, and has the value `start`.
struct Curve {
  double low, high, start;
  Smooth function;
};

/// The coefficients of (function(z) - start) / z, from the lowest power up. With them the
/// function's relative error is a fraction of 2^-bits.
const std::vector<double>& fitSlope(const Curve& curve, int bits);

}  // namespace ingot::codegen

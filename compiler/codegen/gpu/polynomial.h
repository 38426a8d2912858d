// Evaluates fitted polynomials in a shader.
#pragma once

#include "compiler/codegen/gpu/operators.h"
#include "compiler/codegen/polynomial_fit.h"

namespace ingot::gpu {

using codegen::Smooth;

/// function(z), for a codegen::Curve. It is exact at 0.
Value approximate(Value z, double low, double high, double start, Smooth function);
/// The same, but (function(z) - start) / z: the caller can add the larger terms last.
Value approximateSlope(Value z, double low, double high, double start, Smooth function);

}  // namespace ingot::gpu

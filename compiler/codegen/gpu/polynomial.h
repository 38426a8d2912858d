// Evaluates fitted polynomials in a shader.
#pragma once

#include "compiler/codegen/gpu/operators.h"
#include "compiler/codegen/polynomials.h"

namespace ingot::gpu {

using codegen::Curve;

/// curve(z), which is exact at 0.
Value approximate(Value z, Curve curve);
/// (curve(z) - curve(0)) / z, so that the caller can add the larger terms last.
Value approximateSlope(Value z, Curve curve);

}  // namespace ingot::gpu

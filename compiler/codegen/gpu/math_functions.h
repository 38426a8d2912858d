// The math functions, for f32 and f64. The built-in ones are of no use: their errors are large and
// differ between devices, some overflow on the way to a finite result, and none takes f64.
#pragma once

#include "compiler/codegen/gpu/operators.h"

namespace ingot::gpu {

/// For a primitive that isTranscendental. Only Pow and Atan2 read `y`.
Value mathFunction(Primitive primitive, Value x, Value y);

/// Sin, Cos and Tan, and the angle of a point (trigonometry.cpp).
Value circularFunction(Primitive primitive, Value x);
Value atan2(Value y, Value x);

/// The float `x`, by way of a zero that the device's compiler cannot know.
Value hidden(Value x);
/// The same, but only for a compiler that regroups sums.
Value settled(Value x);
/// 2^x in f32. It may be off by 2 + |x| ULP, and flush subnormals.
Value roughExp2(Value x);

}  // namespace ingot::gpu

// The dialect's scalars as values of a shader. An integer of up to 32 bits is a word, extended by
// its sign or with zeros. A narrow float is its bits, in a word.
#pragma once

#include "compiler/codegen/gpu/operators.h"

namespace ingot::gpu {

Value literal(ShaderBuilder& code, ElementType type, uint64_t bits);
/// The element that is in the low bits of a word or a long.
Value fromLowBits(Value bits, ElementType type);
/// `type` is that of the last input.
Value apply(Primitive primitive, ElementType type, ElementType result, ArrayRef<Value> operands);
/// What a reduction by `primitive` starts from.
Value identity(ShaderBuilder& code, Primitive primitive, ElementType type);

/// To f32, and from f32 or f64 (narrow_floats.cpp).
Value widenFloat(Value bits, ElementType type);
Value narrowFloat(Value x, ElementType type);

}  // namespace ingot::gpu

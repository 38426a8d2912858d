// Loops whose terms may be added in another order: in parts, or in blocks.
#pragma once

#include "compiler/codegen/kernel.h"

namespace ingot::cpu {

/// Whether a loop only adds to its one argument, by itself or through a loop within it.
bool isSum(const codegen::Statement& loop);

/// The trips in each block of an f32 sum whose terms are spread over `lanes`, or 0 if it is short
/// enough as it is.
int64_t tripsInBlock(const codegen::Statement& loop, int64_t lanes);

}  // namespace ingot::cpu

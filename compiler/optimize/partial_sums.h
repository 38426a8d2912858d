// Makes two maps of a reduction. A new one sums parts of it, and the old one sums those parts. Each
// function writes the new one where `builder` is.
#pragma once

#include "compiler/optimize/reduction_loops.h"

namespace ingot {

/// The axis of a result that vectors lie along. Kept axes of size 1 may follow it.
size_t columnOf(ArrayRef<Dim> shape);

/// A part is `length` trips of the loop `level`. With `inStep` all parts make as many trips.
void sumInParts(Builder& builder, ir::MapOp map, ReductionLoops sum, size_t level, int64_t length,
                bool inStep);

/// Each part takes one of every `count` rows, so that the parts lie side by side as one wide row.
/// The old loop keeps the rows that are left over. Returns the map of the parts.
ir::MapOp interleave(Builder& builder, ir::MapOp map, ReductionLoops sum, int64_t count);

/// Each trip of the innermost loop becomes a part, and the parts lie side by side as their terms
/// do. Returns their map.
ir::MapOp sumByColumns(Builder& builder, ir::MapOp map, ReductionLoops sum);

}  // namespace ingot

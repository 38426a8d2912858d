// NumPy's broadcasting for sizes that are only known at run time. A size that may be stretched is
// read with a stride of 0 or 1, which is slow, so this proves where it can that none is.
#pragma once

#include "compiler/builder/builder.h"

namespace ingot {

/// The size that two sizes broadcast to. It is a new symbol if either may be stretched.
Dim broadcastSize(Builder& builder, const Dim& a, const Dim& b);
/// Where an axis of `size` is read for `index` along an axis of `wanted`. It requires the two to
/// be equal, or `size` to be 1.
Dim broadcastIndex(Builder& builder, const Dim& size, const Dim& wanted, const Dim& index);

/// Replaces the symbols of `broadcastSize` whose values the rest of a function settles. A decoder
/// adds a mask to its scores, and either length might be the 1 that is stretched. But the matmul
/// with the values then requires the sum to have the length of the scores.
void settleBroadcasts(mlir::Block& function);

}  // namespace ingot

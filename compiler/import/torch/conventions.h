// PyTorch's conventions for ranks, channels, positions and conversions.
#pragma once

#include "compiler/builder/views.h"

namespace ingot::torch_import {

/// `cast` as eager mode does it on x86-64. A float that does not fit an integer type wraps around,
/// and narrow floats are reached through f32.
Scalar convert(Scalar x, ElementType type);
Tensor convert(Tensor x, ElementType type);

/// `x`, or for rank 0 its one element as a vector: PyTorch lets an op name axis 0 or -1 of a
/// scalar.
Tensor atLeastVector(Tensor x);
/// Undoes `atLeastVector(original)` for a result.
Tensor withRankOf(Tensor original, Tensor result);
/// A vector with one element for each channel, shaped to broadcast along axis 1 of `rank` axes.
Tensor perChannel(Tensor values, int64_t rank);
/// Counts a negative position from the end.
Dim wrapPosition(const Dim& position, const Dim& size);
Tensor asVector(Tensor x);
/// `x` with leading axes of size 1 up to `rank`.
Tensor withRank(Tensor x, int64_t rank);
Tensor atLeast3d(Tensor x);
/// [batch, groups, channels / groups, spatial...]
Tensor inGroups(Tensor x, const Dim& groups);
/// Element i moves to i + shift, and what passes the end comes back at the start.
Tensor rolled(Tensor x, int64_t axis, const Dim& shift);
/// Of the last two axes, `offset` above the main one.
Tensor diagonalOf(Tensor x, const Dim& offset);
/// Ones where the last two indices are equal, and zeros elsewhere.
Tensor identityMatrices(Builder& builder, ArrayRef<Dim> shape, ElementType type);

}  // namespace ingot::torch_import

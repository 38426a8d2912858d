// Reading and writing at positions that are data. Indices may have any integer type.
#pragma once

#include "compiler/builder/reductions.h"

namespace ingot {

enum class OutOfRange : uint8_t {
  Fail,
  /// [-size, 0) counts from the end, and anything else fails.
  WrapOrFail,
  Clamp,
  /// [-size, 0) counts from the end, and anything else is clamped.
  WrapOrClamp
};
/// In a body: `value` as an index into an axis of `size`.
Dim toIndex(Scalar value, const Dim& size, OutOfRange rule);
/// The same as an i64, which is not yet checked.
Scalar toCoordinate(Scalar value, const Dim& size, OutOfRange rule);

/// NumPy's take: the axes of `indices` replace `axis`.
Tensor take(Tensor x, Tensor indices, int64_t axis, OutOfRange rule);
/// result[i, j] = x[indices[i, j], j] for axis 0. On other axes `indices` is no larger than `x`.
Tensor takeAlongAxis(Tensor x, Tensor indices, int64_t axis, OutOfRange rule);
/// The last axis of `indices` holds coordinates for the axes of `x` after the first `batchAxes`,
/// which both share.
Tensor gatherSlices(Tensor x, Tensor indices, int64_t batchAxes, OutOfRange rule);

/// Where a scatter writes. See `scatter` in ops.td.
struct ScatterMap {
  /// The domain: axes along which no two points write one element, and then the others.
  Shape parallel, serial;
  Shape limits;
  /// From a point's two kinds of axes and its coordinates to indices of the targets.
  function_ref<Indices(ArrayRef<Dim>, ArrayRef<Dim>, ArrayRef<Dim>)> place;
};
struct Update {
  Scalars coordinates, values;
  /// Whether to write. Null for always.
  Scalar condition;
};
/// `update` takes a point's two kinds of axes. `combine` takes the old elements and the values.
Tensors scatter(ArrayRef<Tensor> targets, const ScatterMap& map,
                function_ref<Update(ArrayRef<Dim>, ArrayRef<Dim>)> update, Combiner combine);

/// Gives the new element from the old one and the update. Null replaces. Updates go in order.
using Merge = function_ref<Scalar(Scalar, Scalar)>;
Tensor scatter(Tensor target, const ScatterMap& map,
               function_ref<Update(ArrayRef<Dim>, ArrayRef<Dim>)> update, Merge merge);
/// The inverse of takeAlongAxis. `updates` is no smaller than `indices`.
Tensor putAlongAxis(Tensor x, Tensor indices, Tensor updates, int64_t axis, OutOfRange rule,
                    Merge merge = nullptr);
/// The inverse of gatherSlices with no batch axes.
Tensor scatterSlices(Tensor x, Tensor indices, Tensor updates, OutOfRange rule,
                     Merge merge = nullptr);
/// `x` with `update` written at `starts`, where it must fit. No `steps` means all ones.
Tensor updateSlice(Tensor x, Tensor update, ArrayRef<Dim> starts, ArrayRef<Dim> steps = {});
/// The same two with starts that are one-element tensors, clamped so that the slice fits. The host
/// does not wait for them.
Tensor dynamicSlice(Tensor x, ArrayRef<Tensor> starts, ArrayRef<Dim> sizes);
Tensor dynamicUpdateSlice(Tensor x, Tensor update, ArrayRef<Tensor> starts);

/// The i64 coordinates of the nonzero elements in row-major order, as [count, rank].
Tensor nonZero(Tensor x);

}  // namespace ingot

// Algorithms that run along one axis: scans, sorting and Fourier transforms.
#pragma once

#include "compiler/builder/reductions.h"

namespace ingot {

/// Inclusive: element i combines elements 0 to i, or with `reverse` the last down to i.
Tensors scan(ArrayRef<Tensor> inputs, int64_t axis, bool reverse, Combiner combine);
/// Narrow floats accumulate in f32.
Tensor cumulative(Tensor x, Reduction kind, int64_t axis, bool exclusive = false,
                  bool reverse = false);

/// Whether the first elements, one from each input, go strictly before the second.
using Precedes = function_ref<Scalar(ArrayRef<Scalar>, ArrayRef<Scalar>)>;
/// Sorts tensors of one shape together. It is stable, and takes n log n steps.
Tensors sort(ArrayRef<Tensor> inputs, int64_t axis, Precedes precedes);
/// The first `k` values in sorted order, and their i64 indices. NaN is the largest, and among
/// equals the lower index goes first.
std::pair<Tensor, Tensor> topK(Tensor x, const Dim& k, int64_t axis, bool largest);

/// In a body: exp(-2 pi i * steps / period) in f64, or its conjugate. Quarter turns are exact.
Scalar rootOfUnity(Builder& builder, const Dim& steps, const Dim& period, bool inverse);
/// The discrete Fourier transform of a complex tensor, of any length. The inverse divides by it.
Tensor fourier(Tensor x, int64_t axis, bool inverse);
/// From n reals to the first n / 2 + 1 complex values, and back to `length` reals.
Tensor realFourier(Tensor x, int64_t axis);
Tensor inverseRealFourier(Tensor x, int64_t axis, const Dim& length);

}  // namespace ingot

// Matmul, convolution and attention, for every element type. Operands are converted to the result's
// type (narrow floats to f32, with one rounding at the end), which defaults to the first one's.
#pragma once

#include "compiler/builder/views.h"

namespace ingot {

/// The sum over the last axes of `domain`; the first `rank` are the result's. The indices are
/// written in axesOf(domain), and the caller makes sure that they are in range.
Tensor contract(ArrayRef<Dim> domain, size_t rank, Tensor lhs, ArrayRef<Dim> lhsIndices, Tensor rhs,
                ArrayRef<Dim> rhsIndices, std::optional<ElementType> type = {});

/// A label for each axis. Those missing from `resultLabels` are summed over. Axes with one label
/// have equal sizes, or the constant size 1.
Tensor einsum(Tensor lhs, ArrayRef<int64_t> lhsLabels, Tensor rhs, ArrayRef<int64_t> rhsLabels,
              ArrayRef<int64_t> resultLabels, std::optional<ElementType> type = {});
/// NumPy's, for any number of operands, with ellipses and an implicit result.
Tensor einsum(std::string_view equation, ArrayRef<Tensor> operands);
/// NumPy's: batch axes broadcast, and a vector loses its axis.
Tensor matmul(Tensor lhs, Tensor rhs, std::optional<ElementType> type = {});

/// For a mixture of experts: of `rows` [count, depth], those before ends[0] are multiplied by
/// matrices[0], the next up to ends[1] by matrices[1], and so on. Any that remain give zeros.
Tensor groupedMatmul(Tensor rows, Tensor matrices, Tensor ends);

/// input [batch, spatial..., channels] and filter [spatial..., channels / groups, features] give
/// [batch, spatial..., features]. There is one window for each spatial axis, whose size is taken
/// from the filter. Transposing other layouts to and from this one costs nothing.
Tensor convolve(Tensor input, Tensor filter, ArrayRef<Window> windows, int64_t groups = 1,
                std::optional<ElementType> type = {});
/// The gradient of `convolve` with these windows: filter is [spatial..., channels, features /
/// groups], and each window's padding is cropped from the full result (or added, when negative).
Tensor convolveTransposed(Tensor input, Tensor filter, ArrayRef<Window> windows,
                          int64_t groups = 1);

struct AttentionOperands {
  Tensor query, key, value;
  std::optional<ElementType> weightType;
};
/// See `attention` in ops.td. `score` takes a product and its indices.
Tensor attention(const AttentionOperands& operands, ArrayRef<Dim> guards, ir::ZeroedRows zeroed,
                 function_ref<Scalar(Scalar, ArrayRef<Dim>)> score);

struct AttentionOptions {
  /// One element. By default 1 / sqrt(depth).
  Tensor scale;
  /// Broadcasts to [..., queries, keys]. A bool mask keeps where it is true; any other is added.
  Tensor mask;
  /// Query i sees the keys up to i + *causalOffset.
  std::optional<Dim> causalOffset;
  /// When positive, the scaled scores become softCap * tanh(score / softCap).
  double softCap = 0;
};
/// query [..., heads, queries, depth] with key and value [..., shared heads, keys, depth]. Groups
/// of neighbouring heads share a key head. A query that sees no key gives zeros.
Tensor attention(Tensor query, Tensor key, Tensor value, const AttentionOptions& options = {});

}  // namespace ingot

// Reductions over axes and windows, and softmax.
#pragma once

#include "compiler/builder/views.h"

namespace ingot {

/// Takes the values so far and the next elements.
using Combiner = function_ref<Scalars(ArrayRef<Scalar>, ArrayRef<Scalar>)>;
/// Fills the `combiner` region of an op on `operands`. Fails unless it gives their types.
void fillCombiner(mlir::Region& region, ArrayRef<Tensor> operands, Combiner combine);

/// Folds `axes` of tensors of one shape, in row-major order. Each of `inits` has rank 0 or the
/// results' shape, which lacks `axes`. A plain sum or product of narrow floats accumulates in f32.
Tensors reduce(ArrayRef<Tensor> inputs, ArrayRef<Tensor> inits, ArrayRef<int64_t> axes,
               Combiner combine);

/// Of bools, Max is "any" and Min is "all".
enum class Reduction : uint8_t { Sum, Product, Min, Max };
Scalar identityOf(Builder& builder, Reduction kind, ElementType type);
Scalar combine(Reduction kind, Scalar a, Scalar b);

/// No axes means no reduction.
Tensor reduce(Tensor x, Reduction kind, ArrayRef<int64_t> axes, bool keepAxes = false);
/// Of integers it rounds towards zero, and their sum never overflows.
Tensor mean(Tensor x, ArrayRef<int64_t> axes, bool keepAxes = false);
/// The Min or Max along an axis, and its i64 index. NaN beats everything. Among equals the first
/// wins, or the last.
std::pair<Tensor, Tensor> argReduce(Tensor x, Reduction kind, int64_t axis, bool keepAxis = false,
                                    bool last = false);
/// One window for each axis. Padding does not count.
Tensor pool(Tensor x, Reduction kind, ArrayRef<Window> windows);

// These compute narrow floats in f32 throughout.
Tensor softmax(Tensor x, int64_t axis, ir::ZeroedRows zeroed = ir::ZeroedRows::None);
/// In a body, the two values of a row that give its softmax: exp(x - base) * share.
Scalar softmaxBase(Scalar largest, ir::ZeroedRows zeroed);
/// e to the power of a score less its base. That is never positive, which saves a CPU work.
Scalar softmaxWeight(Scalar difference);
Scalar softmaxShare(Scalar total, ir::ZeroedRows zeroed);
/// In a body: one of the row's results.
Scalar softmaxResult(Scalar weight, Scalar share, ir::ZeroedRows zeroed);
/// log(sum(exp(x - largest))), where `largest` is that of each line along `axis`.
Tensor logOfWeights(Tensor x, Tensor largest, int64_t axis, bool keepAxis);
Tensor logSoftmax(Tensor x, int64_t axis);
/// log(sum(exp(x))), with the axes kept.
Tensor logSumExp(Tensor x, ArrayRef<int64_t> axes);

}  // namespace ingot

// Each structured op in plainer ops. The builder stands just before the op.
#pragma once

#include "compiler/builder/builder.h"
#include "compiler/target/costs.h"

namespace ingot {

Tensors decompose(Builder& builder, ir::AttentionOp op);
Tensors decompose(Builder& builder, ir::ScanOp op);
Tensors decompose(Builder& builder, ir::ScatterOp op);
Tensors decompose(Builder& builder, ir::SortOp op);
Tensors decompose(Builder& builder, ir::TopKOp op, const Costs& costs);
Tensors decompose(Builder& builder, ir::FftOp op);

/// In a body: the score that comes from a product, or minus infinity for a masked key.
Scalar maskedScore(ir::AttentionOp op, ArrayRef<Dim> at, Scalar product);

/// In a body: runs `step` for each index in [0, extent), in order.
void forEach(Builder& builder, const Dim& extent, function_ref<void(const Dim&)> step);
void when(Builder& builder, Scalar condition, function_ref<void()> then);
/// One point for each line along `axis`, and none when the lines are empty.
Shape linesOf(Tensor x, size_t axis);
Scalars elementsOf(ArrayRef<Tensor> tensors, ArrayRef<Dim> indices);
Tensors tensorsOf(Builder& builder, mlir::ValueRange values);

}  // namespace ingot

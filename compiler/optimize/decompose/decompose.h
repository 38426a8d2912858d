// Each structured op in plainer ops. The builder stands just before the op.
#pragma once

#include "compiler/builder/builder.h"
#include "compiler/target/target.h"

namespace ingot {

Tensors decompose(Builder& builder, ir::AttentionOp op);
Tensors decompose(Builder& builder, ir::PagedAttentionOp op, const Costs& costs);
Tensors decompose(Builder& builder, ir::ScanOp op, const Costs& costs);
Tensors decompose(Builder& builder, ir::ScatterOp op, const Costs& costs);
Tensors decompose(Builder& builder, ir::SortOp op);
Tensors decompose(Builder& builder, ir::TopKOp op, const Target& target);
Tensors decompose(Builder& builder, ir::FftOp op);

/// A key of a sort, with its position.
struct Entry {
  Scalar key, position;

  Scalar follows(const Entry& other) const {
    return (key > other.key) | (eq(key, other.key) & (position > other.position));
  }
  static Entry choose(Scalar condition, const Entry& a, const Entry& b) {
    return {select(condition, a.key, b.key), select(condition, a.position, b.position)};
  }
};

/// The i64 indices along `axis` of the first `count` keys in ascending order, with many threads for
/// each line. `key` gives an integer for the indices of an element. Equal ones keep their order.
Tensor mergeRanks(Builder& builder, ArrayRef<Dim> shape, size_t axis, const Dim& count,
                  ElementType keyType, function_ref<Scalar(ArrayRef<Dim>)> key);

/// The same for many lines of a static length, and keys of type i32.
Tensor sortByNetwork(Builder& builder, ArrayRef<Dim> shape, size_t axis, const Dim& count,
                     function_ref<Scalar(ArrayRef<Dim>)> key);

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

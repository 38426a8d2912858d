// Reads of a tensor, with the views between the reader and the data folded into the indices.
#pragma once

#include "compiler/builder/builder.h"

namespace ingot {

/// source[indices] where all guards are >= 0, and elsewhere the bits `fill`.
struct Access {
  mlir::Value source;
  Indices indices, guards;
  uint64_t fill = 0;

  static Access of(ir::LoadOp load);
  static Access of(ir::ViewOp view);
  /// Of a whole tensor in its own axes, with its views folded in.
  static Access whole(mlir::Value tensor) {
    return Access{tensor, axesOf(ir::shapeOf(tensor))}.resolved();
  }

  /// Looks through as many views as leave the indices reasonably simple.
  Access resolved() const;
  /// With `axes` in place of the axes.
  Access at(ArrayRef<Dim> axes) const;
  /// Of the element, in the source's row-major order.
  Dim position() const;
  bool dependsOn(const Dim& axis) const;
  bool isGuardedAlong(const Dim& axis) const;
  /// Whether it goes through neighbouring elements, with no guard, as `axis` goes up.
  bool isContiguous(const Dim& axis) const;
  /// The one index that moves with `axis`, if it moves in steps of 1.
  std::optional<size_t> soleIndexOf(const Dim& axis) const;
  /// Whether that is proved of the indices, whatever the guards.
  bool isInRange() const;
  /// Makes a load or a view read this.
  template <typename Op>
  void assignTo(Op op) const {
    op.getSourceMutable().assign(source);
    op.setIndices(indices);
    op.setGuards(guards);
    op.setFill(guards.empty() ? 0 : fill);
  }
  /// In a body. See `load` in ops.td for `count`.
  Scalar load(Builder& builder, unsigned count = 1) const;
  /// As a tensor, whose axes are those of the indices.
  Tensor view(Builder& builder, ArrayRef<Dim> shape) const {
    return builder.view({builder, source}, shape, indices, guards, fill);
  }
};

/// Indices with more operators than this cost more to compute than a copy of the tensor does.
inline constexpr size_t kMaxOperators = 24;
size_t countOperators(ArrayRef<Dim> dims);

}  // namespace ingot

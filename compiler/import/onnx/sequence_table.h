// Sequences whose length, or a position in which, is only known at run time.
#pragma once

#include "compiler/builder/builder.h"

namespace ingot::onnx {

/// What all tensors of a sequence share.
struct SequenceKind {
  ElementType type = ElementType::F32;
  int64_t rank = 0;
};

/// The tensors are views of one vector.
struct SequenceTable {
  Tensor elements;
  /// i64, with a row for each tensor: the offset of its first element, its sizes, and its strides.
  Tensor rows;
  int64_t rank = 0;

  /// The tensors must be of that kind.
  static SequenceTable of(Builder& builder, ArrayRef<Tensor> tensors, SequenceKind kind);
  /// The pieces of `x` that have these i64 lengths along an axis.
  static SequenceTable split(Tensor x, int64_t axis, Tensor lengths, bool keepAxis);

  SequenceKind kind() const { return {elements.type(), rank}; }
  Dim length() const { return rows.dim(0); }
  /// Takes an integer of rank 0, which may count from the end.
  Tensor at(Tensor position) const;
  /// These two take a position in range.
  SequenceTable inserted(Tensor x, const Dim& position) const;
  SequenceTable erased(const Dim& position) const;
  Tensor joined(int64_t axis, bool isNewAxis) const;
};

}  // namespace ingot::onnx

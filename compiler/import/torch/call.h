// One call of a PyTorch op, with its arguments read as the types of PyTorch's schemas.
//
// An int or a bool is a Dim, a float is an f64 tensor of rank 0, a string or a device is a
// std::string payload, and None is nothing. An argument that an older exporter lacks counts as
// None.
#pragma once

#include <string>
#include <string_view>

#include "compiler/import/mlir/node.h"

namespace ingot::torch_import {

using mlir_import::Value;
using mlir_import::Values;

/// PyTorch's `promote_types`.
ElementType promote(ElementType a, ElementType b);

/// Eager mode rounds an op's operands to their common type, so that 1.7 beside an f16 tensor is
/// 1.7002. Some ops read their later operands straight as f32, if those have one element.
struct UnroundedFrom {
  size_t index = SIZE_MAX;
};

class Call {
 public:
  explicit Call(mlir_import::Node& source) : node(source), builder(source.builder()) {}

  mlir_import::Node& node;
  Builder& builder;

  bool given(size_t index) const;
  /// Whether it is a Python number, and so not a tensor.
  bool isNumber(size_t index) const;
  bool isList(size_t index) const;

  // ---- Tensors. A number counts as one of rank 0.

  Tensor tensor(size_t index) const;
  Tensor tensor(size_t index, ElementType type) const;
  /// With its rank checked.
  Tensor tensorOfRank(size_t index, int64_t lowest, int64_t highest) const;
  /// Converted to `workType()`.
  Tensor widened(size_t index) const { return tensor(index, workType()); }
  /// Null for None, here and among the elements of a list.
  Tensor optionalTensor(size_t index) const;
  Tensors optionalTensors(size_t index) const;
  /// At least one, and none of them None.
  Tensors tensors(size_t index) const;

  // ---- Integers that may be known only at run time. One integer counts as a list of one.

  Dim dim(size_t index, std::optional<Dim> otherwise = {}) const;
  /// Empty for None.
  Shape dims(size_t index) const;
  /// One for each of `count` spatial axes. A single one serves them all.
  Shape dimsPerAxis(size_t index, size_t count, std::optional<Dim> otherwise = {}) const;

  // ---- Constants

  int64_t integer(size_t index, std::optional<int64_t> otherwise = {}) const;
  Axes integers(size_t index) const;
  bool flag(size_t index, bool otherwise = false) const;
  double real(size_t index, std::optional<double> otherwise = {}) const;
  /// Empty for None.
  std::vector<double> reals(size_t index) const;
  std::string text(size_t index, std::string_view otherwise = {}) const;
  /// The position of a string among `words`. The first is the default.
  size_t choice(size_t index, ArrayRef<std::string_view> words) const;

  // ---- Types. Exporters write each result's type, so it is not worked out again.

  ElementType resultType(size_t index = 0) const { return node.result(index).type; }
  /// What the first result is computed in. A result of this type is rounded to its own.
  ElementType workType() const { return computeType(resultType()); }
  /// PyTorch's `result_type`: a tensor of rank 0, and then a number, counts only if it is of a
  /// higher kind (bool, integer, float, complex).
  ElementType commonType(ArrayRef<size_t> indices) const;

  /// For results that only PyTorch's backward pass needs, which the handler leaves as nothing.
  void refuseUseOfResultsFrom(size_t first) const;

  /// Fails if it would drop anything.
  void refuseDropout(size_t chanceAt, bool isTraining) const;

  // ---- Broadcasting. In an exported program a dynamic size is never stretched as a 1 would be,
  // and these use that to give equal sizes one name.

  Shape alignedShape(ArrayRef<ArrayRef<Dim>> shapes) const;
  /// For each tensor, its last `own` sizes after the batch sizes that the others broadcast to.
  std::vector<Shape> batchedShapes(ArrayRef<Tensor> tensors, size_t own) const;
  /// `x`, which broadcasts to `shape`, with the names that this has for its sizes.
  Tensor renamed(Tensor x, ArrayRef<Dim> shape) const;
  Tensors aligned(ArrayRef<Tensor> tensors) const;
  Tensor broadcast(Tensor x, ArrayRef<Dim> shape) const;

  using Formula = function_ref<Scalar(ArrayRef<Scalar>)>;
  /// Applies `formula` to each element of these arguments, after promotion, and converts what it
  /// gives to the result's type. Narrow floats are computed in f32.
  Tensor pointwise(ArrayRef<size_t> indices, Formula formula, UnroundedFrom unrounded = {}) const;

 private:
  bool hasStrictShapes() const;
};

}  // namespace ingot::torch_import

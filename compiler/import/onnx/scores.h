// What the classifiers and regressors of `ai.onnx.ml` share.
#pragma once

#include "compiler/import/onnx/op_table.h"

namespace ingot::onnx {

/// In the order of the numbers that `TreeEnsemble` gives them.
enum class PostTransform : uint8_t { None, Softmax, Logistic, SoftmaxOfNonZero, Probit };

PostTransform postTransformOf(Node& node);
/// Takes [rows, scores].
Tensor transformed(Tensor scores, PostTransform transform);

/// The first input as [rows, features] of floats: f64 if it is that, and otherwise f32.
Tensor featuresOf(Node& node);
/// A list of floats, from the attribute `name` or from `name_as_tensor`.
std::vector<double> realsOf(Node& node, const std::string& name);
Tensor vectorOf(Builder& builder, ArrayRef<double> values, ElementType type);

/// The vector of `classlabels_strings`, or else of the attribute `integers`.
Value labelsOf(Node& node, std::string_view integers);
Value labelsAt(const Value& labels, Tensor classes);
/// For each row, the first class with the highest score.
Tensor bestClasses(Tensor scores);

}  // namespace ingot::onnx

#include "compiler/import/onnx/scores.h"

#include <numbers>

#include "compiler/builder/indexing.h"
#include "compiler/builder/reductions.h"
#include "compiler/builder/special.h"
#include "compiler/import/onnx/strings.h"

namespace ingot::onnx {

PostTransform postTransformOf(Node& node) {
  return node.choice<PostTransform>("post_transform",
                                    {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"});
}

Tensor transformed(Tensor scores, PostTransform transform) {
  switch (transform) {
    case PostTransform::None:
      return scores;
    case PostTransform::Softmax:
      return softmax(scores, 1);
    case PostTransform::Logistic:
      return map(scores, sigmoid);
    case PostTransform::SoftmaxOfNonZero:
      return softmax(map(scores, [](Scalar x) { return select(eq(x, 0), -INFINITY, x); }), 1,
                     ir::ZeroedRows::Masked);
    case PostTransform::Probit:
      return map(scores, [](Scalar x) { return erfInv(2 * x - 1) * std::numbers::sqrt2; });
  }
  fail("the post transform is not known");
}

Tensor featuresOf(Node& node) {
  const Tensor x = node.input(0).rank() == 1 ? unsqueeze(node.input(0), {0}) : node.input(0, 2);
  return cast(x, x.type() == F64 ? F64 : F32);
}

std::vector<double> realsOf(Node& node, const std::string& name) {
  if (!node.has(name + "_as_tensor")) return node.reals(name);
  return constantReals(node.tensor(name + "_as_tensor")).value();
}

Tensor vectorOf(Builder& builder, ArrayRef<double> values, ElementType type) {
  if (type == F32)
    return builder.constant({F32,
                             {std::ssize(values)},
                             Bytes::holding(std::vector<float>(values.begin(), values.end()))});
  return cast(builder.constant({F64, {std::ssize(values)}, Bytes::holding(values.vec())}), type);
}

Value labelsOf(Node& node, std::string_view integers) {
  const std::vector<int64_t> numbers = node.integers(integers);
  const std::vector<int64_t> ids = idsOf(node, node.texts("classlabels_strings"));
  if (numbers.empty() == ids.empty()) fail("it needs either strings or integers as labels");
  return ids.empty() ? node.builder.integers(numbers) : asStrings(node.builder.integers(ids));
}

Value labelsAt(const Value& labels, Tensor classes) {
  Value chosen = labels;
  chosen.tensor = take(labels.tensor, classes, 0, OutOfRange::Fail);
  return chosen;
}

Tensor bestClasses(Tensor scores) { return argReduce(scores, Reduction::Max, 1).second; }

}  // namespace ingot::onnx

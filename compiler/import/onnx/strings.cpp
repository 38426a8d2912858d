#include "compiler/import/onnx/strings.h"

#include "compiler/builder/views.h"

namespace ingot::onnx {
namespace {

/// Their results are elements of their inputs.
const std::set<std::string_view> kMovers = {
    "Compress",  "Concat",         "Expand",   "Flatten",
    "Gather",    "GatherElements", "GatherND", "Reshape",
    "Slice",     "Split",          "Squeeze",  "Tile",
    "Transpose", "Unsqueeze",      "Where",    "ai.onnx.ml.ArrayFeatureExtractor"};
/// They mark their own results, or give no strings.
const std::set<std::string_view> kAware = {"Equal",
                                           "Identity",
                                           "If",
                                           "Loop",
                                           "Shape",
                                           "Size",
                                           "TfIdfVectorizer",
                                           "ai.onnx.ml.CategoryMapper",
                                           "ai.onnx.ml.LabelEncoder",
                                           "ai.onnx.ml.OneHotEncoder"};

}  // namespace

std::vector<int64_t> idsOf(const Node& node, ArrayRef<std::string> texts) {
  if (node.vocabulary == nullptr && !texts.empty())
    fail("strings need a model in ONNX's own format");
  std::vector<int64_t> ids;
  for (const std::string& text : texts) ids.push_back(node.vocabulary->idOf(text));
  return ids;
}

Value asStrings(Tensor ids) {
  Value value(ids);
  value.holdsStrings = true;
  return value;
}

Values trackingStrings(Node& node, Values (*build)(Node&)) {
  if (node.op != "Identity" && llvm::any_of(node.inputs, [](const Value& x) { return x.mapKeys; }))
    fail("the result of ZipMap can only be an output of the model");
  if (node.op == "Constant" && node.has("value_string"))
    return {asStrings(reshape(node.builder.integers(idsOf(node, node.text("value_string"))), {}))};
  if (node.op == "Constant" && node.has("value_strings"))
    return {asStrings(node.builder.integers(idsOf(node, node.texts("value_strings"))))};
  if (node.op == "Constant" && !node.stringTensors.empty())
    return {asStrings(node.tensor("value"))};
  if (llvm::none_of(node.inputs, [](const Value& x) { return x.holdsStrings; })) {
    if (!node.stringTensors.empty() && !kAware.contains(node.op)) fail("it cannot take strings");
    return build(node);
  }
  if (kAware.contains(node.op)) return build(node);
  if (node.op == "Cast" && node.integer("to") == kStringType) return {node.inputs[0]};
  if (!kMovers.contains(node.op)) fail("it cannot take strings");
  Values results = build(node);
  for (Value& result : results) result.holdsStrings = true;
  return results;
}

}  // namespace ingot::onnx

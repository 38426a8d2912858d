#include "compiler/import/onnx/op_table.h"

#include <llvm/Support/SaveAndRestore.h>

#include "compiler/import/onnx/strings.h"

namespace ingot::onnx {
namespace {

const std::map<std::string_view, Op>& opTable() {
  static const auto kTable = [] {
    std::map<std::string_view, Op> table;
    for (auto family :
         {activationOps,  arithmeticOps,    attentionOps, castOps,           controlFlowOps,
          convolutionOps, creationOps,      detectionOps, fusedAttentionOps, indexingOps,
          matrixOps,      normalizationOps, packingOps,   poolingOps,        quantizationOps,
          randomOps,      recurrentOps,     reductionOps, resamplingOps,     sequenceOps,
          shapeOps,       signalOps,        slicingOps,   textOps,           trainingOps,
          featureOps,     linearModelOps,   treeOps})
      for (const Op& op : family()) table.emplace(op.name, op);
    return table;
  }();
  return kTable;
}

}  // namespace

bool isSupported(std::string_view op) { return opTable().contains(op); }

Values importNode(Node& node) {
  if (!isSupported(node.op)) fail("the ONNX op {} is not supported", node.op);
  const Op& op = opTable().at(node.op);
  if (node.inputs.size() > op.maxInputs)
    fail("{} takes at most {} inputs, but has {}", op.name, op.maxInputs, node.inputs.size());
  Values results = trackingStrings(node, op.build);
  node.refuseUnreadAttributes();
  for (size_t index = results.size(); index < node.outputs.size(); ++index)
    if (node.wants(index))
      fail("{} gives {} outputs here, but has {}", op.name, results.size(), node.outputs.size());
  results.resize(node.outputs.size());
  return results;
}

Tensor buildAs(std::string_view op, Node& node, Values inputs) {
  llvm::SaveAndRestore replaced(node.inputs, std::move(inputs));
  llvm::SaveAndRestore oneOutput(node.outputs, {true});
  return opTable().at(op).build(node).front().tensor;
}

Tensor floats(Tensor x) {
  if (!isFloat(x.type())) fail("the input must be a float tensor, not {}", nameOf(x.type()));
  return x;
}

Tensor perChannel(Tensor values, Tensor x) {
  if (values.rank() == 0 || values.rank() >= x.rank())
    fail("a tensor of {} cannot hold a value for each channel of {}", toString(values.shape()),
         toString(x.shape()));
  values = assumeShape(values, x.shape().slice(1, values.rank()), "the counts of channels");
  return unsqueeze(values, axisRange(values.rank(), x.rank() - 1));
}

}  // namespace ingot::onnx

std::vector<std::string> ingot::supportedOnnxOps() {
  std::vector<std::string> names;
  for (const auto& [name, op] : onnx::opTable()) names.emplace_back(name);
  return names;
}

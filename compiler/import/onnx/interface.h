// A model as its caller sees it. A module takes and gives plain tensors, and its description says
// which of them stand for strings, sequences and maps.
#pragma once

#include "compiler/import/onnx/model.pb.h"
#include "compiler/import/onnx/strings.h"
#include "compiler/import/source.h"

namespace ingot::onnx {

/// Those that are not also initializers, which are constants.
std::vector<const proto::ValueInfo*> trueInputs(const proto::Graph& graph);

class Interface {
 public:
  Interface(const proto::Model& model, const ImportOptions& options);

  ArrayRef<Input> ports() const { return ports_; }
  /// For the graph's true inputs, and then for the initializers that are overridden.
  Values arguments(ArrayRef<Tensor> tensors) const;
  std::vector<Result> results(Builder& builder, const Values& outputs);
  /// The size of the inputs that has this name.
  std::optional<Dim> dimNamed(const std::string& name) const;
  /// After `results`. See `Module` in module.fbs.
  std::string description(const Vocabulary& vocabulary) const;

 private:
  Dim inputDim(const proto::Type::Dimension& dimension, std::string fallbackName);
  ElementType storedType(int64_t code) const;
  void addInput(const proto::ValueInfo& input);
  void addOverride(const std::string& name);

  const proto::Model& model_;
  const ImportOptions& options_;
  std::vector<Input> ports_;
  /// One for each argument, with no tensors.
  Values inputs_;
  std::map<std::string, Dim> dims_;
  llvm::json::Object inputKinds_, outputKinds_;
};

}  // namespace ingot::onnx

#include "compiler/import/torch/onnx_operator.h"

#include "compiler/import/torch/op_table.h"

namespace ingot::torch_import {
namespace {

using mlir_import::Translator;

constexpr llvm::StringLiteral kAttributePrefix = "torch.onnx.";

/// The MLIR does not say which domain an op is from, so the standard one is tried first.
std::optional<std::string> onnxName(mlir::Operation* op) {
  const std::string name = opName(op).split('.').second.str();
  for (const char* domain : {"", "com.microsoft.", "ai.onnx.ml."})
    if (onnx::isSupported(domain + name)) return domain + name;
  return std::nullopt;
}

/// The version of a domain, from the nearest function or module that gives it.
std::optional<int64_t> opsetOf(mlir::Operation* op, llvm::StringRef domain) {
  for (mlir::Operation* scope = op; scope; scope = scope->getParentOp()) {
    const mlir_import::Attributes attributes(scope);
    if (domain.empty() && attributes.has("torch.onnx_meta.opset_version"))
      return attributes.integer("torch.onnx_meta.opset_version");
    if (!domain.empty() && attributes.has("torch.onnx_meta.opset_versions")) {
      const mlir_import::Attributes versions = attributes.fields("torch.onnx_meta.opset_versions");
      if (versions.has(domain)) return versions.integer(domain);
    }
  }
  return std::nullopt;
}

/// `iree-import-onnx` writes rank 0 where ONNX inferred no rank. This hides such a tensor from the
/// check against its type.
struct UnknownRank {
  Tensor tensor;
};

onnx::Value toOnnx(Translator& translator, const Value& given) {
  const Value value = withActualRank(given);
  if (value.isNothing()) return {};
  if (!value.as<std::vector<Value>>()) return translator.tensor(value);
  std::vector<Tensor> sequence;
  for (const Value& element : value.elements()) sequence.push_back(translator.tensor(element));
  return onnx::Value(std::move(sequence));
}

Values fromOnnx(const onnx::Values& values) {
  Values converted;
  for (const onnx::Value& value : values) {
    if (value.table)
      fail("in MLIR, a sequence's length and the positions in it must be known when compiling");
    else if (value.sequence)
      converted.push_back(Value::list({value.sequence->begin(), value.sequence->end()}));
    else
      converted.push_back(value.tensor ? Value(value.tensor) : Value());
  }
  return converted;
}

int64_t integerOf(mlir::IntegerAttr attribute) {
  return attribute.getValue().sextOrTrunc(64).getSExtValue();
}

template <typename Kind, typename Read>
std::optional<onnx::Attribute> listOf(mlir::ArrayAttr list, Read read) {
  if (!llvm::all_of(list, llvm::IsaPred<Kind>)) return std::nullopt;
  std::vector<std::invoke_result_t<Read, Kind>> elements;
  for (const Kind element : list.getAsRange<Kind>()) elements.push_back(read(element));
  return elements;
}

onnx::Attribute toOnnx(Translator& translator, mlir::Attribute attribute) {
  auto realOf = [](mlir::FloatAttr real) { return real.getValueAsDouble(); };
  auto textOf = [](mlir::StringAttr text) { return text.str(); };
  if (auto integer = mlir::dyn_cast<mlir::IntegerAttr>(attribute)) return integerOf(integer);
  if (auto real = mlir::dyn_cast<mlir::FloatAttr>(attribute)) return realOf(real);
  if (auto text = mlir::dyn_cast<mlir::StringAttr>(attribute)) return textOf(text);
  auto list = mlir::dyn_cast<mlir::ArrayAttr>(attribute);
  if (!list) return translator.constant(attribute);
  if (auto integers = listOf<mlir::IntegerAttr>(list, integerOf)) return *integers;
  if (auto reals = listOf<mlir::FloatAttr>(list, realOf)) return *reals;
  if (auto texts = listOf<mlir::StringAttr>(list, textOf)) return *texts;
  fail("a list attribute must hold only integers, only floats or only strings");
}

onnx::Subgraph subgraph(Translator& translator, mlir::Region& region) {
  return [&translator, &region](const onnx::Values& inputs) {
    const mlir::Location location = translator.builder().location();
    onnx::Values outputs;
    for (const Value& value : translator.run(region, fromOnnx(inputs)))
      outputs.push_back(toOnnx(translator, value));
    translator.builder().setLocation(location);
    return outputs;
  };
}

}  // namespace

bool isOnnxOperator(mlir::Operation* op) { return opName(op).starts_with("onnx."); }

bool isSupportedOnnxOperator(mlir::Operation* op) { return onnxName(op).has_value(); }

Values importOnnxOperator(mlir_import::Node& source) {
  Translator& translator = source.translator();
  mlir::Operation* op = source.op();
  onnx::Node node(source.builder());
  node.op = onnxName(op).value_or("");
  node.opset = opsetOf(op, "").value_or(onnx::kNewestOpset);
  // These two were in Microsoft's domain, with other meanings, before they were standard.
  constexpr int64_t kFirstWithAttention = 23;
  if ((node.op == "Attention" || node.op == "RotaryEmbedding") &&
      node.opset < kFirstWithAttention && opsetOf(op, "com.microsoft"))
    node.op.insert(0, "com.microsoft.");
  if (const size_t dot = node.op.rfind('.'); dot != std::string::npos)
    node.opset = opsetOf(op, node.op.substr(0, dot)).value_or(1);

  for (const Value& value : source.values()) node.inputs.push_back(toOnnx(translator, value));
  for (const mlir::NamedAttribute attribute : op->getAttrs()) {
    llvm::StringRef name = attribute.getName();
    if (name.consume_front(kAttributePrefix))
      node.attributes.emplace(name.str(), toOnnx(translator, attribute.getValue()));
  }
  // Regions are in the alphabetical order of the attributes that they were.
  if (op->getNumRegions() == 2) {
    node.attributes.emplace("else_branch", subgraph(translator, op->getRegion(0)));
    node.attributes.emplace("then_branch", subgraph(translator, op->getRegion(1)));
  } else if (op->getNumRegions() == 1) {
    node.attributes.emplace("body", subgraph(translator, op->getRegion(0)));
  }
  for (const mlir::OpResult result : op->getResults())
    node.outputs.push_back(torchTypeName(result.getType()) != "none" || !result.use_empty());
  Values results = fromOnnx(onnx::importNode(node));
  for (auto [value, type] : llvm::zip(results, op->getResultTypes())) {
    const Tensor* x = value.as<Tensor>();
    auto declared = translator.declared(type);
    if (x && x->rank() > 0 && declared && declared->sizes && declared->sizes->empty())
      value = Value::payload(UnknownRank{*x});
  }
  return results;
}

Value withActualRank(const Value& value) {
  const auto* hidden = value.as<UnknownRank>();
  return hidden ? hidden->tensor : value;
}

Tensors applyOnnx(std::string op, ArrayRef<Tensor> inputs, OnnxAttributes attributes,
                  size_t outputs) {
  onnx::Node node(inputs.front().builder());
  node.op = std::move(op);
  node.inputs = inputs;
  node.attributes = std::move(attributes);
  node.outputs.assign(outputs, true);
  Tensors results;
  for (const onnx::Value& value : onnx::importNode(node)) results.push_back(value.tensor);
  return results;
}

std::vector<int64_t> onnxIntegers(ArrayRef<Dim> dims) {
  std::vector<int64_t> values;
  for (const Dim& dim : dims) values.push_back(dim.value());
  return values;
}

}  // namespace ingot::torch_import

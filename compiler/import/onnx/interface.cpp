#include "compiler/import/onnx/interface.h"

#include <llvm/ADT/StringExtras.h>

namespace ingot::onnx {
namespace {

namespace json = llvm::json;

constexpr const char* kRowsSuffix = "#rows";

std::string textOf(const std::string& bytes) {
  return json::isUTF8(bytes) ? bytes : json::fixUTF8(bytes);
}

/// Those that the model lists among its inputs, so that a caller may override them.
json::Array overridableIn(const proto::Graph& graph) {
  std::set<std::string_view> inputs;
  for (const proto::ValueInfo& input : graph.inputs()) inputs.insert(input.name());
  json::Array all;
  for (const proto::Tensor& tensor : graph.initializers())
    if (inputs.contains(tensor.name()) && tensor.element() != kStringType)
      all.push_back(json::Object{{"name", textOf(tensor.name())},
                                 {"type", std::string(nameOf(elementType(tensor.element())))},
                                 {"shape", json::Array(tensor.dims())}});
  return all;
}

}  // namespace

std::vector<const proto::ValueInfo*> trueInputs(const proto::Graph& graph) {
  std::set<std::string_view> constants;
  for (const auto& tensor : graph.initializers()) constants.insert(tensor.name());
  for (const auto& tensor : graph.sparse_initializers()) constants.insert(tensor.values().name());
  std::vector<const proto::ValueInfo*> inputs;
  for (const proto::ValueInfo& input : graph.inputs())
    if (!constants.contains(input.name())) inputs.push_back(&input);
  return inputs;
}

Interface::Interface(const proto::Model& model, const ImportOptions& options)
    : model_(model), options_(options) {
  for (const proto::ValueInfo* input : trueInputs(model.graph())) addInput(*input);
  for (const std::string& name : options.overrides) addOverride(name);
  for (const auto& [name, size] : options_.dims)
    if (!dims_.contains(name))
      fail("there is no dynamic dimension \"{}\"; the model has {}", name,
           dims_.empty() ? "none" : llvm::join(llvm::make_first_range(dims_), ", "));
}

Dim Interface::inputDim(const proto::Type::Dimension& dimension, std::string fallbackName) {
  if (dimension.has_size() && dimension.size() >= 0) return dimension.size();
  // Some exporters give all unknown sizes one of these names, though they are unrelated.
  const bool named =
      !llvm::is_contained<std::string_view>({"", "?", "-1", "None"}, dimension.name()) &&
      (!options_.independentDims || options_.dims.contains(dimension.name()));
  const std::string name = named ? dimension.name() : std::move(fallbackName);
  const auto given = options_.dims.find(name);
  const Dim dim = given != options_.dims.end() ? given->second : Dim::symbol(name);
  return dims_.try_emplace(name, dim).first->second;
}

std::optional<Dim> Interface::dimNamed(const std::string& name) const {
  const auto found = dims_.find(name);
  return found == dims_.end() ? std::nullopt : std::optional(found->second);
}

ElementType Interface::storedType(int64_t code) const {
  const ElementType type = code == kStringType ? ElementType::I64 : elementType(code);
  const auto found = options_.retype.find(type);
  return found == options_.retype.end() ? type : found->second;
}

void Interface::addInput(const proto::ValueInfo& input) {
  const std::string& name = input.name();
  const bool isSequence = input.type().has_sequence();
  const proto::Type& own = isSequence ? input.type().sequence().element() : input.type();
  const proto::Type::TensorType& type = own.tensor();
  if (!own.has_tensor() || (isSequence && type.element() == kStringType))
    fail("the input \"{}\" must be a tensor, or a sequence of tensors of numbers", name);
  if (!type.has_shape())
    fail("the input \"{}\" has no rank; give it a shape, whose sizes may be dynamic", name);
  Value& value = inputs_.emplace_back();
  if (isSequence) {
    const int64_t rank = type.shape().dimensions_size();
    value.table = SequenceTable{.rank = rank};
    inputKinds_[textOf(name)] = json::Object{{"kind", "sequence"}};
    ports_.push_back({{name}, storedType(type.element()), {inputDim({}, name + ".elements")}});
    ports_.push_back(
        {{name + kRowsSuffix}, ElementType::I64, {inputDim({}, name + ".length"), 1 + 2 * rank}});
    return;
  }
  value.holdsStrings = type.element() == kStringType;
  if (value.holdsStrings) inputKinds_[textOf(name)] = json::Object{{"kind", "strings"}};
  Shape shape;
  for (const proto::Type::Dimension& dimension : type.shape().dimensions())
    shape.push_back(inputDim(dimension, fmt::format("{}.{}", name, shape.size())));
  ports_.push_back({{name}, storedType(type.element()), shape});
}

void Interface::addOverride(const std::string& name) {
  const proto::Graph& graph = model_.graph();
  auto isNamed = [&](const auto& each) { return each.name() == name; };
  const auto tensor = llvm::find_if(graph.initializers(), isNamed);
  if (tensor == graph.initializers().end()) fail("there is no initializer \"{}\"", name);
  if (llvm::count(options_.overrides, name) > 1) fail("\"{}\" is overridden twice", name);
  const auto declared = llvm::find_if(graph.inputs(), isNamed);
  if (declared != graph.inputs().end() && declared->type().tensor().has_shape())
    return addInput(*declared);
  proto::ValueInfo input;
  input.set_name(name);
  proto::Type::TensorType& type = *input.mutable_type()->mutable_tensor();
  type.set_element(tensor->element());
  proto::Type::Shape& shape = *type.mutable_shape();
  for (const int64_t size : tensor->dims()) shape.add_dimensions()->set_size(size);
  addInput(input);
}

Values Interface::arguments(ArrayRef<Tensor> tensors) const {
  return withTensors(inputs_, tensors, true);
}

std::vector<Result> Interface::results(Builder& builder, const Values& outputs) {
  std::vector<Result> results;
  for (const auto [output, value] : llvm::zip(model_.graph().outputs(), outputs)) {
    const std::string& name = output.name();
    if (!value.present()) fail("the output \"{}\" is an empty optional", name);
    if (!value.tensor) {
      const int64_t declared = output.type().sequence().element().tensor().element();
      const SequenceTable table = value.asTable(
          builder,
          value.sequenceKind().value_or(SequenceKind{storedType(declared ? declared : 1)}));
      outputKinds_[textOf(name)] = json::Object{{"kind", "sequence"}};
      results.push_back({{name}, table.elements});
      results.push_back({{name + kRowsSuffix}, table.rows});
      continue;
    }
    if (output.type().tensor().element() == kStringType && !value.holdsStrings)
      fail("the output \"{}\" is declared as strings, which its ops cannot give", name);
    if (value.holdsStrings) outputKinds_[textOf(name)] = json::Object{{"kind", "strings"}};
    if (value.mapKeys)
      outputKinds_[textOf(name)] =
          json::Object{{"kind", "maps"}, {"keys", json::Array(*value.mapKeys)}};
    results.push_back({{name}, value.tensor});
  }
  return results;
}

std::string Interface::description(const Vocabulary& vocabulary) const {
  json::Object metadata;
  for (const auto& entry : model_.metadata()) metadata[textOf(entry.key())] = textOf(entry.value());
  json::Object all{{"producer_name", textOf(model_.producer())},
                   {"domain", textOf(model_.domain())},
                   {"version", model_.version()},
                   {"description", textOf(model_.documentation())},
                   {"graph_name", textOf(model_.graph().name())},
                   {"graph_description", textOf(model_.graph().documentation())},
                   {"metadata", std::move(metadata)},
                   {"overridable", overridableIn(model_.graph())},
                   {"strings", json::Array(llvm::map_range(vocabulary.texts(), textOf))},
                   {"inputs", json::Object(inputKinds_)},
                   {"outputs", json::Object(outputKinds_)}};
  return llvm::formatv("{0}", json::Value(json::Object{{"onnx", std::move(all)}}));
}

}  // namespace ingot::onnx

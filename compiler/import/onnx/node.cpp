#include "compiler/import/onnx/node.h"

#include "compiler/builder/views.h"

namespace ingot::onnx {

std::optional<SequenceKind> Value::sequenceKind() const {
  if (table) return table->kind();
  if (!sequence || sequence->empty()) return std::nullopt;
  return SequenceKind{sequence->front().type(), sequence->front().rank()};
}

SequenceTable Value::asTable(Builder& builder, SequenceKind kind) const {
  if (sequence) return SequenceTable::of(builder, *sequence, kind);
  if (!table || table->rank != kind.rank || table->elements.type() != kind.type)
    fail("expected a sequence of {} tensors of rank {}", nameOf(kind.type), kind.rank);
  return *table;
}

Tensors tensorsOf(ArrayRef<Value> values) {
  Tensors tensors;
  for (const Value& value : values) {
    if (value.tensor) tensors.push_back(value.tensor);
    if (value.sequence) llvm::append_range(tensors, *value.sequence);
    if (value.table) tensors.append({value.table->elements, value.table->rows});
  }
  return tensors;
}

Values withTensors(Values like, ArrayRef<Tensor> tensors, bool allPresent) {
  for (Value& value : like) {
    if (value.tensor || (allPresent && !value.isSequence())) value.tensor = tensors.consume_front();
    if (value.sequence)
      for (Tensor& element : *value.sequence) element = tensors.consume_front();
    if (value.table)
      for (Tensor* part : {&value.table->elements, &value.table->rows})
        *part = tensors.consume_front();
  }
  return like;
}

Tensor Node::optionalInput(size_t index) const {
  if (index >= inputs.size()) return {};
  if (inputs[index].isSequence()) fail("input {} must be a tensor, not a sequence", index);
  return inputs[index].tensor;
}

Tensor Node::input(size_t index) const {
  Tensor tensor = optionalInput(index);
  if (!tensor) fail("input {} is missing", index);
  return tensor;
}

Tensor Node::input(size_t index, int64_t rank) const {
  Tensor tensor = input(index);
  if (tensor.rank() != rank)
    fail("input {} must have rank {}, but its shape is {}", index, rank, toString(tensor.shape()));
  return tensor;
}

Tensor Node::scalarInput(size_t index) const {
  Tensor tensor = input(index);
  builder.requireEqual(tensor.count(), 1, fmt::format("the size of input {}", index));
  return reshape(tensor, {});
}

Tensors Node::inputsFrom(size_t first) const {
  Tensors tensors;
  for (size_t index = first; index < inputs.size(); ++index) tensors.push_back(input(index));
  return tensors;
}

const Value& Node::sequenceInput(size_t index) const {
  if (index < inputs.size() && inputs[index].isSequence()) return inputs[index];
  fail("input {} must be a sequence", index);
}

Tensor Node::operand(size_t index, std::string_view attribute) {
  if (!has(attribute) || optionalInput(index)) return optionalInput(index);
  const Attribute& value = attributes.find(attribute)->second;
  if (std::holds_alternative<int64_t>(value))
    return builder.full({}, ElementType::I64, integer(attribute));
  if (std::holds_alternative<double>(value))
    return builder.full({}, ElementType::F32, real(attribute));
  if (!std::holds_alternative<std::vector<double>>(value))
    return builder.integers(integers(attribute));
  std::vector<double> list = reals(attribute);
  return builder.constant({ElementType::F32,
                           {std::ssize(list)},
                           Bytes::holding(std::vector<float>(list.begin(), list.end()))});
}

namespace {

bool isEmptyList(const Attribute& attribute) {
  return std::visit(
      []<typename T>(const T& value) {
        if constexpr (std::ranges::range<T> && !std::is_same_v<T, std::string>)
          return value.empty();
        return false;
      },
      attribute);
}

}  // namespace

template <typename T>
T Node::get(std::string_view name, std::optional<T> fallback, std::string_view kind) {
  auto found = attributes.find(name);
  if (found == attributes.end()) {
    if (!fallback) fail("the attribute `{}` is missing", name);
    return *fallback;
  }
  read_.emplace(name);
  if (const T* value = std::get_if<T>(&found->second)) return *value;
  if (std::ranges::range<T> && isEmptyList(found->second)) return {};
  fail("the attribute `{}` must be {}", name, kind);
}

int64_t Node::integer(std::string_view name, std::optional<int64_t> fallback) {
  return get(name, fallback, "an integer");
}
double Node::real(std::string_view name, std::optional<double> fallback) {
  return get(name, fallback, "a float");
}
std::string Node::text(std::string_view name, std::optional<std::string> fallback) {
  return get(name, std::move(fallback), "a string");
}
std::vector<int64_t> Node::integers(std::string_view name) {
  return get(name, std::optional(std::vector<int64_t>()), "a list of integers");
}
std::vector<double> Node::reals(std::string_view name) {
  return get(name, std::optional(std::vector<double>()), "a list of floats");
}
std::vector<std::string> Node::texts(std::string_view name) {
  return get(name, std::optional(std::vector<std::string>()), "a list of strings");
}
Tensor Node::tensor(std::string_view name) { return get<Tensor>(name, {}, "a tensor"); }
Subgraph Node::graph(std::string_view name) { return get<Subgraph>(name, {}, "a graph"); }

ElementType Node::type(std::string_view name, std::optional<ElementType> fallback) {
  if (!fallback) return elementType(integer(name));
  int64_t code = integer(name, 0);
  return code == 0 ? *fallback : elementType(code);
}

size_t Node::choice(std::string_view name, ArrayRef<std::string_view> words) {
  std::string word = text(name, std::string(words.front()));
  const auto* found = llvm::find(words, word);
  if (found == words.end())
    fail("the attribute `{}` is \"{}\", but must be one of {}", name, word, fmt::join(words, ", "));
  return found - words.begin();
}

void Node::ignore(ArrayRef<std::string_view> names) {
  for (std::string_view name : names) read_.emplace(name);
}

void Node::refuseInputs(ArrayRef<size_t> indices) const {
  for (size_t index : indices)
    if (optionalInput(index)) fail("the optional input {} is not supported", index);
}

void Node::refuseUnreadAttributes() const {
  for (const auto& [name, value] : attributes)
    if (!read_.contains(name)) fail("the attribute `{}` is not supported", name);
}

ElementType elementType(int64_t code) {
  using enum ElementType;
  static const std::map<int64_t, ElementType> kTypes = {
      {1, F32},         {2, U8},      {3, I8},          {4, U16},   {5, I16},
      {6, I32},         {7, I64},     {9, Bool},        {10, F16},  {11, F64},
      {12, U32},        {13, U64},    {14, C64},        {15, C128}, {16, BF16},
      {17, F8E4M3FN},   {19, F8E5M2}, {18, F8E4M3FNUZ}, {21, U4},   {22, I4},
      {20, F8E5M2FNUZ}, {25, U2},     {24, F8E8M0FNU},  {26, I2},   {23, F4E2M1FN}};
  if (auto found = kTypes.find(code); found != kTypes.end()) return found->second;
  if (code == 8) fail("strings cannot be used here");
  fail("element type {} is not supported", code);
}

}  // namespace ingot::onnx

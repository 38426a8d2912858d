#include "compiler/import/onnx/custom_ops.h"

namespace ingot::onnx {
namespace {

namespace json = llvm::json;

json::Value jsonOf(const std::string& name, const Attribute& attribute) {
  auto text = [&](const std::string& bytes) {
    if (!json::isUTF8(bytes)) fail("the attribute `{}` is not UTF-8", name);
    return bytes;
  };
  return std::visit(
      [&]<typename T>(const T& value) -> json::Value {
        if constexpr (std::is_same_v<T, std::string>) {
          return text(value);
        } else if constexpr (std::is_same_v<T, std::vector<std::string>>) {
          return json::Array(llvm::map_range(value, text));
        } else if constexpr (std::is_arithmetic_v<T> || std::ranges::range<T>) {
          return value;
        } else {
          fail("a custom op takes numbers, strings and lists as attributes, but not `{}`", name);
        }
      },
      attribute);
}

}  // namespace

bool isCustomDomain(llvm::StringRef domain) {
  return !domain.empty() && !domain.starts_with("ai.onnx") && !domain.starts_with("com.microsoft");
}

Declarations declarationsOf(const proto::Graph& graph) {
  Declarations all;
  for (const auto* list : {&graph.inputs(), &graph.intermediates(), &graph.outputs()})
    for (const proto::ValueInfo& each : *list)
      if (each.type().tensor().has_shape()) all[each.name()] = &each.type();
  return all;
}

Values callCustomOp(Node& node, const proto::Node& source, const Declarations& declarations,
                    const Interface& interface) {
  const Tensors inputs = node.inputsFrom(0);
  if (llvm::any_of(node.inputs, [](const Value& x) { return x.holdsStrings; }))
    fail("a custom op cannot take strings");
  llvm::StringMap<Dim> named;
  for (const auto [name, x] : llvm::zip(source.inputs(), inputs))
    if (const proto::Type* type = declarations.lookup(name))
      for (const auto [declared, size] : llvm::zip(type->tensor().shape().dimensions(), x.shape()))
        if (!declared.name().empty()) named.try_emplace(declared.name(), size);

  llvm::SmallVector<mlir::Type> types;
  for (const std::string& name : source.outputs()) {
    const proto::Type* type = declarations.lookup(name);
    if (type == nullptr)
      fail("it is taken for a custom op, so the graph's value_info must give \"{}\" a shape", name);
    Shape shape;
    for (const proto::Type::Dimension& size : type->tensor().shape().dimensions()) {
      std::optional<Dim> known = interface.dimNamed(size.name());
      if (named.contains(size.name())) known = named.at(size.name());
      if (size.has_size() && size.size() >= 0) known = size.size();
      if (!known)
        fail("axis {} of \"{}\" needs a size, or the name of an input's size", shape.size(), name);
      shape.push_back(*known);
    }
    types.push_back(node.builder.tensorType(elementType(type->tensor().element()), shape));
  }
  json::Object configuration;
  for (const auto& [name, value] : node.attributes)
    configuration[jsonOf(name, name).getAsString()->str()] = jsonOf(name, value);
  const std::string text = llvm::formatv("{0}", json::Value(std::move(configuration)));
  return node.builder.call(node.op, text, inputs, types, false);
}

}  // namespace ingot::onnx

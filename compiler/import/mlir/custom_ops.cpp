#include "compiler/import/mlir/custom_ops.h"

#include <llvm/Support/JSON.h>

namespace ingot::mlir_import {
namespace {

namespace json = llvm::json;

json::Value jsonOf(mlir::Attribute attribute) {
  auto listOf = [](auto&& elements) { return json::Array(llvm::map_range(elements, jsonOf)); };
  if (auto flag = mlir::dyn_cast<mlir::BoolAttr>(attribute)) return flag.getValue();
  if (auto number = mlir::dyn_cast<mlir::FloatAttr>(attribute)) return number.getValueAsDouble();
  if (auto number = mlir::dyn_cast<mlir::IntegerAttr>(attribute);
      number && number.getValue().getBitWidth() <= 64)
    return number.getType().isUnsignedInteger() ? json::Value(number.getValue().getZExtValue())
                                                : json::Value(number.getValue().getSExtValue());
  if (auto text = mlir::dyn_cast<mlir::StringAttr>(attribute); text && json::isUTF8(text))
    return text.str();
  if (mlir::isa<mlir::UnitAttr>(attribute)) return true;
  if (auto list = mlir::dyn_cast<mlir::ArrayAttr>(attribute)) return listOf(list);
  if (auto list = mlir::dyn_cast<mlir::DenseI64ArrayAttr>(attribute))
    return json::Array(list.asArrayRef());
  constexpr int64_t kMostElements = 1 << 20;
  if (auto dense = mlir::dyn_cast<mlir::DenseElementsAttr>(attribute);
      dense && dense.size() <= kMostElements)
    return listOf(dense.getValues<mlir::Attribute>());
  auto fields = mlir::dyn_cast<mlir::DictionaryAttr>(attribute);
  if (!fields) fail("a custom op takes only numbers, text, lists and dictionaries as attributes");
  json::Object object;
  for (const mlir::NamedAttribute field : fields) {
    if (!json::isUTF8(field.getName())) fail("the name of an attribute is not UTF-8");
    object[field.getName().str()] = jsonOf(field.getValue());
  }
  return object;
}

}  // namespace

std::string configurationOf(mlir::Attribute attribute) {
  if (!attribute) return "";
  if (auto text = mlir::dyn_cast<mlir::StringAttr>(attribute)) return text.str();
  return llvm::formatv("{0}", jsonOf(attribute));
}

Shape declaredShape(const Node& node, size_t result) {
  const Declared declared = node.result(result);
  if (!declared.sizes) fail("the results of a custom op need ranks");
  Shape shape;
  for (const auto [axis, size] : llvm::enumerate(*declared.sizes))
    shape.push_back(size >= 0 ? Dim(size) : node.tensor(0).dim(static_cast<int64_t>(axis)));
  return shape;
}

Tensors tensorOperands(const Node& node) {
  Tensors tensors;
  for (size_t index = 0; index < node.size(); ++index)
    if (!node.value(index).isNothing()) tensors.push_back(node.tensor(index));
  return tensors;
}

Values callCustomOp(const Node& node, std::string_view name, std::string_view configuration,
                    ArrayRef<Tensor> inputs, function_ref<Shape(size_t)> shapeOfResult,
                    bool hasEffects) {
  if (node.translator().inBody()) fail("a custom op cannot be called for each element");
  Builder& builder = node.builder();
  llvm::SmallVector<mlir::Type> types;
  llvm::SmallVector<size_t> places;
  for (const auto [index, type] : llvm::enumerate(node.op()->getResultTypes())) {
    if (mlir::isa<mlir::TupleType>(type)) fail("a custom op cannot give a tuple");
    if (const std::optional<Declared> declared = node.translator().declared(type)) {
      types.push_back(builder.tensorType(declared->type, shapeOfResult(index)));
      places.push_back(index);
    }
  }
  Values results;
  results.resize(node.resultCount());
  const Tensors given =
      builder.call(name, configuration, inputs, types, hasEffects || types.empty());
  for (const auto [place, tensor] : llvm::zip(places, given)) results[place] = tensor;
  return results;
}

}  // namespace ingot::mlir_import

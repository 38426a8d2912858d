// The `builtin` and `func` dialects.
#include "compiler/builder/elementwise.h"
#include "compiler/import/mlir/custom_ops.h"
#include "compiler/import/mlir/front_ends.h"

namespace ingot::mlir_import {
namespace {

/// Lowerings leave these between integers that differ in signedness.
Values reinterpret(Node& node) {
  node.expectOperands(1);
  ElementType type = node.result().type;
  return node.elementwise(1, [&](ArrayRef<Scalar> x) {
    ElementType from = x[0].type();
    if (from == type) return x[0];
    if (!isInteger(from) || !isInteger(type) || bitWidth(from) != bitWidth(type))
      fail("it has no meaning from {} to {}", nameOf(from), nameOf(type));
    return cast(x[0], type);
  });
}

}  // namespace

Values callFunction(Node& node) {
  const std::string name = node.word("callee");
  mlir::Operation* callee = node.translator().symbol(node.op(), name);
  if (callee->getNumRegions() != 1 || !callee->getRegion(0).empty())
    return node.translator().call(node.op(), name, node.values());
  // A function with no body is a custom op.
  const mlir::Attribute own = node.find("ingot.config");
  return callCustomOp(
      node, name, configurationOf(own ? own : Attributes(callee).find("ingot.config")),
      tensorOperands(node), [&](size_t index) { return declaredShape(node, index); },
      !Attributes(callee).flag("nosideeffects"));
}

FrontEnd builtinFrontEnd() {
  return {{{"module", ignoreOp}, {"unrealized_conversion_cast", reinterpret}}};
}

FrontEnd funcFrontEnd() { return {{{"func", ignoreOp}, {"call", callFunction}, {"return"}}}; }

}  // namespace ingot::mlir_import

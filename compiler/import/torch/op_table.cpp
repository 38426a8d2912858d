#include "compiler/import/torch/op_table.h"

namespace ingot::torch_import {

using Inputs = ArrayRef<Scalar>;

Op::Op(const char* names, Values (*handler)(Call&), mlir_import::OpSyntax syntax)
    : names(names), handler(handler), syntax(std::move(syntax)) {}

Op::Op(const char* names, Tensor (*handler)(Call&), mlir_import::OpSyntax syntax)
    : names(names), handler(handler), syntax(std::move(syntax)) {}

Op::Op(const char* names, std::nullptr_t, mlir_import::OpSyntax syntax)
    : names(names), syntax(std::move(syntax)) {}

Op::Op(const char* names, Scalar (*formula)(Scalar))
    : names(names), handler([formula](Call& call) {
        return call.pointwise({0}, [&](Inputs x) { return formula(x[0]); });
      }) {}

Op::Op(const char* names, Scalar (*formula)(Scalar, Scalar), UnroundedFrom unrounded)
    : names(names), handler([=](Call& call) {
        return call.pointwise({0, 1}, [&](Inputs x) { return formula(x[0], x[1]); }, unrounded);
      }) {}

Op::Op(const char* names, Scalar (*formula)(ScalarOperand, ScalarOperand), UnroundedFrom unrounded)
    : names(names), handler([=](Call& call) {
        return call.pointwise({0, 1}, [&](Inputs x) { return formula(x[0], x[1]); }, unrounded);
      }) {}

Op::Op(const char* names, Scalar (*formula)(Scalar, Scalar, Scalar), UnroundedFrom unrounded)
    : names(names), handler([=](Call& call) {
        return call.pointwise(
            {0, 1, 2}, [&](Inputs x) { return formula(x[0], x[1], x[2]); }, unrounded);
      }) {}

Op::Op(const char* names, Scalar (*formula)(Scalar, Scalar, Scalar, Scalar),
       UnroundedFrom unrounded)
    : names(names), handler([=](Call& call) {
        return call.pointwise(
            {0, 1, 2, 3}, [&](Inputs x) { return formula(x[0], x[1], x[2], x[3]); }, unrounded);
      }) {}

mlir::Type torchType(mlir::MLIRContext* context, const llvm::Twine& name) {
  return mlir::OpaqueType::get(mlir::StringAttr::get(context, "torch"), name.str());
}

llvm::StringRef torchTypeName(mlir::Type type) {
  auto opaque = mlir::dyn_cast<mlir::OpaqueType>(type);
  return opaque && opaque.getDialectNamespace() == "torch" ? opaque.getTypeData() : "";
}

llvm::StringRef opName(mlir::Operation* op) {
  llvm::StringRef name = op->getName().getStringRef();
  // Exporters write this for an op that their version of the dialect does not define.
  if (name == "torch.operator")
    name = mlir_import::Attributes(op).attribute<mlir::StringAttr>("name").getValue();
  name.consume_front("torch.");
  return name;
}

}  // namespace ingot::torch_import

#include "compiler/import/specialize.h"

#include <set>

#include "compiler/builder/views.h"
#include "compiler/ir/rewriting.h"
#include "compiler/ir/substitution.h"

namespace ingot {
namespace {

/// Returns the names that it has used.
std::set<std::string> specializeFunction(Builder& builder, mlir::Block& body,
                                         const std::map<std::string, int64_t>& sizes) {
  ir::Substitution substitution;
  std::set<std::string> used;
  Dim applies = 1;
  for (const mlir::Value input : body.getArguments())
    for (const Dim& size : ir::shapeOf(input)) {
      if (size.isConstant()) continue;
      const auto fixed = sizes.find(size.str());
      substitution.set(size, fixed == sizes.end() ? size : fixed->second);
      if (fixed == sizes.end()) continue;
      used.insert(fixed->first);
      applies = min(applies, equalTo(size, fixed->second));
    }
  if (used.empty()) return used;

  // Constants stay outside, where both bodies see them.
  mlir::Operation* end = body.getTerminator();
  std::vector<mlir::Operation*> ops = ir::snapshot(body);
  std::erase_if(ops, llvm::IsaPred<ir::ConstantOp, ir::ParameterOp, ir::YieldOp>);
  builder.tensorOps().setInsertionPoint(end);
  builder.setLocation(body.getParentOp()->getLoc());
  auto results = [&](const mlir::IRMapping& copies) {
    return llvm::map_to_vector<2>(end->getOperands(), [&](mlir::Value value) {
      return Tensor(builder, copies.lookupOrDefault(value));
    });
  };
  auto special = [&] {
    mlir::IRMapping copies;
    for (const mlir::Value input : body.getArguments()) {
      const Shape shape = substitution.sizesOf(ir::shapeOf(input));
      copies.map(input, builder.view({builder, input}, shape, axesOf(shape)).value());
    }
    for (mlir::Operation* op : ops) {
      mlir::Operation* copy = builder.tensorOps().clone(*op, copies);
      substitution.rewrite(copy);
      if (auto check = mlir::dyn_cast<ir::RequireOp>(copy);
          check && rangeOf(check.getCondition()).high < 0)
        fail("{}: the model does not accept the specialized sizes", ir::describe(op->getLoc()));
    }
    return results(copies);
  };
  auto general = [&] {
    mlir::OpBuilder& here = builder.tensorOps();
    for (mlir::Operation* op : ops)
      op->moveBefore(here.getInsertionBlock(), here.getInsertionPoint());
    return results({});
  };
  const Tensor condition =
      builder.generate({}, [&](ArrayRef<Dim>) { return builder.index(applies) > 0; });
  for (auto [index, result] : llvm::enumerate(builder.ifElse(condition, special, general)))
    end->setOperand(index, result.value());
  return used;
}

}  // namespace

void specialize(Builder& builder, const std::map<std::string, int64_t>& sizes) {
  std::set<std::string> used;
  for (ir::FunctionOp function : builder.program().functions)
    used.merge(specializeFunction(builder, function.getBody().front(), sizes));
  for (const auto& [name, size] : sizes)
    if (!used.contains(name)) fail("no input has a dynamic dimension \"{}\" to specialize", name);
}

}  // namespace ingot

#include "compiler/optimize/raise/raise.h"

#include "compiler/builder/contractions.h"
#include "compiler/ir/rewriting.h"
#include "compiler/optimize/lookups.h"
#include "compiler/optimize/passes.h"

namespace ingot {
namespace {

template <typename Op>
void forEach(Builder& builder, function_ref<void(Op)> visit) {
  ir::forEachHostBlock(builder.program(), [&](mlir::Block& block) {
    for (Op op : llvm::to_vector(block.getOps<Op>())) {
      builder.tensorOps().setInsertionPoint(op);
      builder.setLocation(op.getLoc());
      visit(op);
    }
  });
}

}  // namespace

void raiseContraction(Builder& builder, ir::MapOp sum) {
  const Tensor result(builder, sum.getResult(0));
  const Indices axes = axesOf(result.shape());
  const std::optional<Expression> total = Expression::of({result.value(), axes});
  Shape reduction;
  const auto term = total ? total->termOf(Primitive::Add, 0, axes.size(), reduction) : std::nullopt;
  const auto factors = term ? term->operandsOf(Primitive::Mul) : llvm::SmallVector<Expression, 3>();
  llvm::SmallVector<Access, 2> operands;
  for (const Expression& factor : factors) {
    const std::optional<Access> load = factor.asLoad();
    // Unless each factor serves several results, tiles would have nothing to share.
    auto isSharedAlong = [&](const Dim& axis) { return axis != 0 && !load->dependsOn(axis); };
    if (load && llvm::any_of(axes, isSharedAlong)) operands.push_back(*load);
  }
  if (operands.size() != 2) return;
  result.value().replaceAllUsesWith(contract(join({result.shape(), reduction}), axes.size(),
                                             {builder, operands[0].source}, operands[0].indices,
                                             {builder, operands[1].source}, operands[1].indices)
                                        .value());
}

void raiseStructure(ir::Program& program) {
  Builder builder(program);
  forEach<ir::MapOp>(builder, [&](ir::MapOp op) { raiseContraction(builder, op); });
  forEach<ir::MapOp>(builder, [&](ir::MapOp op) { raiseLogSoftmax(builder, op); });
  ir::removeDeadCode(program);
  Constness constness;
  forEach<ir::ContractOp>(builder,
                          [&](ir::ContractOp op) { raiseAttention(builder, constness, op); });
  forEach<ir::AttentionOp>(builder, [&](ir::AttentionOp op) { absorbMasks(builder, op); });
  forEach<ir::ContractOp>(builder, [&](ir::ContractOp op) {
    for (const mlir::Value operand : {op.getLhs(), op.getRhs()})
      raiseEncoding(builder, Access::whole(operand).source);
  });
  llvm::SetVector<mlir::Value> tables;
  Constness afterwards;
  for (ir::LoadOp load : lookupsIn(program))
    if (const mlir::Value table = Access::of(load).resolved().source; afterwards.isFixed(table))
      tables.insert(table);
  for (const mlir::Value table : tables) raiseEncoding(builder, table);
  ir::removeDeadCode(program);
}

}  // namespace ingot

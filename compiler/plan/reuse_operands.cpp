#include "compiler/plan/reuse_operands.h"

#include "compiler/ir/rewriting.h"
#include "compiler/optimize/stage.h"

namespace ingot {
namespace {

/// Elements of a row. Shorter rows, like gathers, have schedules that need a result of its own.
constexpr double kShortestRow = 16;

/// Whether `operand` is needed by earlier kernels alone, and by the point that `store` would
/// overwrite each element at.
bool diesAt(mlir::Value operand, ir::StoreOp store) {
  mlir::Operation* nest = store->getParentOp();
  return llvm::all_of(operand.getUsers(), [&](mlir::Operation* user) {
    auto load = mlir::dyn_cast<ir::LoadOp>(user);
    auto reader = user->getParentOfType<ir::NestOp>();
    if (!load || !reader || reader->getBlock() != nest->getBlock()) return false;
    return reader->isBeforeInBlock(nest) ||
           (load->getParentOp() == nest && load->isBeforeInBlock(store) && load.getCount() == 1 &&
            load.getIndices() == store.getIndices());
  });
}

void reuseOperandOf(ir::NestOp nest, double leastBytes) {
  ir::StoreOp store = soleStoreOf(nest);
  mlir::Block& body = nest.getBody().front();
  if (!store || estimate(ir::byteCount(nest.getResult(0))) < leastBytes ||
      estimate(nest.getDomain().back()) < kShortestRow || !body.getOps<ir::LetOp>().empty() ||
      nest.getDomain() != ir::shapeOf(nest.getResult(0)) ||
      store.getIndices() != ArrayRef(axesOf(nest.getDomain())))
    return;
  for (ir::LoadOp load : body.getOps<ir::LoadOp>()) {
    mlir::Value operand = load.getSource();
    if (!operand.getDefiningOp<ir::NestOp>() || operand.getParentBlock() != nest->getBlock() ||
        operand.getType() != nest.getResult(0).getType() || !diesAt(operand, store))
      continue;
    operand.replaceUsesWithIf(body.getArgument(0), [&](mlir::OpOperand& use) {
      return use.getOwner()->getParentOp() == nest;
    });
    mlir::Operation* empty = nest.getInits()[0].getDefiningOp();
    nest->setOperand(0, operand);
    if (empty->use_empty()) empty->erase();
    return;
  }
}

}  // namespace

void reuseOperands(ir::Program& program, double leastBytes) {
  ir::forEachHostBlock(program, [&](mlir::Block& block) {
    for (ir::NestOp nest : block.getOps<ir::NestOp>()) reuseOperandOf(nest, leastBytes);
  });
}

}  // namespace ingot

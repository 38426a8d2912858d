#include "compiler/plan/stages.h"

#include "compiler/ir/rewriting.h"
#include "compiler/optimize/access.h"
#include "compiler/optimize/stage.h"

namespace ingot {
namespace {

/// Of all that one block of rows reads and that is the same for every row.
double sharedBytesOf(ir::NestOp nest) {
  const Indices axes = axesOf(nest.getDomain());
  double total = 0;
  for (ir::LoadOp load : ir::loadsOf(nest)) {
    const Access access = Access::of(load);
    if (access.dependsOn(axes[axes.size() - 2])) continue;
    double bytes = estimate(ir::byteCount(access.source));
    for (const Dim& axis : ArrayRef(axes).drop_back(2))
      if (access.dependsOn(axis)) bytes /= std::max(estimate(axis.asAtom()->extent()), 1.0);
    total += bytes;
  }
  return total;
}

/// The one kernel that reads the result of `nest`, if it does so row by row.
ir::NestOp nextStageOf(ir::NestOp nest) {
  ir::StoreOp store = soleStoreOf(nest);
  if (!store || nest->use_empty()) return {};
  const mlir::Value result = nest.getResult(0);
  const ArrayRef<Dim> shape = ir::shapeOf(result);
  const Indices axes = axesOf(shape);
  auto reader = result.user_begin()->getParentOfType<ir::NestOp>();
  if (nest.getDomain() != shape || store.getIndices() != ArrayRef(axes) || !reader ||
      reader->getBlock() != nest->getBlock() || !soleStoreOf(reader) ||
      reader.getDomain().drop_back() != shape.drop_back())
    return {};
  for (mlir::Operation* user : result.getUsers()) {
    auto load = mlir::dyn_cast<ir::LoadOp>(user);
    if (!load || !reader->isAncestor(load) ||
        load.getIndices().drop_back() != ArrayRef(axes).drop_back())
      return {};
  }
  return reader;
}

/// Whether a kernel loses nothing in blocks of a few rows, as a matmul's tiles would, and vectors
/// that lie across short rows.
bool goesRowByRow(ir::NestOp nest) {
  constexpr int64_t kShortestRow = 16;
  return isStatic(nest.getDomain()) && nest.getDomain().back().value() >= kShortestRow &&
         !nest.walk([](ir::AccumulateOp) { return mlir::WalkResult::interrupt(); })
              .wasInterrupted();
}

int64_t heightOf(ArrayRef<ir::NestOp> stages, const Costs::Stages& costs) {
  // Elements of a block that stays in the first-level cache.
  constexpr int64_t kSmallBlock = 4096;
  const ArrayRef<Dim> shape = ir::NestOp(stages.front()).getDomain();
  const Dim& rows = shape[shape.size() - 2];
  const int64_t usual = blockHeight(rows, ir::estimateCount(shape.drop_back(2)), costs);
  return llvm::all_of(stages, goesRowByRow)
             ? std::max<int64_t>(std::min(kSmallBlock / shape.back().value(), usual), 1)
             : usual;
}

bool paysToJoin(ir::NestOp nest, ir::NestOp reader, const Costs::Stages& costs) {
  const ArrayRef<Dim> shape = nest.getDomain();
  const double bytes = estimate(ir::byteCount(nest.getResult(0)));
  const double batches = ir::estimateCount(shape.drop_back(2));
  const Dim& rows = shape[shape.size() - 2];
  // Such a tensor grows with the square of a length, however small it is likely to be.
  if (!rows.isConstant() && !shape.back().isConstant() && estimate(rows) >= costs.fewestRows)
    return true;
  if (goesRowByRow(nest) && goesRowByRow(reader) && bytes >= costs.leastEstimatedBytes &&
      batches * estimate(rows) >= 2 * costs.fewestBlocks)
    return true;
  // A call may have one row, which would leave all threads but one idle.
  if (!rows.isConstant() && typicalValues(rows).empty() && costs.fewestBlocks > 0) return false;
  return bytes >= (isStatic(shape) ? costs.leastBytes : costs.leastEstimatedBytes) &&
         estimate(rows) >= costs.fewestRows &&
         batches * estimate(rows) >= costs.fewestBlocks * costs.usualRows &&
         std::max(sharedBytesOf(nest), sharedBytesOf(reader)) <=
             std::max(costs.sharedBytes, bytes / batches / costs.sharedRatio);
}

void joinChain(Builder& builder, llvm::MutableArrayRef<ir::NestOp> stages,
               const Costs::Stages& costs) {
  ir::NestOp last = stages.back();
  builder.tensorOps().setInsertionPoint(last);
  builder.setLocation(builder.tensorOps().getFusedLoc(
      llvm::map_to_vector(stages, [](ir::NestOp stage) { return stage.getLoc(); })));
  Shape domain(last.getDomain().drop_back());
  const Dim rows = domain.back();
  const int64_t height = heightOf(stages, costs);
  domain.back() = ceilDiv(rows, height);

  const Tensor init(builder, last.getInits()[0]);
  const Tensors results = builder.nest(init, domain, [&](ArrayRef<Tensor> out, ArrayRef<Dim> at) {
    const Dim first = at.back() * height;
    Tensors targets;
    for (ir::NestOp nest : stages.drop_back())
      targets.push_back(
          scratch(builder, {height, nest.getDomain().back()}, ir::elementOf(nest.getResult(0))));
    targets.push_back(out[0]);
    mlir::IRMapping copies;
    for (auto [nest, target] : llvm::zip(stages, targets)) {
      copies.map(nest.getBody().getArgument(0), target.value());
      stage(builder, min(rows - first, height), nest.getDomain().back(),
            [&](const Dim& row, const Dim& column) {
              ir::inlineBody(builder.scalarOps(), nest.getBody(),
                             join({at.drop_back(), {first + row, column}}), copies);
            });
      copies.map(nest.getResult(0), target.value());
    }
    for (const Tensor& local : ArrayRef(targets).drop_back())
      for (mlir::Operation* user : local.value().getUsers())
        llvm::TypeSwitch<mlir::Operation*>(user).Case<ir::LoadOp, ir::StoreOp>([&](auto access) {
          const ArrayRef<Dim> old = access.getIndices().take_back(2);
          access.setIndices(Indices{old[0] - first, old[1]});
        });
  });
  last.getResult(0).replaceAllUsesWith(results[0].value());
  for (ir::NestOp stage : llvm::reverse(stages)) {
    mlir::Operation* init = stage.getInits()[0].getDefiningOp();
    stage.erase();
    if (init->use_empty()) init->erase();
  }
}

}  // namespace

void joinStages(ir::Program& program, const Costs::Stages& costs) {
  Builder builder(program);
  ir::forEachHostBlock(program, [&](mlir::Block& block) {
    // Each chain, under its last kernel.
    llvm::MapVector<mlir::Operation*, llvm::SmallVector<ir::NestOp>> chains;
    for (ir::NestOp nest : block.getOps<ir::NestOp>()) {
      const ir::NestOp next = nextStageOf(nest);
      if (!next || chains.contains(next) || !paysToJoin(nest, next, costs)) continue;
      llvm::SmallVector<ir::NestOp> chain = {nest};
      if (auto* earlier = chains.find(nest); earlier != chains.end())
        chain = std::exchange(earlier->second, {});
      chain.push_back(next);
      chains[next] = std::move(chain);
    }
    for (auto& [last, chain] : chains)
      if (!chain.empty()) joinChain(builder, chain, costs);
  });
}

}  // namespace ingot

#include "compiler/optimize/decompose/decompose.h"

#include "compiler/builder/contractions.h"
#include "compiler/builder/reductions.h"
#include "compiler/ir/rewriting.h"
#include "compiler/optimize/passes.h"

namespace ingot {
namespace {

bool isFused(ir::AttentionOp op, const Target& target) {
  const ArrayRef<Dim> shape = ir::shapeOf(op);
  const Dim &queries = shape[shape.size() - 2], &features = shape.back();
  if (queries == 1 || features == 1 || ir::scoreShapeOf(op).back() == 1) return false;
  return (target.hasScratch() || ir::elementOf(op) == ElementType::F32) &&
         estimate(queries) >= target.costs.queriesToFuse &&
         estimate(features) <= target.costs.mostFusedFeatures;
}

}  // namespace

void forEach(Builder& builder, const Dim& extent, function_ref<void(const Dim&)> step) {
  builder.loop(extent, {}, [&](const Dim& i, ArrayRef<Scalar>) {
    step(i);
    return Scalars{};
  });
}

void when(Builder& builder, Scalar condition, function_ref<void()> then) {
  auto nothing = [] { return Scalars(); };
  builder.branch(condition, [&] { return then(), nothing(); }, nothing);
}

Shape linesOf(Tensor x, size_t axis) { return with(x.shape(), axis, min(x.shape()[axis], 1)); }

Scalars elementsOf(ArrayRef<Tensor> tensors, ArrayRef<Dim> indices) {
  return llvm::map_to_vector<2>(tensors, [&](Tensor x) { return x(indices); });
}

Tensors tensorsOf(Builder& builder, mlir::ValueRange values) {
  return llvm::map_to_vector<2>(values, [&](mlir::Value value) { return Tensor(builder, value); });
}

Scalar maskedScore(ir::AttentionOp op, ArrayRef<Dim> at, Scalar product) {
  Builder& builder = product.builder();
  Scalar score = builder.inlineRegion(op.getScore(), at, product)[0];
  for (const Dim& guard : compose(op.getGuards(), at))
    score = select(builder.index(guard) < 0, -INFINITY, score);
  return score;
}

Tensors decompose(Builder& builder, ir::AttentionOp op) {
  const Tensor products =
      matmul({builder, op.getQuery()}, swapAxes({builder, op.getKey()}, -1, -2));
  const Tensor scores = builder.generate(
      products.shape(), [&](ArrayRef<Dim> at) { return maskedScore(op, at, products(at)); });
  return {matmul(softmax(scores, -1, op.getZeroedRows()), {builder, op.getValue()})};
}

void decompose(ir::Program& program, const Target& target) {
  Builder builder(program);
  ir::forEachHostBlock(program, [&](mlir::Block& block) {
    // These come first, since they may become plain attention.
    for (auto op : llvm::to_vector(block.getOps<ir::PagedAttentionOp>())) {
      builder.tensorOps().setInsertionPoint(op);
      builder.setLocation(op.getLoc());
      op->replaceAllUsesWith(valuesOf(decompose(builder, op, target.costs)));
    }
    for (mlir::Operation* op : ir::snapshot(block)) {
      if (auto attention = mlir::dyn_cast<ir::AttentionOp>(op);
          attention && isFused(attention, target))
        continue;
      builder.tensorOps().setInsertionPoint(op);
      builder.setLocation(op->getLoc());
      auto replace = [&](const Tensors& results) { op->replaceAllUsesWith(valuesOf(results)); };
      llvm::TypeSwitch<mlir::Operation*>(op)
          .Case([&](ir::TopKOp known) { replace(decompose(builder, known, target)); })
          .Case<ir::ScanOp, ir::ScatterOp>(
              [&](auto known) { replace(decompose(builder, known, target.costs)); })
          .Case<ir::AttentionOp, ir::SortOp, ir::FftOp>(
              [&](auto known) { replace(decompose(builder, known)); });
    }
  });
  ir::removeDeadCode(program);
}

}  // namespace ingot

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

Tensors decompose(Builder& builder, ir::ScanOp op) {
  const Tensors inputs = tensorsOf(builder, op.getInputs());
  const size_t axis = op.getAxis();
  const Dim length = inputs[0].shape()[axis];
  const Tensors room =
      llvm::map_to_vector<2>(inputs, [&](Tensor x) { return builder.empty(x.shape(), x.type()); });
  auto scanLine = [&](ArrayRef<Tensor> results, ArrayRef<Dim> line) {
    auto at = [&](const Dim& i) { return with(line, axis, op.getReverse() ? length - 1 - i : i); };
    auto store = [&](const Dim& i, Scalars values) {
      for (auto [result, value] : llvm::zip(results, values)) result.store(at(i), value);
      return values;
    };
    builder.loop(length - 1, store(0, elementsOf(inputs, at(0))),
                 [&](const Dim& i, ArrayRef<Scalar> before) {
                   Scalars operands(before);
                   operands.append(elementsOf(inputs, at(i + 1)));
                   return store(i + 1, builder.inlineRegion(op.getCombiner(), {}, operands));
                 });
  };
  return builder.nest(room, linesOf(inputs[0], axis), scanLine);
}

Tensors decompose(Builder& builder, ir::ScatterOp op) {
  const ArrayRef<Dim> domain = op.getDomain(), limits = op.getLimits();
  auto updateAt = [&](ArrayRef<Tensor> results, Indices at) {
    const Scalars yielded = builder.inlineRegion(op.getUpdate(), at);
    auto write = [&] {
      for (auto [coordinate, limit] : llvm::zip(ArrayRef(yielded).drop_front(), limits))
        at.push_back(builder.checkedIndex(coordinate, limit));
      const Indices indices = compose(op.getIndices(), at);
      Scalars operands = elementsOf(results, indices);
      llvm::append_range(operands, ArrayRef(yielded).take_back(results.size()));
      for (auto [result, element] :
           llvm::zip(results, builder.inlineRegion(op.getCombiner(), {}, operands)))
        result.store(indices, element);
      return Scalars();
    };
    return yielded[0].literal() == 1 ? write()
                                     : builder.branch(yielded[0], write, [] { return Scalars(); });
  };
  return builder.nest(tensorsOf(builder, op.getTargets()), domain.take_front(op.getParallelAxes()),
                      [&](ArrayRef<Tensor> results, ArrayRef<Dim> parallel) {
                        builder.loops(domain.drop_front(parallel.size()), {},
                                      [&](ArrayRef<Dim> serial, ArrayRef<Scalar>) {
                                        return updateAt(results, join({parallel, serial}));
                                      });
                      });
}

void decompose(ir::Program& program, const Target& target) {
  Builder builder(program);
  ir::forEachHostBlock(program, [&](mlir::Block& block) {
    for (mlir::Operation* op : ir::snapshot(block)) {
      if (auto attention = mlir::dyn_cast<ir::AttentionOp>(op);
          attention && isFused(attention, target))
        continue;
      builder.tensorOps().setInsertionPoint(op);
      builder.setLocation(op->getLoc());
      auto replace = [&](const Tensors& results) { op->replaceAllUsesWith(valuesOf(results)); };
      llvm::TypeSwitch<mlir::Operation*>(op)
          .Case([&](ir::TopKOp known) { replace(decompose(builder, known, target.costs)); })
          .Case<ir::AttentionOp, ir::ScanOp, ir::ScatterOp, ir::SortOp, ir::FftOp>(
              [&](auto known) { replace(decompose(builder, known)); });
    }
  });
  ir::removeDeadCode(program);
}

}  // namespace ingot

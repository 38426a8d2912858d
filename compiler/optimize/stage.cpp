#include "compiler/optimize/stage.h"

namespace ingot {
namespace {

void parallelLoop(Builder& builder, const Dim& extent, function_ref<void(const Dim&)> body) {
  const Dim variable = Dim::variable(extent);
  auto loop = ir::LoopOp::create(builder.scalarOps(), builder.location(), mlir::TypeRange(),
                                 mlir::ValueRange(), variable, true);
  builder.scalarRegion(loop.getBody(), {}, [&](ArrayRef<Scalar>) {
    body(variable);
    return Scalars();
  });
}

}  // namespace

ir::StoreOp soleStoreOf(ir::NestOp nest) {
  if (nest.getNumResults() != 1 || !nest.getInits()[0].getDefiningOp<ir::EmptyOp>() ||
      !nest.getBody().getArgument(0).hasOneUse() || nest.getDomain().size() < 2 ||
      nest.getDomain().back() == 1)
    return {};
  auto store = mlir::dyn_cast<ir::StoreOp>(*nest.getBody().getArgument(0).user_begin());
  return store && store->getParentOp() == nest ? store : ir::StoreOp();
}

int64_t blockHeight(const Dim& rows, double batches, const Costs::Stages& costs) {
  int64_t height = costs.usualRows;
  for (int64_t count = costs.fewestRows; count <= costs.mostRows; ++count)
    if (mod(rows, count) == 0) height = count;
  if (rows.isConstant() && rows.offset() <= costs.mostRows) height = rows.offset();
  // Lower blocks give more threads some work. A quarter of the usual height still fills tiles.
  for (int64_t lower = costs.usualRows / 2; rows.isConstant() && 4 * lower >= costs.usualRows;
       lower /= 2)
    if (batches * estimate(rows) < costs.fewestBlocks * static_cast<double>(height))
      height = std::min(height, lower);
  return height;
}

Tensor scratch(Builder& builder, ArrayRef<Dim> shape, ElementType type) {
  return {builder, ir::ScratchOp::create(builder.scalarOps(), builder.location(),
                                         builder.tensorType(type, shape))};
}

void stage(Builder& builder, ArrayRef<Dim> domain, function_ref<void(ArrayRef<Dim>)> body) {
  if (domain.empty()) return body({});
  parallelLoop(builder, domain[0], [&](const Dim& first) {
    stage(builder, domain.drop_front(), [&](ArrayRef<Dim> rest) { body(join({first, rest})); });
  });
}

void stage(Builder& builder, const Dim& rows, const Dim& columns,
           function_ref<void(const Dim&, const Dim&)> body) {
  stage(builder, {rows, columns}, [&](ArrayRef<Dim> at) { body(at[0], at[1]); });
}

}  // namespace ingot

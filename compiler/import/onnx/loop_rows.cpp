#include "compiler/import/onnx/loop_rows.h"

#include "compiler/builder/indexing.h"
#include "compiler/builder/views.h"

namespace ingot::onnx {

void dryRun(Builder& builder, function_ref<void()> build) {
  mlir::Block scratch;
  const mlir::OpBuilder::InsertionGuard guard(builder.tensorOps());
  builder.tensorOps().setInsertionPointToEnd(&scratch);
  // In a branch, a requirement that cannot hold is no error yet.
  auto inBranch = [&] { return build(), Tensors(); };
  builder.ifElse(builder.opaque(builder.full({}, ElementType::Bool, 1)), inBranch,
                 [] { return Tensors(); });
}

Tensor rowAt(Tensor rows, Tensor step) { return take(rows, step, 0, OutOfRange::Clamp); }

Tensor withRow(Tensor rows, Tensor step, Tensor row) {
  row = assumeShape(row, rows.shape().drop_front(), "an output's sizes in two steps");
  Tensors starts(rows.rank(), rows.builder().fromDim(0));
  starts[0] = step;
  return dynamicUpdateSlice(rows, unsqueeze(row, {0}), starts);
}

Tensor rowsLike(Tensor row, const Dim& count) {
  Shape shape = {count};
  llvm::append_range(shape, row.shape());
  return row.builder().full(shape, row.type(), 0);
}

}  // namespace ingot::onnx

// With many rows it pays to pack an operand in each call, and to fuse attention. With one row, as
// in decoding, either takes several times as long as the plain form.
#include "compiler/builder/contractions.h"
#include "compiler/ir/rewriting.h"
#include "compiler/optimize/memory_order.h"
#include "compiler/optimize/packing.h"

namespace ingot {
namespace {

/// Gives the op's result for another shape, which is the start of its own or else is empty.
using Version = function_ref<Tensor(ArrayRef<Dim>)>;

/// `rows` are the axes that count. There are few if the product of their sizes is below `many`.
void replaceByVersions(Lowering& lowering, mlir::Value result, ArrayRef<int64_t> rows, int64_t many,
                       Version version) {
  Builder& builder = lowering.builder;
  const ArrayRef<Dim> shape = ir::shapeOf(result);
  const Dim count = productUpTo(permuted<Shape>(shape, rows), many);
  const auto dynamic =
      llvm::filter_to_vector(rows, [&](int64_t i) { return !shape[i].isConstant(); });
  const Dim forOne = count.substitute([](const Atom& symbol) {
    return std::clamp<int64_t>(1, symbol.range.low, symbol.range.high);
  });
  const Dim isFew = lessThan(count, many);
  if (isFew.isConstant() || forOne.offset() >= many) return;

  const int64_t last = dynamic.back();
  Shape few(shape);
  for (const int64_t axis : dynamic)
    few[axis] = lowering.symbolFor("few", min(shape[axis], many - 1) * isFew, {0, many - 1}, {1});
  const auto typical = std::max(static_cast<int64_t>(estimate(shape[last])), 4 * many);
  const Dim rest = lowering.symbolFor("many", shape[last] * (1 - isFew), {0, kMaxSize}, {typical});
  // The other sizes differ from the result's only while the piece is empty.
  const Shape padded = with(shape, last, few[last]);
  const std::array pieces = {builder.view(version(few), padded, axesOf(padded)).value(),
                             version(with(shape, last, rest)).value()};
  result.replaceAllUsesWith(ir::ConcatOp::create(builder.tensorOps(), builder.location(),
                                                 result.getType(), pieces, last));
}

void makeVersions(Lowering& lowering, ir::ContractOp op) {
  if (isStatic(ir::shapeOf(op)) || lowering.target.gpu) return;
  Contraction c = Contraction::of(op, lowering.constness);
  const auto [back, hasColumns] = arrange(lowering, c);
  if (!hasColumns || lowering.isFixed(c.columns()) || !packsColumns(lowering, c)) return;
  Axes rows;
  for (auto [axis, moved] : llvm::enumerate(back))
    if (!c.columns().dependsOn(c.axis(moved))) rows.push_back(static_cast<int64_t>(axis));
  Builder& builder = lowering.builder;
  replaceByVersions(lowering, op, rows, lowering.target.costs.rowsToPack, [&](ArrayRef<Dim> shape) {
    const Shape domain = join({shape, op.getReduction()});
    return contract(domain, shape.size(), {builder, op.getLhs()},
                    compose(op.getLhsIndices(), axesOf(domain)), {builder, op.getRhs()},
                    compose(op.getRhsIndices(), axesOf(domain)));
  });
}

void makeVersions(Lowering& lowering, ir::AttentionOp op) {
  Builder& builder = lowering.builder;
  const Tensor query(builder, op.getQuery());
  const int64_t rows = query.rank() - 2;
  replaceByVersions(lowering, op, rows, lowering.target.costs.queriesToFuse,
                    [&](ArrayRef<Dim> shape) {
                      const Shape queries = with(query.shape(), rows, shape[rows]);
                      const Indices axes = axesOf(with(ir::scoreShapeOf(op), rows, shape[rows]));
                      return attention({builder.view(query, queries, axesOf(queries)),
                                        {builder, op.getKey()},
                                        {builder, op.getValue()},
                                        ir::weightTypeOf(op)},
                                       compose(op.getGuards(), axes), op.getZeroedRows(),
                                       [&](Scalar product, ArrayRef<Dim> at) {
                                         return builder.inlineRegion(op.getScore(), at, product)[0];
                                       });
                    });
}

void makeVersions(Lowering& lowering, ir::PagedAttentionOp op) {
  constexpr int64_t kRows = 3;
  Builder& builder = lowering.builder;
  const Tensor query(builder, op.getQuery());
  auto version = [&](ArrayRef<Dim> shape) {
    const Shape queries = with(query.shape(), kRows, shape[kRows]);
    const Tensor own = builder.view(query, queries, axesOf(queries));
    mlir::Operation* copy = builder.tensorOps().clone(*op);
    copy->setOperand(0, own.value());
    copy->getResult(0).setType(builder.tensorType(query.type(), shape));
    return Tensor(builder, copy->getResult(0));
  };
  replaceByVersions(lowering, op, kRows, lowering.target.costs.queriesToGather, version);
}

}  // namespace

void versionByRows(ir::Program& program, const Target& target) {
  Lowering lowering(program, target);
  ir::forEachHostBlock(program, [&](mlir::Block& block) {
    for (mlir::Operation* op : ir::snapshot(block)) {
      lowering.moveTo(op);
      llvm::TypeSwitch<mlir::Operation*>(op)
          .Case<ir::ContractOp, ir::AttentionOp, ir::PagedAttentionOp>(
              [&](auto known) { makeVersions(lowering, known); });
    }
  });
  ir::removeDeadCode(program);
}

}  // namespace ingot

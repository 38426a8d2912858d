#include "compiler/optimize/reduction_loops.h"

#include "compiler/ir/rewriting.h"
#include "compiler/optimize/memory_order.h"

namespace ingot {
namespace {

/// Whether the one value that a loop with this `body` carries just passes through `inner`.
bool carriesOn(mlir::Region& body, ir::LoopOp inner) {
  return inner.getInits()[0] == body.getArgument(0) && body.getArgument(0).hasOneUse() &&
         ir::yieldedBy(body)[0] == inner.getResult(0);
}

/// The loop that is the whole body of `outer`, if it folds terms that take no control flow. A
/// contraction's loops are as its tiles want them.
ir::LoopOp innerReductionOf(ir::LoopOp outer) {
  mlir::Block& between = outer.getBody().front();
  auto inner = mlir::dyn_cast<ir::LoopOp>(between.front());
  if (!inner || outer.getNumResults() != 1 || inner.getNumResults() != 1 ||
      !llvm::hasSingleElement(between.without_terminator()) || !carriesOn(outer.getBody(), inner))
    return {};
  mlir::Region& step = inner.getBody();
  const bool isPlain = llvm::all_of(
      step.front(), llvm::IsaPred<ir::LoadOp, ir::ApplyOp, ir::LiteralOp, ir::YieldOp>);
  return isPlain && ir::foldedBy(ir::yieldedBy(step)[0], step.getArgument(0)) ? inner
                                                                              : ir::LoopOp();
}

}  // namespace

void mergeWithInner(ir::LoopOp outer) {
  ir::LoopOp inner = innerReductionOf(outer);
  if (!inner) return;
  const Dim rows = ReductionLoops::extentOf(outer), run = ReductionLoops::extentOf(inner);
  if (rows.varies() || run.varies() || !provablyNonNegative(run) || rows * run == 0) return;
  const Dim both = Dim::variable(rows * run);
  auto merged = [&](const Dim& dim) {
    return dim.substitute([&](const Atom& atom) -> std::optional<Dim> {
      if (atom.kind != Atom::Kind::Variable) return std::nullopt;
      if (atom.id == outer.getVariable().asAtom()->id) return floorDiv(both, run);
      if (atom.id == inner.getVariable().asAtom()->id) return mod(both, run);
      return std::nullopt;
    });
  };
  for (ir::LoadOp load : ir::loadsOf(inner)) {
    const Access access = Access::of(load);
    for (const Dim& dim : join({access.guards, access.position()}))
      if (!strideOf(recombine(merged(dim)), both)) return;
  }
  for (mlir::Operation& op : inner.getBody().front()) ir::changeIndices(&op, merged);
  mlir::Region step;
  step.takeBody(inner.getBody());
  outer.getBody().takeBody(step);
  outer.setVariable(both);
}

std::optional<ReductionLoops> ReductionLoops::of(ir::MapOp map) {
  ReductionLoops sum;
  for (mlir::Region* region = &map.getBody();;) {
    auto hasBody = [](mlir::Operation& op) { return op.getNumRegions() > 0; };
    const auto count = llvm::count_if(region->front(), hasBody);
    if (count == 0) break;
    auto loop = mlir::dyn_cast<ir::LoopOp>(*llvm::find_if(region->front(), hasBody));
    if (count > 1 || !loop || loop.getNumResults() != 1 || extentOf(loop).varies())
      return std::nullopt;
    if (!sum.loops.empty() && !carriesOn(*region, loop)) return std::nullopt;
    sum.loops.push_back(loop);
    region = &loop.getBody();
  }
  if (sum.loops.empty()) return std::nullopt;
  mlir::Region& step = sum.loops.back().getBody();
  const auto primitive = ir::foldedBy(ir::yieldedBy(step)[0], step.getArgument(0));
  if (!primitive) return std::nullopt;
  sum.primitive = *primitive;
  sum.isContraction = mlir::isa<ir::AccumulateOp>(ir::yieldedBy(step)[0].getDefiningOp());
  return sum;
}

std::optional<Access> ReductionLoops::largestLoad() const {
  const auto loads = ir::loadsOf(loops[0]);
  if (loads.empty()) return std::nullopt;
  return Access::of(*std::ranges::max_element(
      loads, {}, [](ir::LoadOp load) { return estimate(ir::byteCount(load.getSource())); }));
}

void reduceInMemoryOrder(Builder& builder, ir::MapOp map) {
  std::optional<ReductionLoops> sum = ReductionLoops::of(map);
  if (!sum) return;
  mlir::Region& step = sum->loops.back().getBody();
  auto hasOnlyItsLoop = [](ir::LoopOp loop) {
    return llvm::hasSingleElement(loop.getBody().front().without_terminator());
  };
  const std::optional<Access> largest = sum->largestLoad();
  if (!largest || !step.getOps<ir::LetOp>().empty() ||
      !llvm::all_of(llvm::drop_end(sum->loops), hasOnlyItsLoop))
    return;
  const Indices old =
      llvm::map_to_vector<4>(sum->loops, [](auto loop) { return loop.getVariable(); });
  auto moved = [&](const Dim& dim, ArrayRef<Dim> to, bool keepsAxes) {
    return recombine(dim.substitute([&](const Atom& atom) -> std::optional<Dim> {
      for (auto [variable, index] : llvm::zip(old, to))
        if (atom.kind == Atom::Kind::Variable && atom.id == variable.asAtom()->id) return index;
      return atom.varies && !keepsAxes ? std::optional<Dim>(0) : std::nullopt;
    }));
  };
  const Shape extents = sum->extents();
  const MemoryOrder order(extents, moved(largest->position(), axesOf(extents), false));
  if (order.isPlain()) return;

  builder.scalarOps().setInsertionPoint(sum->loops[0]);
  auto moveStep = [&](ArrayRef<Dim> variables, ArrayRef<Scalar> total) {
    const Indices at = order.originalOf(variables);
    step.getArgument(0).replaceAllUsesWith(total[0].value());
    for (mlir::Operation& op : llvm::make_early_inc_range(step.front().without_terminator())) {
      op.moveBefore(builder.scalarOps().getInsertionBlock(),
                    builder.scalarOps().getInsertionPoint());
      ir::changeIndices(&op, [&](const Dim& dim) { return moved(dim, at, true); });
    }
    return Scalars{{builder, ir::yieldedBy(step)[0]}};
  };
  const Scalar start(builder, sum->loops[0].getInits()[0]);
  sum->loops[0].getResult(0).replaceAllUsesWith(
      builder.loops(order.shape(), start, moveStep)[0].value());
  sum->loops[0].erase();
}

void mergeReductionLoops(ir::Program& program) { program.module->walk(mergeWithInner); }

}  // namespace ingot

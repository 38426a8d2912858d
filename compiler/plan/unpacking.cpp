#include "compiler/plan/unpacking.h"

#include "compiler/ir/rewriting.h"
#include "compiler/optimize/access.h"
#include "compiler/optimize/lowering.h"
#include "compiler/optimize/stage.h"

namespace ingot {
namespace {

/// Fewer primitives for each weight run beside the multipliers at no cost.
constexpr int kFewestPrimitives = 3;
/// Of one that unpacks its own weights.
constexpr int64_t kRowsOfTile = 4;

/// The one step of the one sum in `op`.
ir::AccumulateOp stepOf(mlir::Operation* op) {
  llvm::SmallVector<ir::AccumulateOp> steps;
  op->walk([&](ir::AccumulateOp step) { steps.push_back(step); });
  return steps.size() == 1 ? steps[0] : ir::AccumulateOp();
}

/// The variables of the loops of a sum, from the outermost in.
Indices termOf(ir::AccumulateOp step) {
  Indices term;
  for (auto loop = step->getParentOfType<ir::LoopOp>(); loop && !loop.getParallel();
       loop = loop->getParentOfType<ir::LoopOp>())
    term.insert(term.begin(), loop.getVariable());
  return term;
}

Shape extentsOf(ArrayRef<Dim> variables) {
  return llvm::map_to_vector<4>(variables, [](const Dim& each) { return each.asAtom()->extent(); });
}

/// If the nest is a matmul whose weights take some computing: how many axes before the last are
/// rows, which have the same weights. Otherwise 0.
size_t countRowAxes(ir::NestOp nest) {
  ir::AccumulateOp step = stepOf(nest);
  if (!soleStoreOf(nest) || !step || step.getProduct() != Primitive::MulAdd ||
      ir::elementOf(step) != ElementType::F32 || step.getPanelWidth() == 0 ||
      !isStatic(extentsOf(termOf(step))) ||
      nest.walk([](ir::LetOp) { return mlir::WalkResult::interrupt(); }).wasInterrupted())
    return 0;
  const Indices axes = axesOf(nest.getDomain().drop_back());
  size_t first = 0;
  auto exclude = [&](const auto& used) {
    for (size_t i = first; i < axes.size(); ++i)
      if (used.dependsOn(axes[i])) first = i + 1;
  };
  llvm::SetVector<mlir::Operation*> makers;
  makers.insert(step.getRhs().getDefiningOp());
  for (size_t i = 0; i < makers.size(); ++i) {
    mlir::Operation* op = makers[i];
    if (!op || op->getNumRegions() > 0) return 0;
    if (auto index = mlir::dyn_cast<ir::IndexOp>(op)) exclude(index.getValue());
    if (auto load = mlir::dyn_cast<ir::LoadOp>(op)) {
      exclude(Access::of(load));
    } else {
      for (const mlir::Value operand : op->getOperands()) makers.insert(operand.getDefiningOp());
    }
  }
  const bool isWorthIt = llvm::count_if(makers, llvm::IsaPred<ir::ApplyOp>) >= kFewestPrimitives;
  return isWorthIt ? axes.size() - first : 0;
}

class Rewriter {
 public:
  Rewriter(Builder& builder, ir::NestOp nest, size_t rowAxes)
      : builder_(builder),
        nest_(nest),
        batch_(nest.getDomain().drop_back(rowAxes + 1)),
        rowShape_(nest.getDomain().drop_back().take_back(rowAxes)) {}

  ArrayRef<Dim> rowShape() const { return rowShape_; }

  /// The nest as it is, with rows of this shape.
  Tensor plainly(Tensor room, ArrayRef<Dim> rows) {
    const Shape domain = join({batch_, rows, nest_.getDomain().back()});
    return builder_.nest(room, domain,
                         [&](ArrayRef<Tensor> out, ArrayRef<Dim> at) { copyBody(out[0], at); })[0];
  }

  /// A task unpacks one panel, for up to `height` rows.
  Tensor byPanels(Tensor room, const Dim& rows, int64_t height) {
    const int64_t width = stepOf(nest_).getPanelWidth();
    const Dim columns = nest_.getDomain().back();
    const Shape domain = join({batch_, {ceilDiv(rows, height), ceilDiv(columns, width)}});
    return builder_.nest(room, domain, [&](ArrayRef<Tensor> out, ArrayRef<Dim> task) {
      const Dim top = task.end()[-2] * height, left = task.back() * width;
      const Dim own = min(columns - left, width);
      const Tensor panel =
          scratch(builder_, join({extentsOf(termOf(stepOf(nest_))), {width}}), ElementType::F32);
      auto pointAt = [&](const Dim& row, const Dim& column) {
        return join({task.drop_back(2), delinearize(top + row, rowShape_), left + column});
      };
      stage(builder_, own, [&](ArrayRef<Dim> column) {
        ir::AccumulateOp step = copyBody(out[0], pointAt(0, column[0]));
        out[0].value().user_begin()->erase();
        const mlir::OpBuilder::InsertionGuard guard(builder_.scalarOps());
        builder_.scalarOps().setInsertionPoint(step);
        panel.store(join({termOf(step), column}), {builder_, step.getRhs()});
        step.replaceAllUsesWith(step.getTotal());
      });
      stage(builder_, min(rows - top, height), own, [&](const Dim& row, const Dim& column) {
        ir::AccumulateOp step = copyBody(out[0], pointAt(row, column));
        const mlir::OpBuilder::InsertionGuard guard(builder_.scalarOps());
        builder_.scalarOps().setInsertionPoint(step);
        step.getRhsMutable().set(panel(join({termOf(step), column})).value());
      });
    })[0];
  }

 private:
  /// Returns the copy of the sum's step.
  ir::AccumulateOp copyBody(Tensor out, ArrayRef<Dim> at) {
    mlir::IRMapping copies;
    copies.map(nest_.getBody().getArgument(0), out.value());
    ir::inlineBody(builder_.scalarOps(), nest_.getBody(), at, copies);
    ir::AccumulateOp copy;
    builder_.scalarOps().getInsertionBlock()->walk([&](ir::AccumulateOp step) { copy = step; });
    return copy;
  }

  Builder& builder_;
  ir::NestOp nest_;
  const ArrayRef<Dim> batch_, rowShape_;
};

/// `rows` in a call in which there are at most `most` of them in all, and otherwise none.
Shape fewRows(Lowering& lowering, ArrayRef<Dim> rows, const Dim& isFew, int64_t most) {
  Shape sizes(rows);
  std::vector<int64_t> typical = {1, std::min(most, kRowsOfTile)};
  if (most > kRowsOfTile) typical.push_back(most);
  for (Dim& size : sizes)
    if (!size.isConstant())
      size = lowering.symbolFor("few", min(size, most) * isFew, {0, most},
                                std::exchange(typical, {1}));
  return sizes;
}

}  // namespace

void shareUnpacking(ir::Program& program, const Target& target) {
  const Costs::Stages& costs = target.costs.stages;
  Lowering lowering(program, target);
  Builder& builder = lowering.builder;
  ir::forEachHostBlock(program, [&](mlir::Block& block) {
    for (ir::NestOp nest : llvm::to_vector(block.getOps<ir::NestOp>())) {
      const size_t rowAxes = countRowAxes(nest);
      if (rowAxes == 0) continue;
      Rewriter rewriter(builder, nest, rowAxes);
      Dim rows = product(rewriter.rowShape());
      const Dim isFew = lessThan(rows, costs.rowsToUnpack);
      if (isFew == 1) continue;
      lowering.moveTo(nest);
      Tensor result(builder, nest.getInits()[0]);
      if (isFew != 0) {
        result = rewriter.plainly(
            result, fewRows(lowering, rewriter.rowShape(), isFew, costs.rowsToUnpack - 1));
        rows =
            lowering.symbolFor("many", rows * (1 - isFew), {0, kMaxSize}, {costs.mostRowsToUnpack});
      }
      result = rewriter.byPanels(result, rows, costs.mostRowsToUnpack);
      nest.getResult(0).replaceAllUsesWith(result.value());
      nest.erase();
    }
  });
  ir::removeDeadCode(program);
}

}  // namespace ingot

#include "compiler/plan/unpacking.h"

#include "compiler/ir/rewriting.h"
#include "compiler/optimize/access.h"
#include "compiler/optimize/stage.h"

namespace ingot {
namespace {

/// Fewer primitives for each weight run beside the multipliers at no cost.
constexpr int kFewestPrimitives = 3;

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

/// Whether the nest is a matmul whose weights take some computing, and are the same for each row.
bool unpacks(ir::NestOp nest) {
  ir::AccumulateOp step = stepOf(nest);
  if (!soleStoreOf(nest) || !step || step.getProduct() != Primitive::MulAdd ||
      ir::elementOf(step) != ElementType::F32 || step.getPanelWidth() == 0 ||
      !isStatic(extentsOf(termOf(step))) ||
      nest.walk([](ir::LetOp) { return mlir::WalkResult::interrupt(); }).wasInterrupted())
    return false;
  const Dim row = axesOf(nest.getDomain()).end()[-2];
  if (row == 0) return false;
  llvm::SetVector<mlir::Operation*> makers;
  makers.insert(step.getRhs().getDefiningOp());
  for (size_t i = 0; i < makers.size(); ++i) {
    mlir::Operation* op = makers[i];
    if (!op || op->getNumRegions() > 0) return false;
    if (auto index = mlir::dyn_cast<ir::IndexOp>(op); index && index.getValue().dependsOn(row))
      return false;
    if (auto load = mlir::dyn_cast<ir::LoadOp>(op)) {
      if (Access::of(load).dependsOn(row)) return false;
    } else {
      for (const mlir::Value operand : op->getOperands()) makers.insert(operand.getDefiningOp());
    }
  }
  return llvm::count_if(makers, llvm::IsaPred<ir::ApplyOp>) >= kFewestPrimitives;
}

class Rewriter {
 public:
  Rewriter(Builder& builder, ir::NestOp nest) : builder_(builder), nest_(nest) {}

  /// The nest as it is, for the first `rows` rows.
  Tensor plainly(Tensor room, const Dim& rows) {
    const Shape domain = with(nest_.getDomain(), nest_.getDomain().size() - 2, rows);
    return builder_.nest(room, domain,
                         [&](ArrayRef<Tensor> out, ArrayRef<Dim> at) { copyBody(out[0], at); })[0];
  }

  /// A task unpacks one panel, for up to `height` rows.
  Tensor byPanels(Tensor room, const Dim& rows, int64_t height) {
    const int64_t width = stepOf(nest_).getPanelWidth();
    const Dim columns = nest_.getDomain().back();
    const Shape domain =
        join({nest_.getDomain().drop_back(2), {ceilDiv(rows, height), ceilDiv(columns, width)}});
    return builder_.nest(room, domain, [&](ArrayRef<Tensor> out, ArrayRef<Dim> task) {
      const Dim top = task.end()[-2] * height, left = task.back() * width;
      const Dim own = min(columns - left, width);
      const Tensor panel =
          scratch(builder_, join({extentsOf(termOf(stepOf(nest_))), {width}}), ElementType::F32);
      stage(builder_, own, [&](ArrayRef<Dim> column) {
        ir::AccumulateOp step =
            copyBody(out[0], join({task.drop_back(2), {top, left + column[0]}}));
        out[0].value().user_begin()->erase();
        const mlir::OpBuilder::InsertionGuard guard(builder_.scalarOps());
        builder_.scalarOps().setInsertionPoint(step);
        panel.store(join({termOf(step), column}), {builder_, step.getRhs()});
        step.replaceAllUsesWith(step.getTotal());
      });
      stage(builder_, min(rows - top, height), own, [&](const Dim& row, const Dim& column) {
        ir::AccumulateOp step =
            copyBody(out[0], join({task.drop_back(2), {top + row, left + column}}));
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
};

}  // namespace

void shareUnpacking(ir::Program& program, const Costs::Stages& costs) {
  Builder builder(program);
  const int64_t many = costs.rowsToUnpack;
  ir::forEachHostBlock(program, [&](mlir::Block& block) {
    // For a dynamic number of rows: that number if it is small, and if it is large. One is 0.
    std::unordered_map<Dim, std::pair<Dim, Dim>> versions;
    for (ir::NestOp nest : llvm::to_vector(block.getOps<ir::NestOp>())) {
      if (!unpacks(nest)) continue;
      const Dim rows = nest.getDomain().end()[-2], isFew = lessThan(rows, many);
      if (isFew == 1) continue;
      builder.tensorOps().setInsertionPoint(nest);
      builder.setLocation(nest.getLoc());
      Rewriter rewriter(builder, nest);
      Tensor result(builder, nest.getInits()[0]);
      if (isFew == 0) {
        result = rewriter.byPanels(result, rows, costs.mostRowsToUnpack);
      } else {
        if (!versions.contains(rows)) {
          std::vector<int64_t> typical = typicalValues(rows);
          for (int64_t& each : typical) each = std::min(each, many - 1);
          const Dim few = builder.define("few", rows * isFew, {0, many - 1}, typical);
          versions[rows] = {
              few, builder.define("many", rows - few, {0, kMaxSize}, {costs.mostRowsToUnpack})};
        }
        result = rewriter.plainly(result, versions[rows].first);
        result = rewriter.byPanels(result, versions[rows].second, costs.mostRowsToUnpack);
      }
      nest.getResult(0).replaceAllUsesWith(result.value());
      nest.erase();
    }
  });
  ir::removeDeadCode(program);
}

}  // namespace ingot

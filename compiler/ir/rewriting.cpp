#include "compiler/ir/rewriting.h"

#include <llvm/ADT/SetVector.h>

namespace ingot::ir {
namespace {

constexpr auto kPreOrder = mlir::WalkOrder::PreOrder;

void visitHostBlocks(mlir::Block& block, function_ref<void(mlir::Block&)> visit) {
  visit(block);
  for (mlir::Operation& op : block)
    if (mlir::isa<IfOp, WhileOp>(op))
      for (mlir::Region& region : op.getRegions()) visitHostBlocks(region.front(), visit);
}

/// Whether the op's regions hold scalar ops, whose effects count only if its results are used.
bool hasBodies(mlir::Operation* op) {
  return mlir::isa<MapOp, NestOp, AttentionOp, PagedAttentionOp, SortOp, ScanOp, ScatterOp>(op);
}

bool hasEffects(mlir::Operation* root) {
  if (mlir::isa<YieldOp>(root)) return true;
  return root
      ->walk<kPreOrder>([](mlir::Operation* op) {
        if (hasBodies(op)) return mlir::WalkResult::skip();
        if (auto call = mlir::dyn_cast<CallOp>(op); call && call.getHasEffects())
          return mlir::WalkResult::interrupt();
        return mlir::isa<MeasureOp, DefineOp, RequireOp, SetGlobalOp, LetOp, StoreOp>(op)
                   ? mlir::WalkResult::interrupt()
                   : mlir::WalkResult::advance();
      })
      .wasInterrupted();
}

/// An op may be needed only for the symbols that it gives values to.
bool givesSymbols(mlir::Operation* op) {
  return mlir::isa<IfOp, WhileOp, GetGlobalOp>(op) &&
         llvm::any_of(op->getResults(), [](mlir::Value value) {
           return mlir::isa<TensorType>(value.getType()) && !isStatic(shapeOf(value));
         });
}

void sweep(mlir::Block& block) {
  for (mlir::Operation& op : llvm::make_early_inc_range(llvm::reverse(block))) {
    if (op.use_empty() && !hasEffects(&op) && !givesSymbols(&op)) {
      op.erase();
      continue;
    }
    for (mlir::Region& region : op.getRegions()) sweep(region.front());
  }
}

}  // namespace

void forEachHostBlock(const Program& program, function_ref<void(mlir::Block&)> visit) {
  for (FunctionOp function : program.allFunctions())
    visitHostBlocks(function.getBody().front(), visit);
}

std::vector<mlir::Operation*> snapshot(mlir::Block& block) {
  std::vector<mlir::Operation*> ops;
  for (mlir::Operation& op : block) ops.push_back(&op);
  return ops;
}

llvm::SmallVector<mlir::Value> inputsOf(mlir::Operation* op) {
  llvm::SmallSetVector<mlir::Value, 4> inputs;
  op->walk<kPreOrder>([&](mlir::Operation* user) {
    for (mlir::Value value : user->getOperands())
      if (mlir::isa<TensorType>(value.getType()) &&
          !op->isAncestor(value.getParentBlock()->getParentOp()))
        inputs.insert(value);
  });
  return {inputs.begin(), inputs.end()};
}

llvm::SmallVector<LoadOp> loadsOf(mlir::Operation* op) {
  llvm::SmallVector<LoadOp> loads;
  op->walk([&](LoadOp load) { loads.push_back(load); });
  return loads;
}

bool hasControl(mlir::Operation* op) {
  return llvm::any_of(op->getRegion(0).front(),
                      [](mlir::Operation& inner) { return inner.getNumRegions() > 0; });
}

bool hasMathFunction(mlir::Operation* op) {
  auto inspect = [](ApplyOp apply) {
    return isTranscendental(apply.getPrimitive()) ? mlir::WalkResult::interrupt()
                                                  : mlir::WalkResult::advance();
  };
  return op->walk(inspect).wasInterrupted();
}

void forEachDim(mlir::Operation* root, function_ref<void(const Dim&)> visit) {
  for (const mlir::Value result : root->getResults()) llvm::for_each(shapeOf(result), visit);
  root->walk([&](mlir::Operation* op) {
    llvm::TypeSwitch<mlir::Operation*>(op)
        .Case<LoadOp, ViewOp>([&](auto read) {
          llvm::for_each(read.getIndices(), visit);
          llvm::for_each(read.getGuards(), visit);
        })
        .Case([&](StoreOp store) { llvm::for_each(store.getIndices(), visit); })
        .Case([&](OnlineSoftmaxOp step) { llvm::for_each(step.getGuards(), visit); })
        .Case([&](NestOp nest) { llvm::for_each(nest.getDomain(), visit); })
        .Case([&](IndexOp index) { visit(index.getValue()); })
        .Case<LetOp, LoopOp>([&](auto binder) { visit(binder.getVariable().asAtom()->extent()); });
  });
}

void changeIndices(mlir::Operation* op, function_ref<Dim(const Dim&)> change) {
  llvm::TypeSwitch<mlir::Operation*>(op).Case<LoadOp, OnlineSoftmaxOp>([&](auto guarded) {
    if (guarded.getGuards().empty()) return;
    guarded.setGuards(llvm::filter_to_vector(llvm::map_to_vector(guarded.getGuards(), change),
                                             std::not_fn(provablyNonNegative)));
  });
  llvm::TypeSwitch<mlir::Operation*>(op)
      .Case<LoadOp, StoreOp>(
          [&](auto access) { access.setIndices(llvm::map_to_vector(access.getIndices(), change)); })
      .Case([&](IndexOp index) { index.setValue(change(index.getValue())); });
}

llvm::SmallVector<mlir::Value, 2> inlineBody(mlir::OpBuilder& builder, mlir::Region& body,
                                             ArrayRef<Dim> axes, mlir::IRMapping copies) {
  llvm::SmallDenseMap<uint64_t, Dim> variables;
  auto translate = [&](const Dim& dim) {
    return recombine(dim.substitute([&](const Atom& atom) -> std::optional<Dim> {
      if (atom.kind == Atom::Kind::Axis) return axes[atom.id];
      return atom.varies ? std::optional(variables.at(atom.id)) : std::nullopt;
    }));
  };
  auto rewrite = [&](mlir::Operation* op) {
    changeIndices(op, translate);
    llvm::TypeSwitch<mlir::Operation*>(op).Case<LetOp, LoopOp>([&](auto binder) {
      const Dim old = binder.getVariable();
      binder.setVariable(Dim::variable(translate(old.asAtom()->extent())));
      variables[old.asAtom()->id] = binder.getVariable();
    });
  };
  for (mlir::Operation& op : body.front().without_terminator())
    if (op.getNumResults() == 0 || !copies.contains(op.getResult(0)))
      builder.clone(op, copies)->walk<kPreOrder>(rewrite);
  return llvm::map_to_vector<2>(yieldedBy(body),
                                [&](mlir::Value value) { return copies.lookup(value); });
}

std::optional<Primitive> foldedBy(mlir::Value result, mlir::Value total) {
  using enum Primitive;
  if (!total.hasOneUse() || !result.hasOneUse() || *total.user_begin() != result.getDefiningOp())
    return std::nullopt;
  if (auto step = result.getDefiningOp<AccumulateOp>())
    return step.getTotal() == total ? std::optional(Add) : std::nullopt;
  auto step = result.getDefiningOp<ApplyOp>();
  if (!step || !llvm::is_contained({Add, Min, Max, And, Or, Xor}, step.getPrimitive()))
    return std::nullopt;
  return step.getPrimitive();
}

std::optional<Primitive> combinerOf(ScanOp op) {
  mlir::Region& combiner = op.getCombiner();
  const mlir::Value result = yieldedBy(combiner)[0];
  if (op.getNumResults() != 1 || !foldedBy(result, combiner.getArgument(1))) return std::nullopt;
  return foldedBy(result, combiner.getArgument(0));
}

void removeDeadCode(Program& program) {
  for (FunctionOp function : program.allFunctions()) sweep(function.getBody().front());
}

double estimateCount(ArrayRef<Dim> shape) {
  double count = 1;
  for (const Dim& size : shape) count *= estimate(size);
  return count;
}

Dim byteCount(mlir::Value tensor) {
  return product(shapeOf(tensor)) * static_cast<int64_t>(byteSize(elementOf(tensor)));
}

}  // namespace ingot::ir

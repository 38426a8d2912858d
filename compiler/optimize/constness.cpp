#include "compiler/optimize/constness.h"

#include "compiler/ir/rewriting.h"

namespace ingot {
namespace {

/// Apart from its inputs.
KnownAt byItself(mlir::Operation* op) {
  if (mlir::isa<ir::ParameterOp>(op)) return KnownAt::Load;
  if (!mlir::isa<ir::ConstantOp, ir::EmptyOp, ir::ViewOp, ir::ConcatOp, ir::MapOp, ir::NestOp,
                 ir::ContractOp>(op))
    return KnownAt::Call;
  // An index that is out of range may fail only the calls that reach it.
  if (!mlir::isa<ir::FunctionOp>(op->getParentOp()) &&
      op->walk([](ir::LetOp) { return mlir::WalkResult::interrupt(); }).wasInterrupted())
    return KnownAt::Call;
  bool fixed = true;
  auto inspect = [&](const Dim& dim) {
    dim.forEachLeaf([&](const Dim& leaf) { fixed = fixed && leaf.varies(); });
  };
  ir::forEachDim(op, inspect);
  if (auto contract = mlir::dyn_cast<ir::ContractOp>(op))
    for (const ArrayRef<Dim> dims :
         {contract.getLhsIndices(), contract.getRhsIndices(), contract.getReduction()})
      llvm::for_each(dims, inspect);
  return fixed ? KnownAt::Compile : KnownAt::Call;
}

}  // namespace

KnownAt Constness::of(mlir::Value tensor) {
  mlir::Operation* root = tensor.getDefiningOp();
  if (!root) return KnownAt::Call;
  // A stack of its own, because a chain of ops may be as long as the model.
  for (std::vector<mlir::Operation*> pending = {root}; !pending.empty();) {
    mlir::Operation* op = pending.back();
    const size_t waiting = pending.size();
    if (!known_.contains(op)) {
      KnownAt known = byItself(op);
      if (known != KnownAt::Call)
        for (const mlir::Value input : ir::inputsOf(op)) {
          mlir::Operation* source = input.getDefiningOp();
          if (source && !known_.contains(source))
            pending.push_back(source);
          else
            known = std::max(known, source ? known_[source] : KnownAt::Call);
        }
      if (pending.size() > waiting) continue;
      known_[op] = known;
    }
    pending.pop_back();
  }
  return known_[root];
}

}  // namespace ingot

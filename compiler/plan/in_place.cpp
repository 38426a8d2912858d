#include "compiler/plan/in_place.h"

#include "compiler/builder/builder.h"
#include "compiler/ir/rewriting.h"
#include "compiler/plan/memory.h"

namespace ingot {
namespace {

/// A journal is read and written, and has 8 bytes more than each element. For more than this share
/// of a tensor, a copy is cheaper.
constexpr double kMaxJournalShare = 0.125;

template <typename Op>
Dim positionOf(Op access, mlir::Value tensor) {
  return recombine(linearize(access.getIndices(), ir::shapeOf(tensor)));
}

llvm::SmallVector<ir::StoreOp> storesOf(ir::NestOp nest) {
  llvm::SmallVector<ir::StoreOp> stores;
  nest.walk([&](ir::StoreOp store) { stores.push_back(store); });
  return stores;
}

/// The tensor that a kernel copies, whole and in order, to the start of a new one.
mlir::Value copiedBy(ir::NestOp nest) {
  mlir::Block& body = nest.getBody().front();
  auto load = mlir::dyn_cast<ir::LoadOp>(body.front());
  if (!storageOf(nest.getInits()[0]).getDefiningOp<ir::EmptyOp>() || !load ||
      !load.getGuards().empty() || body.getOperations().size() != 3)
    return {};
  auto store = mlir::dyn_cast<ir::StoreOp>(load->getNextNode());
  const Dim inOrder = linearize(axesOf(nest.getDomain()), nest.getDomain());
  const bool copies = store && positionOf(load, load.getSource()) == inOrder &&
                      positionOf(store, store.getTarget()) == inOrder;
  return copies ? load.getSource() : mlir::Value();
}

class InPlacePlanner {
 public:
  explicit InPlacePlanner(ir::Program& program) : builder_(program) {}

  void visit(mlir::Block& block) {
    for (mlir::Operation* op : ir::snapshot(block)) {
      if (auto get = mlir::dyn_cast<ir::GetGlobalOp>(op)) origins_[get] = get.getIndex();
      auto nest = mlir::dyn_cast<ir::NestOp>(op);
      if (nest && nest.getNumResults() == 1 && !extend(nest) && !append(nest)) update(nest);
    }
    origins_.clear();
  }

  InPlace plan;

 private:
  /// The global whose buffer `tensor` may have, if it is sure to get a new value after `nest` and
  /// before it is next read.
  std::optional<unsigned> replacedGlobal(mlir::Value tensor, ir::NestOp nest) const {
    const auto origin = origins_.find(storageOf(tensor));
    if (origin == origins_.end()) return std::nullopt;
    auto isRead = [&](ir::GetGlobalOp get) {
      return get.getIndex() == origin->second ? mlir::WalkResult::interrupt()
                                              : mlir::WalkResult::advance();
    };
    for (mlir::Operation* op = nest; op; op = op->getNextNode()) {
      if (auto set = mlir::dyn_cast<ir::SetGlobalOp>(op); set && set.getIndex() == origin->second)
        return origin->second;
      if (!mlir::isa<ir::NestOp>(op) && op->walk(isRead).wasInterrupted()) break;
    }
    return std::nullopt;
  }

  bool extend(ir::NestOp nest) {
    const mlir::Value source = copiedBy(nest);
    const std::optional<unsigned> global = source ? replacedGlobal(source, nest) : std::nullopt;
    if (!global || !nest->hasOneUse() || !mlir::isa<ir::NestOp>(*nest->user_begin())) return false;
    plan.extensions[nest] = source;
    kept_[nest.getResult(0)] = product(nest.getDomain());
    origins_[nest.getResult(0)] = *global;
    return true;
  }

  bool append(ir::NestOp nest) {
    const mlir::Value init = nest.getInits()[0];
    if (!kept_.contains(init) || !init.hasOneUse()) return false;
    const Dim kept = kept_[init];
    for (ir::StoreOp store : storesOf(nest))
      if (!provablyNonNegative(positionOf(store, store.getTarget()) - kept)) return false;
    plan.appends.insert(nest);
    kept_[nest.getResult(0)] = kept;
    origins_[nest.getResult(0)] = origins_.lookup(init);
    return true;
  }

  void update(ir::NestOp nest) {
    const mlir::Value init = nest.getInits()[0];
    const std::optional<unsigned> global = replacedGlobal(init, nest);
    const llvm::SmallVector<ir::StoreOp> stores = storesOf(nest);
    if (!global || stores.size() != 1) return;
    ir::StoreOp store = stores[0];

    // One entry for each time that the store may run. Each point's are in the order that it makes
    // them, and those of neighbouring points lie side by side.
    Indices entry;
    Shape entries;
    for (mlir::Operation* op = store->getParentOp(); op != nest; op = op->getParentOp()) {
      if (mlir::isa<ir::IfOp>(op)) continue;
      auto loop = mlir::dyn_cast<ir::LoopOp>(op);
      if (!loop || loop.getVariable().asAtom()->extent().varies()) return;
      entry.insert(entry.begin(), loop.getVariable());
      entries.insert(entries.begin(), max(loop.getVariable().asAtom()->extent(), 0));
    }
    entry.append(axesOf(nest.getDomain()));
    llvm::append_range(entries, nest.getDomain());
    if (isStatic(entries) && isStatic(ir::shapeOf(init)) &&
        ir::estimateCount(entries) > kMaxJournalShare * ir::estimateCount(ir::shapeOf(init)))
      return;

    builder_.tensorOps().setInsertionPoint(nest);
    builder_.setLocation(nest.getLoc());
    const std::array inits = {init, builder_.empty(entries, ElementType::I64).value(),
                              builder_.empty(entries, ir::elementOf(init)).value()};
    auto wider = ir::NestOp::create(builder_.tensorOps(), nest.getLoc(),
                                    mlir::ValueRange(inits).getTypes(), inits, nest.getDomain());
    mlir::Region& body = wider.getBody();
    body.takeBody(nest.getBody());
    const Tensor target(builder_, store.getTarget());
    const Tensor positions(builder_, body.addArgument(inits[1].getType(), nest.getLoc()));
    const Tensor elements(builder_, body.addArgument(inits[2].getType(), nest.getLoc()));
    builder_.scalarOps().setInsertionPoint(store);
    elements.store(entry, target(store.getIndices()));
    positions.store(entry, builder_.index(positionOf(store, target.value())));
    nest.getResult(0).replaceAllUsesWith(wider.getResult(0));
    nest.erase();
    plan.updates[wider] = origins_[wider.getResult(0)] = *global;
  }

  Builder builder_;
  /// For the tensors of this block that may have a global's buffer.
  llvm::DenseMap<mlir::Value, unsigned> origins_;
  /// For those that have grown, how many elements the global had.
  llvm::DenseMap<mlir::Value, Dim> kept_;
};

}  // namespace

InPlace planInPlace(ir::Program& program) {
  InPlacePlanner planner(program);
  ir::forEachHostBlock(program, [&](mlir::Block& block) { planner.visit(block); });
  return std::move(planner.plan);
}

}  // namespace ingot

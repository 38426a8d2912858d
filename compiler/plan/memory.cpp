#include "compiler/plan/memory.h"

#include "compiler/ir/rewriting.h"

namespace ingot {
namespace {

/// Whether the ops after it may have sizes that it decides.
bool endsSegment(mlir::Operation& op) {
  if (auto read = mlir::dyn_cast<ir::GetGlobalOp>(op)) return !isStatic(ir::shapeOf(read));
  return mlir::isa<ir::MeasureOp, ir::IfOp, ir::WhileOp>(op);
}

bool isAlias(mlir::Operation* op) { return mlir::isa_and_present<ir::ViewOp, ir::OpaqueOp>(op); }

class BlockPlanner {
 public:
  BlockPlanner(mlir::Block& block, MemoryPlan& plan) : block_(block), plan_(plan) {}

  void run() {
    std::vector<Segment> segments(1);
    for (mlir::Operation& op : block_) {
      segments.back().ops.push_back(&op);
      segmentOf_[&op] = segments.size();
      noteUses(op);
      if (endsSegment(op)) segments.emplace_back();
    }
    for (Segment& segment : segments) {
      findBuffers(segment);
      assignCells(segment);
      placeBarriers(segment);
    }
    plan_.segments[&block_] = std::move(segments);
  }

 private:
  void noteUses(mlir::Operation& op) {
    for (const mlir::Value result : op.getResults()) plan_.lastUse[result] = &op;
    for (const mlir::Value input : ir::inputsOf(&op)) {
      mlir::Value storage = storageOf(input);
      if (storage.getParentBlock() != &block_) continue;
      plan_.lastUse[storage] = &op;
      if (!(mlir::isa<ir::NestOp>(op) || isAlias(&op)) ||
          segmentOf_.lookup(storage.getDefiningOp()) != segmentOf_[&op])
        counted_.insert(storage);
    }
  }

  /// Whether nothing but this one result needs the bytes of `init` any more.
  bool isHandedOver(ir::NestOp nest, mlir::Value init) const {
    auto same = [&](mlir::Value value) { return storageOf(value) == init; };
    return init.getDefiningOp<ir::NestOp>() && init.getParentBlock() == &block_ &&
           plan_.lastUse.lookup(init) == nest && llvm::count_if(nest.getInits(), same) == 1 &&
           llvm::none_of(ir::loadsOf(nest),
                         [&](ir::LoadOp load) { return same(load.getSource()); });
  }

  /// A result that is written over its init shares the init's fate. One that needs a copy of it
  /// leaves that to the runtime, which copies a counted buffer when it is shared.
  void findBuffers(const Segment& segment) {
    llvm::SmallVector<std::pair<mlir::Value, mlir::Value>> links;
    for (mlir::Operation* op : segment.ops)
      if (auto nest = mlir::dyn_cast<ir::NestOp>(op))
        for (auto [given, result] : llvm::zip(nest.getInits(), nest.getResults())) {
          const mlir::Value init = storageOf(given);
          if (plan_.inPlace.has(nest)) counted_.insert(result);
          if (init.getDefiningOp<ir::EmptyOp>()) continue;
          links.emplace_back(init, result);
          if (!isHandedOver(nest, init)) counted_.insert(result);
        }
    for (auto [init, result] : llvm::reverse(links))
      if (counted_.contains(result)) counted_.insert(init);
    for (auto [init, result] : links)
      if (counted_.contains(init)) counted_.insert(result);
  }

  /// The smallest free cell that fits, or else the largest. Among equals the one freed last, which
  /// is the likeliest to be in the cache.
  static unsigned takeCell(std::vector<Shape>& cells, std::vector<unsigned>& free,
                           const Dim& bytes) {
    if (free.empty()) {
      cells.push_back({bytes});
      return cells.size() - 1;
    }
    const double wanted = estimate(bytes);
    const auto best = std::ranges::min_element(free, {}, [&](unsigned cell) {
      const double size = estimate(cells[cell].front());
      return std::pair(size < wanted, std::abs(size - wanted));
    });
    const unsigned cell = *best;
    free.erase(best);
    // The likely largest goes first.
    Shape& sizes = cells[cell];
    if (!llvm::is_contained(sizes, bytes))
      sizes.insert(wanted > estimate(sizes.front()) ? sizes.begin() : sizes.end(), bytes);
    return cell;
  }

  void assignCells(Segment& segment) {
    std::vector<unsigned> free;
    llvm::DenseMap<unsigned, mlir::Value> holder;
    for (mlir::Operation* op : segment.ops) {
      if (auto nest = mlir::dyn_cast<ir::NestOp>(op))
        for (auto [init, result] : llvm::zip(nest.getInits(), nest.getResults())) {
          if (counted_.contains(result)) continue;
          const auto inherited = plan_.cellOf.find(storageOf(init));
          const unsigned cell = inherited != plan_.cellOf.end()
                                    ? inherited->second
                                    : takeCell(segment.cells, free, ir::byteCount(result));
          if (!llvm::is_contained(segment.cells[cell], ir::byteCount(result)))
            segment.cells[cell].push_back(ir::byteCount(result));
          plan_.cellOf[result] = cell;
          holder[cell] = result;
        }
      llvm::SmallVector<mlir::Value> touched = ir::inputsOf(op);
      llvm::append_range(touched, op->getResults());
      for (const mlir::Value value : touched) {
        const auto found = plan_.cellOf.find(storageOf(value));
        if (found == plan_.cellOf.end() || plan_.lastUse[found->first] != op ||
            holder.lookup(found->second) != found->first)
          continue;
        holder.erase(found->second);
        free.insert(free.begin(), found->second);
      }
    }
  }

  /// Counted buffers can have several names once they have passed through control flow or a
  /// global, or have been written in place. A kernel that follows one of those always waits.
  void placeBarriers(const Segment& segment) {
    using Place = std::pair<mlir::Value, unsigned>;
    auto placeOf = [&](mlir::Value tensor) {
      const auto found = plan_.cellOf.find(storageOf(tensor));
      return found == plan_.cellOf.end() ? Place(storageOf(tensor), 0) : Place({}, found->second);
    };
    llvm::DenseSet<Place> read, written;
    bool waits = true;
    for (mlir::Operation* op : segment.ops) {
      waits |= mlir::isa<ir::SetGlobalOp>(op);
      auto nest = mlir::dyn_cast<ir::NestOp>(op);
      if (!nest) continue;
      const auto reads = llvm::map_to_vector(ir::inputsOf(op), placeOf);
      const auto writes = llvm::map_to_vector(op->getResults(), placeOf);
      for (const Place& place : reads) waits |= written.contains(place);
      for (const Place& place : writes) waits |= written.contains(place) || read.contains(place);
      for (const mlir::Value init : nest.getInits())
        waits |= !storageOf(init).getDefiningOp<ir::EmptyOp>();
      if (std::exchange(waits, false)) {
        plan_.barriers.insert(op);
        read.clear();
        written.clear();
      }
      read.insert_range(reads);
      written.insert_range(writes);
    }
  }

  mlir::Block& block_;
  MemoryPlan& plan_;
  llvm::DenseMap<mlir::Operation*, size_t> segmentOf_;
  llvm::DenseSet<mlir::Value> counted_;
};

}  // namespace

mlir::Value storageOf(mlir::Value tensor) {
  while (isAlias(tensor.getDefiningOp())) tensor = tensor.getDefiningOp()->getOperand(0);
  return tensor;
}

MemoryPlan planMemory(ir::Program& program, bool changesInPlace) {
  MemoryPlan plan;
  if (changesInPlace) plan.inPlace = planInPlace(program);
  ir::forEachHostBlock(program, [&](mlir::Block& block) { BlockPlanner(block, plan).run(); });
  return plan;
}

}  // namespace ingot

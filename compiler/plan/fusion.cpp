// Ops are visited from last to first, so an op's readers are kernels already. Either its body is
// copied into the one that reads it, or it starts a kernel of its own. Epilogues, softmax and the
// normalisations all come from that one step: a value that is the same along a kernel's last axis
// is computed once for each row.
#include "compiler/plan/fusion.h"

#include "compiler/builder/builder.h"
#include "compiler/ir/rewriting.h"
#include "compiler/optimize/access.h"

namespace ingot {
namespace {

/// Keeps compile time linear in the length of a chain of ops.
constexpr size_t kMaxKernelOps = 400;
/// A tensor made from indices alone by this few ops is computed wherever it is read.
constexpr size_t kMaxFormulaOps = 16;
/// How often an element may be computed to spare storing it. A norm reads its input four times,
/// and the first element of each row again.
constexpr double kMaxRecomputation = 4.25;
/// The same where that makes several gathers of one.
constexpr double kMaxGatheredShare = 0.5;

size_t countOps(mlir::Operation* op) {
  size_t count = 0;
  op->walk([&](mlir::Operation* inner) { count += !mlir::isa<ir::YieldOp, ir::LiteralOp>(inner); });
  return count - 1;
}

bool isContraction(mlir::Operation* op) {
  return mlir::isa<ir::MapOp>(op) &&
         op->walk([](ir::AccumulateOp) { return mlir::WalkResult::interrupt(); }).wasInterrupted();
}

bool hasRole(mlir::Operation* op, ir::MapRole role) {
  auto map = mlir::dyn_cast<ir::MapOp>(op);
  return map && map.getRole() == role;
}

Indices withoutZeros(ArrayRef<Dim> indices) {
  return Indices(llvm::filter_to_vector(indices, [](const Dim& index) { return index != 0; }));
}

/// Whether it reads a whole tensor of `domain`'s size in order.
bool readsInOrder(const Access& access, ArrayRef<Dim> domain) {
  return access.guards.empty() && product(ir::shapeOf(access.source)) == product(domain) &&
         access.position() == linearize(axesOf(domain), domain);
}

/// The outermost op of its kernel that a load can be computed just before.
mlir::Operation* hoistedPlace(ir::LoadOp load) {
  const Access access = Access::of(load);
  mlir::Operation* place = load;
  while (auto loop = mlir::dyn_cast<ir::LoopOp>(place->getParentOp())) {
    if (loop.getParallel() || access.dependsOn(loop.getVariable()) ||
        llvm::any_of(loop.getBody().getOps<ir::LetOp>(),
                     [&](ir::LetOp let) { return access.dependsOn(let.getVariable()); }) ||
        !access.isInRange())
      break;
    place = loop;
  }
  return place;
}

/// The loads of one element, which one copy of the producer's body can serve.
struct Site {
  mlir::Operation* place;
  llvm::SmallVector<ir::LoadOp, 2> loads;

  ArrayRef<Dim> indices() const { return ir::LoadOp(loads[0]).getIndices(); }
  ir::NestOp kernel() const { return place->getParentOfType<ir::NestOp>(); }
  bool isOutermost() const { return place->getParentOp() == kernel(); }
};

llvm::SmallVector<Site> sitesOf(mlir::Value tensor) {
  llvm::SmallVector<Site> sites;
  llvm::DenseMap<std::pair<mlir::Block*, mlir::Attribute>, size_t> numbers;
  for (mlir::Operation* user : tensor.getUsers()) {
    auto load = mlir::dyn_cast<ir::LoadOp>(user);
    if (!load || !load.getGuards().empty() || load.getCount() != 1 ||
        !load->getParentOfType<ir::NestOp>())
      continue;
    mlir::Operation* place = hoistedPlace(load);
    const auto [entry, isNew] =
        numbers.try_emplace({place->getBlock(), load.getIndicesAttr()}, sites.size());
    if (isNew) sites.push_back({place, {}});
    Site& site = sites[entry->second];
    if (place->isBeforeInBlock(site.place)) site.place = place;
    site.loads.push_back(load);
  }
  return sites;
}

/// Whether computing `map` at `site` turns a gather along a row into several.
bool multipliesGathers(ir::MapOp map, const Site& site) {
  if (site.indices().empty()) return false;
  const Dim column = axesOf(ir::shapeOf(map.getResult(0))).back();
  auto isPlace = [&](ir::LetOp let) { return site.indices().back() == let.getVariable(); };
  auto goesAlongRow = [&](ir::LoadOp load) {
    return strideOf(Access::of(load).position(), column) == Dim(1);
  };
  return llvm::any_of(site.place->getBlock()->getOps<ir::LetOp>(), isPlace) &&
         llvm::count_if(ir::loadsOf(map), goesAlongRow) > 1;
}

/// Whether a large map reads across the rows of a tensor, as when its operands have two layouts. By
/// itself it does that in squares. Within a loop, each element would take a line of the cache.
bool transposes(ir::MapOp map) {
  constexpr double kManyElements = 16 << 10, kLongStride = 16;
  const ArrayRef<Dim> shape = ir::shapeOf(map.getResult(0));
  const Indices axes = withoutZeros(axesOf(shape));
  return axes.size() > 1 && ir::estimateCount(shape) >= kManyElements &&
         llvm::any_of(ir::loadsOf(map), [&](ir::LoadOp load) {
           const Access access = Access::of(load);
           return estimateStride(access.position(), axes.back()) >= kLongStride &&
                  ir::estimateCount(ir::shapeOf(access.source)) >= kManyElements &&
                  llvm::any_of(axes, [&](const Dim& axis) { return access.isContiguous(axis); });
         });
}

class Fuser {
 public:
  Fuser(ir::Program& program, const Costs& costs) : builder_(program), costs_(costs) {}

  void visit(mlir::Block& block) {
    const std::vector<mlir::Operation*> ops = ir::snapshot(block);
    for (mlir::Operation* op : ops) {
      auto nest = mlir::dyn_cast<ir::NestOp>(op);
      if (nest ? nest.getStoresOnce() : isContraction(op)) epilogues_.insert(op);
      if (auto map = mlir::dyn_cast<ir::MapOp>(op)) classify(map);
    }
    for (mlir::Operation* op : llvm::reverse(ops)) {
      builder_.tensorOps().setInsertionPoint(op);
      builder_.setLocation(op->getLoc());
      if (mlir::isa<ir::IfOp, ir::WhileOp>(op))
        for (mlir::Region& region : op->getRegions()) visit(region.front());
      llvm::TypeSwitch<mlir::Operation*>(op).Case<ir::MapOp, ir::NestOp, ir::ViewOp, ir::ConcatOp>(
          [&](auto known) { lower(known); });
    }
  }

  void nameKernels() {
    for (auto& [op, kernel] : kernels_) {
      kernel.sources.insert(op->getLoc());
      op->setLoc(builder_.tensorOps().getFusedLoc(
          llvm::to_vector(llvm::reverse(kernel.sources.getArrayRef()))));
    }
  }

 private:
  struct Kernel {
    size_t ops = 0;
    bool hasContraction = false;
    /// The loops that run once for each row.
    llvm::SmallPtrSet<mlir::Operation*, 2> rowLoops;
    llvm::SmallSetVector<mlir::Location, 4> sources;
  };

  /// Notes what the ops before it decide about a map.
  void classify(ir::MapOp map) {
    if (map.getNumResults() != 1 || ir::hasControl(map) || hasRole(map, ir::MapRole::Packing))
      return;
    size_t formulaOps = countOps(map);
    for (ir::LoadOp load : ir::loadsOf(map)) {
      mlir::Operation* source = load.getSource().getDefiningOp();
      formulaOps += load.getGuards().empty() ? formulas_.lookup_or(source, kMaxFormulaOps + 1)
                                             : kMaxFormulaOps + 1;
      if (epilogues_.contains(source) &&
          readsInOrder(Access::of(load), ir::shapeOf(map.getResult(0))) &&
          llvm::none_of(source->getUsers(), [&](mlir::Operation* user) {
            mlir::Operation* reader = user->getParentOp();
            return mlir::isa<ir::LoopOp>(reader) || user->getParentOfType<ir::NestOp>() ||
                   (reader != map && hasRole(reader, ir::MapRole::Operand));
          }))
        epilogues_.insert(map);
    }
    if (formulaOps <= kMaxFormulaOps) formulas_[map] = formulaOps;
    if (widensBytes(map)) widened_.insert(map);
  }

  /// Whether all that it reads of its own size are bytes, or come from them in this way.
  bool widensBytes(ir::MapOp map) const {
    const double count = ir::estimateCount(ir::shapeOf(map.getResult(0)));
    auto isBytes = [](mlir::Value tensor) { return byteSize(ir::elementOf(tensor)) == 1; };
    return !isBytes(map.getResult(0)) && llvm::all_of(ir::loadsOf(map), [&](ir::LoadOp load) {
      const mlir::Value source = load.getSource();
      return isBytes(source) || widened_.contains(source.getDefiningOp()) ||
             ir::estimateCount(ir::shapeOf(source)) < count;
    });
  }

  /// Whether `map` should be computed at `sites`, which are all its uses.
  bool shouldInline(ir::MapOp map, ArrayRef<Site> sites) {
    ir::NestOp nest = sites[0].kernel();
    const Kernel& kernel = kernels_[nest];
    if (nest->getBlock() != map->getBlock() || hasRole(map, ir::MapRole::Packing) ||
        kernel.ops + countOps(map) * sites.size() > kMaxKernelOps)
      return false;
    const Indices axes = withoutZeros(axesOf(nest.getDomain()));
    const bool isStraight =
        sites.size() == 1 && sites[0].isOutermost() && withoutZeros(sites[0].indices()) == axes;
    // Between two contractions, bytes are less to store than what they are widened to.
    if (epilogues_.contains(map)) {
      if (isStraight && (kernel.hasContraction ? widened_.contains(map) : !ir::hasControl(nest)))
        return true;
      if (canTakeInContraction(map)) return false;
    }

    double evaluations = 0;
    for (const Site& site : sites) {
      if (site.kernel() != nest || countOperators(site.indices()) > kMaxOperators) return false;
      double count = ir::estimateCount(nest.getDomain());
      bool perRow = isPerRow(site);
      if (ir::hasControl(map) && !perRow && !(isStraight && !kernel.hasContraction)) return false;
      for (mlir::Operation* op = site.place->getParentOp(); op != nest; op = op->getParentOp()) {
        auto loop = mlir::dyn_cast<ir::LoopOp>(op);
        if (!loop) return false;
        count *= estimate(loop.getVariable().asAtom()->extent());
        perRow = kernel.rowLoops.contains(op);
      }
      evaluations += perRow ? count / estimate(axes.back().asAtom()->extent()) : count;
    }
    double allowed = ir::hasMathFunction(map)
                         ? 1
                         : std::min(static_cast<double>(sites.size()), kMaxRecomputation);
    if (costs_.gathersSlowly &&
        (multipliesGathers(map, sites[0]) || (!sites[0].isOutermost() && transposes(map))))
      allowed = kMaxGatheredShare;
    return evaluations <= allowed * 1.01 * ir::estimateCount(ir::shapeOf(map.getResult(0)));
  }

  /// As a kernel of its own. What another kernel reads too has to be stored.
  bool canTakeInContraction(ir::MapOp map) const {
    auto isInKernel = [](mlir::Operation* user) { return user->getParentOfType<ir::NestOp>(); };
    return isContraction(map) || llvm::any_of(ir::loadsOf(map), [&](ir::LoadOp load) {
             return epilogues_.contains(load.getSource().getDefiningOp()) &&
                    llvm::none_of(load.getSource().getUsers(), isInKernel);
           });
  }

  /// Whether the site has one element for each row of its kernel.
  bool isPerRow(const Site& site) {
    const Indices axes = withoutZeros(axesOf(site.kernel().getDomain()));
    return site.isOutermost() && !axes.empty() && !kernels_[site.kernel()].hasContraction &&
           withoutZeros(site.indices()) == ArrayRef(axes).drop_back();
  }

  void inlineAt(ir::MapOp map, const Site& site) {
    ir::NestOp nest = site.kernel();
    Kernel& kernel = kernels_[nest];
    kernel.ops += countOps(map);
    if (kernel.sources.empty()) kernel.sources.insert(nest.getLoc());
    if (!formulas_.contains(map)) kernel.sources.insert(map.getLoc());
    mlir::OpBuilder at(site.place);
    if (isContraction(map)) {
      // First, so that nothing else holds registers while its loops run.
      kernel.hasContraction = true;
      at.setInsertionPointToStart(&nest.getBody().front());
    }
    mlir::Operation* before = site.place->getPrevNode();
    const mlir::Value element = ir::inlineBody(at, map.getBody(), site.indices())[0];
    if (ir::hasControl(map) && isPerRow(site))
      for (mlir::Operation* op = site.place->getPrevNode(); op != before; op = op->getPrevNode())
        if (mlir::isa<ir::LoopOp>(op)) kernel.rowLoops.insert(op);
    for (ir::LoadOp load : site.loads) load.replaceAllUsesWith(element);
  }

  void lower(ir::MapOp map) {
    if (map.getNumResults() == 1) {
      const llvm::SmallVector<Site> sites = sitesOf(map.getResult(0));
      size_t served = 0;
      for (const Site& site : sites) served += site.loads.size();
      if (formulas_.contains(map) ||
          (served > 0 && map.getResult(0).hasNUses(served) && shouldInline(map, sites))) {
        for (const Site& site : sites) inlineAt(map, site);
        for (const Site& site : sites)
          for (ir::LoadOp load : site.loads) load.erase();
      }
    }
    if (!map->use_empty()) {
      const ArrayRef<Dim> shape = ir::shapeOf(map.getResult(0));
      const auto inits = llvm::map_to_vector(map.getResults(), [&](mlir::Value result) {
        return builder_.empty(shape, ir::elementOf(result));
      });
      const Tensors results =
          builder_.nest(inits, shape, [&](ArrayRef<Tensor> out, ArrayRef<Dim> at) {
            for (auto [tensor, element] :
                 llvm::zip(out, ir::inlineBody(builder_.scalarOps(), map.getBody(), at)))
              tensor.store(at, {builder_, element});
          });
      kernels_[results[0].value().getDefiningOp()] = {countOps(map), isContraction(map)};
      for (auto [old, result] : llvm::zip(map.getResults(), results))
        old.replaceAllUsesWith(result.value());
    }
    epilogues_.erase(map);
    widened_.erase(map);
    formulas_.erase(map);
    map.erase();
  }

  /// A nest that stores tiles takes in the elementwise kernel that reads them, once for each store.
  void lower(ir::NestOp tiled) {
    if (!tiled.getStoresOnce() || tiled->use_empty()) return;
    const mlir::Value result = tiled.getResult(0);
    const llvm::SmallVector<Site> sites = sitesOf(result);
    if (sites.size() != 1 || !result.hasNUses(sites[0].loads.size())) return;
    ir::NestOp reader = sites[0].kernel();
    Kernel& kernel = kernels_[reader];
    if (reader->getBlock() != tiled->getBlock() || kernel.hasContraction ||
        ir::hasControl(reader) || countOps(reader) > kMaxKernelOps / 8 ||
        reader.getDomain() != ir::shapeOf(result) ||
        sites[0].indices() != ArrayRef(axesOf(reader.getDomain())))
      return;

    mlir::Region epilogue;
    epilogue.takeBody(reader.getBody());
    reader.getBody().takeBody(tiled.getBody());
    reader.setDomain(tiled.getDomain());
    mlir::Block& body = reader.getBody().front();
    mlir::IRMapping copies;
    for (const mlir::BlockArgument old : epilogue.getArguments())
      copies.map(old, body.addArgument(old.getType(), old.getLoc()));
    for (mlir::Operation* user : llvm::to_vector(body.getArgument(0).getUsers())) {
      auto store = mlir::cast<ir::StoreOp>(user);
      for (ir::LoadOp load : sites[0].loads) copies.map(load.getResult(), store.getValue());
      mlir::OpBuilder at(store);
      ir::inlineBody(at, epilogue, store.getIndices(), copies);
      store.erase();
    }
    body.eraseArgument(0);
    epilogue.dropAllReferences();
    kernel.hasContraction = true;
    kernel.sources.insert(reader.getLoc());
    kernel.sources.insert(tiled.getLoc());
    epilogues_.erase(tiled);
    kernels_.erase(tiled);
    tiled.erase();
  }

  /// A kernel that writes a piece of `shape` into `target`, from `offset` on along `axis`. It runs
  /// in the order of a contraction that it may so become the epilogue of.
  Tensor copy(const Access& access, ArrayRef<Dim> shape, Tensor target, size_t axis,
              const Dim& offset) {
    const bool adopts =
        epilogues_.contains(access.source.getDefiningOp()) && readsInOrder(access, shape);
    const ArrayRef<Dim> domain = adopts ? ir::shapeOf(access.source) : shape;
    return builder_.nest(target, domain, [&](ArrayRef<Tensor> out, ArrayRef<Dim> axes) {
      Indices at = domain == shape ? Indices(axes) : delinearize(linearize(axes, domain), shape);
      const Scalar element =
          (adopts ? Access{access.source, Indices(axes)} : access).load(builder_);
      if (!at.empty()) at[axis] += offset;
      out[0].store(at, element);
    })[0];
  }

  void lower(ir::ViewOp view) {
    const ArrayRef<Dim> shape = ir::shapeOf(view);
    if (!view->use_empty()) {
      const Access access = Access::of(view).resolved();
      if (readsInOrder(access, shape)) return access.assignTo(view);
      view.replaceAllUsesWith(
          copy(access, shape, builder_.empty(shape, ir::elementOf(view)), 0, 0).value());
    }
    view.erase();
  }

  void lower(ir::ConcatOp concat) {
    if (!concat->use_empty()) {
      Tensor result = builder_.empty(ir::shapeOf(concat), ir::elementOf(concat));
      Dim offset;
      for (const mlir::Value piece : concat.getPieces()) {
        const ArrayRef<Dim> shape = ir::shapeOf(piece);
        offset = builder_.abbreviate(offset);
        result = copy(Access::whole(piece), shape, result, concat.getAxis(), offset);
        offset += shape[concat.getAxis()];
      }
      concat.replaceAllUsesWith(result.value());
    }
    concat.erase();
  }

  Builder builder_;
  const Costs& costs_;
  llvm::DenseMap<mlir::Operation*, Kernel> kernels_;
  /// Contractions, and the elementwise maps that can join their kernels.
  llvm::DenseSet<mlir::Operation*> epilogues_;
  llvm::DenseSet<mlir::Operation*> widened_;
  /// Maps of indices alone, with their number of ops.
  llvm::DenseMap<mlir::Operation*, size_t> formulas_;
};

}  // namespace

void fuseKernels(ir::Program& program, const Costs& costs) {
  Fuser fuser(program, costs);
  for (ir::FunctionOp function : program.allFunctions()) fuser.visit(function.getBody().front());
  fuser.nameKernels();
}

}  // namespace ingot

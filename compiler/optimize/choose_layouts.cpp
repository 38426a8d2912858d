// A tensor's layout is a view that follows its producer, and costs nothing once readers fold it
// in. A contraction picks its own. Every other op takes over that of its largest input.
#include "compiler/builder/views.h"
#include "compiler/ir/rewriting.h"
#include "compiler/optimize/along_channels.h"
#include "compiler/optimize/contraction.h"
#include "compiler/optimize/encoding.h"
#include "compiler/optimize/lookups.h"
#include "compiler/optimize/memory_order.h"
#include "compiler/optimize/packing.h"
#include "compiler/optimize/reduction_loops.h"

namespace ingot {
namespace {

/// In a tensor of that shape whose axis `last` has been moved to the end.
Dim positionWithLast(ArrayRef<Dim> shape, size_t last) {
  const Indices axes = axesOf(shape);
  return linearize(with(axes, last, 0), with(shape, last, 1)) * shape[last] + axes[last];
}

/// Whether a contraction reads `tensor`, after a few views, concats and maps.
bool feedsContraction(mlir::Value tensor) {
  constexpr size_t kMostTensors = 32;
  llvm::SetVector<mlir::Value> reached;
  reached.insert(tensor);
  for (size_t i = 0; i < std::min(reached.size(), kMostTensors); ++i)
    for (mlir::Operation* user : reached[i].getUsers()) {
      if (mlir::isa<ir::ContractOp>(user)) return true;
      if (mlir::isa<ir::LoadOp>(user)) user = user->getParentOp();
      if (mlir::isa<ir::ViewOp, ir::ConcatOp, ir::MapOp>(user)) reached.insert(user->getResult(0));
    }
  return false;
}

/// The position that decides the layout of `map`. A gather along one axis, as in a resize, keeps
/// the order of its source for the next contraction. Otherwise that axis stays in its place, where
/// a result wants it.
Dim positionToFollow(ir::MapOp map, const Access& leader) {
  const auto gathered =
      llvm::filter_to_vector(axesOf(ir::shapeOf(map.getResult(0))),
                             [&](auto& axis) { return axis != 0 && !leader.dependsOn(axis); });
  if (gathered.size() != 1 || !llvm::hasSingleElement(map.getBody().getOps<ir::LetOp>()) ||
      ir::hasControl(map) || !feedsContraction(map.getResult(0)))
    return leader.position();
  return leader.position().substitute([&](const Atom& atom) {
    return atom.kind == Atom::Kind::Variable ? std::optional(gathered[0]) : std::nullopt;
  });
}

/// The tensor that a nest loads from wherever it stores a result, as a scan does. Null if none.
mlir::Value scannedBy(ir::NestOp nest) {
  const auto loads = ir::loadsOf(nest);
  if (nest.getNumResults() != 1 || loads.empty() ||
      !nest.getInits()[0].getDefiningOp<ir::EmptyOp>())
    return {};
  const mlir::Value input = ir::LoadOp(loads[0]).getSource();
  auto mirrorsALoad = [&](mlir::Operation* user) {
    auto store = mlir::dyn_cast<ir::StoreOp>(user);
    return store && llvm::any_of(loads, [&](ir::LoadOp load) {
             return load.getSource() == input && load.getIndices() == store.getIndices();
           });
  };
  const ArrayRef<Dim> shape = ir::shapeOf(nest.getResult(0));
  const bool isScan = ir::shapeOf(input) == shape && nest.getDomain().size() == shape.size() &&
                      llvm::all_of(nest.getBody().getArgument(0).getUsers(), mirrorsALoad);
  return isScan ? input : mlir::Value();
}

class LayoutChooser {
 public:
  explicit LayoutChooser(Lowering& lowering) : lowering_(lowering), builder_(lowering.builder) {}

  void visit(mlir::Block& block) {
    for (mlir::Operation* op : ir::snapshot(block)) {
      lowering_.moveTo(op);
      if (mlir::isa<ir::MapOp>(op)) foldViews(op);
      llvm::TypeSwitch<mlir::Operation*>(op)
          .Case<ir::ViewOp, ir::MapOp, ir::NestOp, ir::ContractOp, ir::AttentionOp, ir::ConcatOp>(
              [&](auto known) { rewrite(known); });
    }
  }

  static void foldViews(mlir::Operation* op) {
    for (ir::LoadOp load : ir::loadsOf(op)) {
      if (!load.getSource().getDefiningOp<ir::ViewOp>()) continue;
      Access::of(load).resolved().assignTo(load);
    }
  }

 private:
  /// Whether `op` reshapes a transposition, and would be far quicker to read if that were stored.
  static bool suffersFromLayout(ir::ViewOp op) {
    auto layout = op.getSource().getDefiningOp<ir::ViewOp>();
    const ArrayRef<Dim> shape = ir::shapeOf(op);
    return layout && !isStatic(ir::shapeOf(layout)) && layout.getGuards().empty() &&
           product(ir::shapeOf(layout)) == product(ir::shapeOf(layout.getSource())) &&
           Access::of(op).position() == linearize(axesOf(shape), shape) &&
           MemoryOrder(shape, Access::of(op).resolved().position()).dividesSlowly();
  }

  /// Keeps chains of views short, so that each reader has little to fold.
  void rewrite(ir::ViewOp op) {
    if (suffersFromLayout(op))
      op.getSourceMutable().assign(storedCopy({builder_, op.getSource()}).value());
    Access::of(op).resolved().assignTo(op);
  }

  void rewrite(ir::ContractOp op) {
    Contraction contraction = Contraction::of(op, lowering_.constness);
    const Access lhs = Access{op.getLhs(), Indices(op.getLhsIndices())}.resolved();
    const bool meetsWeights =
        !lowering_.isFixed(lhs) && contraction.isWeights(lowering_, contraction.columns());
    const bool liesBadly =
        hasIrregularWindows(contraction, lhs) ||
        (meetsWeights && (contraction.rowsScatterBlocks() || contraction.rowsShuffleChannels()));
    if (liesBadly && op.getLhs() != lhs.source && !encodingOf(lhs)) {
      const Tensor x(builder_, op.getLhs());
      const Axes order = orderByStride(x.shape(), Access::whole(x.value()).position());
      op.getLhsMutable().assign(transpose(storedCopy(transpose(x, order)), inverse(order)).value());
      contraction = Contraction::of(op, lowering_.constness);
    }
    contraction.trimWindows();
    const Tensor result = lowerByWinograd(lowering_, contraction);
    replace(op, result ? result : lowerContraction(lowering_, contraction));
  }

  void rewrite(ir::AttentionOp op) { replace(op, lowerAttention(lowering_, op)); }

  void replace(mlir::Value old, Tensor contracted) {
    epilogues_.insert(Access::whole(contracted.value()).source);
    old.replaceAllUsesWith(contracted.value());
  }

  /// The access whose layout matters most.
  std::optional<Access> dominant(ArrayRef<Access> accesses, ArrayRef<Dim> shape) {
    std::optional<Access> best;
    std::tuple<size_t, bool, bool, double> bestKey;
    for (const Access& access : accesses) {
      const std::tuple key(static_cast<size_t>(llvm::count_if(
                               axesOf(shape), [&](const Dim& a) { return access.dependsOn(a); })),
                           !lowering_.isFixed(access), epilogues_.contains(access.source),
                           ir::estimateCount(ir::shapeOf(access.source)));
      if (!best || key > bestKey) best = access, bestKey = key;
    }
    return best;
  }

  void rewrite(ir::MapOp op) {
    // A decomposition that multiplies by itself has chosen its own order.
    if (op.walk([](ir::AccumulateOp) { return mlir::WalkResult::interrupt(); }).wasInterrupted())
      return;
    reduceInMemoryOrder(builder_, op);
    const std::optional<size_t> channels = readAlongChannels(lowering_, op);
    const ArrayRef<Dim> shape = ir::shapeOf(op.getResult(0));
    const auto accesses =
        llvm::map_to_vector(ir::loadsOf(op), [](ir::LoadOp load) { return Access::of(load); });
    const std::optional<Access> leader = dominant(accesses, shape);
    if (!leader || product(shape) == 0) return;
    // In elements. A shuffle within so few, as of channels, is cheap here, and is then done with.
    constexpr double kShortShuffle = 4096;
    const Dim position =
        channels ? positionWithLast(shape, *channels) : positionToFollow(op, *leader);
    const MemoryOrder order(shape, position, kShortShuffle);
    const Shape ordered = order.shape();

    // An epilogue takes its contraction's very shape, so that the two can share their loops.
    const ArrayRef<Dim> source = ir::shapeOf(leader->source);
    const bool isEpilogue = epilogues_.contains(leader->source) && !ir::hasControl(op) &&
                            leader->guards.empty() && product(source) == product(shape) &&
                            recombine(leader->at(order.originalOf(axesOf(ordered))).position()) ==
                                linearize(axesOf(ordered), ordered);
    const ArrayRef<Dim> domain = isEpilogue ? source : ArrayRef(ordered);
    Tensors results;
    for (const mlir::Value result : op.getResults()) results.emplace_back(builder_, result);
    if (domain != shape || !order.isPlain()) {
      results = builder_.generateAll(domain, [&](ArrayRef<Dim> axes) {
        const Indices at = domain == ArrayRef(ordered)
                               ? Indices(axes)
                               : delinearize(linearize(axes, domain), ordered);
        return llvm::map_to_vector<2>(
            ir::inlineBody(builder_.scalarOps(), op.getBody(), order.originalOf(at)),
            [&](mlir::Value value) { return Scalar(builder_, value); });
      });
      if (channels) results[0].value().getDefiningOp<ir::MapOp>().setRole(ir::MapRole::Packing);
      if (isEpilogue) readStraight(results[0].value().getDefiningOp(), leader->source);
      for (auto [old, result] : llvm::zip(op.getResults(), results))
        old.replaceAllUsesWith(order.restore(result).value());
    }
    if (isEpilogue) epilogues_.insert(results[0].value());
    tabulateGroups(lowering_, results[0].value().getDefiningOp<ir::MapOp>());
  }

  /// A scan takes the order of its input.
  void rewrite(ir::NestOp op) {
    const mlir::Value input = scannedBy(op);
    foldViews(op);
    if (!input) return;
    const ArrayRef<Dim> shape = ir::shapeOf(input);
    const Axes order = orderByStride(shape, Access::whole(input).position());
    if (llvm::is_sorted(order)) return;
    const Tensor room =
        builder_.empty(permuted<Shape>(shape, order), ir::elementOf(op.getResult(0)));
    auto body = [&](ArrayRef<Tensor> out, ArrayRef<Dim> at) {
      mlir::IRMapping copies;
      copies.map(op.getBody().getArgument(0), out[0].value());
      ir::inlineBody(builder_.scalarOps(), op.getBody(), permuted<Indices>(at, inverse(order)),
                     copies);
      for (mlir::Operation* user : out[0].value().getUsers()) {
        auto store = mlir::cast<ir::StoreOp>(user);
        store.setIndices(permuted<Indices>(store.getIndices(), order));
      }
    };
    const Tensor result = builder_.nest(room, permuted<Shape>(op.getDomain(), order), body)[0];
    op.getResult(0).replaceAllUsesWith(transpose(result, inverse(order)).value());
  }

  /// Spells as plain axes the reads of `source` that go through it in order.
  static void readStraight(mlir::Operation* op, mlir::Value source) {
    const Indices axes = axesOf(ir::shapeOf(source));
    for (ir::LoadOp load : ir::loadsOf(op))
      if (load.getSource() == source &&
          Access::of(load).position() == linearize(axes, ir::shapeOf(source)))
        load.setIndices(axes);
  }

  void rewrite(ir::ConcatOp op) {
    Axes order;
    double most = -1;
    for (const mlir::Value piece : op.getPieces()) {
      const ArrayRef<Dim> shape = ir::shapeOf(piece);
      if (ir::estimateCount(shape) <= most) continue;
      most = ir::estimateCount(shape);
      const Access access = Access::whole(piece);
      order = orderByStride(shape, access.position());
      // A global can grow in place, if it keeps its order.
      if (access.source.getDefiningOp<ir::GetGlobalOp>()) break;
    }
    if (llvm::is_sorted(order)) return;
    const auto pieces = llvm::map_to_vector(op.getPieces(), [&](mlir::Value piece) {
      return transpose({builder_, piece}, order).value();
    });
    const auto type =
        builder_.tensorType(ir::elementOf(op), permuted<Shape>(ir::shapeOf(op), order));
    auto joined = ir::ConcatOp::create(builder_.tensorOps(), op.getLoc(), type, pieces,
                                       inverse(order)[op.getAxis()]);
    op.replaceAllUsesWith(transpose({builder_, joined}, inverse(order)).value());
  }

  Lowering& lowering_;
  Builder& builder_;
  /// Contractions, and the elementwise ops that follow them.
  llvm::DenseSet<mlir::Value> epilogues_;
};

}  // namespace

void chooseLayouts(ir::Program& program, const Target& target, Precision precision) {
  Lowering lowering(program, target, precision);
  LayoutChooser chooser(lowering);
  ir::forEachHostBlock(program, [&](mlir::Block& block) { chooser.visit(block); });
  // The copies that packing made may read views too.
  ir::forEachHostBlock(program, [](mlir::Block& block) {
    for (mlir::Operation& op : block)
      if (mlir::isa<ir::MapOp, ir::NestOp>(op)) LayoutChooser::foldViews(&op);
  });
  program.module->walk([&](ir::DequantizeOp op) { expand(lowering.builder, op); });
  lookUpInPackedWeights(lowering);
  ir::removeDeadCode(program);
}

}  // namespace ingot

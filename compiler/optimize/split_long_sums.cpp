// A map with a long reduction becomes two, if its results are too few for the threads or for a
// vector, or its terms lie too far apart for a core's prefetcher. The first sums parts of one of
// the reduction's loops. The second is the old map, and sums the parts instead.
#include <mlir/IR/PatternMatch.h>

#include "compiler/builder/reductions.h"
#include "compiler/ir/rewriting.h"
#include "compiler/optimize/access.h"
#include "compiler/optimize/constness.h"
#include "compiler/optimize/passes.h"
#include "compiler/optimize/reduction_loops.h"

namespace ingot {
namespace {

/// In terms. A part starts on a whole vector of the narrowest elements.
constexpr int64_t kAlignment = 32;

/// How a workgroup takes a sum: its number of results, and the fewest terms that are worth one.
struct Task {
  double results;
  double Costs::* shortest;
};
/// A tile of a matmul; neighbouring columns that are summed together; and one row.
constexpr Task kTile = {4096, &Costs::shortestPart}, kColumns = {64, &Costs::shortestPart},
               kRow = {1, &Costs::shortestPartOfRow};

/// Results that read the same terms. So many make a matmul.
constexpr double kSharers = 8;

/// The axis that vectors lie along. A reduction that keeps its axes may have ones of size 1 after
/// it.
size_t columnOf(ArrayRef<Dim> shape) {
  while (shape.size() > 1 && shape.back() == 1) shape.consume_back();
  return shape.size() - 1;
}

double sharersOf(ir::MapOp map, const Access& access) {
  const ArrayRef<Dim> shape = ir::shapeOf(map.getResult(0));
  double sharers = 1;
  for (auto [axis, size] : llvm::zip(axesOf(shape), shape))
    if (axis != 0 && !access.dependsOn(axis)) sharers *= estimate(size);
  return sharers;
}

const Task& taskFor(ir::MapOp map, const ReductionLoops& sum) {
  if (llvm::all_of(ir::loadsOf(sum.loops[0]),
                   [&](ir::LoadOp load) { return sharersOf(map, Access::of(load)) >= kSharers; }))
    return kTile;
  const Dim inner = ir::LoopOp(sum.loops.back()).getVariable();
  return strideOf(sum.largestLoad()->position(), inner).value_or(1) == 1 ? kRow : kColumns;
}

/// Whether a tile would take only a few cache lines from each of many pages.
bool goesDownWideRows(ir::MapOp map, const ReductionLoops& sum, const Costs& costs) {
  constexpr double kWideRow = 1024, kMostSharers = 16;
  const ArrayRef<Dim> shape = ir::shapeOf(map.getResult(0));
  const std::optional<Access> rows = sum.largestLoad();
  ir::LoopOp loop = sum.loops.back();
  if (!rows || shape.empty() || !isStatic(join({shape, sum.extents()})) ||
      !loop.getBody().getOps<ir::LetOp>().empty() ||
      strideOf(rows->position(), axesOf(shape)[columnOf(shape)]) != Dim(1))
    return false;
  const double width = estimateStride(rows->position(), loop.getVariable()) *
                       static_cast<double>(byteSize(ir::elementOf(rows->source)));
  // A contraction's tile is wider, and has more to do while it waits.
  const double least = costs.bytesToStream * (sum.isContraction ? 16 : 1);
  return sharersOf(map, *rows) <= kMostSharers && width >= std::min(kWideRow, least) &&
         width * ir::estimateCount(sum.extents()) >= least;
}

/// For a reduction down wide rows, of which a core can fetch a few as streams. A part has those
/// few, or more if its kernel will sweep them (see cpu/schedule.h). Zero if the loop is to stay
/// whole.
int64_t rowsInPart(ir::MapOp map, const ReductionLoops& sum, const Target& target) {
  constexpr int64_t kMostStreams = 64, kPartsToPay = 4, kFewestSweeps = 3, kMostSweeps = 16;
  if (sum.loops.size() > 1 || !goesDownWideRows(map, sum, target.costs)) return 0;
  const Access rows = sum.largestLoad().value();
  const auto sharers = static_cast<int64_t>(sharersOf(map, rows));
  const int64_t extent = sum.extents()[0].value();
  int64_t streams = target.cpu->rowsAtOnce(sum.isContraction && sharers == 1);
  // More results take longer over a row, and have more parts to store.
  if (!target.cpu->wantsManyStreams)
    streams = std::clamp(streams * sharers / 4, streams, kMostStreams);
  if (extent <= kPartsToPay * streams) return 0;
  const ArrayRef<Dim> shape = ir::shapeOf(map.getResult(0));
  const double row =
      estimate(shape[columnOf(shape)]) * static_cast<double>(byteSize(ir::elementOf(rows.source)));
  if (sharers > 1 || !target.cpu->sweepsRows(row, estimate(ir::byteCount(rows.source))))
    return streams;
  const int64_t batches = product(shape.take_front(columnOf(shape))).value();
  const auto tasks = static_cast<int64_t>(target.costs.busyTasks);
  const int64_t sweeps = std::min(extent * batches / streams / tasks, kMostSweeps);
  if (sweeps < kFewestSweeps) return streams;
  return extent > streams * sweeps ? streams * sweeps : 0;
}

/// The terms of each part of a loop of `extent`. Zero if it is to stay whole.
int64_t lengthOfParts(ir::MapOp map, const ReductionLoops& sum, const Dim& extent,
                      const Costs& costs) {
  const Dim results = product(ir::shapeOf(map.getResult(0)));
  if (results == 0 || (!results.isConstant() && typicalValues(results).empty())) return 0;
  const Task& task = taskFor(map, sum);
  const double wanted = costs.busyTasks / std::ceil(estimate(results) / task.results);
  const double terms = ir::estimateCount(sum.extents());
  if (wanted < 2 || terms == 0) return 0;
  const double shortest = std::max(costs.*task.shortest * estimate(extent) / terms, 1.0);
  auto aligned = [](double count) -> int64_t {
    return llvm::alignTo(std::ceil(count), kAlignment);
  };
  if (!extent.isConstant())
    return &task == &kTile || rangeOf(extent).high < 2 * aligned(shortest) ? 0 : aligned(shortest);
  const int64_t trips = extent.value(), least = aligned(std::max(shortest, trips / wanted));
  if (2 * least > trips) return 0;
  for (int64_t length = least; length < 2 * least; length += kAlignment)
    if (trips % length == 0) return length;
  return least;
}

Scalar identityOf(Builder& builder, Primitive primitive, ElementType type) {
  if (primitive == Primitive::Min) return identityOf(builder, Reduction::Min, type);
  if (primitive == Primitive::Max) return identityOf(builder, Reduction::Max, type);
  if (primitive == Primitive::And) return builder.literalBits(type, encode(-1, type));
  return builder.literal(type, -0.0);
}

/// Gives `loop` a variable that counts to `trips`, of which `indexOf` makes the old one.
void recount(ir::LoopOp loop, const Dim& trips, function_ref<Dim(const Dim&)> indexOf) {
  const uint64_t old = loop.getVariable().asAtom()->id;
  loop.setVariable(Dim::variable(trips));
  const Dim index = indexOf(loop.getVariable());
  auto moved = [&](const Atom& atom) {
    return atom.kind == Atom::Kind::Variable && atom.id == old ? std::optional(index)
                                                               : std::nullopt;
  };
  loop.getBody().walk([&](mlir::Operation* op) {
    ir::changeIndices(op, [&](const Dim& dim) { return dim.substitute(moved); });
  });
}

/// Writes the map's body at `at` up to the end of the sum, which then starts from nothing.
ReductionLoops copyOfSum(Builder& builder, ir::MapOp map, const ReductionLoops& sum,
                         ArrayRef<Dim> at) {
  mlir::Block& body = *builder.scalarOps().getInsertionBlock();
  ir::inlineBody(builder.scalarOps(), map.getBody(), at);
  ReductionLoops copy{{*body.getOps<ir::LoopOp>().begin()}, sum.primitive};
  while (copy.loops.size() < sum.loops.size())
    copy.loops.push_back(*copy.loops.back().getBody().getOps<ir::LoopOp>().begin());
  while (&body.back() != copy.loops[0]) body.back().erase();
  const mlir::OpBuilder::InsertionGuard guard(builder.scalarOps());
  builder.scalarOps().setInsertionPoint(copy.loops[0]);
  const ElementType type = ir::elementOf(copy.loops[0].getResult(0));
  copy.loops[0]->setOperand(0, identityOf(builder, sum.primitive, type).value());
  return copy;
}

/// Before the sum, folds its start with `count` parts.
mlir::Value foldParts(Builder& builder, ReductionLoops sum, const Dim& count,
                      function_ref<Scalar(const Dim&)> partAt) {
  builder.scalarOps().setInsertionPoint(sum.loops[0]);
  auto add = [&](const Dim& part, ArrayRef<Scalar> total) {
    return Scalars{builder.apply(sum.primitive, total[0].type(), {total[0], partAt(part)})};
  };
  return builder.loop(count, Scalar(builder, sum.loops[0].getInits()[0]), add)[0].value();
}

/// Puts that in the sum's place. Returns the map of the parts, which is then a kernel of its own.
ir::MapOp replaceByParts(Builder& builder, ReductionLoops sum, Tensor partials, const Dim& count,
                         function_ref<Scalar(const Dim&)> partAt) {
  sum.loops[0].getResult(0).replaceAllUsesWith(foldParts(builder, sum, count, partAt));
  sum.loops[0].erase();
  auto parts = partials.value().getDefiningOp<ir::MapOp>();
  parts.setRole(ir::MapRole::Packing);
  return parts;
}

/// Makes a copy of the sum's loops run over one part of the loop `level`. With `inStep` all parts
/// make as many trips: beyond the end of that loop the last term is read again, and counts for
/// nothing.
void restrictToPart(Builder& builder, ReductionLoops copy, size_t level, const Dim& part,
                    int64_t length, bool inStep) {
  ir::LoopOp loop = copy.loops[level];
  const Dim extent = ReductionLoops::extentOf(loop), first = part * length;
  const bool isEven = mod(extent, length) == 0, isWhole = isEven || !inStep;
  recount(loop, isEven || inStep ? length : min(extent - first, length),
          [&](const Dim& i) { return isWhole ? first + i : min(first + i, extent - 1); });
  if (isWhole) return;
  const Dim index = first + loop.getVariable();
  const mlir::OpBuilder::InsertionGuard guard(builder.scalarOps());
  mlir::Region& body = copy.loops.back().getBody();
  mlir::Operation* step = ir::yieldedBy(body)[0].getDefiningOp();
  builder.scalarOps().setInsertionPoint(step);
  for (mlir::OpOperand& operand : step->getOpOperands()) {
    if (operand.get() == body.getArgument(0)) continue;
    const Scalar term(builder, operand.get());
    const Scalar nothing = identityOf(builder, copy.primitive, term.type());
    operand.set(select(builder.index(extent - 1 - index) < 0, nothing, term).value());
  }
}

void split(Builder& builder, ir::MapOp map, ReductionLoops sum, size_t level, int64_t length,
           bool inStep) {
  const ArrayRef<Dim> shape = ir::shapeOf(map.getResult(0));
  const Dim parts = ceilDiv(max(sum.extents()[level], 0), length);
  const Tensor partials = builder.generate(join({parts, shape}), [&](ArrayRef<Dim> at) {
    ReductionLoops copy = copyOfSum(builder, map, sum, at.drop_front());
    restrictToPart(builder, copy, level, at[0], length, inStep);
    return Scalar(builder, copy.loops[0].getResult(0));
  });
  auto partAt = [&](const Dim& part) { return partials(join({part, axesOf(shape)})); };
  replaceByParts(builder, sum, partials, parts, partAt);
  // As the start of a reader's row, it would keep that row in one task.
  if (!inStep) map.setRole(ir::MapRole::Packing);
}

/// How many rows of a reduction that goes down narrow ones fill a tile. Zero for other reductions.
int64_t rowsInTile(ir::MapOp map, const ReductionLoops& sum, const Target& target) {
  constexpr int64_t kTileVectors = 4;
  const ArrayRef<Dim> shape = ir::shapeOf(map.getResult(0));
  const std::optional<Access> rows = sum.largestLoad();
  ir::LoopOp loop = sum.loops.back();
  if (!rows || shape.empty() || sum.isContraction || !rows->guards.empty() ||
      !loop.getBody().getOps<ir::LetOp>().empty())
    return 0;
  const int64_t lanes = target.cpu->isa->lanes(ir::elementOf(loop.getResult(0)));
  const int64_t width = shape[columnOf(shape)].constant().value_or(0);
  if (width < 2 || width > lanes ||
      strideOf(rows->position(), axesOf(shape)[columnOf(shape)]) != Dim(1) ||
      strideOf(rows->position(), loop.getVariable()) != Dim(width))
    return 0;
  const int64_t count = kTileVectors * lanes / width;
  const double tiles = ir::estimateCount(sum.extents()) / static_cast<double>(count);
  return tiles >= target.costs.tilesToInterleave ? count : 0;
}

/// Each part takes one of every `count` rows, so that the parts lie side by side as one wide row.
/// The old loop keeps the rows that are left over. Returns the map of the parts.
ir::MapOp interleave(Builder& builder, ir::MapOp map, ReductionLoops sum, int64_t count) {
  const ArrayRef<Dim> shape = ir::shapeOf(map.getResult(0));
  const Dim width = shape[columnOf(shape)], extent = max(sum.extents()[0], 0);
  const Dim trips = floorDiv(extent, count);
  const size_t last = columnOf(shape);
  const Tensor partials = builder.generate(with(shape, last, count * width), [&](ArrayRef<Dim> at) {
    ReductionLoops copy = copyOfSum(builder, map, sum, with(at, last, mod(at[last], width)));
    recount(copy.loops[0], trips,
            [&](const Dim& trip) { return trip * count + floorDiv(at[last], width); });
    return Scalar(builder, copy.loops[0].getResult(0));
  });
  auto parts = partials.value().getDefiningOp<ir::MapOp>();
  parts.setRole(ir::MapRole::Packing);

  const Indices axes = axesOf(shape);
  const mlir::Value total = foldParts(builder, sum, count, [&](const Dim& part) {
    return partials(with(axes, last, part * width + axes[last]));
  });
  ir::LoopOp rest = sum.loops[0];
  if (mod(extent, count) == 0) {
    rest.getResult(0).replaceAllUsesWith(total);
    rest.erase();
  } else {
    rest->setOperand(0, total);
    recount(rest, mod(extent, count), [&](const Dim& i) { return trips * count + i; });
  }
  return parts;
}

/// Whether the innermost loop and the last axis together go along a row, as the channels of a group
/// norm do when they come last, and the runs are too short for tiles of their own.
bool sumsShortRuns(ir::MapOp map, const ReductionLoops& sum) {
  constexpr int64_t kLongestRun = 64;
  constexpr double kFewestRows = 16;
  const ArrayRef<Dim> shape = ir::shapeOf(map.getResult(0));
  const std::optional<Access> rows = sum.largestLoad();
  const Shape extents = sum.extents();
  ir::LoopOp inner = sum.loops.back();
  const int64_t run = extents.back().constant().value_or(0);
  return rows && !shape.empty() && !sum.isContraction && rows->guards.empty() && run > 1 &&
         run <= kLongestRun && ir::estimateCount(ArrayRef(extents).drop_back()) >= kFewestRows &&
         strideOf(rows->position(), inner.getVariable()) == Dim(1) &&
         strideOf(rows->position(), axesOf(shape)[columnOf(shape)]) == Dim(run);
}

/// Each trip of the innermost loop becomes a part, and the parts lie side by side as their terms
/// do. Returns their map.
ir::MapOp sumByColumns(Builder& builder, ir::MapOp map, ReductionLoops sum) {
  const ArrayRef<Dim> shape = ir::shapeOf(map.getResult(0));
  const Dim run = sum.extents().back();
  const size_t last = columnOf(shape);
  const Tensor partials =
      builder.generate(with(shape, last, shape[last] * run), [&](ArrayRef<Dim> at) {
        ReductionLoops copy = copyOfSum(builder, map, sum, with(at, last, floorDiv(at[last], run)));
        ir::LoopOp inner = copy.loops.back();
        recount(inner, run, [&](const Dim&) { return mod(at[last], run); });
        mlir::IRRewriter rewriter(inner);
        mlir::Block& step = inner.getBody().front();
        mlir::Operation* end = step.getTerminator();
        rewriter.inlineBlockBefore(&step, inner, inner.getInits());
        rewriter.replaceOp(inner, end->getOperands());
        end->erase();
        return Scalar(builder, copy.loops[0].getResult(0));
      });
  const Indices axes = axesOf(shape);
  auto partAt = [&](const Dim& part) {
    return partials(with(axes, last, axes[last] * run + part));
  };
  return replaceByParts(builder, sum, partials, run, partAt);
}

}  // namespace

void splitLongSums(ir::Program& program, const Target& target) {
  const Costs& costs = target.costs;
  if (costs.busyTasks == 0) return;
  Builder builder(program);
  Constness constness;
  ir::forEachHostBlock(program, [&](mlir::Block& block) {
    for (ir::MapOp map : llvm::to_vector(block.getOps<ir::MapOp>())) {
      std::optional<ReductionLoops> sum = ReductionLoops::of(map);
      if (!sum || constness.isFixed(map.getResult(0))) continue;
      builder.tensorOps().setInsertionPoint(map);
      builder.setLocation(map.getLoc());
      if (target.cpu && sumsShortRuns(map, *sum)) {
        map = sumByColumns(builder, map, *sum);
        sum = ReductionLoops::of(map).value();
        builder.tensorOps().setInsertionPoint(map);
      }
      const int64_t rows = target.cpu ? rowsInTile(map, *sum, target) : 0;
      if (rows > 0 || (target.cpu && goesDownWideRows(map, *sum, costs))) {
        for (ir::LoopOp loop : llvm::reverse(sum->loops)) mergeWithInner(loop);
        sum = ReductionLoops::of(map).value();
      }
      if (rows > 0 && sum->loops.size() == 1) {
        map = interleave(builder, map, *sum, rows);
        sum = ReductionLoops::of(map).value();
        builder.tensorOps().setInsertionPoint(map);
      }
      while (const int64_t length = target.cpu ? rowsInPart(map, *sum, target) : 0) {
        split(builder, map, *sum, 0, length, false);
        sum = ReductionLoops::of(map).value();
      }
      const Shape extents = sum->extents();
      // A CPU has tiles of its own for a contraction, and a second kernel costs it fusion.
      if (target.cpu &&
          (sum->isContraction || ir::estimateCount(extents) < costs.*taskFor(map, *sum).shortest))
        continue;
      size_t level = std::ranges::max_element(extents, {}, estimate) - extents.begin();
      // A part of the outermost loop lies in one piece.
      if (target.cpu && lengthOfParts(map, *sum, extents[0], costs) > 0) level = 0;
      if (const int64_t length = lengthOfParts(map, *sum, extents[level], costs))
        split(builder, map, *sum, level, length, target.gpu.has_value());
    }
  });
}

}  // namespace ingot

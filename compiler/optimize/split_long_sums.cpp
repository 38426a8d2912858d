// Chooses the reductions that become two maps (see partial_sums.h): those whose results are too few
// for the threads or for a vector, or whose terms lie too far apart for a core's prefetcher.
#include "compiler/ir/rewriting.h"
#include "compiler/optimize/access.h"
#include "compiler/optimize/constness.h"
#include "compiler/optimize/partial_sums.h"
#include "compiler/optimize/passes.h"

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
                      const Target& target) {
  const Costs& costs = target.costs;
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
  // A CPU adds the terms of a column one after another, and a longer part would drift.
  const bool staysShort = target.cpu && &task != &kRow;
  const int64_t trips = extent.value(),
                least = aligned(staysShort ? shortest : std::max(shortest, trips / wanted));
  if (2 * least > trips) return 0;
  for (int64_t length = least; length < 2 * least; length += kAlignment)
    if (trips % length == 0) return length;
  return least;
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
        sumInParts(builder, map, *sum, 0, length, false);
        sum = ReductionLoops::of(map).value();
      }
      const Shape extents = sum->extents();
      // A CPU has tiles of its own for a contraction, and a second kernel costs it fusion.
      if (target.cpu &&
          (sum->isContraction || ir::estimateCount(extents) < costs.*taskFor(map, *sum).shortest))
        continue;
      size_t level = std::ranges::max_element(extents, {}, estimate) - extents.begin();
      // A part of the outermost loop lies in one piece.
      if (target.cpu && lengthOfParts(map, *sum, extents[0], target) > 0) level = 0;
      if (const int64_t length = lengthOfParts(map, *sum, extents[level], target))
        sumInParts(builder, map, *sum, level, length, target.gpu.has_value());
    }
  });
}

}  // namespace ingot

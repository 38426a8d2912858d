#include "compiler/codegen/cpu/wide_rows.h"

#include "compiler/codegen/contraction.h"
#include "compiler/codegen/cpu/cost_model.h"
#include "compiler/ir/rewriting.h"

namespace ingot::cpu {
namespace {

using codegen::Kernel;
using codegen::Statement;

constexpr int64_t kVectors = 4;
/// In bytes, of what a task carries. The most stay in the first-level cache, and the fewest still
/// take a page of each row.
constexpr double kFewestCarried = 4 << 10, kMostCarried = 16 << 10;
/// With fewer tasks, rows are cut into shorter pieces.
constexpr double kEnoughTasks = 16;

/// Whether the trips of different tiles may take turns, and the statements before the loop may run
/// again for each.
bool canTakeTurns(const Kernel& kernel, const Statement& loop) {
  bool can = !loop.results.empty() && !loop.dim.varies();
  codegen::forEachStatement(kernel.body, [&](const Statement& s) {
    const bool loadsAResult = s.kind == Statement::Kind::Load && s.ordered;
    can &= s.kind != Statement::Kind::Let && !loadsAResult && (s.blocks.empty() || &s == &loop);
  });
  return can;
}

/// An access that takes a new row in each trip, and that no two points share.
const Statement* rowsOf(const Kernel& kernel, const Statement& loop, unsigned column,
                        const CostModel& costs) {
  for (const Statement& s : loop.blocks[0].statements)
    if (s.isAccess() && costs.isContiguous(s, column) &&
        estimateStride(s.dim, kernel.axes[loop.axis]) >= estimate(kernel.domain[column]) &&
        llvm::all_of(llvm::seq<unsigned>(kernel.domain.size()),
                     [&](unsigned axis) { return s.dim.dependsOn(kernel.axes[axis]); }))
      return &s;
  return nullptr;
}

}  // namespace

bool sweepWideRows(const Kernel& kernel, const CpuTarget& target, Schedule& schedule) {
  const Statement* loop = codegen::soleLoopOf(statementsOf(kernel.body));
  if (!loop || !canTakeTurns(kernel, *loop) || schedule.blockedLoops.contains(loop->axis))
    return false;
  const unsigned column = schedule.columnAxis.value();
  const Statement* rows = rowsOf(kernel, *loop, column, CostModel(kernel, *target.isa));
  const int64_t trips =
      loop->ordered ? 1 : target.rowsAtOnce(codegen::Contraction::of(kernel).has_value());
  if (!rows || estimate(loop->dim) <= static_cast<double>(2 * trips)) return false;
  const double width = std::max(estimate(kernel.domain[column]), 1.0),
               points = ir::estimateCount(kernel.domain);
  const auto element = static_cast<double>(byteSize(kernel.bindings[rows->binding].type));
  if (!target.sweepsRows(width * element, points * estimate(loop->dim) * element)) return false;

  double carried = 0;
  for (const codegen::ValueId result : loop->results)
    carried += static_cast<double>(byteSize(kernel.types[result]));
  const double runs = std::ceil(
      width * carried / std::clamp(points * carried / kEnoughTasks, kFewestCarried, kMostCarried));
  schedule.tripsPerSweep = trips;
  schedule.vectors = kVectors;
  schedule.tilesPerRun = std::ceil(width / runs / static_cast<double>(kVectors * schedule.lanes));
  return true;
}

}  // namespace ingot::cpu

#include "compiler/codegen/cpu/schedule.h"

namespace ingot::cpu {
namespace {

/// The fewest row tiles that are worth reading the weights once more for. Memory keeps up with
/// vectors of 512 bits only for twice as many.
int64_t leastGroup(const Schedule& schedule) { return schedule.lanes >= 16 ? 8 : 4; }

}  // namespace

std::string Schedule::str() const {
  if (!stages.empty())
    return fmt::format("stages: {}",
                       fmt::join(llvm::map_to_vector(stages, std::mem_fn(&Schedule::str)), "; "));
  if (!columnAxis) return vectorLoops.empty() ? "scalar" : "vector loops";
  std::string text = fmt::format("tile {}x{}x{}, columns i{}", rows, vectors, lanes, *columnAxis);
  if (!rowAxes.empty()) text += fmt::format(", rows i{}", fmt::join(rowAxes, " i"));
  if (tilesPerRun > 0) text += fmt::format(", runs of {}", tilesPerRun);
  if (tilesPerGroup > 1) text += fmt::format(", groups of {}", tilesPerGroup);
  if (grain > 1) text += fmt::format(", grain {}", grain);
  if (!vectorLoops.empty()) text += ", vector loops";
  if (!unrolledLoops.empty()) text += fmt::format(", unrolled i{}", fmt::join(unrolledLoops, " i"));
  if (streams > 1) text += fmt::format(", {} streams", streams);
  if (parksSums) text += ", parked";
  if (slides) text += ", sliding";
  if (transposed) text += ", transposing";
  if (prefetched) text += ", prefetch";
  if (!fetchedEarly.empty()) text += ", fetching early";
  return text;
}

Grid::Grid(const codegen::Kernel& kernel, const Schedule& schedule) {
  for (const unsigned axis : schedule.batchAxes) batch.push_back(kernel.domain[axis]);
  for (const unsigned axis : schedule.rowAxes) rowShape.push_back(kernel.domain[axis]);
  rows = product(rowShape);
  rowTiles = ceilDiv(rows, schedule.rows);
  groups = schedule.tilesPerGroup == 1 ? rowTiles : 1;
  if (schedule.tilesPerGroup > 1)
    groups = min(2 * ceilDiv(rowTiles, 2 * schedule.tilesPerGroup),
                 max(floorDiv(rowTiles, leastGroup(schedule)), 1));
  tilesPerGroup = schedule.tilesPerGroup == 1 ? 1 : ceilDiv(rowTiles, max(groups, 1));
  columns = schedule.columnAxis ? kernel.domain[*schedule.columnAxis] : 1;
  columnTiles = ceilDiv(columns, schedule.vectors * schedule.lanes);
  runs = schedule.tilesPerRun > 0 ? ceilDiv(columnTiles, schedule.tilesPerRun) : min(columns, 1);
}

}  // namespace ingot::cpu

#include "compiler/codegen/cpu/schedule.h"

#include "compiler/codegen/schedule_text.h"

namespace ingot::cpu {
namespace {

/// The fewest row tiles that are worth reading the weights once more for. Memory keeps up with
/// vectors of 512 bits only for twice as many.
int64_t leastGroup(const Schedule& schedule) { return schedule.lanes >= 16 ? 8 : 4; }

std::vector<codegen::Field> fieldsOf(Schedule& s) {
  return {{"tile", {&s.rows, &s.vectors, &s.lanes}},
          {"batch", s.batchAxes},
          {"rows", s.rowAxes},
          {"columns", s.columnAxis},
          {"run", {&s.tilesPerRun}},
          {"group", {&s.tilesPerGroup}},
          {"groups_first", s.groupsFirst},
          {"grain", {&s.grain}},
          {"vectorize", s.vectorLoops},
          {"unroll", s.unrolledLoops},
          {"block", s.blockedLoops},
          {"hot", s.hotLoop},
          {"dots", s.dotLoop},
          {"skip_padding", s.skippedLoop},
          {"split_k", s.splitLoop},
          {"streams", {&s.streams}},
          {"spill", s.spillsAccumulators},
          {"sweep", {&s.tripsPerSweep}},
          {"sliding", s.slidingWindow},
          {"share_indices", s.sharesIndices},
          {"peel", s.peelsEnds},
          {"transpose", s.transposed},
          {"prefetch", s.prefetched},
          {"fetch_early", s.fetchedEarly},
          {"fetch_rows", s.fetchedRows},
          {"fetch_in_loop", s.fetchingLoops},
          {"uncached", s.uncached}};
}

}  // namespace

std::string Schedule::str() const {
  Schedule own = *this, usual;
  std::string text = codegen::printFields(fieldsOf(own), fieldsOf(usual));
  for (const Schedule& stage : stages) text += "; " + stage.str();
  return text;
}

Schedule Schedule::parse(std::string_view text) {
  Schedule schedule;
  auto [own, stages] = llvm::StringRef(text).split(';');
  codegen::parseFields(own, fieldsOf(schedule));
  if (stages.empty()) return schedule;
  for (const llvm::StringRef stage : llvm::split(stages, ';'))
    codegen::parseFields(stage, fieldsOf(schedule.stages.emplace_back()));
  return schedule;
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

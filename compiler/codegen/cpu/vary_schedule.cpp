#include "compiler/codegen/cpu/vary_schedule.h"

#include <random>

namespace ingot::cpu {

void varySchedule(Schedule& schedule, uint64_t seed) {
  std::mt19937_64 random(seed);
  auto below = [&](int64_t end) { return static_cast<int64_t>(random() % end); };
  for (Schedule& stage : schedule.stages) varySchedule(stage, random());
  for (auto& [axis, trips] : schedule.blockedLoops) trips = 1 + below(8);
  if (!schedule.columnAxis || !schedule.stages.empty()) return;
  schedule.grain = 1 + below(3);
  if (!schedule.prefetched) schedule.tilesPerRun = below(3);
  if (schedule.rowAxes.empty()) return;
  schedule.rows = 1 + below(schedule.rows);
  schedule.tilesPerGroup = below(5);
  schedule.groupsFirst = below(2) == 0;
}

}  // namespace ingot::cpu

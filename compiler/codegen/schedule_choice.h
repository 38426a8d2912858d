// How a tuner or a test takes part in choosing schedules. Nothing of LLVM or MLIR shows here.
#pragma once

#include <functional>
#include <string>
#include <vector>

namespace ingot {

struct ScheduleChoice {
  /// The same for the same kernel, target and cost model.
  std::string key;
  /// The texts of schedules that are all right. The cost model's is first.
  std::vector<std::string> candidates;
};

/// Gives the text of the schedule to use, which is not checked. It is asked once for each kernel of
/// a variant, in their order.
using Reschedule = std::function<std::string(const ScheduleChoice&)>;

}  // namespace ingot

// The best schedule of a contraction depends on its number of rows. If that is dynamic, the kernel
// is compiled with a few schedules, and the host program picks one in each call.
#pragma once

#include "compiler/codegen/kernel.h"

namespace ingot::codegen {

/// A kernel whose symbols are estimated at other values, and the most rows that it is meant for.
struct Tuning {
  Kernel kernel;
  int64_t mostRows;
};
/// From the fewest rows up. Empty for a kernel that needs no versions. With no typical sizes there
/// is one for each of `usualRows`, of which the first is 1.
std::vector<Tuning> tuningsOf(const Kernel& kernel, ArrayRef<int64_t> usualRows, Dim& rows);

template <typename Schedule>
struct Version {
  Schedule schedule;
  /// See Launch::applies. In the kernel's symbols.
  Dim applies;
};

/// Every schedule is right for every size. `choose` gives one for a kernel.
template <typename Schedule>
std::vector<Version<Schedule>> chooseVersions(const Kernel& kernel, ArrayRef<int64_t> usualRows,
                                              function_ref<Schedule(const Kernel&)> choose) {
  Dim rows;
  const std::vector<Tuning> tunings = tuningsOf(kernel, usualRows, rows);
  if (tunings.empty()) return {{choose(kernel), 1}};
  std::vector<Version<Schedule>> versions;
  Dim earlier = 0;
  for (const Tuning& tuning : tunings) {
    const Dim upToHere = &tuning == &tunings.back() ? 1 : lessThan(rows, tuning.mostRows + 1);
    Schedule schedule = choose(tuning.kernel);
    if (versions.empty() || versions.back().schedule.str() != schedule.str())
      versions.push_back({std::move(schedule), 0});
    versions.back().applies += upToHere - earlier;
    earlier = upToHere;
  }
  return versions;
}

}  // namespace ingot::codegen

// Schedules a scan or a reduction down wide rows that do not fit the cache. A tile that did all
// trips would take only a few cache lines from each page.
#pragma once

#include "compiler/codegen/cpu/schedule.h"

namespace ingot::cpu {

/// Completes a schedule that has its columns and lanes, and returns true, if the kernel is of that
/// kind. See Schedule::tripsPerSweep.
bool sweepWideRows(const codegen::Kernel& kernel, const CpuTarget& target, Schedule& schedule);

}  // namespace ingot::cpu

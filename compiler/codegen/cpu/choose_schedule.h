// Picks a kernel's schedule from its shape, the instruction set and the caches. Nothing is timed.
#pragma once

#include "compiler/codegen/cpu/schedule.h"

namespace ingot::cpu {

Schedule chooseSchedule(const codegen::Kernel& kernel, const CpuTarget& target);

}  // namespace ingot::cpu

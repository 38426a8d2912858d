// The schedules that `ingot tune` tries in the place of the cost model's.
#pragma once

#include "compiler/codegen/cpu/schedule.h"
#include "compiler/codegen/schedule_choice.h"

namespace ingot::cpu {

/// Each candidate differs from `chosen` in one respect, and is right wherever that is.
ScheduleChoice choiceFor(const codegen::Kernel& kernel, const Schedule& chosen,
                         const CpuTarget& target);

}  // namespace ingot::cpu

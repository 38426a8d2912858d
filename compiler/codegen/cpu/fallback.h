// Says why a kernel is slower than the CPU allows, for profiles.
#pragma once

#include "compiler/codegen/cpu/schedule.h"

namespace ingot::cpu {

/// Empty for a kernel that runs in vectors and tiles, or that has too little work to need them.
std::string fallbackOf(const codegen::Kernel& kernel, const Schedule& schedule,
                       const CpuTarget& target);

}  // namespace ingot::cpu

// Writes a kernel as a function of format/cpu_abi.h: its tasks, and the tiles of each.
#pragma once

#include <llvm/IR/Module.h>

#include "compiler/codegen/bounds.h"
#include "compiler/codegen/cpu/schedule.h"

namespace ingot::cpu {

codegen::BoundsReport emitKernel(llvm::Module& module, const codegen::Kernel& kernel,
                                 const Schedule& schedule, const CpuTarget& target, bool checked);

}  // namespace ingot::cpu

// The CPU code generator, as the pipeline sees it.
#pragma once

#include "compiler/codegen/launch.h"
#include "compiler/ir/observer.h"
#include "compiler/target/cpu.h"

namespace ingot::cpu {

/// Compiles each distinct kernel of a fused program into `variant`.
Launches generateCode(const ir::Program& program, const CpuTarget& target,
                      const CodegenOptions& options, const Observer& observer,
                      format::VariantT& variant);

}  // namespace ingot::cpu

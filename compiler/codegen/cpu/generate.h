// The CPU code generator, as the pipeline sees it.
#pragma once

#include "compiler/codegen/launch.h"
#include "compiler/ir/observer.h"
#include "compiler/target/cpu.h"

namespace ingot::cpu {

class ObjectFile;

/// Describes each distinct kernel of a fused program in `variant`. Its code goes there too, or else
/// into `object`.
Launches generateCode(const ir::Program& program, const CpuTarget& target,
                      const CodegenOptions& options, const Observer& observer,
                      format::VariantT& variant, ObjectFile* object = nullptr);

}  // namespace ingot::cpu

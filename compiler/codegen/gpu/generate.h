// The GPU code generator, as the pipeline sees it.
#pragma once

#include "compiler/codegen/launch.h"
#include "compiler/ir/observer.h"
#include "compiler/plan/memory.h"
#include "compiler/target/gpu.h"

namespace ingot::gpu {

/// Fails if an input or a result is f64 and the target has none. Between them it is emulated.
void checkTypes(const ir::Program& program, const GpuTarget& target);

/// Puts tensors of a fused program together, until no kernel has more buffers than the target
/// allows.
void limitBindings(ir::Program& program, const GpuTarget& target);

/// A buffer that a kernel writes cannot hold its operands too, so each tensor gets one of its own.
void dropArenas(MemoryPlan& plan);

/// Compiles each distinct kernel of a fused program into `variant`.
Launches generateCode(const ir::Program& program, const GpuTarget& target,
                      const CodegenOptions& options, const Observer& observer,
                      format::VariantT& variant);

}  // namespace ingot::gpu

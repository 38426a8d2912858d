// A kernel with scratch bindings runs in stages. Each point of its domain is a task, which calls a
// kernel for each of the body's loop nests. Each thread has scratch memory of its own.
#pragma once

#include "compiler/codegen/kernel.h"

namespace ingot::cpu {

/// The kernel of each stage: its domain is the loops, and its symbols end with the outer point.
/// Empty for a kernel with no scratch bindings.
std::vector<codegen::Kernel> stagesOf(const codegen::Kernel& kernel);

/// In bytes: where each binding would start in scratch memory, and then the size of it all.
Shape scratchLayout(const codegen::Kernel& kernel);

}  // namespace ingot::cpu

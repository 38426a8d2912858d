// Groups a program's ops into kernels.
#pragma once

#include "compiler/ir/program.h"
#include "compiler/target/costs.h"

namespace ingot {

/// Afterwards every op that computes is a `nest`, which is one kernel, and every view that is left
/// has the bytes of its source. A kernel's location lists those of the ops that it came from.
void fuseKernels(ir::Program& program, const Costs& costs = {});

}  // namespace ingot

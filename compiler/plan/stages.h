// Joins kernels that hand rows to each other, so that a few rows go through all of them while
// they are in a core's cache, and the tensors between them never exist whole.
#pragma once

#include "compiler/ir/program.h"
#include "compiler/target/costs.h"

namespace ingot {

/// After fusion, for a target with scratch memory.
void joinStages(ir::Program& program, const Costs::Stages& costs);

}  // namespace ingot

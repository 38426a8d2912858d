// The two functions through which the runtime reads and writes an instance's state.
#pragma once

#include "compiler/ir/program.h"

namespace ingot {

/// Adds them if any call changes a global. Then it returns a hash of the model's weights.
uint64_t addStateFunctions(ir::Program& program);

}  // namespace ingot

// Narrow weights are unpacked in registers, by each tile of rows anew. Beyond one tile it is
// quicker to unpack a panel once, into scratch memory, and to multiply all rows with that.
#pragma once

#include "compiler/ir/program.h"
#include "compiler/target/target.h"

namespace ingot {

/// After fusion, for a target with scratch memory.
void shareUnpacking(ir::Program& program, const Target& target);

}  // namespace ingot

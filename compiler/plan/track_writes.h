// For `--checked`: makes a fused program fail when a kernel writes too little or too much.
#pragma once

#include "compiler/ir/program.h"

namespace ingot {

/// Each kernel result that starts empty gets a tensor of flags, which its stores set, and poisoned
/// bytes after its end, which must stay as they are. Those catch a store that is not where its
/// emitter has said.
void trackWrites(ir::Program& program);

}  // namespace ingot

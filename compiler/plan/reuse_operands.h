// Lets a kernel write its result over an operand that nothing reads afterwards. Each store then
// finds its cache line loaded, and the two tensors take the room of one.
#pragma once

#include "compiler/ir/program.h"

namespace ingot {

/// After fusion, for operands of at least `leastBytes`. Each becomes the init of its kernel.
void reuseOperands(ir::Program& program, double leastBytes);

}  // namespace ingot

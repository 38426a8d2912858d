// `--typical`: tells the cost models which values the dynamic sizes usually have.
#pragma once

#include <map>

#include "compiler/ir/program.h"

namespace ingot {

/// Gives those values to the named sizes of inputs, and what follows from them to the symbols that
/// are defined from those. Fails for a name that no input has.
void setTypicalSizes(ir::Program& program,
                     const std::map<std::string, std::vector<int64_t>>& sizes);

}  // namespace ingot

// A program as text, for people. Nothing parses it.
#pragma once

#include "compiler/ir/program.h"

namespace ingot::ir {

/// One op on each line: `%result = name operands fields : types`. Fields that are empty, zero or at
/// their default are left out.
std::string toText(const Program& program);

}  // namespace ingot::ir

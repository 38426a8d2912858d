// Named weights: what a module asks for when it is loaded, or what is put into it beforehand.
#pragma once

#include "compiler/ir/program.h"
#include "format/parameter_lookup.h"

namespace ingot {

format::ConstantT describeParameter(ir::ParameterOp parameter);

/// Makes a constant of each parameter, so that it is folded and packed when compiling.
void embedParameters(ir::Program& program, const ParameterLookup& lookup);

}  // namespace ingot

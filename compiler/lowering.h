// The compiler from the dialect on, for callers that build a program themselves.
#pragma once

#include "compiler/ir/program.h"
#include "compiler/pipeline.h"

namespace ingot {

/// Returns the pieces of the module file.
std::vector<Bytes> compileProgram(ir::Program program, const CompileOptions& options);

/// To keep one that is to be compiled. The two share their constants.
ir::Program copyOf(const ir::Program& program);

}  // namespace ingot

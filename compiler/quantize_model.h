// `--quantize`, and the measuring of the error that it causes.
#pragma once

#include "compiler/lowering.h"

namespace ingot {

/// For a model as it was imported, with its parameters in it. It runs code on this machine.
void quantizeModel(ir::Program& program, const CompileOptions& options);

}  // namespace ingot

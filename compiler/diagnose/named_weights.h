// Lists the parameters of a model without compiling it. Nothing of LLVM or MLIR shows here.
#pragma once

#include "compiler/import/source.h"

namespace ingot {

/// One for each use of a parameter.
std::vector<format::ConstantT> namedWeightsOf(const Source& source, const ImportOptions& options);

}  // namespace ingot

// Turns inputs that a caller would feed back from the last call's results, such as a KV cache,
// into globals.
#pragma once

#include "compiler/builder/builder.h"
#include "compiler/import/source.h"

namespace ingot {

/// Takes the paired inputs and results out of the signatures, and adds the function `reset`.
void keepState(Builder& builder, ArrayRef<StatePattern> patterns);

}  // namespace ingot

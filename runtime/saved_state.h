// An instance's state as a file, which any instance of the same model can take up.
#pragma once

#include "runtime/instance.h"

namespace ingot::runtime {

/// Returns the pieces of the file.
std::vector<Bytes> saveState(Instance& instance);
/// A failure leaves the state as it was.
void loadState(Instance& instance, Bytes file);

}  // namespace ingot::runtime

// A folder of inputs for `--calibration`.
#pragma once

#include <string>
#include <vector>

#include "format/host_tensor.h"

namespace ingot::tools {

/// The inputs of a call for each .npy or .npz file, in the order of their names, and for each
/// folder of .npy files that are named as the inputs are.
std::vector<std::vector<HostTensor>> readSamples(const std::string& folder,
                                                 const format::SignatureT& signature);

}  // namespace ingot::tools

// NumPy's .npz archives: ZIP files with a .npy file for each array.
#pragma once

#include <string>
#include <vector>

#include "format/bytes.h"

namespace ingot::tools {

struct NpzArray {
  /// Without `.npy`.
  std::string name;
  Bytes npy;
};

/// In the archive's order.
std::vector<NpzArray> readNpz(const Bytes& file);
Bytes writeNpz(const std::vector<NpzArray>& arrays);

}  // namespace ingot::tools

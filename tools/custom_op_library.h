// `--custom-ops`.
#pragma once

#include <string>

namespace ingot::tools {

/// Loads a shared library for good, and lets its `ingot_custom_ops` register functions.
void loadCustomOps(const std::string& path);

}  // namespace ingot::tools

#include "tools/custom_op_library.h"

#include <filesystem>

#include "format/error.h"
#include "include/ingot/ingot.h"
#include "runtime/input_files.h"
#include "tools/system.h"

namespace ingot::tools {

void loadCustomOps(const std::string& path) {
  runtime::noteInputFile(path);
  // A bare name would be looked for among the system's libraries.
  auto* entry = reinterpret_cast<decltype(&ingot_custom_ops)>(
      functionIn(std::filesystem::absolute(path), "ingot_custom_ops"));
  if (!entry) fail("'{}' does not define the function ingot_custom_ops", path);
  entry(ingot_register_custom_op);
}

}  // namespace ingot::tools

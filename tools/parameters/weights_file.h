// A file of named weights with all that it says about them, in any of the three formats.
#pragma once

#include "runtime/parameters/parameter_file.h"

namespace ingot::tools {

struct WeightsFile {
  /// IRPA has no types, shapes or metadata of its own. They are read from its notes, and go there.
  static WeightsFile read(const std::string& path);

  /// The pieces of a file in the format that the path's extension names. Fails if that format
  /// cannot hold all of this.
  std::vector<Bytes> write(const std::string& path) const;

  std::vector<runtime::ParameterEntry> entries;
  runtime::ParameterFacts facts;
};

}  // namespace ingot::tools

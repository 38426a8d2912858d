// What goes into `--emit=object`, and what comes out.
#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace ingot {

struct ObjectOptions {
  /// The names in the header start with its letters and digits.
  std::string name;
  /// The largest value of each dynamic size of the inputs.
  std::map<std::string, int64_t> bounds;
};

struct CompiledObject {
  std::string object, header;
  /// The flash and RAM that it takes, and the library functions that it calls.
  std::string report;
};

}  // namespace ingot

// Windows's own C library. MinGW's math functions use x87 instructions, which are wrong for large
// angles.
#pragma once

#include <string>

namespace ingot::runtime {

void* universalCFunction(const std::string& name);

}  // namespace ingot::runtime

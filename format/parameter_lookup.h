// How named weights reach the compiler, the reference interpreter and the runtime.
#pragma once

#include <functional>

#include "format/bytes.h"
#include "format/module_generated.h"

namespace ingot {

/// Supplies the bytes of a named parameter, or throws.
using ParameterLookup = std::function<Bytes(const format::ConstantT& parameter)>;

}  // namespace ingot

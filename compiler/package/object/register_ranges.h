// The values that a host program's registers can have, when its inputs' sizes are bounded.
#pragma once

#include "compiler/ir/dim.h"
#include "format/module_generated.h"

namespace ingot::object {

/// For each register. An end at the limit of 64 bits stands for no bound. `inputs` has a range for
/// each axis of each input, and `globals` has the same for the globals.
std::vector<Interval> rangesOfRegisters(const format::FunctionT& function,
                                        ArrayRef<std::vector<Interval>> inputs,
                                        ArrayRef<std::vector<Interval>> globals);

inline bool isBounded(Interval range) { return range.low > INT64_MIN && range.high < INT64_MAX; }

}  // namespace ingot::object

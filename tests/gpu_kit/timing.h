// Times one workload on GPUs, and compares its result with the CPU's.
#pragma once

#include <span>
#include <string>

namespace ingot::kit {

/// Takes DEVICE[,DEVICE...] KIND TYPE SIZE... and prints a line for each device. True if each was
/// right.
bool timeWorkload(std::span<const std::string> arguments);

}  // namespace ingot::kit

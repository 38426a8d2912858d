// Single elements of any type, as bits and as numbers.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "format/host_tensor.h"

namespace ingot::tools {

// A complex tensor counts here as twice as many elements of its real type.

size_t partCount(const HostTensor& tensor);
uint64_t bitsAt(const HostTensor& tensor, size_t part);
/// It rounds integers of more than 53 bits, which `integerAt` gives exactly.
double numberAt(const HostTensor& tensor, size_t part);
/// A signed integer is extended by its sign.
uint64_t integerAt(const HostTensor& tensor, size_t part);

/// The bits of the nearest value of a float type, with ties to even. Nothing if a finite value
/// would overflow, or if the type lacks that sign, infinity or NaN.
std::optional<uint64_t> encodeFloat(ElementType type, double value);

/// How many steps between neighbouring values lead from one finite float to another.
uint64_t ulpDistance(ElementType type, uint64_t x, uint64_t y);

}  // namespace ingot::tools

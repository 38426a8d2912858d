// Turns the texts of --input and --expected_output into tensors, reading the files they name.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "format/host_tensor.h"

namespace ingot::tools {

/// Counts the files that the texts may name as inputs, before they are read.
void noteValueFiles(std::span<const std::string> texts);

/// One tensor for each input, checked against the signature. A text that starts with `NAME=` goes
/// to that input, as does an array of that name in an .npz archive. The others fill the remaining
/// inputs in order.
std::vector<HostTensor> readInputs(const format::SignatureT& signature,
                                   std::span<const std::string> texts);

/// One for each value given, however many that is. Nothing stands for `(ignored)`.
std::vector<std::optional<HostTensor>> readExpected(const format::SignatureT& signature,
                                                    std::span<const std::string> texts);

}  // namespace ingot::tools

// Saves a program as JSON, and reads it back. Nothing checks that its indices are
// in range, so it is read only where the reference interpreter runs it first. The form may change
// from release to release.
#pragma once

#include "compiler/import/source.h"
#include "compiler/ir/program.h"

namespace ingot {

/// Large constants that are left out are read back as noise.
enum class Weights : uint8_t { Kept, LeftOut };

std::string writeReproducer(const ir::Program& program, Weights weights = Weights::Kept);
ir::Program readReproducer(std::string_view text);

}  // namespace ingot

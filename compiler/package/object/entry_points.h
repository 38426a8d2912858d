// Turns host programs into machine code, which does what the runtime would.
#pragma once

#include "compiler/codegen/cpu/object_file.h"
#include "compiler/package/object/interface.h"

namespace ingot::object {

/// Adds the functions that the header declares, and their errors to `interface`.
void emitEntryPoints(Interface& interface, const format::VariantT& variant,
                     ArrayRef<Bytes> constants, cpu::ObjectFile& object);

}  // namespace ingot::object

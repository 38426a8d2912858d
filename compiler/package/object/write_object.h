// Packages a program as an object file and a C header, which need no runtime.
#pragma once

#include "compiler/codegen/cpu/object_file.h"
#include "compiler/ir/program.h"
#include "compiler/package/object/object_options.h"

namespace ingot {

/// `variant` has the program's host programs, and `object` its kernels.
CompiledObject writeObject(const ir::Program& program, const format::VariantT& variant,
                           ArrayRef<Bytes> constants, cpu::ObjectFile&& object,
                           const ObjectOptions& options);

}  // namespace ingot

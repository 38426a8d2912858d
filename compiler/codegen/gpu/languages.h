// Turns shaders into what the drivers load. format/gpu_abi.h says how they are called.
#pragma once

#include <llvm/ADT/ArrayRef.h>

#include "compiler/codegen/gpu/shader.h"
#include "compiler/target/gpu.h"

namespace ingot::gpu {

/// A SPIR-V module, as bytes.
std::string writeSpirv(const Shader& shader);

/// The text of one kernel in WGSL, MSL or CUDA C++, and what must stand once before any of them.
std::string print(const Shader& shader, ShaderLanguage language);
std::string_view preambleOf(ShaderLanguage language);

}  // namespace ingot::gpu

// Turns shaders into what the drivers load. format/gpu_abi.h says how they are called.
#pragma once

#include <llvm/ADT/ArrayRef.h>

#include "compiler/codegen/gpu/shader.h"
#include "compiler/target/gpu.h"

namespace ingot::gpu {

/// A SPIR-V module, as bytes.
std::string writeSpirv(const Shader& shader);

/// The text of one kernel in WGSL, MSL, CUDA C++ or HIP.
std::string print(const Shader& shader, ShaderLanguage language);
/// What must stand once before the kernels that use this matrix unit, or none. Empty for SPIR-V.
std::string preambleOf(const GpuTarget& target, const std::optional<MatrixUnit>& unit);

/// The part of that for the unit, and the namespace that it is in (matrix_functions.cpp).
std::string matrixFunctionsOf(const GpuTarget& target, const MatrixUnit& unit);
std::string namespaceOf(const MatrixUnit& unit);

}  // namespace ingot::gpu

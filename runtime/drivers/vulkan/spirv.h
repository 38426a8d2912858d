// A shader's SPIR-V, as the driver hands it on.
#pragma once

#include "runtime/drivers/gpu/backend.h"

namespace ingot::runtime::gpu::vulkan {

/// Fails unless the shader is SPIR-V.
std::vector<uint32_t> wordsOf(const format::ShaderT& shader);
std::vector<uint32_t> withoutNoContraction(std::span<const uint32_t> words);

}  // namespace ingot::runtime::gpu::vulkan

// Each opens the GPU with the given index, where the best is 0, or says why it cannot.
#pragma once

#include "runtime/drivers/gpu/backend.h"

namespace ingot::runtime::gpu {

std::unique_ptr<Backend> openVulkan(unsigned index);
std::unique_ptr<Backend> openWebGpu(unsigned index);
std::unique_ptr<Backend> openMetal(unsigned index);
std::unique_ptr<Backend> openCuda(unsigned index);
std::unique_ptr<Backend> openHip(unsigned index);

}  // namespace ingot::runtime::gpu

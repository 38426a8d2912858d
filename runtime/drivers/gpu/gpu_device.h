// The part of a GPU driver that is the same for every API: limits, errors, and locking.
#pragma once

#include "runtime/drivers/gpu/backend.h"

namespace ingot::runtime::gpu {

using OpenBackend = std::unique_ptr<Backend> (*)(unsigned index);

/// A device of its own, on any backend.
std::shared_ptr<Device> deviceOn(std::unique_ptr<Backend> backend);

/// All who ask for one GPU share a device, so that tensors pass between their instances. One that
/// has been lost is opened anew.
std::shared_ptr<Device> sharedDevice(OpenBackend open, unsigned index);

/// Fails unless `index` is below the number of devices that an API has found.
void checkDeviceIndex(std::string_view api, unsigned index, size_t count);

}  // namespace ingot::runtime::gpu

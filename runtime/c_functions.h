// Makes custom ops of functions that are written for the C API.
#pragma once

#include <string>

#include "format/host_tensor.h"
#include "include/ingot/ingot.h"

namespace ingot::runtime {

inline ingot_tensor viewOf(const HostTensor& tensor) {
  return {static_cast<ingot_type>(tensor.type), static_cast<uint32_t>(tensor.shape.size()),
          tensor.shape.data(), tensor.bytes.data(), tensor.bytes.size()};
}

/// See ingot_register_custom_op. `device` is empty for the host.
void registerCFunction(const std::string& name, const std::string& device,
                       ingot_custom_function function, void* context);

}  // namespace ingot::runtime

// The process's custom ops: users' functions, which the runtime and the reference call by name.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>

#include "format/host_tensor.h"

namespace ingot {

struct CustomOp {
  /// The kind of GPU that its tensors are on, or empty for the host's memory.
  std::string target;
  /// Fills the bytes of the results, or throws.
  std::function<void(const std::string& config, std::span<const HostTensor> inputs,
                     std::span<const HostTensor> results)>
      function;
};

/// Replaces any with the same name and target. An op with no function only removes that.
void registerCustomOp(const std::string& name, CustomOp op);
/// The one for `target`, or else the one for the host, or else null.
std::shared_ptr<const CustomOp> findCustomOp(std::string_view name, std::string_view target);

}  // namespace ingot

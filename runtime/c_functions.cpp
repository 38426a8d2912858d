#include "runtime/c_functions.h"

#include "format/custom_ops.h"
#include "format/error.h"

namespace ingot::runtime {

void registerCFunction(const std::string& name, const std::string& device,
                       ingot_custom_function function, void* context) {
  if (!device.empty() && device != "cuda" && device != "hip")
    fail("a custom op takes its tensors on the host, on cuda or on hip, and not on '{}'", device);
  if (!function) return registerCustomOp(name, {device});
  auto call = [=](const std::string& config, std::span<const HostTensor> inputs,
                  std::span<const HostTensor> results) {
    std::vector<ingot_tensor> views;
    for (const std::span<const HostTensor> tensors : {inputs, results})
      for (const HostTensor& tensor : tensors) views.push_back(viewOf(tensor));
    const ingot_custom_call arguments = {
        config.c_str(), config.size(), views.data(), inputs.size(), views.data() + inputs.size(),
        results.size()};
    if (const char* message = function(context, &arguments))
      fail("the custom op {} failed: {}", name, message);
  };
  registerCustomOp(name, {device, call});
}

}  // namespace ingot::runtime

// A Vulkan device with one compute queue, and the functions that reach it.
#pragma once

#include <mutex>
#include <optional>

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

#include "runtime/drivers/gpu/backend.h"
#include "runtime/drivers/gpu/cleanup.h"

namespace ingot::runtime::gpu::vulkan {

// clang-format off
#define INGOT_VULKAN_FUNCTIONS(X)                                                                 \
  X(EnumeratePhysicalDevices) X(GetPhysicalDeviceProperties) X(GetPhysicalDeviceProperties2)      \
  X(GetPhysicalDeviceFeatures2) X(GetPhysicalDeviceMemoryProperties)                              \
  X(GetPhysicalDeviceQueueFamilyProperties) X(EnumerateDeviceExtensionProperties)                 \
  X(CreateDevice) X(DestroyDevice) X(GetDeviceQueue) X(DeviceWaitIdle)                            \
  X(AllocateMemory) X(FreeMemory) X(MapMemory)                                                    \
  X(CreateBuffer) X(DestroyBuffer) X(GetBufferMemoryRequirements) X(BindBufferMemory)             \
  X(CreateShaderModule) X(DestroyShaderModule) X(CreateComputePipelines) X(DestroyPipeline)       \
  X(CreateDescriptorSetLayout) X(DestroyDescriptorSetLayout)                                      \
  X(CreatePipelineLayout) X(DestroyPipelineLayout)                                                \
  X(CreateDescriptorPool) X(DestroyDescriptorPool) X(AllocateDescriptorSets)                      \
  X(UpdateDescriptorSets) X(CreateCommandPool) X(DestroyCommandPool) X(AllocateCommandBuffers)    \
  X(FreeCommandBuffers) X(BeginCommandBuffer) X(EndCommandBuffer) X(CmdBindPipeline)              \
  X(CmdBindDescriptorSets) X(CmdDispatch) X(CmdCopyBuffer) X(CmdPipelineBarrier)                  \
  X(CreateFence) X(DestroyFence) X(ResetFences) X(WaitForFences) X(QueueSubmit)
// clang-format on

/// With INGOT_VULKAN_VALIDATION=1 it runs under the validation layers, and each of their warnings
/// and errors fails the next `check`.
class Context {
 public:
  explicit Context(unsigned index);

  /// Fails for any result but success. `doing` completes "Vulkan failed to".
  void check(VkResult result, const char* doing);

  /// Calls one of the vkCreate functions, and leaves the object to `cleanup`.
  template <typename Info, typename Handle>
  Handle create(VkResult (*make)(VkDevice, const Info*, const VkAllocationCallbacks*, Handle*),
                void (*destroy)(VkDevice, Handle, const VkAllocationCallbacks*),
                const std::type_identity_t<Info>& info, Cleanup& cleanup, const char* doing) {
    Handle handle = VK_NULL_HANDLE;
    const VkResult result = make(device, &info, nullptr, &handle);
    if (result == VK_SUCCESS) cleanup.add([=, this] { destroy(device, handle, nullptr); });
    check(result, doing);
    return handle;
  }

#define INGOT_DECLARE(name) PFN_vk##name name = nullptr;
  INGOT_VULKAN_FUNCTIONS(INGOT_DECLARE)
#undef INGOT_DECLARE

  VkDevice device = VK_NULL_HANDLE;
  VkQueue queue = VK_NULL_HANDLE;
  uint32_t queueFamily = 0;
  VkPhysicalDeviceMemoryProperties memory = {};
  Properties properties;
  /// Whether kFloatControls covers f64.
  bool preservesFloat64 = false;
  /// MoltenVK, with fast math off. It would make a slow call of each op that is marked as precise,
  /// and that call's product loses the sign of zero.
  bool keepsOrderUnasked = false;

  /// The first message of the validation layers since the last check.
  struct Complaint {
    std::mutex mutex;
    std::string text;
  };

 private:
  void createInstance();
  VkPhysicalDevice choose(unsigned index);
  std::optional<uint32_t> computeFamily(VkPhysicalDevice physical) const;
  void describe(VkPhysicalDevice physical);
  void createDevice(VkPhysicalDevice physical);

  VkInstance instance_ = VK_NULL_HANDLE;
  PFN_vkVoidFunction listMatrices_ = nullptr;
  bool hasSettings_ = false;
  Complaint complaint_;
  Cleanup cleanup_;
};

bool isOutOfMemory(VkResult result);

}  // namespace ingot::runtime::gpu::vulkan

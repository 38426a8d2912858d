// The optional features of a Vulkan device that kernels use: subgroups of a known size, and
// cooperative matrices.
#pragma once

#include "runtime/drivers/vulkan/context.h"
#include "runtime/drivers/vulkan/extensions.h"

namespace ingot::runtime::gpu::vulkan {

/// Calls a function that counts first and then lists.
template <typename Item>
std::vector<Item> listOf(auto function, auto... arguments) {
  uint32_t count = 0;
  function(arguments..., &count, nullptr);
  std::vector<Item> items(count);
  function(arguments..., &count, items.data());
  items.resize(count);
  return items;
}

bool offers(const std::vector<VkExtensionProperties>& extensions, std::string_view name);

/// Its members point to each other, for VkDeviceCreateInfo.
class Features {
 public:
  using ListMatrices = VkResult (*)(VkPhysicalDevice, uint32_t*, CooperativeMatrixProperties*);

  /// `listMatrices` is vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR, or null.
  Features(const Context& vk, VkPhysicalDevice physical, ListMatrices listMatrices);
  Features(const Features&) = delete;

  VkPhysicalDeviceFeatures2 enabled = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2};
  std::vector<const char*> extensions;
  /// Those of format/gpu_abi.h.
  std::vector<std::string> names;

 private:
  void findSubgroups(const Context& vk, VkPhysicalDevice physical);
  void findMatrices(const std::vector<CooperativeMatrixProperties>& shapes);

  VkPhysicalDeviceVulkan12Features v12_ = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES};
  VkPhysicalDeviceVulkan13Features v13_ = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_FEATURES};
  PhysicalDeviceCooperativeMatrixFeatures matrices_ = {};
  PhysicalDeviceShaderBfloat16Features bfloat16_ = {};
};

}  // namespace ingot::runtime::gpu::vulkan

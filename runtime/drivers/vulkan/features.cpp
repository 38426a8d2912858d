#include "runtime/drivers/vulkan/features.h"

#include <algorithm>

namespace ingot::runtime::gpu::vulkan {
namespace {

constexpr const char* kMatrices = "VK_KHR_cooperative_matrix";
constexpr const char* kBfloat16 = "VK_KHR_shader_bfloat16";
/// This must be enabled wherever it is offered, as on MoltenVK.
constexpr const char* kPortableSubset = "VK_KHR_portability_subset";
/// The largest workgroup of a kernel that uses subgroups.
constexpr uint32_t kMostThreads = 256;

}  // namespace

bool offers(const std::vector<VkExtensionProperties>& extensions, std::string_view name) {
  return std::ranges::any_of(extensions, [&](auto& each) { return each.extensionName == name; });
}

Features::Features(const Context& vk, VkPhysicalDevice physical, ListMatrices listMatrices) {
  VkPhysicalDeviceProperties basics;
  vk.GetPhysicalDeviceProperties(physical, &basics);
  const bool isRecent = basics.apiVersion >= VK_API_VERSION_1_3;
  const auto offered =
      listOf<VkExtensionProperties>(vk.EnumerateDeviceExtensionProperties, physical, nullptr);
  if (offers(offered, kPortableSubset)) extensions.push_back(kPortableSubset);
  enabled.pNext = &v12_;
  if (isRecent) v12_.pNext = &v13_;
  if (isRecent && listMatrices && offers(offered, kMatrices)) {
    extensions.push_back(kMatrices);
    v13_.pNext = &matrices_;
    if (offers(offered, kBfloat16)) extensions.push_back(kBfloat16), matrices_.pNext = &bfloat16_;
  }
  vk.GetPhysicalDeviceFeatures2(physical, &enabled);

  // Of what is offered, only this much is asked for.
  enabled.features = {.shaderFloat64 = enabled.features.shaderFloat64,
                      .shaderInt64 = enabled.features.shaderInt64};
  v12_ = {.sType = v12_.sType,
          .pNext = v12_.pNext,
          .shaderFloat16 = v12_.shaderFloat16,
          .shaderInt8 = v12_.shaderInt8,
          .vulkanMemoryModel = v12_.vulkanMemoryModel,
          .vulkanMemoryModelDeviceScope = v12_.vulkanMemoryModelDeviceScope};
  v13_ = {.sType = v13_.sType,
          .pNext = v13_.pNext,
          .subgroupSizeControl = v13_.subgroupSizeControl,
          .computeFullSubgroups = v13_.computeFullSubgroups};
  matrices_.cooperativeMatrixRobustBufferAccess = VK_FALSE;
  // With the memory model on, the atomics of kernels that do not use it need this scope.
  if (!matrices_.cooperativeMatrix || !v12_.vulkanMemoryModelDeviceScope)
    v12_.vulkanMemoryModel = v12_.vulkanMemoryModelDeviceScope = VK_FALSE;

  if (enabled.features.shaderFloat64) names.emplace_back(format::gpu::kFloat64);
  if (v13_.subgroupSizeControl && v13_.computeFullSubgroups) findSubgroups(vk, physical);
  if (v12_.vulkanMemoryModel)
    findMatrices(listOf<CooperativeMatrixProperties>(listMatrices, physical));
}

void Features::findSubgroups(const Context& vk, VkPhysicalDevice physical) {
  VkPhysicalDeviceVulkan13Properties v13 = {
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_PROPERTIES};
  VkPhysicalDeviceVulkan11Properties v11 = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES,
                                            &v13};
  VkPhysicalDeviceProperties2 all = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, &v11};
  vk.GetPhysicalDeviceProperties2(physical, &all);
  if (!(v11.subgroupSupportedStages & v13.requiredSubgroupSizeStages &
        VK_SHADER_STAGE_COMPUTE_BIT) ||
      !(v11.subgroupSupportedOperations & VK_SUBGROUP_FEATURE_SHUFFLE_BIT))
    return;
  for (uint32_t size = std::max(v13.minSubgroupSize, 1U); size <= v13.maxSubgroupSize; size *= 2)
    if (kMostThreads / size <= v13.maxComputeWorkgroupSubgroups)
      names.push_back(format::gpu::subgroupsOf(size));
}

void Features::findMatrices(const std::vector<CooperativeMatrixProperties>& shapes) {
  for (const CooperativeMatrixProperties& shape : shapes) {
    const bool isInteger = shape.AType == COMPONENT_TYPE_SINT8;
    const int32_t sum = isInteger ? COMPONENT_TYPE_SINT32 : COMPONENT_TYPE_FLOAT32;
    if (shape.scope != SCOPE_SUBGROUP || shape.saturatingAccumulation ||
        shape.BType != shape.AType || shape.CType != sum || shape.ResultType != sum)
      continue;
    auto add = [&](std::string_view factor) {
      names.push_back(
          format::gpu::cooperativeMatrices(shape.MSize, shape.NSize, shape.KSize, factor));
    };
    if (isInteger && v12_.shaderInt8) add("i8");
    if (shape.AType == COMPONENT_TYPE_FLOAT16 && v12_.shaderFloat16) add("f16");
    if (shape.AType == COMPONENT_TYPE_BFLOAT16 && bfloat16_.shaderBFloat16CooperativeMatrix)
      add("bf16");
  }
}

}  // namespace ingot::runtime::gpu::vulkan

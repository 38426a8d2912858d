// A Vulkan driver that is lavapipe, but fails when a test says so. WebGPU runs on it too.
#include <string_view>

#include <dlfcn.h>
#include <vulkan/vulkan_core.h>

#include "tests/devices/stand_ins/controls.h"

constinit ingot::stand_in::Controls standInControls;

namespace {

template <typename Function>
Function* ofLavapipe(const char* name) {
  const char* path = std::getenv("INGOT_STAND_IN_LAVAPIPE");
  static void* const kLibrary = path ? dlopen(path, RTLD_NOW) : nullptr;
  ingot::stand_in::require(kLibrary, "INGOT_STAND_IN_LAVAPIPE names lavapipe");
  return reinterpret_cast<Function*>(dlsym(kLibrary, name));
}

/// Lavapipe's own version of a function here.
template <auto Replacement>
decltype(Replacement) original = nullptr;

VkResult allocateMemory(VkDevice device, const VkMemoryAllocateInfo* info,
                        const VkAllocationCallbacks* callbacks, VkDeviceMemory* memory) {
  if (standInControls.full) return VK_ERROR_OUT_OF_DEVICE_MEMORY;
  ++standInControls.live;
  return original<allocateMemory>(device, info, callbacks, memory);
}

void freeMemory(VkDevice device, VkDeviceMemory memory, const VkAllocationCallbacks* callbacks) {
  if (memory) --standInControls.live;
  original<freeMemory>(device, memory, callbacks);
}

VkResult queueSubmit(VkQueue queue, uint32_t count, const VkSubmitInfo* submits, VkFence fence) {
  return standInControls.lost ? VK_ERROR_DEVICE_LOST
                              : original<queueSubmit>(queue, count, submits, fence);
}

PFN_vkVoidFunction replaced(std::string_view name, PFN_vkVoidFunction function);

PFN_vkVoidFunction getDeviceProcAddr(VkDevice device, const char* name) {
  return replaced(name, original<getDeviceProcAddr>(device, name));
}

template <auto Replacement>
PFN_vkVoidFunction replace(PFN_vkVoidFunction function) {
  original<Replacement> = reinterpret_cast<decltype(Replacement)>(function);
  return reinterpret_cast<PFN_vkVoidFunction>(Replacement);
}

PFN_vkVoidFunction replaced(std::string_view name, PFN_vkVoidFunction function) {
  if (!function) return nullptr;
  if (name == "vkGetDeviceProcAddr") return replace<getDeviceProcAddr>(function);
  if (name == "vkAllocateMemory") return replace<allocateMemory>(function);
  if (name == "vkFreeMemory") return replace<freeMemory>(function);
  if (name == "vkQueueSubmit") return replace<queueSubmit>(function);
  return function;
}

}  // namespace

STAND_IN_EXPORT VkResult vk_icdNegotiateLoaderICDInterfaceVersion(uint32_t* version) {
  return ofLavapipe<VkResult(uint32_t*)>(__func__)(version);
}

STAND_IN_EXPORT PFN_vkVoidFunction vk_icdGetPhysicalDeviceProcAddr(VkInstance instance,
                                                                   const char* name) {
  return ofLavapipe<decltype(vk_icdGetPhysicalDeviceProcAddr)>(__func__)(instance, name);
}

STAND_IN_EXPORT PFN_vkVoidFunction vk_icdGetInstanceProcAddr(VkInstance instance,
                                                             const char* name) {
  return replaced(name, ofLavapipe<decltype(vk_icdGetInstanceProcAddr)>(__func__)(instance, name));
}

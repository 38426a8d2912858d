#include "runtime/drivers/vulkan/context.h"

#include <algorithm>
#include <map>
#include <utility>

#include "format/error.h"
#include "runtime/drivers/gpu/gpu_device.h"
#include "runtime/drivers/gpu/library.h"
#include "runtime/drivers/vulkan/features.h"

namespace ingot::runtime::gpu::vulkan {
namespace {

constexpr const char* kValidationLayer = "VK_LAYER_KHRONOS_validation";
/// This lets MoltenVK's devices be found, and the second lets it be told to keep to IEEE 754.
constexpr const char* kPortableEnumeration = "VK_KHR_portability_enumeration";
constexpr const char* kLayerSettings = "VK_EXT_layer_settings";

/// Where Linux, Android and macOS have it. The last looks in none of these folders by itself.
std::vector<std::string> placesOfVulkan() {
  std::vector<std::string> places = {"libvulkan.so.1", "libvulkan.so"};
  const char* sdk = environmentVariable("VULKAN_SDK");
  for (const char* file : {"libvulkan.1.dylib", "libMoltenVK.dylib"}) {
    for (const char* folder : {"", "/opt/homebrew/lib/", "/usr/local/lib/"})
      places.push_back(std::string(folder) + file);
    if (sdk) places.push_back(fmt::format("{}/lib/{}", sdk, file));
  }
  return places;
}

VkBool32 complain(VkDebugUtilsMessageSeverityFlagBitsEXT, VkDebugUtilsMessageTypeFlagsEXT,
                  const VkDebugUtilsMessengerCallbackDataEXT* data, void* complaint) {
  auto& [mutex, text] = *static_cast<Context::Complaint*>(complaint);
  const std::scoped_lock lock(mutex);
  if (text.empty()) text = data->pMessage;
  return VK_FALSE;
}

/// Lower is better.
int rankOf(VkPhysicalDeviceType type) {
  if (type == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU) return 0;
  if (type == VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU) return 1;
  return type == VK_PHYSICAL_DEVICE_TYPE_CPU ? 3 : 2;
}

}  // namespace

bool isOutOfMemory(VkResult result) {
  return result == VK_ERROR_OUT_OF_HOST_MEMORY || result == VK_ERROR_OUT_OF_DEVICE_MEMORY ||
         result == VK_ERROR_TOO_MANY_OBJECTS;
}

Context::Context(unsigned index) {
  createInstance();
  VkPhysicalDevice physical = choose(index);
  describe(physical);
  createDevice(physical);
}

void Context::check(VkResult result, const char* doing) {
  if (const std::scoped_lock lock(complaint_.mutex); !complaint_.text.empty())
    fail("Vulkan's validation layers object: {}", std::exchange(complaint_.text, {}));
  if (isOutOfMemory(result)) fail("out of memory: Vulkan failed to {}", doing);
  if (result == VK_ERROR_DEVICE_LOST) fail("Vulkan failed to {}: VK_ERROR_DEVICE_LOST", doing);
  if (result != VK_SUCCESS)
    fail("Vulkan failed to {}: VkResult {}", doing, static_cast<int>(result));
}

void Context::createInstance() {
  const Library library("INGOT_VULKAN_LIBRARY", placesOfVulkan(),
                        "install the Vulkan loader and a driver for your GPU");
  PFN_vkGetInstanceProcAddr find = nullptr;
  library.bind(find, "vkGetInstanceProcAddr");
#define INGOT_FIND(name) reinterpret_cast<PFN_vk##name>(find(instance_, "vk" #name))

  const VkApplicationInfo application = {.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                         .pEngineName = "Ingot",
                                         .apiVersion = VK_API_VERSION_1_3};
  VkInstanceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                               .pApplicationInfo = &application};
  std::vector<const char*> extensions;
  const auto offered =
      listOf<VkExtensionProperties>(INGOT_FIND(EnumerateInstanceExtensionProperties), nullptr);
  if (offers(offered, kPortableEnumeration)) {
    extensions.push_back(kPortableEnumeration);
    info.flags = VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR;
  }

  const char* setting = environmentVariable("INGOT_VULKAN_VALIDATION");
  const bool validate = setting && setting != std::string_view("0");
  const auto synchronization = VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT;
  const VkValidationFeaturesEXT validation = {.sType = VK_STRUCTURE_TYPE_VALIDATION_FEATURES_EXT,
                                              .enabledValidationFeatureCount = 1,
                                              .pEnabledValidationFeatures = &synchronization};
  if (validate) {
    extensions.insert(extensions.end(), {VK_EXT_DEBUG_UTILS_EXTENSION_NAME,
                                         VK_EXT_VALIDATION_FEATURES_EXTENSION_NAME});
    info.pNext = &validation;
    info.enabledLayerCount = 1;
    info.ppEnabledLayerNames = &kValidationLayer;
  }
  const int32_t never = 0;
  const LayerSetting fastMath = {"MoltenVK", "MVK_CONFIG_FAST_MATH_ENABLED",
                                 LAYER_SETTING_TYPE_INT32, 1, &never};
  const LayerSettingsCreateInfo settings = {
      .pNext = info.pNext, .settingCount = 1, .pSettings = &fastMath};
  hasSettings_ = offers(offered, kLayerSettings);
  if (hasSettings_) extensions.push_back(kLayerSettings), info.pNext = &settings;
  info.enabledExtensionCount = extensions.size();
  info.ppEnabledExtensionNames = extensions.data();

  const VkResult result = INGOT_FIND(CreateInstance)(&info, nullptr, &instance_);
  if (result == VK_ERROR_INCOMPATIBLE_DRIVER)
    fail("Vulkan has no driver; install one for your GPU");
  if (result == VK_ERROR_LAYER_NOT_PRESENT)
    fail("INGOT_VULKAN_VALIDATION is set, and the validation layers are not installed");
  check(result, "start");
  cleanup_.add([this, destroy = INGOT_FIND(DestroyInstance)] { destroy(instance_, nullptr); });

#define INGOT_LOAD(name) \
  if (!(name = INGOT_FIND(name))) fail("this Vulkan is older than 1.2: it has no vk" #name);
  INGOT_VULKAN_FUNCTIONS(INGOT_LOAD)
  listMatrices_ = find(instance_, "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR");

  if (!validate) return;
  const VkDebugUtilsMessengerCreateInfoEXT listening = {
      .sType = VK_STRUCTURE_TYPE_DEBUG_UTILS_MESSENGER_CREATE_INFO_EXT,
      .messageSeverity = VK_DEBUG_UTILS_MESSAGE_SEVERITY_WARNING_BIT_EXT |
                         VK_DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT,
      .messageType = VK_DEBUG_UTILS_MESSAGE_TYPE_VALIDATION_BIT_EXT,
      .pfnUserCallback = complain,
      .pUserData = &complaint_};
  VkDebugUtilsMessengerEXT messenger = VK_NULL_HANDLE;
  check(INGOT_FIND(CreateDebugUtilsMessengerEXT)(instance_, &listening, nullptr, &messenger),
        "start the validation layers");
  cleanup_.add([this, messenger, destroy = INGOT_FIND(DestroyDebugUtilsMessengerEXT)] {
    destroy(instance_, messenger, nullptr);
    // No call is left to fail.
    if (!complaint_.text.empty()) fmt::print(stderr, "{}\n", complaint_.text);
  });
}

VkPhysicalDevice Context::choose(unsigned index) {
  std::multimap<int, VkPhysicalDevice> usable;
  for (VkPhysicalDevice each : listOf<VkPhysicalDevice>(EnumeratePhysicalDevices, instance_)) {
    VkPhysicalDeviceProperties basics;
    GetPhysicalDeviceProperties(each, &basics);
    if (basics.apiVersion >= VK_API_VERSION_1_2 && computeFamily(each))
      usable.emplace(rankOf(basics.deviceType), each);
  }
  checkDeviceIndex("Vulkan 1.2", index, usable.size());
  return std::next(usable.begin(), index)->second;
}

std::optional<uint32_t> Context::computeFamily(VkPhysicalDevice physical) const {
  const auto families =
      listOf<VkQueueFamilyProperties>(GetPhysicalDeviceQueueFamilyProperties, physical);
  for (uint32_t i = 0; i < families.size(); ++i)
    if (families[i].queueFlags & VK_QUEUE_COMPUTE_BIT) return i;
  return {};
}

void Context::describe(VkPhysicalDevice physical) {
  VkPhysicalDeviceVulkan13Properties v13 = {
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_PROPERTIES};
  VkPhysicalDeviceVulkan12Properties v12 = {
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES};
  VkPhysicalDeviceVulkan11Properties v11 = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES,
                                            &v12};
  VkPhysicalDeviceProperties2 all = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, &v11};
  GetPhysicalDeviceProperties(physical, &all.properties);
  const uint32_t version = all.properties.apiVersion;
  if (version >= VK_API_VERSION_1_3) v12.pNext = &v13;
  GetPhysicalDeviceProperties2(physical, &all);
  GetPhysicalDeviceMemoryProperties(physical, &memory);

  const VkPhysicalDeviceLimits& limits = all.properties.limits;
  properties = {
      .target = "vulkan",
      .description = fmt::format("{}, Vulkan {}.{}", all.properties.deviceName,
                                 VK_API_VERSION_MAJOR(version), VK_API_VERSION_MINOR(version)),
      .maxBufferBytes = std::min(v11.maxMemoryAllocationSize,
                                 v13.maxBufferSize == 0 ? UINT64_MAX : v13.maxBufferSize),
      .maxBindingBytes =
          std::min<size_t>(limits.maxStorageBufferRange, format::gpu::kMaxBindingBytes),
      .maxStorageBuffers = std::min(limits.maxPerStageDescriptorStorageBuffers,
                                    limits.maxDescriptorSetStorageBuffers),
      .maxWorkgroupSize =
          std::min(limits.maxComputeWorkGroupInvocations, limits.maxComputeWorkGroupSize[0]),
      .maxWorkgroupBytes = limits.maxComputeSharedMemorySize,
      .mayCutLoops = v12.driverID == VK_DRIVER_ID_MESA_LLVMPIPE};
  keepsOrderUnasked = v12.driverID == VK_DRIVER_ID_MOLTENVK && hasSettings_;

  if (v12.shaderSignedZeroInfNanPreserveFloat32)
    properties.features.emplace_back(format::gpu::kFloatControls);
  preservesFloat64 = v12.shaderSignedZeroInfNanPreserveFloat64;
}

void Context::createDevice(VkPhysicalDevice physical) {
  const Features features(*this, physical, reinterpret_cast<Features::ListMatrices>(listMatrices_));
  properties.features.insert(properties.features.end(), features.names.begin(),
                             features.names.end());

  queueFamily = *computeFamily(physical);
  const float priority = 1;
  const VkDeviceQueueCreateInfo queues = {.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                          .queueFamilyIndex = queueFamily,
                                          .queueCount = 1,
                                          .pQueuePriorities = &priority};
  const VkDeviceCreateInfo info = {
      .sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
      .pNext = &features.enabled,
      .queueCreateInfoCount = 1,
      .pQueueCreateInfos = &queues,
      .enabledExtensionCount = static_cast<uint32_t>(features.extensions.size()),
      .ppEnabledExtensionNames = features.extensions.data()};
  const VkResult result = CreateDevice(physical, &info, nullptr, &device);
  if (result == VK_SUCCESS) cleanup_.add([this] { DestroyDevice(device, nullptr); });
  check(result, "open the device");
  GetDeviceQueue(device, queueFamily, 0, &queue);
}

}  // namespace ingot::runtime::gpu::vulkan

#include "runtime/drivers/cuda/context.h"

#include <array>

#include "format/error.h"
#include "runtime/drivers/gpu/gpu_device.h"

namespace ingot::runtime::gpu::cuda {
namespace {

namespace abi = format::gpu;

/// What a launch's 4 KiB of parameters have room for, after scalars that are passed by value.
constexpr size_t kMaxPointers = (4096 - abi::parameterBytes(abi::kMaxScalars)) / sizeof(Address);
/// Every GPU that ROCm supports has these.
constexpr size_t kAmdThreads = 1024, kAmdWorkgroupBytes = 64 << 10;

/// Earlier CDNA's matrix units take subnormal f16 numbers for zero, or lack some types.
std::string_view matrixUnitsOf(std::string_view architecture) {
  if (architecture.starts_with("gfx94") || architecture.starts_with("gfx95")) return abi::kCdna3;
  if (architecture.starts_with("gfx110") || architecture.starts_with("gfx115")) return abi::kRdna3;
  return architecture.starts_with("gfx120") ? abi::kRdna4 : "";
}

}  // namespace

Context::Context(Vendor vendor, unsigned index)
    : vendor_(vendor), name_(vendor == Vendor::Nvidia ? "CUDA" : "HIP") {
  properties = {.target = vendor == Vendor::Nvidia ? "cuda" : "hip",
                .features = {std::string(abi::kFloat64), std::string(abi::kSubgroups),
                             std::string(abi::kParameterBuffer)},
                .maxStorageBuffers = kMaxPointers - 1,
                .hasAddresses = true};
  vendor == Vendor::Nvidia ? openNvidia(index) : openAmd(index);
}

void Context::check(Result result, const char* doing) const {
  if (result == 0) return;
  if (result == kErrorOutOfMemory) fail("out of memory: {} failed to {}", name_, doing);
  const char* text = nullptr;
  cuGetErrorString(result, &text);
  fail("{} failed to {}: {} (error {})", name_, doing, text ? text : "unknown", result);
}

void Context::findDevice(unsigned index) {
  int count = 0;
  // With no device, HIP's first call fails with one of several errors.
  const Result started = cuInit(0), counted = cuDeviceGetCount(&count);
  if (started != kErrorNoDevice && counted != kErrorNoDevice) {
    check(started, "start");
    check(counted, "count the devices");
  }
  checkDeviceIndex(name_, index, count);
  check(cuDeviceGet(&device_, static_cast<int>(index)), "find the device");
  std::array<char, 256> name = {};
  check(cuDeviceGetName(name.data(), name.size() - 1, device_), "describe the device");
  properties.description = name.data();
  check(cuDeviceTotalMem_v2(&properties.maxBufferBytes, device_), "describe the device");
}

void Context::openNvidia(unsigned index) {
  const Library library("INGOT_CUDA_LIBRARY", {"libcuda.so.1"}, "install NVIDIA's GPU driver");
  INGOT_SHARED_FUNCTIONS(INGOT_CUDA_BIND)
  INGOT_CUDA_FUNCTIONS(INGOT_CUDA_BIND)
  findDevice(index);
  auto attribute = [&](int which) {
    int value = 0;
    check(cuDeviceGetAttribute(&value, which, device_), "describe the device");
    return value;
  };
  const int capability = 10 * attribute(kAttributeComputeCapabilityMajor) +
                         attribute(kAttributeComputeCapabilityMinor);
  int version = 0;
  check(cuDriverGetVersion(&version), "tell its version");
  compiler = Compiler::nvrtc(capability, version);
  properties.description += fmt::format(", CUDA sm_{}", capability);
  properties.maxWorkgroupSize = attribute(kAttributeMaxThreadsPerBlock);
  properties.maxWorkgroupBytes = attribute(kAttributeMaxSharedMemoryPerBlockOptIn);
  if (capability >= 80) properties.features.emplace_back(abi::kSm80);
  if (compiler.hasWgmma()) properties.features.emplace_back(abi::kSm90a);
  check(cuDevicePrimaryCtxRetain(&primary_, device_), "open the device");
  cleanup_.add([this] { cuDevicePrimaryCtxRelease_v2(device_); });
}

void Context::openAmd(unsigned index) {
  const Library library("INGOT_HIP_LIBRARY", placesOfRocm("amdhip64"), "install ROCm 6 or 7");
  INGOT_SHARED_FUNCTIONS(INGOT_HIP_BIND)
  INGOT_HIP_FUNCTIONS(INGOT_CUDA_BIND)
  findDevice(index);
  // Only `hipDeviceProp_t` has the architecture, as a text somewhere after the name and the UUID.
  constexpr size_t kAfterNames = 288;
  alignas(size_t) std::array<char, 4096> facts = {};
  check(hipGetDevicePropertiesR0600(facts.data(), device_), "describe the device");
  const size_t found = std::string_view(facts.data(), facts.size()).find("gfx", kAfterNames);
  if (found == std::string_view::npos)
    fail("HIP does not tell the architecture of {}", properties.description);
  const std::string architecture = &facts[found];
  compiler = Compiler::hiprtc(architecture);
  properties.description += ", HIP " + architecture;
  properties.maxWorkgroupSize = kAmdThreads;
  properties.maxWorkgroupBytes = kAmdWorkgroupBytes;
  if (const std::string_view units = matrixUnitsOf(architecture); !units.empty())
    properties.features.emplace_back(units);
}

unsigned Context::allowSharedMemory(Handle function, unsigned workgroupBytes) const {
  if (vendor_ == Vendor::Amd || workgroupBytes <= abi::kMostStaticBytes) return 0;
  check(cuFuncSetAttribute(function, kFunctionMaxDynamicSharedBytes,
                           static_cast<int>(workgroupBytes)),
        "give a kernel its shared memory");
  return workgroupBytes;
}

Context::Current::Current(const Context& context) : context_(context) {
  entered_ = context.vendor_ == Vendor::Nvidia ? context.cuCtxPushCurrent_v2(context.primary_) == 0
                                               : context.hipGetDevice(&earlier_) == 0 &&
                                                     context.hipSetDevice(context.device_) == 0;
}

Context::Current::~Current() {
  Handle popped = nullptr;
  if (entered_)
    context_.vendor_ == Vendor::Nvidia ? context_.cuCtxPopCurrent_v2(&popped)
                                       : context_.hipSetDevice(earlier_);
}

}  // namespace ingot::runtime::gpu::cuda

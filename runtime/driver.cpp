#include "runtime/driver.h"

#include <array>
#include <charconv>

#include "runtime/drivers/backends.h"
#include "runtime/drivers/cpu/cpu_device.h"
#include "runtime/drivers/gpu/gpu_device.h"

namespace ingot::runtime {
namespace {

std::shared_ptr<Device> openCpu(unsigned index, unsigned threads) {
  if (index != 0) fail("there is no CPU device {}; all cores are one device", index);
  return openCpuDevice(threads);
}

template <bool Built, gpu::OpenBackend Open>
std::shared_ptr<Device> openGpu(unsigned index, unsigned) {
  if constexpr (Built) return gpu::sharedDevice(Open, index);
  fail("this build of Ingot leaves its driver out");
}

}  // namespace

std::span<const Driver> drivers() {
  static constexpr auto kDrivers = std::to_array<Driver>({
      {"cpu", openCpu},
      {"vulkan", openGpu<INGOT_HAS_VULKAN, gpu::openVulkan>},
      {"webgpu", openGpu<INGOT_HAS_WEBGPU, gpu::openWebGpu>},
      {"metal", openGpu<INGOT_HAS_METAL, gpu::openMetal>},
      {"cuda", openGpu<INGOT_HAS_CUDA, gpu::openCuda>},
      {"hip", openGpu<INGOT_HAS_CUDA, gpu::openHip>},
  });
  return kDrivers;
}

std::shared_ptr<Device> openDevice(std::string_view name, unsigned threads) {
  const size_t colon = name.find(':');
  unsigned index = 0;
  if (colon != name.npos) {
    const char* end = name.data() + name.size();
    if (std::from_chars(&name[colon] + 1, end, index) != std::from_chars_result{end})
      fail("the device '{}' needs a number after its colon, as in cuda:1", name);
  }
  std::vector<std::string_view> names;
  for (const Driver& driver : drivers()) {
    names.push_back(driver.name);
    if (driver.name != name.substr(0, colon)) continue;
    try {
      return driver.open(index, threads);
    } catch (const Error& error) {
      fail("the device '{}' is not available: {}", name, error.what());
    }
  }
  fail("the device '{}' is not available; Ingot has drivers for: {}", name, fmt::join(names, ", "));
}

}  // namespace ingot::runtime

#include "tests/gpu_kit/timing.h"

#include <chrono>

#include "compiler/lowering.h"
#include "runtime/instance.h"
#include "runtime/system.h"
#include "tests/gpu_kit/workloads.h"

namespace ingot::kit {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds kTimedFor(300);

runtime::Instance load(const Workload& workload, const std::string& device) {
  CompileOptions options;
  options.targets = {device};
  const Bytes module = runtime::join(compileProgram(copyOf(workload.program), options));
  return runtime::Instance(runtime::Module::load(module, "workload"), {.device = device});
}

/// The largest difference, as a share of the largest element. NaN if there is one.
double relativeError(const HostTensor& actual, const HostTensor& expected) {
  const size_t size = byteSize(expected.type);
  auto element = [&](const HostTensor& tensor, size_t offset) {
    uint64_t bits = 0;
    std::memcpy(&bits, tensor.bytes.data() + offset, size);
    return decode(bits, tensor.type);
  };
  double difference = 0, largest = 0;
  for (size_t offset = 0; offset < expected.bytes.size(); offset += size) {
    const double here = std::abs(element(actual, offset) - element(expected, offset));
    if (std::isnan(here)) return here;
    difference = std::max(difference, here);
    largest = std::max(largest, std::abs(element(expected, offset)));
  }
  return difference / largest;
}

/// The inputs and the results stay on the device, and each call is waited for.
double medianSeconds(runtime::Instance& instance, std::span<const HostTensor> inputs) {
  std::vector<runtime::DeviceTensor> resident;
  for (const HostTensor& input : inputs) resident.push_back(instance.upload(input));
  std::vector<double> seconds;
  for (const auto end = Clock::now() + kTimedFor; seconds.size() < 3 || Clock::now() < end;) {
    const auto start = Clock::now();
    instance.callOnDevice(0, resident);
    seconds.push_back(std::chrono::duration<double>(Clock::now() - start).count());
  }
  std::ranges::sort(seconds);
  return seconds[seconds.size() / 2];
}

/// `device` may be followed by a feature that it is to do without, as in `cuda-sm_90a`.
bool timeOn(const std::string& device, const Workload& workload, const HostTensor& expected) {
  const size_t end = std::min(device.find('-'), device.size());
  setenv("INGOT_GPU_FEATURES", device.substr(end).c_str(), 1);
  runtime::Instance instance = load(workload, device.substr(0, end));
  const double error = relativeError(instance.call(0, workload.inputs)[0], expected);
  // This catches a kernel that is fast by being wrong. The fuzzer judges each element by its terms.
  const bool isRight = error < (isNarrowFloat(expected.type) ? 0.02 : 1e-4);
  const double seconds = medianSeconds(instance, workload.inputs);
  fmt::print("  {:12}{:10.4f} ms", device, seconds * 1e3);
  if (workload.operations > 0) fmt::print("{:9.2f} TFLOP/s", workload.operations / seconds / 1e12);
  if (workload.bytes > 0) fmt::print("{:8.0f} GB/s", workload.bytes / seconds / 1e9);
  const bool usesUnits = llvm::any_of(instance.variant().kernels, [](const auto& kernel) {
    return !kernel->name.starts_with("check_") &&
           llvm::StringRef(kernel->schedule).contains("matrix_units");
  });
  fmt::print("  error {:.1e}{}{}\n", error, usesUnits ? ", matrix units" : "",
             isRight ? "" : ", WRONG");
  return isRight;
}

}  // namespace

bool timeWorkload(std::span<const std::string> arguments) {
  const auto type = arguments.size() > 3 ? elementTypeNamed(arguments[2]) : std::nullopt;
  if (!type) fail("usage: ingot-time DEVICE[,DEVICE...] KIND TYPE SIZE...");
  std::vector<int64_t> sizes;
  for (const std::string& size : arguments.subspan(3)) sizes.push_back(std::stoll(size));
  const Workload workload = buildWorkload(arguments[1], *type, sizes);
  const HostTensor expected = load(workload, "cpu").call(0, workload.inputs)[0];
  bool areRight = true;
  for (const llvm::StringRef device : llvm::split(arguments[0], ',')) {
    try {
      areRight &= timeOn(device.str(), workload, expected);
    } catch (const Error& error) {
      fmt::print("  {:12}error: {}\n", device.str(), error.what());
      areRight = false;
    }
    std::fflush(stdout);
  }
  return areRight;
}

}  // namespace ingot::kit

// WebGPU in a browser, whose API only JavaScript reaches. web/src/gpu.js is the other half.
//
// WebGPU orders all work on a queue and frees nothing that is in use, so only `read` waits. It also
// reports any error since the last one.
#include <array>

#include "format/error.h"
#include "runtime/drivers/backends.h"
#include "runtime/drivers/gpu/gpu_device.h"

#define INGOT_FROM_JAVASCRIPT [[clang::import_module("gpu")]]

extern "C" {

// Objects are numbers from 1 up. A function that returns a bool leaves a message when it fails.

/// Fills in the five limits in the order of Properties, and leaves the description as the message.
INGOT_FROM_JAVASCRIPT bool gpuOpen(double* limits);
/// Returns the size of the message, of which it copies what fits.
INGOT_FROM_JAVASCRIPT size_t gpuMessage(char* text, size_t room);
INGOT_FROM_JAVASCRIPT void gpuRelease(const void* object);

INGOT_FROM_JAVASCRIPT void* gpuAllocate(size_t size);
INGOT_FROM_JAVASCRIPT void gpuWrite(void* buffer, const std::byte* source, size_t size);
INGOT_FROM_JAVASCRIPT bool gpuRead(void* buffer, size_t offset, std::byte* target, size_t size);

/// Each buffer has two words: its argument, and whether it is writable.
INGOT_FROM_JAVASCRIPT void* gpuCompile(const char* name, const uint8_t* code, size_t size,
                                       const uint32_t* buffers, size_t count);
INGOT_FROM_JAVASCRIPT bool gpuAwaitCompiled();

INGOT_FROM_JAVASCRIPT void* gpuRecord(size_t parameterBytes);
/// With no kernel it is a copy. Each argument has four words: its number, buffer, offset and
/// length.
INGOT_FROM_JAVASCRIPT void gpuAddStep(void* recording, void* kernel, uint32_t width,
                                      uint32_t height, size_t parameterOffset,
                                      size_t parameterBytes, const uint32_t* arguments,
                                      size_t count);
INGOT_FROM_JAVASCRIPT void gpuSubmit(void* recording, const std::byte* parameters, size_t size);
}

namespace ingot::runtime::gpu {
namespace {

using Object = std::unique_ptr<void, decltype(&gpuRelease)>;

std::string lastMessage() {
  std::string text(gpuMessage(nullptr, 0), 0);
  gpuMessage(text.data(), text.size());
  return text;
}

class BrowserRecording final : public Recording {
 public:
  BrowserRecording(std::span<const Object> kernels, const Batch& batch)
      : recording_(gpuRecord(batch.parameters.size()), gpuRelease) {
    for (const Step& step : batch.steps) {
      std::vector<uint32_t> words;
      for (const Argument& each : step.arguments)
        words.insert(words.end(), {each.argument, reinterpret_cast<uintptr_t>(each.buffer),
                                   each.offset, each.length});
      void* kernel = step.kind == Command::Kind::Dispatch ? kernels[step.kernel].get() : nullptr;
      gpuAddStep(recording_.get(), kernel, step.grid.width, step.grid.height, step.parameterOffset,
                 step.parameterBytes, words.data(), step.arguments.size());
    }
  }

  void submit(std::span<const std::byte> parameters) override {
    gpuSubmit(recording_.get(), parameters.data(), parameters.size());
  }

 private:
  Object recording_;
};

class BrowserKernels final : public Kernels {
 public:
  explicit BrowserKernels(const format::VariantT& variant) {
    for (const auto& kernel : variant.kernels) {
      std::vector<uint32_t> words;
      for (const Declaration& each : declarationsOf(*kernel))
        words.insert(words.end(), {each.argument, each.writable});
      const std::vector<uint8_t>& code = variant.gpu->shaders[kernel->entry]->code;
      kernels_.emplace_back(gpuCompile(kernel->name.c_str(), code.data(), code.size(), words.data(),
                                       words.size() / 2),
                            gpuRelease);
    }
    if (!gpuAwaitCompiled()) failToCompile("WebGPU", lastMessage());
  }

  std::unique_ptr<Recording> record(Batch batch) override {
    return std::make_unique<BrowserRecording>(kernels_, batch);
  }

 private:
  std::vector<Object> kernels_;
};

class BrowserBackend final : public Backend {
 public:
  explicit BrowserBackend(unsigned index) {
    std::array<double, 5> limits{};
    checkDeviceIndex("WebGPU", index, gpuOpen(limits.data()) ? 1 : 0);
    auto limit = [&](size_t i) {
      return static_cast<size_t>(std::min<double>(limits[i], format::gpu::kMaxBindingBytes));
    };
    properties_ = {.target = "webgpu",
                   .description = lastMessage(),
                   .maxBufferBytes = limit(0),
                   .maxBindingBytes = limit(1),
                   .maxStorageBuffers = limit(2),
                   .maxWorkgroupSize = limit(3),
                   .maxWorkgroupBytes = limit(4),
                   // A browser does not say what is behind its WebGPU.
                   .mayCutLoops = true};
  }

  void* allocate(size_t size) override { return gpuAllocate(size); }
  void free(void* buffer) noexcept override { gpuRelease(buffer); }
  void write(void* buffer, std::span<const std::byte> source) override {
    gpuWrite(buffer, source.data(), source.size());
  }
  void read(void* buffer, size_t offset, std::span<std::byte> destination) override {
    if (!gpuRead(buffer, offset, destination.data(), destination.size()))
      fail("WebGPU failed: {}", lastMessage());
  }
  void wait() override {}

  std::unique_ptr<Kernels> load(const format::VariantT& variant) override {
    return std::make_unique<BrowserKernels>(variant);
  }
};

}  // namespace

std::unique_ptr<Backend> openWebGpu(unsigned index) {
  return std::make_unique<BrowserBackend>(index);
}

}  // namespace ingot::runtime::gpu

// WebGPU, through wgpu-native. A command buffer runs only once, so a batch keeps its bind groups
// and parameters, and is encoded for each submission. WebGPU places the barriers itself.
//
// It lets nothing be submitted while a thread waits, so here the device stays locked meanwhile.
// wgpu-native ends the process when a submission or a wait finds that the device is lost.
#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "format/error.h"
#include "runtime/drivers/backends.h"
#include "runtime/drivers/gpu/cleanup.h"
#include "runtime/drivers/gpu/gpu_device.h"
#include "runtime/drivers/gpu/library.h"
#include "runtime/drivers/webgpu/api.h"

namespace ingot::runtime::gpu {
namespace webgpu {
namespace {

/// The most that is read at once, and that is written between two waits.
constexpr size_t kTransferBytes = size_t{16} << 20;
/// Transfers move whole words.
constexpr size_t kWord = 4;

std::vector<std::string> placesOfWgpu() {
  std::vector<std::string> places = {"libwgpu_native.so", "libwgpu_native.dylib",
                                     "/opt/homebrew/lib/libwgpu_native.dylib"};
  for (const std::filesystem::path& packages : pythonPackageFolders())
    for (const char* file : {"libwgpu_native-release.so", "libwgpu_native-release.dylib"})
      places.push_back(packages / "wgpu" / "resources" / file);
  return places;
}

struct Api {
  Api() {
    const Library library("INGOT_WEBGPU_LIBRARY", placesOfWgpu(),
                          "install wgpu-native, and set INGOT_WEBGPU_LIBRARY to its path");
    uint32_t (*packedVersion)() = nullptr;
    library.bind(packedVersion, "wgpuGetVersion");
    version = packedVersion() >> 24;
    // One that was built from its sources has version 0, so only its functions tell its header.
    isStable = library.has("wgpuGetInstanceLimits");
    if (!isStable &&
        (!library.has("wgpuGetInstanceCapabilities") || (version != 0 && version < kOldestVersion)))
      fail("this wgpu-native is too old: Ingot needs version {} or later", kOldestVersion);
#define INGOT_LOAD(name, ...) library.bind(name, "wgpu" #name);
    INGOT_WEBGPU_FUNCTIONS(INGOT_LOAD)
  }

  uint32_t version = 0;
  /// Whether it follows the stable webgpu.h, as versions from 29 on do.
  bool isStable = false;
#define INGOT_DECLARE(name, ...) std::add_pointer_t<__VA_ARGS__> name = nullptr;
  INGOT_WEBGPU_FUNCTIONS(INGOT_DECLARE)
};

/// What a request for an adapter or a device gave. wgpu-native answers before the request returns.
struct Answer {
  Handle handle = nullptr;
  std::string message;

  CallbackInfo<uint32_t, Handle> callback() {
    return {.callback =
                [](uint32_t, Handle handle, StringView message, void* self, void*) {
                  *static_cast<Answer*>(self) = {handle, std::string(message.text())};
                },
            .userdata1 = this};
  }
};

Handle keep(Handle handle, void (*release)(Handle), Cleanup& owner) {
  if (handle) owner.add([=] { release(handle); });
  return handle;
}

class WebGpuBackend final : public Backend {
 public:
  explicit WebGpuBackend(unsigned index) {
    // OpenGL is left out: its compute shaders fall short of WebGPU's limits.
    const InstanceExtras extras = {
        {nullptr, api.isStable ? stable::SType_InstanceExtras : SType_InstanceExtras},
        InstanceBackend_Primary};
    const InstanceDescriptor descriptor = {&extras.chain};
    Handle instance = keep(api.CreateInstance(&descriptor), api.InstanceRelease, cleanup_);
    if (!instance) fail("wgpu-native failed to start");

    const RequestAdapterOptions options = {.featureLevel = FeatureLevel_Core,
                                           .powerPreference = PowerPreference_HighPerformance};
    Answer adapter;
    api.InstanceRequestAdapter(instance, &options, adapter.callback());
    keep(adapter.handle, api.AdapterRelease, cleanup_);
    checkDeviceIndex("WebGPU", index, adapter.handle ? 1 : 0);
    openDevice(adapter.handle);

    readback_ = keep(createBuffer(kTransferBytes, BufferUsage_MapRead | BufferUsage_CopyDst),
                     api.BufferRelease, cleanup_);
    if (!readback_) fail("out of memory: WebGPU has none for transfers");
  }

  void* allocate(size_t size) override {
    return createBuffer(size, BufferUsage_Storage | BufferUsage_CopySrc | BufferUsage_CopyDst);
  }
  void free(void* buffer) noexcept override { api.BufferRelease(static_cast<Handle>(buffer)); }

  void write(void* buffer, std::span<const std::byte> source) override {
    for (size_t done = 0; done < source.size();) {
      if (unsentBytes_ >= kTransferBytes) wait();
      std::span piece = source.subspan(done, std::min(source.size() - done, kTransferBytes));
      std::array<std::byte, kWord> last = {};
      if (piece.size() < kWord) {
        std::ranges::copy(piece, last.begin());
        piece = last;
      }
      const size_t size = piece.size() / kWord * kWord;
      api.QueueWriteBuffer(queue_, static_cast<Handle>(buffer), done, piece.data(), size);
      check("write a buffer");
      done += size;
      unsentBytes_ += size;
    }
  }

  void read(void* buffer, size_t offset, std::span<std::byte> destination) override {
    for (size_t done = 0; done < destination.size(); done += kTransferBytes) {
      const size_t size = std::min(destination.size() - done, kTransferBytes);
      const size_t padded = size + -size % kWord;
      encode([&](Handle encoder) {
        api.CommandEncoderCopyBufferToBuffer(encoder, static_cast<Handle>(buffer), offset + done,
                                             readback_, 0, padded);
      });
      std::copy_n(mapReadback(padded), size, destination.data() + done);
      api.BufferUnmap(readback_);
    }
  }

  void wait() override {
    // Writes start with the next submission.
    if (std::exchange(unsentBytes_, 0) > 0) api.QueueSubmit(queue_, 0, nullptr);
    while (!api.DevicePoll(device, true, nullptr)) check("run the commands");
    check("run the commands");
  }

  std::unique_ptr<Kernels> load(const format::VariantT& variant) override;

  /// Null if there is no room.
  Handle createBuffer(size_t size, uint64_t usage) {
    const BufferDescriptor descriptor = {.usage = usage, .size = size};
    Handle buffer = api.DeviceCreateBuffer(device, &descriptor);
    if (!error_) return buffer;
    if (buffer) api.BufferRelease(buffer);
    if (!outOfMemory_) check("create a buffer");
    error_.reset();
    return nullptr;
  }

  /// Submits what `record` gives a command encoder.
  void encode(const std::function<void(Handle)>& record) {
    Cleanup cleanup;
    Handle encoder =
        keep(api.DeviceCreateCommandEncoder(device, nullptr), api.CommandEncoderRelease, cleanup);
    record(encoder);
    Handle commands =
        keep(api.CommandEncoderFinish(encoder, nullptr), api.CommandBufferRelease, cleanup);
    // wgpu-native aborts the process when invalid commands are submitted.
    check("encode commands");
    api.QueueSubmit(queue_, 1, &commands);
    unsentBytes_ = 0;
  }

  /// The first error since the last request. wgpu-native reports one before the call returns.
  std::optional<std::string> takeError() { return std::exchange(error_, {}); }

  void check(const char* doing) {
    if (const std::optional<std::string> error = takeError())
      fail("WebGPU failed to {}: {}", doing, *error);
  }

  const Api api;
  Handle device = nullptr;

 private:
  void openDevice(Handle adapter) {
    Limits limits = {};
    api.AdapterGetLimits(adapter, &limits);
    // In a request, the largest number stands for a limit's default.
    for (uint64_t* limit : {&limits.maxBufferSize, &limits.maxStorageBufferBindingSize})
      *limit = std::min<uint64_t>(*limit, INT64_MAX);
    AdapterInfo info = {};
    api.AdapterGetInfo(adapter, &info);
    properties_ = {
        .target = "webgpu",
        .description = fmt::format("{}, wgpu-native {}", info.device.text(), api.version),
        .maxBufferBytes = limits.maxBufferSize,
        .maxBindingBytes =
            std::min<size_t>(limits.maxStorageBufferBindingSize, format::gpu::kMaxBindingBytes),
        .maxStorageBuffers = limits.maxStorageBuffersPerShaderStage,
        .maxWorkgroupSize =
            std::min(limits.maxComputeInvocationsPerWorkgroup, limits.maxComputeWorkgroupSizeX),
        .maxWorkgroupBytes = limits.maxComputeWorkgroupStorageSize,
        .mayCutLoops = info.adapterType == AdapterType_CPU};
    api.AdapterInfoFreeMembers(info);

    const auto onLoss = [](const Handle*, uint32_t, StringView message, void* self, void*) {
      static_cast<WebGpuBackend*>(self)->report(message, false);
    };
    const auto onError = [](const Handle*, uint32_t type, StringView message, void* self, void*) {
      static_cast<WebGpuBackend*>(self)->report(message, type == ErrorType_OutOfMemory);
    };
    const DeviceDescriptor descriptor = {
        .requiredLimits = &limits,
        .deviceLostCallbackInfo = {.callback = onLoss, .userdata1 = this},
        .uncapturedErrorCallbackInfo = {.callback = onError, .userdata1 = this}};
    Answer answer;
    api.AdapterRequestDevice(adapter, &descriptor, answer.callback());
    device = keep(answer.handle, api.DeviceRelease, cleanup_);
    if (!device) fail("WebGPU failed to open {}: {}", properties_.description, answer.message);
    queue_ = keep(api.DeviceGetQueue(device), api.QueueRelease, cleanup_);
  }

  void report(StringView message, bool outOfMemory) {
    if (error_) return;
    error_ = message.text();
    // wgpu-native calls a failed allocation a validation error.
    outOfMemory_ = outOfMemory || error_->find("Not enough memory") != std::string::npos;
  }

  const std::byte* mapReadback(size_t size) {
    const auto onMapped = [](uint32_t status, StringView, void* mapped, void*) {
      *static_cast<bool*>(mapped) = status == MapAsyncStatus_Success;
    };
    mapped_ = false;
    api.BufferMapAsync(readback_, MapMode_Read, 0, size,
                       {.callback = onMapped, .userdata1 = &mapped_});
    wait();
    if (!mapped_) fail("WebGPU failed to map a buffer");
    return static_cast<const std::byte*>(api.BufferGetConstMappedRange(readback_, 0, size));
  }

  Handle queue_ = nullptr;
  Handle readback_ = nullptr;
  bool mapped_ = false;
  size_t unsentBytes_ = 0;
  std::optional<std::string> error_;
  bool outOfMemory_ = false;
  Cleanup cleanup_;
};

struct Pipeline {
  Handle groupLayout;
  Handle handle;
};

class WebGpuRecording final : public Recording {
 public:
  WebGpuRecording(WebGpuBackend& backend, std::span<const Pipeline> pipelines, Batch batch)
      : backend_(backend), api_(backend.api), pipelines_(pipelines), batch_(std::move(batch)) {
    if (!batch_.parameters.empty()) {
      parameters_ = keep(
          backend.createBuffer(batch_.parameters.size(), BufferUsage_Uniform | BufferUsage_CopyDst),
          api_.BufferRelease, cleanup_);
      if (!parameters_) fail("out of memory: WebGPU has none for the kernels' parameters");
    }
    for (const Step& step : batch_.steps)
      groups_.push_back(step.kind == Command::Kind::Dispatch ? bind(step) : nullptr);
  }

  void submit(std::span<const std::byte> parameters) override {
    backend_.write(parameters_, parameters);
    backend_.encode([&](Handle encoder) {
      for (size_t next = 0; next < groups_.size();)
        next = groups_[next] ? dispatches(encoder, next) : copy(encoder, next);
    });
  }

 private:
  Handle bind(const Step& step) {
    std::vector<BindGroupEntry> entries = {{nullptr, format::gpu::kParametersArgument, parameters_,
                                            step.parameterOffset, step.parameterBytes}};
    for (const Argument& each : step.arguments)
      entries.push_back(
          {nullptr, each.argument, static_cast<Handle>(each.buffer), each.offset, each.length});
    const BindGroupDescriptor descriptor = {.layout = pipelines_[step.kernel].groupLayout,
                                            .entryCount = entries.size(),
                                            .entries = entries.data()};
    Handle group = keep(api_.DeviceCreateBindGroup(backend_.device, &descriptor),
                        api_.BindGroupRelease, cleanup_);
    backend_.check("bind buffers");
    return group;
  }

  /// These two encode from the step `next` on, and return the first that they leave.
  size_t dispatches(Handle encoder, size_t next) const {
    Handle pass = api_.CommandEncoderBeginComputePass(encoder, nullptr);
    for (; next < groups_.size() && groups_[next]; ++next) {
      const Step& step = batch_.steps[next];
      api_.ComputePassEncoderSetPipeline(pass, pipelines_[step.kernel].handle);
      api_.ComputePassEncoderSetBindGroup(pass, 0, groups_[next], 0, nullptr);
      api_.ComputePassEncoderDispatchWorkgroups(pass, step.grid.width, step.grid.height, 1);
    }
    api_.ComputePassEncoderEnd(pass);
    api_.ComputePassEncoderRelease(pass);
    return next;
  }

  size_t copy(Handle encoder, size_t next) const {
    const Argument& from = batch_.steps[next].arguments[0];
    const Argument& to = batch_.steps[next].arguments[1];
    api_.CommandEncoderCopyBufferToBuffer(encoder, static_cast<Handle>(from.buffer), from.offset,
                                          static_cast<Handle>(to.buffer), to.offset, from.length);
    return next + 1;
  }

  WebGpuBackend& backend_;
  const Api& api_;
  std::span<const Pipeline> pipelines_;
  Batch batch_;
  Handle parameters_ = nullptr;
  /// For each step. Null for a copy.
  std::vector<Handle> groups_;
  Cleanup cleanup_;
};

class WebGpuKernels final : public Kernels {
 public:
  WebGpuKernels(WebGpuBackend& backend, const format::VariantT& variant)
      : backend_(backend), api_(backend.api) {
    for (const auto& kernel : variant.kernels)
      pipelines_.push_back(compile(*kernel, shaderText(*variant.gpu->shaders[kernel->entry])));
  }

  std::unique_ptr<Recording> record(Batch batch) override {
    return std::make_unique<WebGpuRecording>(backend_, pipelines_, std::move(batch));
  }

 private:
  template <typename Entry>
  Handle layOut(const format::KernelT& kernel) const {
    const auto entry = [](uint32_t argument, uint32_t type) {
      return Entry{
          .binding = argument, .visibility = ShaderStage_Compute, .buffer = {.type = type}};
    };
    std::vector entries = {entry(format::gpu::kParametersArgument, BufferBindingType_Uniform)};
    for (const Declaration& each : declarationsOf(kernel))
      entries.push_back(entry(each.argument, each.writable ? BufferBindingType_Storage
                                                           : BufferBindingType_ReadOnlyStorage));
    const BindGroupLayoutDescriptor group = {.entryCount = entries.size(),
                                             .entries = entries.data()};
    return api_.DeviceCreateBindGroupLayout(backend_.device, &group);
  }

  Pipeline compile(const format::KernelT& kernel, std::string_view text) {
    Handle device = backend_.device;
    Cleanup temporary;
    Handle groupLayout = keep(api_.isStable ? layOut<stable::BindGroupLayoutEntry>(kernel)
                                            : layOut<BindGroupLayoutEntry>(kernel),
                              api_.BindGroupLayoutRelease, cleanup_);
    const PipelineLayoutDescriptor groups = {.bindGroupLayoutCount = 1,
                                             .bindGroupLayouts = &groupLayout};
    Handle layout = keep(api_.DeviceCreatePipelineLayout(device, &groups),
                         api_.PipelineLayoutRelease, temporary);
    backend_.check("lay out a pipeline");

    const StringView name = {kernel.name.data(), kernel.name.size()};
    // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the size goes with it.
    const ShaderSourceWGSL source = {{nullptr, SType_ShaderSourceWGSL}, {text.data(), text.size()}};
    const ShaderModuleDescriptor shader = {&source.chain, name};
    Handle module =
        keep(api_.DeviceCreateShaderModule(device, &shader), api_.ShaderModuleRelease, temporary);
    checkCompiled();
    const ComputePipelineDescriptor descriptor = {
        .label = name, .layout = layout, .compute = {.module = module, .entryPoint = name}};
    Handle pipeline = keep(api_.DeviceCreateComputePipeline(device, &descriptor),
                           api_.ComputePipelineRelease, cleanup_);
    checkCompiled();
    return {groupLayout, pipeline};
  }

  void checkCompiled() {
    if (const std::optional<std::string> error = backend_.takeError())
      failToCompile("WebGPU", *error);
  }

  WebGpuBackend& backend_;
  const Api& api_;
  std::vector<Pipeline> pipelines_;
  Cleanup cleanup_;
};

std::unique_ptr<Kernels> WebGpuBackend::load(const format::VariantT& variant) {
  return std::make_unique<WebGpuKernels>(*this, variant);
}

}  // namespace
}  // namespace webgpu

std::unique_ptr<Backend> openWebGpu(unsigned index) {
  return std::make_unique<webgpu::WebGpuBackend>(index);
}

}  // namespace ingot::runtime::gpu

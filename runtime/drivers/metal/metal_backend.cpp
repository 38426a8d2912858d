// Metal. With unified memory the host touches buffers directly. A discrete GPU has private ones,
// which blits fill and read. A command buffer runs only once, so a batch is encoded for each
// submission.
#include <algorithm>
#include <utility>

#include "format/error.h"
#include "runtime/drivers/backends.h"
#include "runtime/drivers/gpu/gpu_device.h"
#include "runtime/drivers/metal/objc.h"

namespace ingot::runtime::gpu {
namespace metal {
namespace {

constexpr Count kResourceStorageModeShared = 0, kResourceStorageModePrivate = 2 << 4;
constexpr long kGpuFamilyApple7 = 1007;
constexpr Count kLanguageVersion2_3 = (2 << 16) + 3;
constexpr Count kDispatchTypeConcurrent = 1;
constexpr Count kBarrierScopeBuffers = 1;
constexpr Count kCommandBufferStatusCompleted = 4;
/// In the argument table of a kernel.
constexpr size_t kMaxBuffers = 31;
constexpr size_t kMaxThreadgroupSize = 1024;

/// MTLSize.
struct Size {
  Count width, height, depth;
};

Library loadMetal() {
#ifdef __APPLE__
  return {"INGOT_METAL_LIBRARY",
          {"/System/Library/Frameworks/Metal.framework/Metal"},
          "Metal needs macOS 11 or later"};
#else
  return {"INGOT_METAL_LIBRARY", {}, "Metal exists only on macOS"};
#endif
}

class MetalBackend final : public Backend {
 public:
  MetalBackend(const Library& library, unsigned index) : objc(library) {
    const Objc::Pool pool(objc);
    // MTLCreateSystemDefaultDevice gives nothing to a program that has not linked Core Graphics.
    Id (*copyAllDevices)() = nullptr;
    library.bind(copyAllDevices, "MTLCopyAllDevices");
    Id all = objc.keep(copyAllDevices(), cleanup_);
    std::vector<Id> devices;
    for (const bool lowPower : {false, true})
      for (Count i = 0; i < objc.send<Count>(all, "count"); ++i)
        if (Id each = objc.send(all, "objectAtIndex:", i);
            objc.send<bool>(each, "isLowPower") == lowPower)
          devices.push_back(each);
    checkDeviceIndex("Metal", index, devices.size());
    device = devices[index];

    queue_ = objc.keep(objc.send(device, "newCommandQueue"), cleanup_);
    if (!queue_) fail("Metal failed to create a command queue");
    properties_ = {.target = "metal",
                   .description = objc.text(objc.send(device, "name")) + ", Metal",
                   // Only a pipeline tells its SIMD groups' size, so that is checked on loading.
                   .features = {std::string(format::gpu::kSubgroups)},
                   .maxBufferBytes = objc.send<Count>(device, "maxBufferLength"),
                   .maxStorageBuffers = kMaxBuffers - format::gpu::kFirstBindingArgument,
                   .maxWorkgroupSize = kMaxThreadgroupSize,
                   .maxWorkgroupBytes = objc.send<Count>(device, "maxThreadgroupMemoryLength")};
    isUnified_ = objc.send<bool>(device, "hasUnifiedMemory");
    if (objc.send<bool>(device, "supportsFamily:", kGpuFamilyApple7))
      properties_.features.emplace_back(format::gpu::kApple7);
  }

  void* allocate(size_t size) override {
    const Objc::Pool pool(objc);
    return objc.send(device, "newBufferWithLength:options:", Count{size},
                     isUnified_ ? kResourceStorageModeShared : kResourceStorageModePrivate);
  }
  void free(void* buffer) noexcept override {
    const Objc::Pool pool(objc);
    objc.send<void>(static_cast<Id>(buffer), "release");
  }

  void write(void* buffer, std::span<const std::byte> source) override {
    if (isUnified_) {
      std::ranges::copy(source, contentsOf(buffer));
      return;
    }
    const Owned staging = newStagingBuffer(source.size());
    std::ranges::copy(source, contentsOf(staging.get()));
    encode(
        [&](Id commands) { blit(commands, staging.get(), 0, buffer, 0, inWords(source.size())); });
    // Metal allows a queue 64 unfinished command buffers.
    wait();
  }

  void read(void* buffer, size_t offset, std::span<std::byte> destination) override {
    if (isUnified_) {
      std::copy_n(contentsOf(buffer) + offset, destination.size(), destination.begin());
      return;
    }
    const Owned staging = newStagingBuffer(destination.size());
    encode([&](Id commands) {
      blit(commands, buffer, offset, staging.get(), 0, inWords(destination.size()));
    });
    wait();
    std::copy_n(contentsOf(staging.get()), destination.size(), destination.begin());
  }

  void wait() override {
    const Objc::Pool pool(objc);
    for (const Owned& commands : std::vector(running_)) {
      whileUnlocked([&] { objc.send<void>(commands.get(), "waitUntilCompleted"); });
      std::erase(running_, commands);
      if (objc.send<Count>(commands.get(), "status") != kCommandBufferStatusCompleted)
        fail("Metal failed to run the commands: {}",
             objc.messageOf(objc.send(commands.get(), "error")));
    }
  }

  std::unique_ptr<Kernels> load(const format::VariantT& variant) override;

  /// Commits what `record` gives a command buffer.
  void encode(const std::function<void(Id)>& record) {
    const Objc::Pool pool(objc);
    Id commands = objc.send(queue_, "commandBuffer");
    if (!commands) fail("Metal failed to create a command buffer");
    record(commands);
    objc.send<void>(commands, "commit");
    running_.push_back(owned(objc.send(commands, "retain")));
  }

  /// A message to nil does nothing, so a missing encoder would go unseen.
  static Id checked(Id encoder) {
    if (!encoder) fail("Metal failed to create a command encoder");
    return encoder;
  }

  void blit(Id commands, void* from, Count fromOffset, void* to, Count toOffset, Count size) const {
    Id encoder = checked(objc.send(commands, "blitCommandEncoder"));
    objc.send<void>(encoder, "copyFromBuffer:sourceOffset:toBuffer:destinationOffset:size:", from,
                    fromOffset, to, toOffset, size);
    objc.send<void>(encoder, "endEncoding");
  }

  const Objc objc;
  Id device = nullptr;

 private:
  using Owned = std::shared_ptr<Object>;

  Owned owned(Id object) const {
    return {object, [this](Id own) { objc.send<void>(own, "release"); }};
  }

  /// Blits move whole words.
  static size_t inWords(size_t size) { return size + -size % sizeof(uint32_t); }

  Owned newStagingBuffer(size_t size) const {
    const Objc::Pool pool(objc);
    Id buffer = objc.send(device, "newBufferWithLength:options:", Count{inWords(size)},
                          kResourceStorageModeShared);
    if (!buffer) fail("out of memory: Metal has none for transfers");
    return owned(buffer);
  }

  std::byte* contentsOf(void* buffer) const {
    const Objc::Pool pool(objc);
    return objc.send<std::byte*>(static_cast<Id>(buffer), "contents");
  }

  Id queue_ = nullptr;
  bool isUnified_ = false;
  Cleanup cleanup_;
  /// Command buffers that are not known to be over.
  std::vector<Owned> running_;
};

struct Pipeline {
  Id state;
  Count threads;
};

class MetalRecording final : public Recording {
 public:
  MetalRecording(MetalBackend& backend, std::span<const Pipeline> pipelines, Batch batch)
      : backend_(backend), objc_(backend.objc), pipelines_(pipelines), batch_(std::move(batch)) {}

  /// Metal tracks hazards between encoders, so only the dispatches within one need barriers.
  void submit(std::span<const std::byte> parameters) override {
    std::ranges::copy(parameters, batch_.parameters.begin());
    backend_.encode([&](Id commands) {
      for (size_t next = 0; next < batch_.steps.size();)
        next = isDispatch(next) ? dispatches(commands, next) : copy(commands, next);
    });
  }

 private:
  bool isDispatch(size_t step) const {
    return step < batch_.steps.size() && batch_.steps[step].kind == Command::Kind::Dispatch;
  }

  /// These two encode from the step `next` on, and return the first that they leave.
  size_t dispatches(Id commands, size_t next) const {
    Id encoder = MetalBackend::checked(
        objc_.send(commands, "computeCommandEncoderWithDispatchType:", kDispatchTypeConcurrent));
    for (; isDispatch(next); ++next) {
      const Step& step = batch_.steps[next];
      const Pipeline& pipeline = pipelines_[step.kernel];
      if (step.barrier) objc_.send<void>(encoder, "memoryBarrierWithScope:", kBarrierScopeBuffers);
      objc_.send<void>(encoder, "setComputePipelineState:", pipeline.state);
      objc_.send<void>(encoder,
                       "setBytes:length:atIndex:", &batch_.parameters[step.parameterOffset],
                       Count{step.parameterBytes}, Count{format::gpu::kParametersArgument});
      for (const Argument& each : step.arguments)
        objc_.send<void>(encoder, "setBuffer:offset:atIndex:", each.buffer, Count{each.offset},
                         Count{each.argument});
      objc_.send<void>(encoder, "dispatchThreadgroups:threadsPerThreadgroup:",
                       Size{step.grid.width, step.grid.height, 1}, Size{pipeline.threads, 1, 1});
    }
    objc_.send<void>(encoder, "endEncoding");
    return next;
  }

  size_t copy(Id commands, size_t next) const {
    const Argument& from = batch_.steps[next].arguments[0];
    const Argument& to = batch_.steps[next].arguments[1];
    backend_.blit(commands, from.buffer, from.offset, to.buffer, to.offset, from.length);
    return next + 1;
  }

  MetalBackend& backend_;
  const Objc& objc_;
  std::span<const Pipeline> pipelines_;
  Batch batch_;
};

class MetalKernels final : public Kernels {
 public:
  MetalKernels(MetalBackend& backend, const format::VariantT& variant)
      : backend_(backend), objc_(backend.objc) {
    const Objc::Pool pool(objc_);
    Cleanup temporary;
    std::vector<Id> libraries;
    for (const auto& shader : variant.gpu->shaders)
      libraries.push_back(compile(*shader, temporary));
    const bool shuffles = needs(variant, format::gpu::kSubgroups);
    for (const auto& kernel : variant.kernels) {
      Id state = stateOf(*kernel, libraries[kernel->entry]);
      if (objc_.send<Count>(state, "maxTotalThreadsPerThreadgroup") < kernel->workgroup_size)
        refuse(fmt::format("threadgroups of {} threads", kernel->workgroup_size));
      if (shuffles && objc_.send<Count>(state, "threadExecutionWidth") < format::gpu::kSubgroupSize)
        refuse(fmt::format("SIMD groups of {} threads", format::gpu::kSubgroupSize));
      pipelines_.push_back({state, kernel->workgroup_size});
    }
  }

  std::unique_ptr<Recording> record(Batch batch) override {
    return std::make_unique<MetalRecording>(backend_, pipelines_, std::move(batch));
  }

 private:
  Id compile(const format::ShaderT& shader, Cleanup& owner) const {
    Id source = objc_.string(std::string(shaderText(shader)));
    if (!source) failToCompile("Metal", "it is not UTF-8");
    Id options = objc_.keep(objc_.send(objc_.classNamed("MTLCompileOptions"), "new"), owner);
    // Fast math, which is the default, assumes that there is no NaN and no infinity.
    objc_.send<void>(options, "setFastMathEnabled:", false);
    objc_.send<void>(options, "setLanguageVersion:", kLanguageVersion2_3);
    Id error = nullptr;
    Id library =
        objc_.send(backend_.device, "newLibraryWithSource:options:error:", source, options, &error);
    if (!library) failToCompile("Metal", objc_.messageOf(error));
    return objc_.keep(library, owner);
  }

  Id stateOf(const format::KernelT& kernel, Id library) {
    Cleanup temporary;
    Id name = objc_.string(kernel.name);
    Id function = name ? objc_.send(library, "newFunctionWithName:", name) : nullptr;
    if (!function) failToCompile("Metal", fmt::format("it has no kernel '{}'", kernel.name));
    objc_.keep(function, temporary);
    Id error = nullptr;
    Id state =
        objc_.send(backend_.device, "newComputePipelineStateWithFunction:error:", function, &error);
    if (!state) failToCompile("Metal", objc_.messageOf(error));
    return objc_.keep(state, cleanup_);
  }

  [[noreturn]] void refuse(const std::string& need) const {
    failUnfit(need, backend_.properties());
  }

  MetalBackend& backend_;
  const Objc& objc_;
  std::vector<Pipeline> pipelines_;
  Cleanup cleanup_;
};

std::unique_ptr<Kernels> MetalBackend::load(const format::VariantT& variant) {
  return std::make_unique<MetalKernels>(*this, variant);
}

}  // namespace
}  // namespace metal

std::unique_ptr<Backend> openMetal(unsigned index) {
  return std::make_unique<metal::MetalBackend>(metal::loadMetal(), index);
}

}  // namespace ingot::runtime::gpu

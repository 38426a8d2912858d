// CUDA and HIP. Kernels run in order on one stream, and transfers on another, so that those of one
// thread overlap the kernels of another. A batch that is submitted a second time becomes a graph.
#include <algorithm>
#include <atomic>
#include <bit>
#include <future>
#include <map>

#include "format/error.h"
#include "runtime/drivers/backends.h"
#include "runtime/drivers/cuda/context.h"
#include "runtime/drivers/gpu/staged_backend.h"
#include "runtime/system.h"

namespace ingot::runtime::gpu {
namespace cuda {
namespace {

using Current = Context::Current;

Address addressOf(void* buffer, size_t offset) {
  return reinterpret_cast<Address>(buffer) + offset;
}

class CudaBackend final : public StagedBackend {
 public:
  CudaBackend(Vendor vendor, unsigned index) : api(vendor, index) {
    properties_ = api.properties;
    const Current current(api);
    for (Handle* stream : {&kernels, &transfers_}) {
      api.check(api.cuStreamCreate(stream, kStreamNonBlocking), "create a stream");
      api.keep(*stream, api.cuStreamDestroy_v2, cleanup_);
    }
    idleEvents_.push_back(takeEvent());
    addFirstBlock();
  }

  void* allocate(size_t size) override {
    const Current current(api);
    Address address = 0;
    const Result result = api.cuMemAlloc_v2(&address, size);
    if (result == kErrorOutOfMemory) return nullptr;
    api.check(result, "allocate memory");
    return reinterpret_cast<void*>(address);
  }
  void free(void* buffer) noexcept override {
    const Current current(api);
    api.cuMemFree_v2(addressOf(buffer, 0));
  }
  std::unique_ptr<Kernels> load(const format::VariantT& variant) override;

  void follow(void* stream) override {
    const Current current(api);
    for (Handle own : {kernels, transfers_}) order(static_cast<Handle>(stream), own);
  }

  /// The kernels that follow see all that has been written.
  void followTransfers() {
    if (std::exchange(hasTransfers_, false)) order(transfers_, kernels);
  }

  /// For the parameters of a batch. Freeing memory waits for the whole device, so these are kept.
  void* borrow(size_t size, Cleanup& borrower) {
    std::vector<void*>& idle = idleBuffers_[std::bit_ceil(size)];
    if (idle.empty()) {
      void* added = allocate(std::bit_ceil(size));
      if (!added) fail("out of memory: there is none for the kernels' parameters");
      cleanup_.add([this, added] { free(added); });
      idle.push_back(added);
    }
    void* buffer = idle.back();
    idle.pop_back();
    borrower.add([&idle, buffer] { idle.push_back(buffer); });
    return buffer;
  }

  const Context api;
  Handle kernels = nullptr;

 private:
  Handle takeEvent() {
    Handle event = nullptr;
    if (idleEvents_.empty()) {
      api.check(api.cuEventCreate(&event, kEventDisableTiming), "create an event");
      return api.keep(event, api.cuEventDestroy_v2, cleanup_);
    }
    event = idleEvents_.back();
    idleEvents_.pop_back();
    return event;
  }

  /// What `later` is given from now on waits for what `earlier` has been given.
  void order(Handle earlier, Handle later) {
    Handle event = idleEvents_.emplace_back(takeEvent());
    api.check(api.cuEventRecord(event, earlier), "order two streams");
    api.check(api.cuStreamWaitEvent(later, event, 0), "order two streams");
  }

  Block allocateBlock() override {
    const Current current(api);
    void* bytes = nullptr;
    api.check(api.cuMemHostAlloc(&bytes, kBlockBytes, 0), "allocate memory for transfers");
    return {static_cast<std::byte*>(api.keep(bytes, api.cuMemFreeHost, cleanup_))};
  }

  void transfer(Direction direction, const Block& block, size_t staged, void* buffer, size_t offset,
                size_t size) override {
    const Current current(api);
    const Address address = addressOf(buffer, offset);
    hasTransfers_ = true;
    api.check(direction == Direction::ToDevice
                  ? api.cuMemcpyHtoDAsync_v2(address, block.bytes + staged, size, transfers_)
                  : api.cuMemcpyDtoHAsync_v2(block.bytes + staged, address, size, transfers_),
              "start a transfer");
  }

  /// A stream cannot be synchronized while another thread captures it, but an event can.
  void finish(Scope scope) override {
    const Current current(api);
    if (scope == Scope::All) followTransfers();
    Handle event = takeEvent();
    Result result = api.cuEventRecord(event, scope == Scope::All ? kernels : transfers_);
    if (result == 0) whileUnlocked([&] { result = api.cuEventSynchronize(event); });
    idleEvents_.push_back(event);
    api.check(result, "run the commands");
  }

  Handle transfers_ = nullptr;
  /// Some that the kernels' stream does not wait for yet.
  bool hasTransfers_ = false;
  std::vector<Handle> idleEvents_;
  /// By their size.
  std::map<size_t, std::vector<void*>> idleBuffers_;
  Cleanup cleanup_;
};

struct Function {
  Handle handle;
  unsigned threads, sharedBytes;
  uint32_t bindings;
};

class CudaRecording final : public Recording {
 public:
  CudaRecording(CudaBackend& backend, std::span<const Function> functions, Batch batch,
                bool hasParameterBuffer)
      : backend_(backend), api_(backend.api), functions_(functions), batch_(std::move(batch)) {
    if (hasParameterBuffer && !batch_.parameters.empty())
      parameters_ = backend.borrow(batch_.parameters.size(), cleanup_);
  }

  void submit(std::span<const std::byte> parameters) override {
    const Current current(api_);
    if (!parameters.empty() && parameters_) backend_.write(parameters_, parameters);
    if (!parameters.empty() && !parameters_) {
      // A graph holds on to parameters that are passed by value, as those of format 1 are.
      batch_.parameters.assign(parameters.begin(), parameters.end());
      graph_.reset();
      submissions_ = 0;
    }
    backend_.followTransfers();
    // A graph costs more to make than one run saves, and many shapes never come again.
    if (++submissions_ == 2 && batch_.steps.size() > 1) capture();
    api_.check(graph_ ? api_.cuGraphLaunch(graph_.get(), backend_.kernels) : launchAll(),
               "launch kernels");
  }

 private:
  Result launchAll() {
    for (const Step& step : batch_.steps)
      if (const Result result = step.kind == Command::Kind::Copy ? copy(step) : launch(step))
        return result;
    return 0;
  }

  Result copy(const Step& step) const {
    const Argument& from = step.arguments[0];
    const Argument& to = step.arguments[1];
    return api_.cuMemcpyDtoDAsync_v2(addressOf(to.buffer, to.offset),
                                     addressOf(from.buffer, from.offset), from.length,
                                     backend_.kernels);
  }

  Result launch(const Step& step) {
    const Function& function = functions_[step.kernel];
    std::vector<Address> addresses(format::gpu::kFirstBindingArgument + function.bindings);
    for (const Argument& each : step.arguments)
      addresses[each.argument] = addressOf(each.buffer, each.offset);
    addresses[format::gpu::kParametersArgument] = addressOf(parameters_, step.parameterOffset);
    std::vector<void*> values(addresses.size());
    for (size_t i = 0; i < values.size(); ++i) values[i] = &addresses[i];
    if (!parameters_)
      values[format::gpu::kParametersArgument] = &batch_.parameters[step.parameterOffset];
    return api_.cuLaunchKernel(function.handle, step.grid.width, step.grid.height, 1,
                               function.threads, 1, 1, function.sharedBytes, backend_.kernels,
                               values.data(), nullptr);
  }

  /// Capturing runs nothing. So if it fails, for lack of memory say, the kernels are launched one
  /// by one as before, and a real fault shows there.
  void capture() {
    if (api_.cuStreamBeginCapture_v2(backend_.kernels, kCaptureModeThreadLocal) != 0) return;
    const Result launched = launchAll();
    Handle graph = nullptr;
    if (api_.cuStreamEndCapture(backend_.kernels, &graph) != 0) return;
    if (Handle made = nullptr;
        launched == 0 && api_.cuGraphInstantiateWithFlags(&made, graph, 0) == 0)
      graph_.reset(made, [&api = api_](Handle executable) {
        const Current current(api);
        api.cuGraphExecDestroy(executable);
      });
    api_.cuGraphDestroy(graph);
  }

  CudaBackend& backend_;
  const Context& api_;
  std::span<const Function> functions_;
  Batch batch_;
  void* parameters_ = nullptr;
  uint64_t submissions_ = 0;
  std::shared_ptr<Opaque> graph_;
  Cleanup cleanup_;
};

/// On all cores, since a tiled kernel takes about half a second.
std::vector<std::string> compileAll(const Compiler& compiler, const format::GpuImageT& code) {
  std::vector<std::string> images(code.shaders.size());
  std::atomic<size_t> next = 0;
  auto work = [&] {
    for (size_t i = next++; i < images.size(); i = next++)
      images[i] = compiler.compile(shaderText(*code.shaders[i]));
  };
  std::vector<std::future<void>> helpers;
  while (helpers.size() + 1 < std::min<size_t>(images.size(), usableCores()))
    helpers.push_back(std::async(std::launch::async | std::launch::deferred, work));
  work();
  for (std::future<void>& helper : helpers) helper.get();
  return images;
}

class CudaKernels final : public Kernels {
 public:
  CudaKernels(CudaBackend& backend, const format::VariantT& variant)
      : backend_(backend), hasParameterBuffer_(needs(variant, format::gpu::kParameterBuffer)) {
    const Context& api = backend.api;
    std::vector<std::string> images;
    whileUnlocked([&] { images = compileAll(api.compiler, *variant.gpu); });
    const Current current(api);
    std::vector<Handle> modules;
    for (const std::string& image : images) {
      Handle module = nullptr;
      api.check(api.cuModuleLoadData(&module, image.c_str()), "load the compiled kernels");
      modules.push_back(api.keep(module, api.cuModuleUnload, cleanup_));
    }
    for (const auto& kernel : variant.kernels) {
      Handle function = nullptr;
      api.check(api.cuModuleGetFunction(&function, modules[kernel->entry], kernel->name.c_str()),
                "find a kernel");
      int threads = 0;
      api.check(api.cuFuncGetAttribute(&threads, kFunctionMaxThreadsPerBlock, function),
                "describe a kernel");
      if (threads < kernel->workgroup_size)
        failUnfit(fmt::format("registers for {} threads", kernel->workgroup_size),
                  backend.properties());
      functions_.push_back({function, kernel->workgroup_size,
                            api.allowSharedMemory(function, kernel->workgroup_bytes),
                            kernel->bindings});
    }
  }

  std::unique_ptr<Recording> record(Batch batch) override {
    return std::make_unique<CudaRecording>(backend_, functions_, std::move(batch),
                                           hasParameterBuffer_);
  }

 private:
  CudaBackend& backend_;
  bool hasParameterBuffer_;
  std::vector<Function> functions_;
  Cleanup cleanup_;
};

std::unique_ptr<Kernels> CudaBackend::load(const format::VariantT& variant) {
  return std::make_unique<CudaKernels>(*this, variant);
}

}  // namespace
}  // namespace cuda

std::unique_ptr<Backend> openCuda(unsigned index) {
  return std::make_unique<cuda::CudaBackend>(cuda::Vendor::Nvidia, index);
}

std::unique_ptr<Backend> openHip(unsigned index) {
  return std::make_unique<cuda::CudaBackend>(cuda::Vendor::Amd, index);
}

}  // namespace ingot::runtime::gpu

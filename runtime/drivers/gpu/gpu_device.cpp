#include "runtime/drivers/gpu/gpu_device.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <fstream>
#include <optional>
#include <tuple>
#include <utility>

#include <xxhash.h>

#include "format/error.h"
#include "runtime/drivers/gpu/batch.h"
#include "runtime/drivers/gpu/cleanup.h"
#include "runtime/drivers/gpu/library.h"
#include "runtime/drivers/gpu/recordings.h"
#include "runtime/drivers/open_devices.h"

namespace ingot::runtime::gpu {
namespace {

using format::gpu::paddedLength;

/// A device's mutex, while this thread holds it.
class Turn {
 public:
  explicit Turn(std::mutex& mutex) : lock(mutex), outer_(std::exchange(current, this)) {}
  Turn(const Turn&) = delete;
  ~Turn() { current = outer_; }

  static inline thread_local Turn* current = nullptr;
  std::unique_lock<std::mutex> lock;

 private:
  Turn* outer_;
};

class GpuDevice;

struct GpuCode final : Code {
  GpuCode(std::shared_ptr<GpuDevice> device, const format::VariantT& variant)
      : device(std::move(device)), variant(variant) {}
  ~GpuCode() override;

  std::shared_ptr<GpuDevice> device;
  const format::VariantT& variant;
  std::unique_ptr<Kernels> kernels;
};

bool hasFeature(const Properties& device, const std::string& feature) {
  const char* given = environmentVariable("INGOT_GPU_FEATURES");
  const std::string hidden = fmt::format(",{},", given ? given : "");
  return std::ranges::count(device.features, feature) > 0 &&
         hidden.find(fmt::format(",-{},", feature)) == std::string::npos;
}

void checkFit(const format::VariantT& variant, const Properties& device) {
  const auto refuse = [&](const std::string& need) { failUnfit(need, device); };
  for (const std::string& feature : variant.gpu->features)
    if (!hasFeature(device, feature)) refuse(fmt::format("the feature '{}'", feature));
  for (const auto& kernel : variant.kernels) {
    if (const size_t count = declarationsOf(*kernel).size(); count > device.maxStorageBuffers)
      refuse(fmt::format("{} buffers for one kernel", count));
    if (kernel->workgroup_size > device.maxWorkgroupSize)
      refuse(fmt::format("workgroups of {} threads", kernel->workgroup_size));
    if (kernel->workgroup_bytes > device.maxWorkgroupBytes)
      refuse(fmt::format("{} bytes of workgroup memory", kernel->workgroup_bytes));
  }
}

/// For other compilers to check. A file is named for its contents, so equal shaders are saved once.
void saveShaders(const format::VariantT& variant, const char* folder) {
  for (const auto& shader : variant.gpu->shaders) {
    const std::string_view code = shaderText(*shader);
    const std::string path =
        fmt::format("{}/{:016x}.{}", folder, XXH3_64bits(code.data(), code.size()), variant.target);
    if (!(std::ofstream(path, std::ios::binary) << code).flush())
      fail("cannot write '{}', in the folder that INGOT_SAVE_SHADERS names", path);
  }
}

class GpuDevice final : public Device, public std::enable_shared_from_this<GpuDevice> {
 public:
  explicit GpuDevice(std::unique_ptr<Backend> backend)
      : backend_(std::move(backend)), recordings_(std::in_place, *backend_, [this](size_t size) {
          return allocatePadded(size);
        }) {
    noCode_.gpu = std::make_unique<format::GpuImageT>();
    noKernels_ = backend_->load(noCode_);
  }

  ~GpuDevice() override {
    settle();
    recordings_.reset();
  }

  std::string_view target() const override { return backend_->properties().target; }
  std::string description() const override { return backend_->properties().description; }
  bool sharesHostMemory() const override { return false; }
  bool hasAddresses() const override { return backend_->properties().hasAddresses; }
  bool isLost() const { return lost_ || isForked_; }

  Buffer allocate(size_t size) override {
    const Turn turn(usableMutex());
    void* buffer = allocatePadded(size);
    recordings_->noteBuffer(buffer, paddedLength(size));
    return {buffer, size};
  }

  void free(Buffer buffer) noexcept override {
    if (isForked_) return;
    const Turn turn(mutex_);
    settle();
    recordings_->forgetBuffer(buffer.handle);
    backend_->free(buffer.handle);
  }

  void write(Buffer buffer, std::span<const std::byte> source) override {
    const Turn turn(usableMutex());
    if (source.empty()) return;
    onQueue([&] { backend_->write(buffer.handle, source); });
    ++writes_;
  }

  void read(Buffer buffer, size_t offset, std::span<std::byte> destination) override {
    const Turn turn(usableMutex());
    if (destination.empty()) return;
    const size_t lead = offset % sizeof(uint32_t);
    std::vector<std::byte> widened(lead == 0 ? 0 : lead + destination.size());
    afterWrites([&] {
      backend_->read(buffer.handle, offset - lead, lead == 0 ? destination : std::span(widened));
    });
    if (lead != 0) std::copy(widened.begin() + lead, widened.end(), destination.begin());
  }

  void follow(void* stream) override {
    const Turn turn(usableMutex());
    backend_->follow(stream);
  }

  std::unique_ptr<Code> load(const format::VariantT& variant) override {
    checkFit(variant, backend_->properties());
    auto code = std::make_unique<GpuCode>(shared_from_this(), variant);
    const Turn turn(usableMutex());
    code->kernels = backend_->load(variant);
    if (const char* folder = environmentVariable("INGOT_SAVE_SHADERS"))
      saveShaders(variant, folder);
    return code;
  }

  void unload(GpuCode& code) noexcept {
    if (isForked_) {
      std::ignore = code.kernels.release();
      return;
    }
    const Turn turn(mutex_);
    recordings_->forgetCode(&code);
    code.kernels.reset();
  }

  void run(const CommandList& commands) override {
    const Turn turn(usableMutex());
    const auto* code = static_cast<const GpuCode*>(commands.code);
    // Recording may queue a write of its own.
    ++writes_;
    Recordings::Taken taken = recordings_->take(commands, code ? &code->variant : nullptr,
                                                code ? *code->kernels : *noKernels_);
    const Recordings::Entry& entry = taken.front();
    uint32_t status = 0;
    afterWrites([&] {
      entry.recording->submit(entry.hasNewParameters ? entry.batch.parameters
                                                     : std::span<const std::byte>());
      backend_->wait();
      if (entry.status)
        backend_->read(entry.status, 0, std::as_writable_bytes(std::span(&status, 1)));
      if (status == 0) return;
      backend_->write(entry.status, std::array<std::byte, kSpareBytes>{});
      backend_->wait();
    });
    recordings_->giveBack(std::move(taken));
    if (status != 0) failWith(commands, status);
  }

 private:
  /// The API's threads and handles stay with the parent, so a child must not even free anything.
  void abandonAfterFork() {
    isForked_ = true;
    keptForever_ = weak_from_this().lock();
  }

  std::mutex& usableMutex() {
    if (isForked_)
      fail("a forked process cannot use its parent's GPU ({}); spawn the process instead",
           description());
    if (lost_) throw Error(loss_);
    return mutex_;
  }

  /// After a failure on the queue nobody knows which work was done, so no buffer is trusted again.
  template <typename Work>
  void onQueue(Work work) {
    try {
      if (!lost_) work();
    } catch (const std::exception& error) {
      if (!lost_) loss_ = fmt::format("the device was lost ({}): {}", description(), error.what());
      lost_ = true;
    }
    if (lost_) throw Error(loss_);
  }

  /// For work that waits until the writes before it are over.
  template <typename Work>
  void afterWrites(Work work) {
    const uint64_t earlier = writes_;
    onQueue(work);
    finishedWrites_ = std::max(finishedWrites_, earlier);
  }

  /// Ends the use of buffers by queued writes. A failure shows at the next request.
  void settle() noexcept {
    try {
      if (finishedWrites_ < writes_) afterWrites([&] { backend_->wait(); });
    } catch (const std::exception&) {
      lost_ = true;
    }
  }

  void* allocatePadded(size_t size) {
    const Properties& properties = backend_->properties();
    if (size > properties.maxBufferBytes / kSpareBytes * kSpareBytes)
      fail("out of memory: {} bytes are needed, and a buffer holds {} at most on {}", size,
           properties.maxBufferBytes, properties.description);
    void* buffer = backend_->allocate(paddedLength(size));
    if (!buffer)
      fail("out of memory: cannot allocate {} bytes on {}", size, properties.description);
    return buffer;
  }

  [[noreturn]] static void failWith(const CommandList& commands, uint32_t status) {
    const uint32_t number = format::gpu::failedCommand(status);
    const uint32_t error = format::gpu::errorNumber(status);
    if (number < commands.commands.size() &&
        commands.commands[number].kind == Command::Kind::Dispatch) {
      const format::KernelT& kernel = *static_cast<const GpuCode*>(commands.code)
                                           ->variant.kernels[commands.commands[number].kernel];
      if (error > 0 && error <= kernel.errors.size()) throw Error(kernel.errors[error - 1]);
    }
    fail("a kernel failed with status {:#x}", status);
  }

  std::mutex mutex_;
  std::unique_ptr<Backend> backend_;
  std::optional<Recordings> recordings_;
  /// These record the lists that have no code, and so only copies.
  format::VariantT noCode_;
  std::unique_ptr<Kernels> noKernels_;
  uint64_t writes_ = 0, finishedWrites_ = 0;
  std::atomic<bool> lost_ = false;
  std::string loss_;
  bool isForked_ = false;
  std::shared_ptr<GpuDevice> keptForever_;
  ForkHandler onFork_{[this] { abandonAfterFork(); }};
};

GpuCode::~GpuCode() { device->unload(*this); }

}  // namespace

void whileUnlocked(const std::function<void()>& wait) {
  Cleanup relock;
  if (Turn* turn = Turn::current) {
    relock.add([turn] { turn->lock.lock(); });
    turn->lock.unlock();
  }
  wait();
}

std::shared_ptr<Device> deviceOn(std::unique_ptr<Backend> backend) {
  return std::make_shared<GpuDevice>(std::move(backend));
}

std::shared_ptr<Device> sharedDevice(OpenBackend open, unsigned index) {
  [[clang::no_destroy]] static OpenDevices<std::pair<OpenBackend, unsigned>, GpuDevice> devices;
  const std::scoped_lock lock(devices.mutex);
  std::weak_ptr<GpuDevice>& known = devices.byKey[{open, index}];
  std::shared_ptr<GpuDevice> device = known.lock();
  if (!device || device->isLost()) known = device = std::make_shared<GpuDevice>(open(index));
  return device;
}

void checkDeviceIndex(std::string_view api, unsigned index, size_t count) {
  if (count == 0) fail("{} finds no GPU that Ingot can use", api);
  if (index >= count)
    fail("there is no {} device {}; they count from 0 to {}", api, index, count - 1);
}

}  // namespace ingot::runtime::gpu

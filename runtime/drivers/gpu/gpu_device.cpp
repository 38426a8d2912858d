#include "runtime/drivers/gpu/gpu_device.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <fstream>
#include <list>
#include <tuple>
#include <utility>

#include <xxhash.h>

#include "format/error.h"
#include "runtime/drivers/gpu/batch.h"
#include "runtime/drivers/gpu/library.h"
#include "runtime/drivers/open_devices.h"

namespace ingot::runtime::gpu {
namespace {

using format::gpu::paddedLength;

/// A call has one list for each stretch between the sizes and conditions that it reads back.
constexpr size_t kMaxRecordings = 64;

class GpuDevice;

struct GpuCode final : Code {
  GpuCode(std::shared_ptr<GpuDevice> device, const format::VariantT& variant)
      : device(std::move(device)), variant(variant) {}
  ~GpuCode() override;

  std::shared_ptr<GpuDevice> device;
  const format::VariantT& variant;
  std::unique_ptr<Kernels> kernels;
};

void checkFit(const format::VariantT& variant, const Properties& device) {
  const auto refuse = [&](const std::string& need) { failUnfit(need, device); };
  for (const std::string& feature : variant.gpu->features)
    if (std::ranges::count(device.features, feature) == 0)
      refuse(fmt::format("the feature '{}'", feature));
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
  explicit GpuDevice(std::unique_ptr<Backend> backend) : backend_(std::move(backend)) {
    noCode_.gpu = std::make_unique<format::GpuImageT>();
  }

  ~GpuDevice() override {
    settle();
    recorded_.clear();
    noKernels_.reset();
    for (void* spare : spares_) backend_->free(spare);
  }

  std::string_view target() const override { return backend_->properties().target; }
  std::string description() const override { return backend_->properties().description; }
  bool sharesHostMemory() const override { return false; }
  bool isLost() const { return lost_ || isForked_; }

  Buffer allocate(size_t size) override {
    const auto lock = enter();
    return {allocatePadded(size), size};
  }

  void free(Buffer buffer) noexcept override {
    if (isForked_) return;
    const std::scoped_lock lock(mutex_);
    settle();
    recorded_.remove_if([&](const Recorded& each) {
      return std::ranges::count(each.list.bindings, buffer.handle, &BufferRange::handle) > 0;
    });
    backend_->free(buffer.handle);
  }

  void write(Buffer buffer, std::span<const std::byte> source) override {
    const auto lock = enter();
    if (source.empty()) return;
    onQueue([&] { backend_->write(buffer.handle, source); });
    writing_ = true;
  }

  void read(Buffer buffer, size_t offset, std::span<std::byte> destination) override {
    const auto lock = enter();
    if (destination.empty()) return;
    const size_t lead = offset % sizeof(uint32_t);
    std::vector<std::byte> widened(lead == 0 ? 0 : lead + destination.size());
    onQueue([&] {
      backend_->read(buffer.handle, offset - lead, lead == 0 ? destination : std::span(widened));
    });
    if (lead != 0) std::copy(widened.begin() + lead, widened.end(), destination.begin());
    writing_ = false;
  }

  std::unique_ptr<Code> load(const format::VariantT& variant) override {
    checkFit(variant, backend_->properties());
    auto code = std::make_unique<GpuCode>(shared_from_this(), variant);
    const auto lock = enter();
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
    const std::scoped_lock lock(mutex_);
    recorded_.remove_if([&](const Recorded& each) { return each.list.code == &code; });
    code.kernels.reset();
  }

  void run(const CommandList& commands) override {
    const auto lock = enter();
    const Recorded& recorded = recordingOf(commands);
    uint32_t status = 0;
    onQueue([&] {
      recorded.recording->submit();
      if (recorded.reports)
        backend_->read(spares_[kStatusSpare], 0, std::as_writable_bytes(std::span(&status, 1)));
      else
        backend_->wait();
    });
    writing_ = false;
    if (status == 0) return;
    clear(spares_[kStatusSpare]);
    failWith(commands, status);
  }

 private:
  struct Recorded {
    CommandList list;
    /// Some kernel may set the status word.
    bool reports;
    std::unique_ptr<Recording> recording;
  };

  /// The API's threads and handles stay with the parent, so a child must not even free anything.
  void abandonAfterFork() {
    isForked_ = true;
    keptForever_ = weak_from_this().lock();
  }

  std::unique_lock<std::mutex> enter() {
    if (isForked_)
      fail("a forked process cannot use its parent's GPU ({}); spawn the process instead",
           description());
    std::unique_lock lock(mutex_);
    if (lost_) throw Error(loss_);
    return lock;
  }

  /// After a failure on the queue nobody knows which work was done, so no buffer is trusted again.
  template <typename Work>
  void onQueue(Work work) {
    try {
      work();
    } catch (const std::exception& error) {
      loss_ = fmt::format("the device was lost ({}): {}", description(), error.what());
      lost_ = true;
      throw Error(loss_);
    }
  }

  /// Ends the use of buffers by queued writes. A failure shows at the next request.
  void settle() noexcept {
    if (lost_ || !std::exchange(writing_, false)) return;
    try {
      onQueue([&] { backend_->wait(); });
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

  void clear(void* spare) {
    onQueue([&] { backend_->write(spare, std::array<std::byte, kSpareBytes>{}); });
    writing_ = true;
  }

  void* spare(size_t n) {
    while (spares_.size() <= n) clear(spares_.emplace_back(allocatePadded(kSpareBytes)));
    return spares_[n];
  }

  const Recorded& recordingOf(const CommandList& commands) {
    const auto found = std::ranges::find(recorded_, commands, &Recorded::list);
    if (found != recorded_.end()) {
      recorded_.splice(recorded_.begin(), recorded_, found);
      return *found;
    }
    const auto* code = static_cast<const GpuCode*>(commands.code);
    if (!code && !noKernels_) noKernels_ = backend_->load(noCode_);
    Batch batch = batchOf(commands, code ? &code->variant : nullptr, backend_->properties(),
                          [&](size_t n) { return spare(n); });
    const bool reports = std::ranges::any_of(batch.steps, [&](const Step& step) {
      return step.kind == Command::Kind::Dispatch &&
             !code->variant.kernels[step.kernel]->errors.empty();
    });
    if (recorded_.size() == kMaxRecordings) recorded_.pop_back();
    Kernels& kernels = code ? *code->kernels : *noKernels_;
    return recorded_.emplace_front(commands, reports, kernels.record(std::move(batch)));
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
  std::vector<void*> spares_;
  /// The latest to run comes first.
  std::list<Recorded> recorded_;
  /// These record the lists that have no code, and so only copies.
  format::VariantT noCode_;
  std::unique_ptr<Kernels> noKernels_;
  /// A write may still be queued.
  bool writing_ = false;
  std::atomic<bool> lost_ = false;
  std::string loss_;
  bool isForked_ = false;
  std::shared_ptr<GpuDevice> keptForever_;
  ForkHandler onFork_{[this] { abandonAfterFork(); }};
};

GpuCode::~GpuCode() { device->unload(*this); }

}  // namespace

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

#include "runtime/drivers/cpu/cpu_device.h"

#include <algorithm>

#include "runtime/drivers/cpu/cpu_code.h"
#include "runtime/drivers/cpu/task_trace.h"
#include "runtime/drivers/cpu/thread_pool.h"
#include "runtime/drivers/open_devices.h"
#include "runtime/interrupt.h"
#include "runtime/recycled.h"
#include "runtime/system.h"

namespace ingot::runtime {
namespace {

constexpr unsigned kMaxThreads = 1024;
constexpr size_t kCopyTaskBytes = 256 << 10;

/// A copy has no scalars, so it finds the end of its source in a third binding.
int32_t copyKernel(void* const* bindings, const int64_t*, void*, int64_t begin, int64_t end) {
  const auto* source = static_cast<const std::byte*>(bindings[0]);
  const size_t size = static_cast<const std::byte*>(bindings[2]) - source;
  std::copy(source + begin * kCopyTaskBytes,
            source + std::min<uint64_t>(size, end * kCopyTaskBytes),
            static_cast<std::byte*>(bindings[1]) + begin * kCopyTaskBytes);
  return 0;
}

/// A command list in the thread pool's terms: one job for each command.
struct Jobs {
  std::vector<Job> all;
  std::vector<void*> addresses;
  size_t scratch = 0;

  void assign(const CommandList& list) {
    all.clear();
    addresses.clear();
    // Jobs point into the addresses, which therefore must not move.
    addresses.reserve(list.bindings.size() + 3 * list.commands.size());
    scratch = 0;
    for (const BufferRange& range : list.bindings)
      addresses.push_back(static_cast<std::byte*>(range.handle) + range.offset);
    for (const Command& command : list.commands)
      all.push_back(command.kind == Command::Kind::Copy ? copy(list, command)
                                                        : dispatch(list, command));
  }

  Job copy(const CommandList& list, const Command& command) {
    const size_t size = list.bindings[command.firstBinding].length;
    void* source = addresses[command.firstBinding];
    void* destination = addresses[command.firstBinding + 1];
    addresses.insert(addresses.end(),
                     {source, destination, static_cast<std::byte*>(source) + size});
    return {copyKernel,      &addresses.back() - 2,
            nullptr,         static_cast<int64_t>((size + kCopyTaskBytes - 1) / kCopyTaskBytes),
            command.barrier, kCopyTaskBytes};
  }

  Job dispatch(const CommandList& list, const Command& command) {
    scratch = std::max(scratch, command.scratch);
    return {static_cast<const CpuCode*>(list.code)->kernel(command.kernel),
            addresses.data() + command.firstBinding,
            list.scalars.data() + command.firstScalar,
            command.tasks,
            command.barrier,
            command.work / static_cast<double>(std::max<int64_t>(command.tasks, 1))};
  }
};

class CpuDevice final : public Device {
 public:
  explicit CpuDevice(unsigned threads) : pool_(threads) {}

  std::string_view target() const override { return "cpu"; }
  bool sharesHostMemory() const override { return true; }

  std::string description() const override {
    std::string text = fmt::format("{}, {} thread{}", cpuArchitecture(), pool_.size(),
                                   pool_.size() == 1 ? "" : "s");
    for (const char* feature : {"avx2", "avx512f", "avxvnni", "avx512vnni", "avx512bf16"})
      if (cpuHasFeature(feature)) text += fmt::format(", {}", feature);
    return text;
  }

  Buffer allocate(size_t size) override { return {allocateMemory(size), size}; }
  void free(Buffer buffer) noexcept override { freeMemory(start(buffer), buffer.size); }

  void write(Buffer buffer, std::span<const std::byte> source) override {
    std::ranges::copy(source, start(buffer));
  }
  void read(Buffer buffer, size_t offset, std::span<std::byte> destination) override {
    std::copy_n(start(buffer) + offset, destination.size(), destination.begin());
  }

  std::unique_ptr<Code> load(const format::VariantT& variant) override {
    return std::make_unique<CpuCode>(variant);
  }

  void run(const CommandList& commands) override {
    Recycled<Jobs> jobs;
    jobs->assign(commands);
    TaskTrace::attach(jobs->all);
    const std::optional<JobFailure> failure = pool_.run(jobs->all, jobs->scratch);
    if (!failure) return;
    Interrupt::check(0);
    static_cast<const CpuCode*>(commands.code)
        ->failWith(commands.commands[failure->job].kernel, failure->status);
  }

 private:
  static std::byte* start(Buffer buffer) { return static_cast<std::byte*>(buffer.handle); }

  ThreadPool pool_;
};

}  // namespace

std::shared_ptr<Device> openCpuDevice(unsigned threads) {
  if (threads > kMaxThreads) fail("{} threads are too many; the limit is {}", threads, kMaxThreads);
  if (threads == 0) threads = std::min(usableCores(), kMaxThreads);
  [[clang::no_destroy]] static OpenDevices<unsigned, Device> devices;
  const std::scoped_lock lock(devices.mutex);
  std::shared_ptr<Device> device = devices.byKey[threads].lock();
  if (!device) devices.byKey[threads] = device = std::make_shared<CpuDevice>(threads);
  return device;
}

}  // namespace ingot::runtime

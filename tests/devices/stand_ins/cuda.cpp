// A stand-in for libcuda, and with STAND_IN_HIP for libamdhip64. It is as unkind as the vendors'
// documentation allows:
//
//   - A stream's work runs only when something waits for it.
//   - A copy from the host reads its source only then. Until then the target of a copy to the host
//     holds garbage.
//   - New memory holds garbage, and none may be freed while work that uses it waits.
//   - On CUDA every call needs the context to be current. An error on the device is sticky.
//
// INGOT_STAND_IN_CAPABILITY sets the compute capability (80), INGOT_STAND_IN_DRIVER the driver's
// version (13000), and INGOT_STAND_IN_ARCHITECTURE AMD's (gfx942).
#include <algorithm>
#include <array>
#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "runtime/drivers/cuda/api.h"
#include "tests/devices/stand_ins/compiled_source.h"
#include "tests/devices/stand_ins/controls.h"
#include "tests/devices/stand_ins/memory.h"
#include "tests/devices/stand_ins/workgroup.h"

constinit ingot::stand_in::Controls standInControls;

namespace ingot::stand_in {
namespace {

using runtime::gpu::cuda::Address;
using runtime::gpu::cuda::Handle;
using runtime::gpu::cuda::Result;

enum : uint16_t {
  Success = 0,
  InvalidValue = 1,
  OutOfMemory = 2,
  NotInitialized = 3,
  InvalidDevice = 101,
  InvalidImage = 200,
  InvalidContext = 201,
  NotFound = 500,
  LaunchFailed = 719,
  CaptureUnsupported = 900
};

#ifdef STAND_IN_HIP
constexpr bool kIsHip = true;
#else
constexpr bool kIsHip = false;
#endif
constexpr size_t kTotalMemory = size_t{2} << 30;

struct Counted {
  Counted() { ++standInControls.live; }
  Counted(const Counted&) = delete;
  ~Counted() { --standInControls.live; }
};

struct Function {
  std::shared_ptr<CompiledSource> code;
  KernelEntry* entry;
  int (*parameter)(int index);
  int maxThreads;
  unsigned maxDynamicBytes = 48 << 10;
};

struct Module : Counted {
  std::shared_ptr<CompiledSource> code;
  std::map<std::string, Function> functions;
};

struct Work {
  std::function<void()> run;
  /// The memory and code that it needs, and does not own.
  std::vector<std::weak_ptr<void>> needs;
  /// Of a copy to the host.
  std::span<std::byte> hostTarget;
  bool isKernel = false;
};

struct Graph : Counted {
  std::vector<Work> work;
};

struct Queue {
  /// Runs its work until so much has run in all.
  void runUpTo(size_t count) {
    while (done < count) {
      const Work work = std::move(waiting.front());
      waiting.pop_front();
      ++done;
      for (const std::weak_ptr<void>& need : work.needs)
        require(!need.expired(), "memory and modules outlive the work that uses them");
      work.run();
    }
  }

  std::deque<Work> waiting;
  size_t done = 0;
};

struct Stream : Counted {
  std::shared_ptr<Queue> queue = std::make_shared<Queue>();
  Graph* capturing = nullptr;

  Result add(Work work) {
    if (capturing) return capturing->work.push_back(std::move(work)), Success;
    fillWithGarbage(work.hostTarget);
    queue->waiting.push_back(std::move(work));
    return Success;
  }
};

/// A place in a stream.
struct Event : Counted {
  std::shared_ptr<Queue> queue = std::make_shared<Queue>();
  size_t count = 0;
};

/// The handles 0 and 1 are the default stream, on which a test can play another library.
Stream& streamOf(void* handle) {
  static Stream& usual = *(--standInControls.live, new Stream);
  return reinterpret_cast<uintptr_t>(handle) <= 1 ? usual : *static_cast<Stream*>(handle);
}

/// By their first address.
using Allocations = std::map<Address, std::shared_ptr<Memory>>;

struct Context {
  std::mutex mutex;
  bool initialized = false;
  int references = 0;
  Result stickyError = Success;
  Allocations deviceMemory, hostMemory;
};
/// Never destroyed, so that a program may free things as it exits.
Context& context = *new Context;
thread_local int timesPushed = 0;

/// Runs a call that needs the context. One that only releases something works after an error too.
Result inContext(const std::function<Result()>& call, bool releases = false) {
  const std::scoped_lock lock(context.mutex);
  const bool isCurrent = kIsHip || (timesPushed > 0 && context.references > 0);
  if (releases) require(isCurrent, "the context is current when something is released");
  if (!isCurrent) return InvalidContext;
  return context.stickyError && !releases ? context.stickyError : call();
}

template <typename Type>
Result destroy(void* object) {
  return inContext([&] { return delete static_cast<Type*>(object), Success; }, true);
}

Result onDevice(int device, const std::function<Result()>& call) {
  const std::scoped_lock lock(context.mutex);
  if (!context.initialized) return NotInitialized;
  return device == 0 ? call() : InvalidDevice;
}

template <typename Type>
Result give(Type* place, std::type_identity_t<Type> value) {
  *place = value;
  return Success;
}

template <typename Pointer>
Result allocate(Allocations& all, Pointer* pointer, size_t size) {
  return inContext([&]() -> Result {
    if (size == 0) return InvalidValue;
    if (standInControls.full || size > kTotalMemory) return OutOfMemory;
    const auto memory = std::make_shared<Memory>(size);
    ++standInControls.live;
    all[reinterpret_cast<Address>(memory->bytes().data())] = memory;
    return give(pointer, reinterpret_cast<Pointer>(memory->bytes().data()));
  });
}

Result release(Allocations& all, Address address) {
  return inContext(
      [&] {
        require(all.erase(address) == 1, "what is freed was allocated");
        --standInControls.live;
        return Success;
      },
      true);
}

/// The allocation that has all these bytes, or null.
std::shared_ptr<Memory> holder(const Allocations& all, Address address, size_t size) {
  auto found = all.upper_bound(address);
  if (found == all.begin()) return nullptr;
  --found;
  return address + size <= found->first + found->second->bytes().size() ? found->second : nullptr;
}

Result copy(const Allocations& targets, Address to, const Allocations& sources, Address from,
            size_t size, void* stream) {
  return inContext([&]() -> Result {
    const auto target = holder(targets, to, size);
    const auto source = holder(sources, from, size);
    if (!target || !source) return InvalidValue;
    auto* destination = reinterpret_cast<std::byte*>(to);
    return streamOf(stream).add(
        {[=] { std::memcpy(destination, reinterpret_cast<void*>(from), size); },
         {target, source},
         {destination, &targets == &context.hostMemory ? size : 0}});
  });
}

/// A launch copies its parameters at once.
std::optional<Work> launchOf(const Function& function, void** parameters,
                             std::array<unsigned, 3> grid, unsigned threads, unsigned sharedBytes) {
  Work work = {.needs = {function.code}, .isKernel = true};
  std::vector<std::vector<std::byte>> values;
  size_t total = 0;
  while (const int size = function.parameter(values.size())) {
    const auto* value = static_cast<const std::byte*>(parameters[values.size()]);
    total += values.emplace_back(value, value + std::abs(size)).size();
    const Address pointer = size < 0 ? *reinterpret_cast<const Address*>(value) : 0;
    if (pointer == 0) continue;
    work.needs.emplace_back(holder(context.deviceMemory, pointer, 1));
    require(!work.needs.back().expired(), "a kernel's pointers are to device memory");
  }
  if (total > 4096) return {};
  work.run = [=, entry = function.entry, thread = &function.code->thread()]() mutable {
    std::vector<void*> pointers;
    for (std::vector<std::byte>& value : values) pointers.push_back(value.data());
    const ::stand_in::Thread before = *thread;
    std::optional<Memory> dynamic;
    if (sharedBytes > 0) {
      thread->sharedBegin = reinterpret_cast<char*>(dynamic.emplace(sharedBytes).bytes().data());
      thread->sharedEnd = thread->sharedBegin + sharedBytes;
    }
    runGrid(entry, pointers.data(), *thread, grid, threads);
    *thread = before;
  };
  return work;
}

std::string setting(const char* variable, const char* otherwise) {
  const char* chosen = std::getenv(variable);
  return chosen ? chosen : otherwise;
}

int capability() { return std::stoi(setting("INGOT_STAND_IN_CAPABILITY", "80")); }
/// That of sm_86, which has the least, and that of sm_90.
int mostSharedBytes() { return capability() == 90 ? 227 << 10 : 99 << 10; }

}  // namespace

#define CUDA_FUNCTION STAND_IN_EXPORT Result

// ---- The device and its context

CUDA_FUNCTION cuInit(unsigned flags) {
  const std::scoped_lock lock(context.mutex);
  if (kIsHip && standInControls.live == 0) context.stickyError = Success;
  return flags == 0 ? give(&context.initialized, true) : InvalidValue;
}

CUDA_FUNCTION cuGetErrorString(Result error, const char** text) {
  return give(text, error == LaunchFailed ? "unspecified launch failure" : "invalid call");
}

CUDA_FUNCTION cuDriverGetVersion(int* version) {
  return give(version, std::stoi(setting("INGOT_STAND_IN_DRIVER", "13000")));
}

CUDA_FUNCTION cuDeviceGetCount(int* count) {
  return onDevice(0, [&] { return give(count, 1); });
}

CUDA_FUNCTION cuDeviceGet(int* device, int ordinal) {
  return onDevice(ordinal, [&] { return give(device, 0); });
}

CUDA_FUNCTION cuDeviceGetName(char* name, int room, int device) {
  return onDevice(device, [&] { return std::snprintf(name, room, "Stand-in for tests"), Success; });
}

CUDA_FUNCTION cuDeviceGetAttribute(int* value, int attribute, int device) {
  const std::map<int, int> values = {
      {1, 1024}, {75, capability() / 10}, {76, capability() % 10}, {97, mostSharedBytes()}};
  return onDevice(device, [&] {
    return values.contains(attribute) ? give(value, values.at(attribute)) : InvalidValue;
  });
}

CUDA_FUNCTION cuDeviceTotalMem_v2(size_t* bytes, int device) {
  return onDevice(device, [&] { return give(bytes, kTotalMemory); });
}

CUDA_FUNCTION cuDevicePrimaryCtxRetain(void** handle, int device) {
  return onDevice(device, [&] { return ++context.references, give(handle, &context); });
}

CUDA_FUNCTION cuDevicePrimaryCtxRelease_v2(int device) {
  return onDevice(device, [&] {
    require(context.references > 0, "a context is released as often as it was retained");
    if (--context.references == 0) context.stickyError = Success;
    return Success;
  });
}

CUDA_FUNCTION cuCtxPushCurrent_v2(void* handle) {
  if (handle != &context) return InvalidContext;
  ++timesPushed;
  ++standInControls.live;
  return Success;
}

CUDA_FUNCTION cuCtxPopCurrent_v2(void** handle) {
  if (timesPushed == 0) return InvalidContext;
  --timesPushed;
  --standInControls.live;
  return give(handle, &context);
}

// ---- Memory. Copies take only pinned host memory, with which they are truly asynchronous.

CUDA_FUNCTION cuMemAlloc_v2(Address* address, size_t size) {
  return allocate(context.deviceMemory, address, size);
}
CUDA_FUNCTION cuMemFree_v2(Address address) { return release(context.deviceMemory, address); }

CUDA_FUNCTION cuMemHostAlloc(void** pointer, size_t size, unsigned) {
  return allocate(context.hostMemory, pointer, size);
}
CUDA_FUNCTION cuMemFreeHost(void* pointer) {
  return release(context.hostMemory, reinterpret_cast<Address>(pointer));
}

CUDA_FUNCTION cuMemcpyHtoDAsync_v2(Address to, const void* from, size_t size, void* stream) {
  return copy(context.deviceMemory, to, context.hostMemory, reinterpret_cast<Address>(from), size,
              stream);
}
CUDA_FUNCTION cuMemcpyDtoHAsync_v2(void* to, Address from, size_t size, void* stream) {
  return copy(context.hostMemory, reinterpret_cast<Address>(to), context.deviceMemory, from, size,
              stream);
}
CUDA_FUNCTION cuMemcpyDtoDAsync_v2(Address to, Address from, size_t size, void* stream) {
  return copy(context.deviceMemory, to, context.deviceMemory, from, size, stream);
}

// ---- Kernels

CUDA_FUNCTION cuModuleLoadData(void** handle, const void* image) {
  return inContext([&]() -> Result {
    std::string log;
    auto module = std::make_unique<Module>();
    module->code = CompiledSource::compile(static_cast<const char*>(image), log);
    if (module->code) return give(handle, module.release());
    std::fputs(log.substr(0, log.find('\n') + 1).c_str(), stderr);
    return InvalidImage;
  });
}

CUDA_FUNCTION cuModuleUnload(void* module) { return destroy<Module>(module); }

CUDA_FUNCTION cuModuleGetFunction(void** function, void* handle, const char* name) {
  return inContext([&]() -> Result {
    Module& module = *static_cast<Module*>(handle);
    const std::string suffix = name;
    auto* entry = module.code->find<KernelEntry>("run_" + suffix);
    if (!entry) return NotFound;
    module.functions[name] = {module.code, entry,
                              module.code->find<int(int)>("parameterOf_" + suffix),
                              *module.code->find<int>("threadsOf_" + suffix)};
    return give(function, &module.functions[name]);
  });
}

CUDA_FUNCTION cuFuncGetAttribute(int* value, int attribute, void* function) {
  return inContext([&] {
    return attribute == 0 ? give(value, static_cast<Function*>(function)->maxThreads)
                          : InvalidValue;
  });
}

CUDA_FUNCTION cuFuncSetAttribute(void* function, int attribute, int value) {
  return inContext([&] {
    return attribute == 8 && value <= mostSharedBytes()
               ? give(&static_cast<Function*>(function)->maxDynamicBytes, value)
               : InvalidValue;
  });
}

CUDA_FUNCTION cuLaunchKernel(void* handle, unsigned width, unsigned height, unsigned depth,
                             unsigned threads, unsigned threadsY, unsigned threadsZ,
                             unsigned sharedBytes, void* stream, void** parameters, void** extra) {
  return inContext([&]() -> Result {
    const Function& function = *static_cast<Function*>(handle);
    require(threadsY == 1 && threadsZ == 1 && !extra && stream,
            "a launch has threads along x, and a stream");
    if (width == 0 || height == 0 || depth == 0 || width > INT32_MAX || height > 65535 ||
        depth > 65535 || threads == 0 || threads > function.maxThreads ||
        sharedBytes > function.maxDynamicBytes)
      return InvalidValue;
    std::optional<Work> work =
        launchOf(function, parameters, {width, height, depth}, threads, sharedBytes);
    return work ? streamOf(stream).add(std::move(*work)) : InvalidValue;
  });
}

// ---- Streams and graphs

CUDA_FUNCTION cuStreamCreate(void** stream, unsigned) {
  return inContext([&] { return give(stream, new Stream); });
}
CUDA_FUNCTION cuStreamDestroy_v2(void* stream) { return destroy<Stream>(stream); }

CUDA_FUNCTION cuEventCreate(void** event, unsigned) {
  return inContext([&] { return give(event, new Event); });
}
CUDA_FUNCTION cuEventDestroy_v2(void* event) { return destroy<Event>(event); }

CUDA_FUNCTION cuEventRecord(void* handle, void* stream) {
  return inContext([&]() -> Result {
    if (streamOf(stream).capturing) return CaptureUnsupported;
    Event& event = *static_cast<Event*>(handle);
    event.queue = streamOf(stream).queue;
    return give(&event.count, event.queue->done + event.queue->waiting.size());
  });
}

CUDA_FUNCTION cuStreamWaitEvent(void* stream, void* handle, unsigned) {
  return inContext([&] {
    const Event& event = *static_cast<Event*>(handle);
    return streamOf(stream).add(
        {[queue = event.queue, count = event.count] { queue->runUpTo(count); }});
  });
}

CUDA_FUNCTION cuEventSynchronize(void* handle) {
  const Event& event = *static_cast<Event*>(handle);
  auto hasKernels = [&] {
    const std::scoped_lock lock(context.mutex);
    return std::ranges::any_of(event.queue->waiting, &Work::isKernel);
  };
  if (standInControls.stalled && hasKernels()) {
    ++standInControls.waiting;
    while (standInControls.stalled) std::this_thread::yield();
    --standInControls.waiting;
  }
  return inContext([&]() -> Result {
    if (standInControls.lost) return context.stickyError = LaunchFailed;
    event.queue->runUpTo(event.count);
    return Success;
  });
}

CUDA_FUNCTION cuStreamBeginCapture_v2(void* handle, int) {
  Stream& stream = *static_cast<Stream*>(handle);
  return inContext(
      [&] { return stream.capturing ? InvalidValue : give(&stream.capturing, new Graph); });
}

CUDA_FUNCTION cuStreamEndCapture(void* handle, void** graph) {
  Stream& stream = *static_cast<Stream*>(handle);
  return inContext([&]() -> Result {
    if (!stream.capturing) return InvalidValue;
    *graph = stream.capturing;
    return give(&stream.capturing, nullptr);
  });
}

CUDA_FUNCTION cuGraphInstantiateWithFlags(void** executable, void* graph, unsigned long long) {
  return inContext([&]() -> Result {
    if (standInControls.full) return OutOfMemory;
    return give(executable, new Graph{{}, static_cast<Graph*>(graph)->work});
  });
}

CUDA_FUNCTION cuGraphLaunch(void* executable, void* stream) {
  return inContext([&] {
    ++standInControls.replays;
    for (const Work& work : static_cast<Graph*>(executable)->work) streamOf(stream).add(work);
    return Success;
  });
}

CUDA_FUNCTION cuGraphExecDestroy(void* executable) { return destroy<Graph>(executable); }
CUDA_FUNCTION cuGraphDestroy(void* graph) { return destroy<Graph>(graph); }

#ifdef STAND_IN_HIP

#define STAND_IN_ALIAS(name, hip, ...) CUDA_FUNCTION hip(__VA_ARGS__) __attribute__((alias(#name)));
INGOT_SHARED_FUNCTIONS(STAND_IN_ALIAS)

CUDA_FUNCTION hipGetDevice(int* device) { return give(device, 0); }
CUDA_FUNCTION hipSetDevice(int device) { return device == 0 ? Success : InvalidDevice; }

CUDA_FUNCTION hipGetDevicePropertiesR0600(void* properties, int device) {
  constexpr size_t kSize = 1472, kArchitecture = 1160;
  char* bytes = static_cast<char*>(std::memset(properties, 0, kSize));
  setting("INGOT_STAND_IN_ARCHITECTURE", "gfx942").copy(bytes + kArchitecture, 255);
  return onDevice(device, [] { return Success; });
}

#endif

}  // namespace ingot::stand_in

// What each GPU API supplies: memory, kernels and one queue. gpu_device.h does the rest.
#pragma once

#include <functional>

#include "format/gpu_abi.h"
#include "runtime/driver.h"

namespace ingot::runtime::gpu {

struct Properties {
  std::string_view target;
  /// For people: the device, and the version of its API.
  std::string description;
  /// Those of format/gpu_abi.h.
  std::vector<std::string> features;
  size_t maxBufferBytes = 0;
  size_t maxBindingBytes = format::gpu::kMaxBindingBytes;
  /// The status word counts as one.
  size_t maxStorageBuffers = 0;
  size_t maxWorkgroupSize = 0;
  size_t maxWorkgroupBytes = 0;
  /// Whether it may be lavapipe, which ends a thread's loops after 65535 trips.
  bool mayCutLoops = false;
  /// See Device::hasAddresses.
  bool hasAddresses = false;
};

/// One of the storage buffers that a kernel declares.
struct Declaration {
  uint32_t argument;
  bool writable;
};

/// The status word, if the kernel has errors, and then its bindings.
std::vector<Declaration> declarationsOf(const format::KernelT& kernel);

/// Bytes of a buffer. The offset is aligned, and the length is padded and so never zero.
struct Argument : Declaration {
  void* buffer;
  size_t offset;
  size_t length;
};

struct Step {
  Command::Kind kind = Command::Kind::Dispatch;
  /// It conflicts with a step since the last barrier.
  bool barrier = false;
  uint32_t kernel = 0;
  format::gpu::Grid grid = {};
  /// Bytes of the batch's parameters. The offset is aligned as that of a binding is.
  size_t parameterOffset = 0;
  size_t parameterBytes = 0;
  /// As declarationsOf lists them. A copy has its source and its destination.
  std::vector<Argument> arguments;
};

/// A command list that has been checked and put in a GPU's terms.
struct Batch {
  std::vector<Step> steps;
  std::vector<std::byte> parameters;
};

/// A batch in the API's own objects. It does not outlive its kernels or its buffers.
class Recording {
 public:
  virtual ~Recording() = default;
  /// Queues the steps, with those parameters, or if they are empty with the last ones. The
  /// backend's `wait` comes before the next `submit`.
  virtual void submit(std::span<const std::byte> parameters) = 0;
};

/// The kernels of one variant.
class Kernels {
 public:
  virtual ~Kernels() = default;
  virtual std::unique_ptr<Recording> record(Batch batch) = 0;
};

/// One thread uses a backend and its objects at a time, but see whileUnlocked. Reads and recordings
/// see all earlier writes, and no buffer is read or written while a recording that uses it runs.
/// Once one of the three or `wait` has failed, the device counts as lost, and
/// is only asked to free things.
class Backend {
 public:
  virtual ~Backend() = default;

  const Properties& properties() const { return properties_; }

  /// The size is a padded length within the limit. Null if there is no room.
  virtual void* allocate(size_t size) = 0;
  /// No queued work uses it.
  virtual void free(void* buffer) noexcept = 0;

  /// From the buffer's start. May change the padding after the bytes, and may return before they
  /// arrive, once it has no more use for `source`.
  virtual void write(void* buffer, std::span<const std::byte> source) = 0;
  /// Waits for all writes too. The offset is a multiple of 4, and the range is not empty.
  virtual void read(void* buffer, size_t offset, std::span<std::byte> destination) = 0;
  /// Returns when all queued work is over.
  virtual void wait() = 0;

  /// See Device::follow.
  virtual void follow(void* stream) {}

  /// The variant fits the properties, and outlives the result.
  virtual std::unique_ptr<Kernels> load(const format::VariantT& variant) = 0;

 protected:
  Properties properties_;
};

/// Lets other threads use the backend while this one waits. For `write`, `read`, `wait` and `load`.
void whileUnlocked(const std::function<void()>& wait);

bool needs(const format::VariantT& variant, std::string_view feature);

inline std::string_view shaderText(const format::ShaderT& shader) {
  return {reinterpret_cast<const char*>(shader.code.data()), shader.code.size()};
}

/// Throws UnfitVariant. `need` completes "the module needs".
[[noreturn]] void failUnfit(std::string_view need, const Properties& device);
/// For a shader that the device's compiler refuses. Only the start of the log is shown.
[[noreturn]] void failToCompile(std::string_view compiler, std::string_view log);

}  // namespace ingot::runtime::gpu

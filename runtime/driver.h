// The one interface between the runtime and a kind of device. Failures throw Error.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "format/error.h"
#include "format/module_generated.h"

namespace ingot::runtime {

struct Buffer {
  /// The driver's own. For a device that shares the host's memory, the address of the first byte.
  void* handle = nullptr;
  size_t size = 0;
};

struct BufferRange {
  void* handle;
  size_t offset;
  size_t length;
  format::Access access;

  bool operator==(const BufferRange&) const = default;
};

/// The kernels of one variant, ready to run on the device that loaded them.
class Code {
 public:
  virtual ~Code() = default;
};

/// The device lacks something that a variant needs. The module may have another that fits.
class UnfitVariant : public Error {
 public:
  using Error::Error;
};

struct Command {
  enum class Kind : uint8_t {
    Dispatch,
    /// From the first binding to the second, which has the same length and does not overlap it.
    /// On a GPU they are aligned as bindings are, and the second one's padding is written too.
    Copy
  };
  Kind kind = Kind::Dispatch;
  /// All earlier commands must finish first.
  bool barrier = false;
  uint32_t kernel = 0;
  /// Where its own start in the list's bindings and scalars.
  size_t firstBinding = 0;
  size_t firstScalar = 0;
  int64_t tasks = 0;
  /// Bytes for each thread.
  size_t scratch = 0;
  /// A rough measure of its time: its arithmetic operations and the bytes that it touches.
  double work = 0;

  bool operator==(const Command&) const = default;
};

/// Plain data, which keeps its capacity when cleared. Its ranges lie within their buffers.
struct CommandList {
  const Code* code = nullptr;
  std::vector<Command> commands;
  std::vector<BufferRange> bindings;
  std::vector<int64_t> scalars;

  bool operator==(const CommandList&) const = default;

  void clear() {
    commands.clear();
    bindings.clear();
    scalars.clear();
  }
};

/// Any number of threads may use a device at once.
class Device {
 public:
  virtual ~Device() = default;

  /// The target of the variants that it runs.
  virtual std::string_view target() const = 0;
  virtual std::string description() const = 0;
  /// If so, any host memory is a buffer, and any buffer is host memory.
  virtual bool sharesHostMemory() const = 0;

  /// The contents are undefined. The size may be zero.
  virtual Buffer allocate(size_t size) = 0;
  virtual void free(Buffer buffer) noexcept = 0;
  /// No unfinished command may use the buffer of these two. A write fills it from its start, and
  /// leaves the rest undefined.
  virtual void write(Buffer buffer, std::span<const std::byte> source) = 0;
  virtual void read(Buffer buffer, size_t offset, std::span<std::byte> destination) = 0;

  /// Whether the handle of a buffer is its address on a GPU, which other libraries can use.
  virtual bool hasAddresses() const { return false; }
  /// For such a device: all later work waits for what is now queued on a stream of its API.
  virtual void follow(void* stream) {}

  /// The variant must outlive the result. Throws UnfitVariant if it cannot run here.
  virtual std::unique_ptr<Code> load(const format::VariantT& variant) = 0;

  /// Returns when the commands are over. A driver may lend them the calling thread, and may end
  /// them early for that thread's Interrupt.
  virtual void run(const CommandList& commands) = 0;
};

struct Driver {
  std::string_view name;
  /// `index` picks among several devices, of which the best is 0. `threads` limits the CPU threads
  /// that work on a command list; zero means all usable cores.
  std::shared_ptr<Device> (*open)(unsigned index, unsigned threads);
};

/// All of them. One that was left out of this build fails to open, and says so.
std::span<const Driver> drivers();
/// The name is a driver's, such as `cuda`, and may have an index, as in `cuda:1`.
std::shared_ptr<Device> openDevice(std::string_view name, unsigned threads);

}  // namespace ingot::runtime

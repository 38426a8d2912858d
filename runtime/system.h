// Everything that the runtime asks of the operating system and the processor.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "format/bytes.h"

namespace ingot::runtime {

// ---- Files and memory

inline constexpr size_t kHugePage = size_t{2} << 20;

struct FileStatus {
  bool isRegular = false, isFolder = false;
  /// The same under any name or link.
  std::pair<uint64_t, uint64_t> identity;
  int64_t size = 0;
  /// When it was last written, in the system's own units.
  std::pair<int64_t, int64_t> written;
};
/// Nothing if there is no such file.
std::optional<FileStatus> statusOf(int descriptor);
std::optional<FileStatus> statusOf(const std::filesystem::path& path);

/// A file that is held open, so that it may be replaced or removed meanwhile. Anything but a
/// regular file, such as a pipe, is read to its end, up to 2 GiB.
class OpenFile {
 public:
  explicit OpenFile(const std::filesystem::path& path);

  /// Writing to the file changes these bytes, and shortening it makes reading them a crash.
  const Bytes& mapping() const { return mapping_; }
  /// A part of the mapping in memory of its own. Fails if the file was written since it was opened.
  Bytes copy(const Bytes& part) const;

 private:
  FileStatus currentStatus() const;

  std::string name_;
  std::shared_ptr<const int> descriptor_;
  FileStatus status_;
  Bytes mapping_;
  bool isMapped_ = false;
};

/// For a file that is used briefly. See OpenFile::mapping.
Bytes mapFile(const std::filesystem::path& path);
/// For a file that a loaded model depends on. Nothing that happens to it later reaches the bytes.
Bytes readFile(const std::filesystem::path& path);
Bytes readStandardInput();

/// The size to ask for where speed matters more than a partly used huge page.
size_t roundToHugePages(size_t size);
/// Memory aligned to kBufferAlignment, in as many huge pages as it fills. Throws Error if it would
/// exceed what the machine, the process's cgroup or its resource limits have left.
std::byte* allocateMemory(size_t size);
void freeMemory(std::byte* memory, size_t size) noexcept;

/// Owns memory from allocateMemory, whose contents start undefined.
class Memory {
 public:
  Memory() = default;
  explicit Memory(size_t size) : data_(allocateMemory(size), Free{size}) {}

  std::byte* data() const { return data_.get(); }
  size_t size() const { return data_ ? data_.get_deleter().size : 0; }
  /// Ends the writing.
  Bytes freeze() &&;

 private:
  struct Free {
    size_t size;
    void operator()(std::byte* memory) const { freeMemory(memory, size); }
  };
  std::unique_ptr<std::byte, Free> data_;
};

/// One copy of all the pieces, aligned to kBufferAlignment.
Bytes join(std::span<const Bytes> pieces);

/// A page-aligned, read-only and executable copy of `code`.
Bytes mapExecutable(std::span<const uint8_t> code);

// ---- Limits

/// The physical cores in this thread's affinity mask, capped by the cgroup's CPU quota.
unsigned usableCores();

/// Linux only. The CPU quota, in whole cores, of the process that `membership` (/proc/self/cgroup)
/// describes, with the cgroup file systems mounted at `root`. Zero if there is none.
unsigned cgroupCoreLimit(const std::filesystem::path& membership,
                         const std::filesystem::path& root);

/// Linux only, and with the same arguments. The bytes that the process's cgroups have left,
/// counting cached files as free. SIZE_MAX if there is no limit.
size_t cgroupMemoryLeft(const std::filesystem::path& membership, const std::filesystem::path& root);

// ---- Waiting

/// Sleeps while `word` holds `value`, or until the timeout. May return early.
void sleepWhile(const std::atomic<uint32_t>& word, uint32_t value,
                std::optional<std::chrono::milliseconds> timeout = {});
void wakeAll(std::atomic<uint32_t>& word);
/// Tells the core that this thread is in a spin loop.
void spinPause();

/// Linux may wake a thread on its waker's core while others are idle, and leave both there for many
/// milliseconds. These give the number of this thread's core, and move the thread off a core
/// without changing where it may run later. Elsewhere they give -1 and do nothing.
int currentCore();
void leaveCore(int core);

// ---- The processor

/// As LLVM names it, such as `x86_64`. Windows has its own calling convention: `x86_64-windows`.
std::string_view cpuArchitecture();

/// Whether both the processor and the operating system support one of format/cpu_abi.h's features.
/// The variable INGOT_CPU_FEATURES corrects that with changes such as `+v,-avx512f`.
bool cpuHasFeature(std::string_view llvmName);

/// While it lives, this thread keeps denormals, rounds to nearest and traps nothing, whatever the
/// embedding program has chosen.
class DefaultFloatMode {
 public:
  DefaultFloatMode();
  ~DefaultFloatMode();
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  DefaultFloatMode& operator=(const DefaultFloatMode&) = delete;

 private:
  uint64_t saved_;
};

}  // namespace ingot::runtime

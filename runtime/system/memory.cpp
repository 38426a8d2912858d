// Memory for tensors. Linux grants more than it has and kills the process that then touches it, so
// a request is first held against what is left.
#include <algorithm>
#include <map>

#include "format/file_header.h"
#include "runtime/fork.h"
#include "runtime/system/host.h"

namespace ingot::runtime {
namespace {

/// From this size on, memory is mapped by itself. WebAssembly gains nothing by that.
constexpr size_t kLargeAllocation = sizeof(size_t) < 8 ? SIZE_MAX / 2 : kHugePage / 4;
/// Left for the rest of the process: its stacks, small objects, and the handling of the error.
constexpr size_t kReservedBytes = 8 << 20;
/// Asking the system what is left takes about 0.1 ms, so it is done once for this many bytes.
constexpr size_t kBytesPerQuery = 16 << 20;
/// Each page takes an entry in a page table.
constexpr size_t kBytesPerTableByte = 512;

size_t roundUp(size_t size, size_t step) { return (size + step - 1) / step * step; }

class MemoryBudget {
 public:
  /// Throws unless there is room for `size` more bytes. `allocate` gives them, or null.
  std::byte* grant(size_t size, auto allocate) {
    const std::scoped_lock lock(mutex_);
    if (size > credit_) credit_ = size + std::min(roomBeyond(size), kBytesPerQuery);
    std::byte* memory = allocate();
    if (!memory) fail("out of memory: cannot allocate {} bytes", size);
    credit_ -= size;
    if (size >= kLargeAllocation) {
      promised_.emplace(memory, size);
      promisedBytes_ += size;
    }
    return memory;
  }

  void forget(std::byte* mapping) noexcept {
    const std::scoped_lock lock(mutex_);
    if (const auto entry = promised_.extract(mapping)) promisedBytes_ -= entry.mapped();
  }

 private:
  size_t roomBeyond(size_t size) {
    const auto roomWithout = [](size_t promised) {
      const size_t available = availableMemory();
      return available -
             std::min(available, kReservedBytes + available / kBytesPerTableByte + promised);
    };
    size_t room = roomWithout(promisedBytes_);
    if (room < size || room - size < kBytesPerQuery) room = roomWithout(untouchedBytes());
    if (room < size)
      fail("out of memory: {} more bytes are needed, and this process has room for {}", size, room);
    return room - size;
  }

  /// A call allocates before its kernels run, and the system counts a page only once it is written.
  size_t untouchedBytes() {
    size_t total = 0;
    std::erase_if(promised_, [&](const auto& mapping) {
      const size_t untouched = absentBytes(mapping.first, mapping.second);
      total += untouched;
      if (untouched == 0) promisedBytes_ -= mapping.second;
      return untouched == 0;
    });
    return total;
  }

  size_t credit_ = kBytesPerQuery / 4;
  /// The mappings that may have untouched pages, with their sizes.
  std::map<std::byte*, size_t> promised_;
  size_t promisedBytes_ = 0;
  ForkSafeMutex mutex_;
};

MemoryBudget& memoryBudget() {
  [[clang::no_destroy]] static MemoryBudget budget;
  return budget;
}

/// Its pages are touched at once, so that the system counts them.
std::byte* allocateSmall(size_t size) {
  std::byte* memory = allocateAligned(roundUp(std::max<size_t>(size, 1), format::kBufferAlignment));
  if (memory)
    for (size_t i = 0, step = pageSize(); i < size; i += step) memory[i] = {};
  return memory;
}

}  // namespace

size_t roundToHugePages(size_t size) {
  return size < kLargeAllocation || size >= SIZE_MAX / 2 ? size : roundUp(size, kHugePage);
}

std::byte* allocateMemory(size_t size) {
  return memoryBudget().grant(size, [&] {
    return size < kLargeAllocation ? allocateSmall(size) : mapPages(roundUp(size, pageSize()));
  });
}

void freeMemory(std::byte* memory, size_t size) noexcept {
  if (size < kLargeAllocation) return freeAligned(memory);
  memoryBudget().forget(memory);
  unmapPages(memory, size);
}

Bytes Memory::freeze() && {
  auto owner = std::make_shared<const Memory>(std::move(*this));
  return {owner, owner->data(), owner->size()};
}

Bytes join(std::span<const Bytes> pieces) {
  size_t size = 0;
  for (const Bytes& piece : pieces) size += piece.size();
  Memory memory(size);
  std::byte* next = memory.data();
  for (const Bytes& piece : pieces) next = std::copy_n(piece.data(), piece.size(), next);
  return std::move(memory).freeze();
}

}  // namespace ingot::runtime

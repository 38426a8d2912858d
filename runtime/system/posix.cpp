// Files and memory, which are alike on all the systems that the runtime knows.
#include <algorithm>
#include <cstdlib>
#include <system_error>
#include <vector>

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "format/file_header.h"
#include "runtime/input_files.h"
#include "runtime/system/host.h"

namespace ingot::runtime {
namespace {

namespace fs = std::filesystem;

/// From this size on, memory is worth rounding up to whole huge pages. WebAssembly has none.
constexpr size_t kLargeAllocation = sizeof(size_t) < 8 ? SIZE_MAX / 2 : kHugePage / 4;
constexpr size_t kMaxStreamBytes = size_t{2} << 30;

size_t roundUp(size_t size, size_t step) { return (size + step - 1) / step * step; }

/// They take fewer page faults and address translations.
void preferHugePages([[maybe_unused]] void* address, [[maybe_unused]] size_t size) {
#ifdef MADV_HUGEPAGE
  madvise(address, size, MADV_HUGEPAGE);
#endif
}

Bytes readToEnd(int descriptor, const std::string& name) {
  // In blocks, so that nothing is copied until the stream is known to be within the limit.
  std::vector<Bytes> blocks;
  for (size_t total = 0;;) {
    Memory block(kHugePage);
    size_t filled = 0;
    while (filled < block.size()) {
      const ssize_t count = read(descriptor, block.data() + filled, block.size() - filled);
      if (count == 0) break;
      if (count < 0 && errno != EINTR) fail("cannot read {}: {}", name, lastError());
      filled += std::max<ssize_t>(count, 0);
    }
    if ((total += filled) > kMaxStreamBytes)
      fail("{} is a stream of more than 2 GiB; save it to a file first", name);
    blocks.push_back(std::move(block).freeze().slice(0, filled));
    if (filled < kHugePage) return join(blocks);
  }
}

}  // namespace

std::string lastError() { return std::generic_category().message(errno); }

Bytes ownMapping(void* address, size_t size) {
  return {std::shared_ptr<void>(address, [size](void* start) { munmap(start, size); }), address,
          size};
}

Bytes mapFile(const fs::path& path) {
  const std::string name = fmt::format("'{}'", path.string());
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) fail("cannot open {}: {}", name, lastError());
  const auto closeFile = [](const int* file) { close(*file); };
  const std::unique_ptr<const int, decltype(closeFile)> closer(&descriptor, closeFile);

  struct stat status{};
  if (fstat(descriptor, &status) != 0) fail("cannot read {}: {}", name, lastError());
  noteInputFile(descriptor, name);
  if (S_ISDIR(status.st_mode)) fail("{} is a folder, not a file", name);
  if (!S_ISREG(status.st_mode) || status.st_size == 0) return readToEnd(descriptor, name);
  void* address = mmap(nullptr, status.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (address == MAP_FAILED) return readToEnd(descriptor, name);
  preferHugePages(address, status.st_size);
  return ownMapping(address, status.st_size);
}

Bytes readStandardInput() {
  noteInputFile(STDIN_FILENO, "standard input");
  return readToEnd(STDIN_FILENO, "standard input");
}

std::byte* allocateMemory(size_t size) {
  if (size < kLargeAllocation) {
    void* memory = std::aligned_alloc(format::kBufferAlignment,
                                      roundUp(std::max<size_t>(size, 1), format::kBufferAlignment));
    if (!memory) fail("out of memory: cannot allocate {} bytes", size);
    return static_cast<std::byte*>(memory);
  }
  static const size_t kLimit = usableMemory();
  if (size > kLimit) fail("out of memory: {} bytes are needed, of {} in all", size, kLimit);

  // Only an aligned range gets huge pages, so map one more and trim both ends.
  const size_t length = roundUp(size, kHugePage);
  void* mapping =
      mmap(nullptr, length + kHugePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) fail("out of memory: cannot allocate {} bytes", size);
  const size_t lead = -reinterpret_cast<uintptr_t>(mapping) % kHugePage;
  std::byte* memory = static_cast<std::byte*>(mapping) + lead;
  if (lead != 0) munmap(mapping, lead);
  munmap(memory + length, kHugePage - lead);
  preferHugePages(memory, length);
  return memory;
}

void freeMemory(std::byte* memory, size_t size) noexcept {
  if (size < kLargeAllocation)
    std::free(memory);
  else
    munmap(memory, roundUp(size, kHugePage));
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

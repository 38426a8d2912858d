// Files and pages on Linux, macOS and Emscripten.
#include <cstdlib>
#include <system_error>

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "format/file_header.h"
#include "runtime/system/host.h"

namespace ingot::runtime {
namespace {

FileStatus describe(const struct stat& status) {
#ifdef __APPLE__
  const timespec written = status.st_mtimespec;
#else
  const timespec written = status.st_mtim;
#endif
  return {S_ISREG(status.st_mode),
          S_ISDIR(status.st_mode),
          {status.st_dev, status.st_ino},
          status.st_size,
          {written.tv_sec, written.tv_nsec}};
}

/// They take fewer page faults and address translations.
void preferHugePages([[maybe_unused]] void* address, [[maybe_unused]] size_t size) {
#ifdef MADV_HUGEPAGE
  madvise(address, size, MADV_HUGEPAGE);
#endif
}

}  // namespace

std::string lastError() { return std::generic_category().message(errno); }

std::optional<FileStatus> statusOf(int descriptor) {
  struct stat status{};
  return fstat(descriptor, &status) == 0 ? std::optional(describe(status)) : std::nullopt;
}

std::optional<FileStatus> statusOf(const std::filesystem::path& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 ? std::optional(describe(status)) : std::nullopt;
}

Bytes ownMapping(void* address, size_t size) {
  return {std::shared_ptr<void>(address, [size](void* start) { munmap(start, size); }), address,
          size};
}

int openForReading(const std::filesystem::path& path) {
  return open(path.c_str(), O_RDONLY | O_CLOEXEC);
}

Bytes mapForReading(int descriptor, size_t size) {
  void* address = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (address == MAP_FAILED) return {};
  preferHugePages(address, size);
  return ownMapping(address, size);
}

ptrdiff_t readSome(int descriptor, std::span<std::byte> room, std::optional<uint64_t> offset) {
  while (true) {
    const ssize_t count =
        offset ? pread(descriptor, room.data(), room.size(), static_cast<off_t>(*offset))
               : read(descriptor, room.data(), room.size());
    if (count >= 0 || errno != EINTR) return count;
  }
}

size_t pageSize() { return sysconf(_SC_PAGESIZE); }

std::byte* allocateAligned(size_t size) {
  return static_cast<std::byte*>(std::aligned_alloc(format::kBufferAlignment, size));
}

void freeAligned(std::byte* memory) noexcept { std::free(memory); }

/// Only an aligned range gets huge pages, so this maps one more and trims both ends.
std::byte* mapPages(size_t size) {
  void* mapping =
      mmap(nullptr, size + kHugePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return nullptr;
  const size_t lead = -reinterpret_cast<uintptr_t>(mapping) % kHugePage;
  std::byte* memory = static_cast<std::byte*>(mapping) + lead;
  if (lead != 0) munmap(mapping, lead);
  munmap(memory + size, kHugePage - lead);
  preferHugePages(memory, size);
  return memory;
}

void unmapPages(std::byte* memory, size_t size) noexcept { munmap(memory, size); }

}  // namespace ingot::runtime

// Files, which are alike on all the systems that the runtime knows.
#include <algorithm>
#include <system_error>
#include <vector>

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "runtime/input_files.h"
#include "runtime/system/host.h"

namespace ingot::runtime {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxStreamBytes = size_t{2} << 30;
/// macOS refuses to read 2 GiB at once.
constexpr size_t kMaxBytesPerRead = 1 << 30;

struct stat statusOf(int descriptor, const std::string& name) {
  struct stat status{};
  if (fstat(descriptor, &status) != 0) fail("cannot read {}: {}", name, lastError());
  return status;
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

OpenFile::OpenFile(const fs::path& path) : name_(fmt::format("'{}'", path.string())) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) fail("cannot open {}: {}", name_, lastError());
  descriptor_.reset(new int(descriptor), [](const int* file) {
    close(*file);
    delete file;
  });

  noteInputFile(descriptor, name_);
  const mode_t mode = statusOf(descriptor, name_).st_mode;
  if (S_ISDIR(mode)) fail("{} is a folder, not a file", name_);
  stamp_ = currentStamp();
  const size_t size = stamp_[0];
  void* address = S_ISREG(mode) && size > 0
                      ? mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0)
                      : MAP_FAILED;
  isMapped_ = address != MAP_FAILED;
  if (isMapped_) preferHugePages(address, size);
  mapping_ = isMapped_ ? ownMapping(address, size) : readToEnd(descriptor, name_);
}

OpenFile::Stamp OpenFile::currentStamp() const {
  const struct stat status = statusOf(*descriptor_, name_);
#ifdef __APPLE__
  const timespec written = status.st_mtimespec;
#else
  const timespec written = status.st_mtim;
#endif
  return {status.st_size, written.tv_sec, written.tv_nsec};
}

Bytes OpenFile::copy(const Bytes& part) const {
  if (!isMapped_ || part.size() == 0) return part;
  Memory memory(part.size());
  const ptrdiff_t offset = part.data() - mapping_.data();
  size_t done = 0;
  while (done < part.size()) {
    const ssize_t count = pread(*descriptor_, memory.data() + done,
                                std::min(part.size() - done, kMaxBytesPerRead), offset + done);
    if (count == 0) break;
    if (count < 0 && errno != EINTR) fail("cannot read {}: {}", name_, lastError());
    if (count > 0) done += count;
  }
  if (done < part.size() || currentStamp() != stamp_)
    fail("{} has been written to since it was opened; load it again", name_);
  return std::move(memory).freeze();
}

Bytes mapFile(const fs::path& path) { return OpenFile(path).mapping(); }

Bytes readFile(const fs::path& path) {
  const OpenFile file(path);
  return file.copy(file.mapping());
}

Bytes readStandardInput() {
  noteInputFile(STDIN_FILENO, "standard input");
  return readToEnd(STDIN_FILENO, "standard input");
}

}  // namespace ingot::runtime

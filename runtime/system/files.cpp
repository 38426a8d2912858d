// Reading whole files.
#include <algorithm>
#include <vector>

#include <unistd.h>

#include "runtime/input_files.h"
#include "runtime/system/host.h"

namespace ingot::runtime {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxStreamBytes = size_t{2} << 30;
/// macOS and Windows refuse to read much more at once.
constexpr size_t kMaxBytesPerRead = 1 << 30;

/// Gives how much of `room` the file has filled.
size_t fill(int descriptor, std::span<std::byte> room, std::optional<uint64_t> offset,
            const std::string& name) {
  size_t done = 0;
  while (done < room.size()) {
    const ptrdiff_t count =
        readSome(descriptor, room.subspan(done, std::min(room.size() - done, kMaxBytesPerRead)),
                 offset ? std::optional(*offset + done) : std::nullopt);
    if (count < 0) fail("cannot read {}: {}", name, lastError());
    if (count == 0) break;
    done += count;
  }
  return done;
}

Bytes readToEnd(int descriptor, const std::string& name) {
  // In blocks, so that nothing is copied until the stream is known to be within the limit.
  std::vector<Bytes> blocks;
  for (size_t total = 0;;) {
    Memory block(kHugePage);
    const size_t filled = fill(descriptor, {block.data(), block.size()}, {}, name);
    if ((total += filled) > kMaxStreamBytes)
      fail("{} is a stream of more than 2 GiB; save it to a file first", name);
    blocks.push_back(std::move(block).freeze().slice(0, filled));
    if (filled < kHugePage) return join(blocks);
  }
}

}  // namespace

OpenFile::OpenFile(const fs::path& path) : name_(fmt::format("'{}'", path.string())) {
  const int descriptor = openForReading(path);
  if (descriptor < 0) fail("cannot open {}: {}", name_, lastError());
  descriptor_.reset(new int(descriptor), [](const int* file) {
    close(*file);
    delete file;
  });

  noteInputFile(descriptor, name_);
  status_ = currentStatus();
  if (status_.isFolder) fail("{} is a folder, not a file", name_);
  if (status_.isRegular && status_.size > 0) mapping_ = mapForReading(descriptor, status_.size);
  isMapped_ = mapping_.size() > 0;
  if (!isMapped_) mapping_ = readToEnd(descriptor, name_);
}

FileStatus OpenFile::currentStatus() const {
  const std::optional<FileStatus> status = statusOf(*descriptor_);
  if (!status) fail("cannot read {}: {}", name_, lastError());
  return *status;
}

Bytes OpenFile::copy(const Bytes& part) const {
  if (!isMapped_ || part.size() == 0) return part;
  Memory memory(part.size());
  const size_t done =
      fill(*descriptor_, {memory.data(), part.size()}, part.data() - mapping_.data(), name_);
  const FileStatus now = currentStatus();
  if (done < part.size() || now.size != status_.size || now.written != status_.written)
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

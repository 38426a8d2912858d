#include "tools/appended_file.h"

#include <cstring>

#include <fcntl.h>
#include <unistd.h>

#include "runtime/system.h"
#include "tools/system.h"

namespace ingot::tools {

AppendedFile::AppendedFile(std::string path, std::string name)
    : path_(std::move(path)), name_(std::move(name)) {
  while (!openAndLock()) close(descriptor_);
}

AppendedFile::~AppendedFile() {
  rollBack();
  close(descriptor_);
}

bool AppendedFile::openAndLock() {
  isNew_ = !runtime::statusOf(path_);
  descriptor_ = open(path_.c_str(), O_WRONLY | O_CREAT | O_APPEND, kFileMode);
  const auto opened =
      descriptor_ >= 0 && lockFile(descriptor_) ? runtime::statusOf(descriptor_) : std::nullopt;
  if (!opened) fail("cannot write '{}': {}", name_, std::strerror(errno));
  oldSize_ = opened->size;
  const auto named = runtime::statusOf(path_);
  return named && named->identity == opened->identity;
}

void AppendedFile::append(const std::vector<Bytes>& pieces) {
  for (const Bytes& piece : pieces) {
    for (std::string_view left = piece.text(); !left.empty();) {
      const ssize_t written =
          write(descriptor_, left.data(), std::min<size_t>(left.size(), INT32_MAX));
      if (written < 0) fail("cannot write '{}': {}", name_, std::strerror(errno));
      left.remove_prefix(written);
    }
  }
}

void AppendedFile::rollBack() noexcept {
  if (isSettled_.exchange(true)) return;
  // Windows does not remove a file that is open.
  if (isNew_ && oldSize_ == 0 && unlink(path_.c_str()) == 0) return;
  [[maybe_unused]] const int status = ftruncate(descriptor_, oldSize_);
}

}  // namespace ingot::tools

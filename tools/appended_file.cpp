#include "tools/appended_file.h"

#include <cstring>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

namespace ingot::tools {

AppendedFile::AppendedFile(std::filesystem::path path, std::string name)
    : path_(std::move(path)), name_(std::move(name)) {
  while (!openAndLock()) close(descriptor_);
}

AppendedFile::~AppendedFile() {
  rollBack();
  close(descriptor_);
}

bool AppendedFile::openAndLock() {
  isNew_ = access(path_.c_str(), F_OK) != 0;
  descriptor_ = open(path_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, DEFFILEMODE);
  struct stat opened{};
  if (descriptor_ < 0 || lockf(descriptor_, F_LOCK, 0) != 0 || fstat(descriptor_, &opened) != 0)
    fail("cannot write '{}': {}", name_, std::strerror(errno));
  oldSize_ = opened.st_size;
  struct stat named{};
  return stat(path_.c_str(), &named) == 0 && named.st_ino == opened.st_ino;
}

void AppendedFile::append(const std::vector<Bytes>& pieces) {
  for (const Bytes& piece : pieces) {
    for (std::string_view left = piece.text(); !left.empty();) {
      const ssize_t written = write(descriptor_, left.data(), left.size());
      if (written < 0) fail("cannot write '{}': {}", name_, std::strerror(errno));
      left.remove_prefix(written);
    }
  }
}

void AppendedFile::rollBack() noexcept {
  if (isSettled_.exchange(true)) return;
  [[maybe_unused]] const int status =
      isNew_ && oldSize_ == 0 ? unlink(path_.c_str()) : ftruncate(descriptor_, oldSize_);
}

}  // namespace ingot::tools

#include "runtime/input_files.h"

#include <atomic>
#include <map>
#include <mutex>

#include <sys/stat.h>

#include "format/error.h"

namespace ingot::runtime {
namespace {

struct InputFiles {
  std::mutex mutex;
  /// For messages.
  std::map<std::pair<dev_t, ino_t>, std::string> names;
};

/// Never freed, since threads may read files while the process exits.
std::atomic<InputFiles*> inputFiles = nullptr;

void rememberInput(const struct stat& file, const std::string& name) {
  InputFiles* inputs = inputFiles;
  if (!inputs || !S_ISREG(file.st_mode)) return;
  const std::scoped_lock lock(inputs->mutex);
  inputs->names.try_emplace({file.st_dev, file.st_ino}, name);
}

}  // namespace

void protectInputFiles() {
  if (!inputFiles) inputFiles = new InputFiles;
}

void noteInputFile(int descriptor, const std::string& name) {
  if (struct stat file{}; fstat(descriptor, &file) == 0) rememberInput(file, name);
}

void noteInputFile(const std::filesystem::path& path) {
  if (struct stat file{}; stat(path.c_str(), &file) == 0)
    rememberInput(file, fmt::format("'{}'", path.string()));
}

void refuseToOverwriteInput(const std::filesystem::path& output) {
  InputFiles* inputs = inputFiles;
  struct stat file{};
  if (!inputs || stat(output.c_str(), &file) != 0) return;
  const std::scoped_lock lock(inputs->mutex);
  if (const auto found = inputs->names.find({file.st_dev, file.st_ino});
      found != inputs->names.end())
    fail("writing '{}' would destroy {}, which this command reads; choose another output",
         output.string(), found->second);
}

}  // namespace ingot::runtime

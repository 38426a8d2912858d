#include "runtime/input_files.h"

#include <atomic>
#include <map>
#include <mutex>

#include "format/error.h"
#include "runtime/system.h"

namespace ingot::runtime {
namespace {

constexpr int kStandardOutput = 1;

struct InputFiles {
  std::mutex mutex;
  /// For messages.
  std::map<decltype(FileStatus::identity), std::string> names;
};

/// Never freed, since threads may read files while the process exits.
std::atomic<InputFiles*> inputFiles = nullptr;

void rememberInput(const std::optional<FileStatus>& file, const std::string& name) {
  InputFiles* inputs = inputFiles;
  if (!inputs || !file || !file->isRegular) return;
  const std::scoped_lock lock(inputs->mutex);
  inputs->names.try_emplace(file->identity, name);
}

}  // namespace

void protectInputFiles() {
  if (!inputFiles) inputFiles = new InputFiles;
}

void noteInputFile(int descriptor, const std::string& name) {
  rememberInput(statusOf(descriptor), name);
}

void noteInputFile(const std::filesystem::path& path) {
  rememberInput(statusOf(path), fmt::format("'{}'", path.string()));
}

void refuseToOverwriteInput(const std::filesystem::path& output) {
  InputFiles* inputs = inputFiles;
  if (!inputs) return;
  const std::optional<FileStatus> file =
      output == "-" ? statusOf(kStandardOutput) : statusOf(output);
  if (!file) return;
  const std::scoped_lock lock(inputs->mutex);
  if (const auto found = inputs->names.find(file->identity); found != inputs->names.end())
    fail("writing '{}' would destroy {}, which this command reads; choose another output",
         output.string(), found->second);
}

}  // namespace ingot::runtime

#include "tools/output_files.h"

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <filesystem>
#include <random>
#include <system_error>

#include <sys/stat.h>
#include <unistd.h>

#include "runtime/system.h"

namespace ingot::tools {
namespace {

namespace fs = std::filesystem;

constexpr int kMaxLinks = 40;

struct Replacement {
  std::string name;
  fs::path target;
  fs::path temporary;
  std::vector<Bytes> pieces;
};

std::atomic<const std::vector<Replacement>*> underway = nullptr;

[[noreturn]] void failToWrite(const std::string& name) {
  fail("cannot write '{}': {}", name, std::generic_category().message(errno));
}

bool writePieces(std::FILE* file, const std::vector<Bytes>& pieces) {
  for (const Bytes& piece : pieces)
    if (piece.size() > 0 && std::fwrite(piece.data(), piece.size(), 1, file) != 1) return false;
  return std::fflush(file) == 0;
}

void writeFile(const fs::path& path, const char* mode, const std::vector<Bytes>& pieces,
               const std::string& name) {
  // What is written in whole huge pages stays in them, for whoever maps it next.
  const runtime::Memory buffer(runtime::kHugePage);
  std::FILE* file = std::fopen(path.c_str(), mode);
  if (!file) failToWrite(name);
  std::setvbuf(file, reinterpret_cast<char*>(buffer.data()), _IOFBF, buffer.size());
  const bool written = writePieces(file, pieces);
  if (std::fclose(file) != 0 || !written) failToWrite(name);
}

bool isStandardOutput(const std::string& path) {
  struct stat file{};
  struct stat output{};
  return path == "-" || (stat(path.c_str(), &file) == 0 && fstat(STDOUT_FILENO, &output) == 0 &&
                         file.st_dev == output.st_dev && file.st_ino == output.st_ino);
}

/// Replacing a link would break it, so the file that it leads to is replaced, even if it is new.
fs::path followLinks(fs::path path) {
  for (int i = 0; i < kMaxLinks && fs::is_symlink(path); ++i)
    path = path.parent_path() / fs::read_symlink(path);
  return fs::weakly_canonical(fs::absolute(path));
}

void plan(const OutputFile& file, std::vector<Replacement>& replacements) {
  const fs::path target = followLinks(file.path);
  auto found = std::ranges::find(replacements, target, &Replacement::target);
  if (found == replacements.end()) {
    if (fs::exists(target) && access(target.c_str(), W_OK) != 0) failToWrite(file.path);
    const std::string unique = fmt::format(".ingot-{}-{:08x}", getpid(), std::random_device()());
    found = replacements.insert(found, {file.path, target, target.parent_path() / unique});
    if (file.append && fs::exists(target)) found->pieces = {runtime::mapFile(target)};
  }
  if (!file.append) found->pieces.clear();
  found->pieces.insert(found->pieces.end(), file.pieces.begin(), file.pieces.end());
}

void replace(const std::vector<Replacement>& replacements) {
  const auto cleanUp = [](const void*) {
    removeTemporaryFiles();
    underway = nullptr;
  };
  const std::unique_ptr<const void, decltype(cleanUp)> guard(underway = &replacements, cleanUp);
  for (const Replacement& each : replacements) {
    writeFile(each.temporary, "wx", each.pieces, each.name);
    if (struct stat old{}; stat(each.target.c_str(), &old) == 0)
      chmod(each.temporary.c_str(), old.st_mode & ACCESSPERMS);
  }
  for (const Replacement& each : replacements)
    if (std::rename(each.temporary.c_str(), each.target.c_str()) != 0) failToWrite(each.name);
}

}  // namespace

void writeFiles(const std::vector<OutputFile>& files) {
  std::vector<Replacement> replacements;
  for (const OutputFile& file : files) {
    struct stat status{};
    const bool exists = stat(file.path.c_str(), &status) == 0;
    if (file.path.empty() || (!exists && errno != ENOENT)) failToWrite(file.path);
    if (isStandardOutput(file.path)) {
      if (!writePieces(stdout, file.pieces)) failToWrite(file.path);
    } else if (exists && !S_ISREG(status.st_mode)) {
      writeFile(file.path, "a", file.pieces, file.path);
    } else {
      plan(file, replacements);
    }
  }
  replace(replacements);
}

void refuseToOverwrite(const std::string& input, const std::string& output) {
  if (std::error_code ignored; fs::equivalent(input, output, ignored))
    fail("'{}' is the model itself; choose another name for the output", output);
}

void removeTemporaryFiles() noexcept {
  if (const std::vector<Replacement>* replacements = underway)
    for (const Replacement& each : *replacements) unlink(each.temporary.c_str());
}

}  // namespace ingot::tools

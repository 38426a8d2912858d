#include "tools/output_files.h"

#include <atomic>
#include <cstdio>
#include <filesystem>
#include <map>
#include <random>
#include <system_error>

#include <fcntl.h>
#include <unistd.h>

#include "runtime/input_files.h"
#include "runtime/system.h"
#include "tools/appended_file.h"
#include "tools/system.h"

namespace ingot::tools {
namespace {

namespace fs = std::filesystem;

constexpr int kMaxLinks = 40;

struct Output {
  explicit Output(std::string given) : name(std::move(given)) {}

  std::string name;
  std::vector<Bytes> pieces;
  /// Empty for a file that is appended to.
  std::string temporary;
  std::unique_ptr<AppendedFile> appended;
};

/// Sorted by where their links lead, so that all processes take locks in one order.
using Outputs = std::map<fs::path, Output>;

std::atomic<const Outputs*> underway = nullptr;

[[noreturn]] void failToWrite(const std::string& name) {
  fail("cannot write '{}': {}", name, std::generic_category().message(errno));
}

bool writePieces(std::FILE* file, const std::vector<Bytes>& pieces) {
  for (const Bytes& piece : pieces)
    if (piece.size() > 0 && std::fwrite(piece.data(), piece.size(), 1, file) != 1) return false;
  return std::fflush(file) == 0;
}

void writeFile(const std::string& path, int flags, const std::vector<Bytes>& pieces,
               const std::string& name) {
  // What is written in whole huge pages stays in them, for whoever maps it next.
  const runtime::Memory buffer(runtime::kHugePage);
  const int descriptor = open(path.c_str(), O_WRONLY | flags, kFileMode);
  std::FILE* file = descriptor < 0 ? nullptr : fdopen(descriptor, "wb");
  if (!file) failToWrite(name);
  std::setvbuf(file, reinterpret_cast<char*>(buffer.data()), _IOFBF, buffer.size());
  const bool written = writePieces(file, pieces);
  if (std::fclose(file) != 0 || !written) failToWrite(name);
}

bool isStandardOutput(const std::string& path) {
  const auto file = runtime::statusOf(path), output = runtime::statusOf(STDOUT_FILENO);
  return path == "-" || (file && output && file->identity == output->identity);
}

/// Replacing a link would break it, so the file that it leads to is replaced, even if it is new.
fs::path followLinks(fs::path path) {
  for (int i = 0; i < kMaxLinks && fs::is_symlink(path); ++i)
    path = path.parent_path() / fs::read_symlink(path);
  return fs::weakly_canonical(fs::absolute(path));
}

/// Several results may go to one file, if all but the first append.
void plan(const OutputFile& file, Outputs& outputs) {
  const fs::path target = followLinks(file.path);
  const auto [entry, isNew] = outputs.try_emplace(target, file.path);
  Output& output = entry->second;
  if (!isNew && !file.append)
    fail("two results would replace each other in '{}'; append the later with +FILE", file.path);
  if (fs::exists(target) && access(target.string().c_str(), W_OK) != 0) failToWrite(file.path);
  if (!file.append)
    output.temporary =
        (target.parent_path() / fmt::format(".ingot-{}-{:08x}", getpid(), std::random_device()()))
            .string();
  output.pieces.insert(output.pieces.end(), file.pieces.begin(), file.pieces.end());
}

void write(Outputs& outputs) {
  const auto cleanUp = [](const void*) {
    removeTemporaryFiles();
    underway = nullptr;
  };
  const std::unique_ptr<const void, decltype(cleanUp)> guard(underway = &outputs, cleanUp);
  for (auto& [target, each] : outputs) {
    if (each.temporary.empty()) {
      each.appended = std::make_unique<AppendedFile>(target.string(), each.name);
      continue;
    }
    writeFile(each.temporary, O_CREAT | O_EXCL, each.pieces, each.name);
    std::error_code ignored;
    if (const fs::file_status old = fs::status(target, ignored); fs::exists(old))
      fs::permissions(each.temporary, old.permissions() & fs::perms::all, ignored);
  }
  for (const auto& [target, each] : outputs)
    if (each.appended) each.appended->append(each.pieces);
  for (const auto& [target, each] : outputs) {
    std::error_code error;
    if (!each.appended) fs::rename(each.temporary, target, error);
    if (error) fail("cannot write '{}': {}", each.name, error.message());
  }
  for (const auto& [target, each] : outputs)
    if (each.appended) each.appended->commit();
}

}  // namespace

void writeFiles(const std::vector<OutputFile>& files) {
  for (const OutputFile& file : files) checkOutputPath(file.path);
  Outputs outputs;
  for (const OutputFile& file : files) {
    if (access(file.path.c_str(), F_OK) != 0 && (file.path.empty() || errno != ENOENT))
      failToWrite(file.path);
    const auto status = runtime::statusOf(file.path);
    if (isStandardOutput(file.path)) {
      if (!writePieces(stdout, file.pieces)) failToWrite(file.path);
    } else if (status && !status->isRegular) {
      writeFile(file.path, O_APPEND, file.pieces, file.path);
    } else {
      plan(file, outputs);
    }
  }
  write(outputs);
}

void checkOutputPath(const std::string& path) { runtime::refuseToOverwriteInput(path); }

void removeTemporaryFiles() noexcept {
  const Outputs* outputs = underway;
  if (!outputs) return;
  for (const auto& [target, each] : *outputs) {
    if (each.appended) each.appended->rollBack();
    unlink(each.temporary.c_str());
  }
}

}  // namespace ingot::tools

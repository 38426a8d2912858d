#include "compiler/diagnose/fault_report.h"

#include <atomic>
#include <fstream>

#include <llvm/TargetParser/Host.h>
#include <unistd.h>

#include "compiler/diagnose/diagnosis.h"
#include "compiler/diagnose/reproducer.h"
#include "compiler/import/import.h"

namespace ingot {
namespace {

namespace fs = std::filesystem;

/// Of a model that cannot be imported, and so is saved as it is.
constexpr size_t kLargestCopy = 64 << 20;

/// The first of the compilations that are under way.
std::atomic<const FaultReport*> current = nullptr;

void write(const fs::path& path, std::string_view text) {
  if (!(std::ofstream(path, std::ios::binary) << text << std::flush))
    fail("cannot write '{}'", path.string());
}

}  // namespace

FaultReport::FaultReport(const Source& source, const CompileOptions& options)
    : source_(source), options_(options) {
  const FaultReport* none = nullptr;
  current.compare_exchange_strong(none, this);
}

FaultReport::~FaultReport() {
  const FaultReport* self = this;
  current.compare_exchange_strong(self, nullptr);
}

void FaultReport::rethrow() const {
  std::string fault;
  try {
    throw;
  } catch (const Error& error) {
    fault = error.what();
    if (!llvm::StringRef(fault).contains("internal error: ")) throw;
  } catch (const std::logic_error& error) {
    fault = fmt::format("internal error: {}", error.what());
  }
  fail("{}\n{}", fault, save(fault));
}

std::string FaultReport::save(std::string_view fault) const {
  std::error_code ignored;
  std::string folder = fs::temp_directory_path(ignored) / "ingot-fault-XXXXXX";
  if (!mkdtemp(folder.data()))
    return fmt::format("no reproducer was saved: cannot make {}", folder);
  try {
    return fmt::format("a reproducer is in {}: {}", folder, writeFiles(folder, fault));
  } catch (const std::exception& error) {
    fs::remove_all(folder, ignored);
    return fmt::format("no reproducer was saved: {}", error.what());
  }
}

std::string FaultReport::writeFiles(const fs::path& folder, std::string_view fault) const {
  write(folder / "report.txt", fmt::format("{}\nmodel: {}\nIngot " INGOT_VERSION " on {}\n", fault,
                                           source_.name, llvm::sys::getHostCPUName().str()));
  if (!imported_) {
    if (source_.bytes.size() > kLargestCopy) fail("the model is too large to copy");
    write(folder / "model", source_.bytes.text());
    std::string flags;
    for (const auto& [name, size] : options_.import.dims)
      flags += fmt::format("--dim={}={}\n", name, size);
    write(folder / "flags.txt", flags);
    return "there, run `ingot inspect model --flagfile=flags.txt`";
  }
  write(folder / "model.json",
        writeReproducer(importModel(source_, options_.import), Weights::LeftOut));
  write(folder / "flags.txt",
        fmt::format("--device={}\n{}", options_.targets.at(0), flagsFor(options_)));
  return "there, run `ingot reduce model.json --flagfile=flags.txt`";
}

std::vector<Bytes> compileOrReport(const Source& source, const CompileOptions& options) {
  FaultReport report(source, options);
  CompileOptions watched = options;
  watched.progress = [&](std::string_view stage, size_t done, size_t total) {
    if (stage != "importing") report.noteImported();
    if (options.progress) options.progress(stage, done, total);
  };
  try {
    return compile(source, watched);
  } catch (...) {
    report.rethrow();
  }
}

std::string saveCrashedCompilation(std::string_view fault) {
  const FaultReport* report = current.exchange(nullptr);
  return report ? report->save(fault) : "";
}

std::string flagsFor(const CompileOptions& options) {
  std::string flags = fmt::format("--cpu={}\n", options.cpu);
  if (!options.features.empty()) flags += fmt::format("--cpu-features={}\n", options.features);
  if (!options.triple.empty()) flags += fmt::format("--triple={}\n", options.triple);
  if (options.precision == Precision::Fast) flags += "--precision=fast\n";
  if (options.precision == Precision::Bf16) flags += "--precision=bf16\n";
  if (options.checked) flags += "--checked\n";
  if (options.sanitize) flags += "--sanitize\n";
  return flags;
}

}  // namespace ingot

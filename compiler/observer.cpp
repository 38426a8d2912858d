#include "compiler/observer.h"

#include <fstream>

#include "runtime/input_files.h"

namespace ingot {

Observer::Observer(const CompileOptions& options)
    : folder_(options.dumpTo), progress_(options.progress) {
  std::error_code error;
  if (!folder_.empty()) std::filesystem::create_directories(folder_, error);
  if (error) fail("cannot make the folder '{}': {}", folder_.string(), error.message());
}

void Observer::progress(std::string_view stage, size_t done, size_t total) const {
  if (progress_) progress_(stage, done, total);
}

void Observer::dump(const std::string& file, function_ref<std::string()> text) const {
  if (folder_.empty()) return;
  runtime::refuseToOverwriteInput(folder_ / file);
  if (!(std::ofstream(folder_ / file) << text() << std::flush))
    fail("cannot write '{}'", (folder_ / file).string());
}

void Observer::finished(std::string_view stage, const ir::Program& program) const {
  dump(fmt::format("{}.mlir", stage), [&] {
    std::string text;
    llvm::raw_string_ostream out(text);
    program.module.get().print(out, mlir::OpPrintingFlags().printGenericOpForm());
    return text;
  });
  ir::verify(program, stage);
}

}  // namespace ingot

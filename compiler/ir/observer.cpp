#include "compiler/ir/observer.h"

#include "compiler/ir/text.h"
#include "format/error.h"

namespace ingot {

void Observer::progress(std::string_view stage, size_t done, size_t total) const {
  if (onProgress) onProgress(stage, done, total);
}

void Observer::dump(const std::string& file, function_ref<std::string()> text) const {
  if (onDump) onDump(file, text());
}

void Observer::finished(std::string_view stage, const ir::Program& program) const {
  dump(fmt::format("{}.ir", stage), [&] { return ir::toText(program); });
  ir::verify(program, stage);
}

}  // namespace ingot

// Hears how a compilation is going, and gets the files of `--dump-to`.
#pragma once

#include "compiler/ir/program.h"

namespace ingot {

/// Either function may be null.
struct Observer {
  std::function<void(std::string_view stage, size_t done, size_t total)> onProgress;
  std::function<void(const std::string& file, const std::string& text)> onDump;

  void progress(std::string_view stage, size_t done = 0, size_t total = 0) const;
  /// Calls `text` only when the file is wanted.
  void dump(const std::string& file, function_ref<std::string()> text) const;
  /// Dumps and verifies the program as a stage has left it.
  void finished(std::string_view stage, const ir::Program& program) const;
};

}  // namespace ingot

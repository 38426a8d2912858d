// Writes output files so that nobody ever sees part of one.
#pragma once

#include <string>
#include <vector>

#include "format/bytes.h"

namespace ingot::tools {

struct OutputFile {
  /// `-` is standard output.
  std::string path;
  std::vector<Bytes> pieces;
  /// The pieces follow what the file already holds, whichever other processes append to it too.
  bool append = false;
};

/// Writes all of the files or none, and never over one that the command reads. Each is written
/// under a temporary name and then renamed, or is appended to under its lock. Devices and pipes are
/// written directly.
void writeFiles(const std::vector<OutputFile>& files);

/// Fails if the path leads to a file that the command reads. Calling it before long work only makes
/// the error come sooner.
void checkOutputPath(const std::string& path);

/// For signal handlers. It also takes back unfinished appends.
void removeTemporaryFiles() noexcept;

}  // namespace ingot::tools

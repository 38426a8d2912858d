// Adds to the end of a file that other processes may be appending to as well.
#pragma once

#include <atomic>
#include <string>
#include <vector>

#include "format/bytes.h"

namespace ingot::tools {

/// Holds the file's lock. What it appends is taken back at its end, unless that is committed.
class AppendedFile {
 public:
  /// Creates the file if need be, and waits for its lock. `name` is for messages.
  AppendedFile(std::string path, std::string name);
  AppendedFile(const AppendedFile&) = delete;
  AppendedFile& operator=(const AppendedFile&) = delete;
  ~AppendedFile();

  void append(const std::vector<Bytes>& pieces);
  void commit() { isSettled_ = true; }
  /// Safe in a signal handler.
  void rollBack() noexcept;

 private:
  /// False if the file was removed or replaced while this process waited.
  bool openAndLock();

  std::string path_, name_;
  int descriptor_ = -1;
  int64_t oldSize_ = 0;
  bool isNew_ = false;
  /// Committed or rolled back.
  std::atomic<bool> isSettled_ = false;
};

}  // namespace ingot::tools

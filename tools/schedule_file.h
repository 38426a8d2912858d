// The file that `ingot tune` writes and `--schedules` reads: JSON, with the schedule of each kernel
// under its key.
#pragma once

#include <map>

#include "compiler/codegen/schedule_choice.h"

namespace ingot::tools {

class ScheduleFile {
 public:
  static ScheduleFile read(const std::string& path);
  std::string text() const;

  /// The file's schedule, or else the cost model's. Fails if the file's is no candidate.
  std::string choose(const ScheduleChoice& choice);
  /// After a compilation. Warns if the file knew none of its kernels.
  void warnIfUnused() const;

  std::map<std::string, std::string> byKey;

 private:
  std::string path_;
  bool isAsked_ = false, isUsed_ = false;
};

}  // namespace ingot::tools

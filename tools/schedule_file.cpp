#include "tools/schedule_file.h"

#include <algorithm>

#include "format/error.h"
#include "runtime/system.h"
#include "tools/report.h"

namespace ingot::tools {

ScheduleFile ScheduleFile::read(const std::string& path) {
  const Bytes bytes = runtime::readFile(path);
  ScheduleFile file;
  file.path_ = path;
  try {
    nlohmann::json::parse(bytes.text()).at("schedules").get_to(file.byKey);
  } catch (const nlohmann::json::exception&) {
    fail("'{}' is not a file of schedules; `ingot tune` writes one", path);
  }
  return file;
}

std::string ScheduleFile::text() const { return jsonText({{"schedules", byKey}}); }

std::string ScheduleFile::choose(const ScheduleChoice& choice) {
  isAsked_ = true;
  const auto found = byKey.find(choice.key);
  if (found == byKey.end()) return choice.candidates[0];
  if (std::ranges::count(choice.candidates, found->second) == 0)
    fail("in '{}', the schedule for {} is not one that its kernel can take; run `ingot tune` again",
         path_, choice.key);
  isUsed_ = true;
  return found->second;
}

void ScheduleFile::warnIfUnused() const {
  if (isAsked_ && !isUsed_)
    fmt::print(stderr,
               "warning: '{}' has no schedule for any kernel of this model; run `ingot tune` with "
               "the same model and flags\n",
               path_);
}

}  // namespace ingot::tools

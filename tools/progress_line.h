// Shows the progress of long work, if standard error is a terminal.
#pragma once

#include <chrono>
#include <utility>

#include <fmt/format.h>
#include <unistd.h>

namespace ingot::tools {

/// One line, rewritten in place and cleared at the end.
class ProgressLine {
 public:
  explicit ProgressLine(std::string_view work) : work_(work) {}
  ~ProgressLine() { clear(); }

  void clear() {
    if (std::exchange(shown_, false)) std::fputs("\r\033[K", stderr);
  }

  void show(std::string_view stage, size_t done, size_t total) {
    const auto now = std::chrono::steady_clock::now();
    if (now < next_ || isatty(STDERR_FILENO) == 0) return;
    next_ = now + kInterval;
    shown_ = true;
    fmt::print(stderr, "\r\033[K{}: {}{}", work_, stage,
               total > 1 ? fmt::format(" {}/{}", done, total) : "");
  }

 private:
  static constexpr std::chrono::milliseconds kDelay{400}, kInterval{50};

  std::string_view work_;
  std::chrono::steady_clock::time_point next_ = std::chrono::steady_clock::now() + kDelay;
  bool shown_ = false;
};

}  // namespace ingot::tools

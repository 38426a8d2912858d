// Ends a call early, when its time is up or its caller cancels it.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>

#include "format/error.h"

namespace ingot::runtime {

class Interrupted : public Error {
 public:
  enum class Cause : uint8_t { Cancelled, Deadline };

  explicit Interrupted(Cause cause)
      : Error(cause == Cause::Deadline ? "the call did not end by its deadline"
                                       : "the call was cancelled"),
        cause(cause) {}

  Cause cause;
};

/// While it lives, it governs the calls of the thread that made it, in place of any earlier one.
/// Only that thread polls it, so `cancelled` runs there and no timer is needed.
class Interrupt {
 public:
  using Clock = std::chrono::steady_clock;

  /// The most arithmetic operations between two looks at the clock: 0.01 to 10 ms of work.
  static constexpr double kWorkPerPoll = 1 << 20;
  /// How often a thread that waits for another one polls.
  static constexpr std::chrono::milliseconds kWaitPerPoll{5};

  /// With neither of the two, nothing interrupts.
  explicit Interrupt(std::optional<Clock::time_point> deadline = {},
                     std::function<bool()> cancelled = {});
  ~Interrupt();
  Interrupt(const Interrupt&) = delete;
  Interrupt& operator=(const Interrupt&) = delete;

  /// Whether this thread's call can be interrupted at all.
  static bool isArmed();
  /// Whether this thread's call was made by the `cancelled` function of another.
  static bool isNested();
  /// Whether this thread's call must stop; once true, it stays so. `work` is the number of
  /// operations since the last poll, and a poll after little work costs next to nothing.
  static bool poll(double work = kWorkPerPoll);
  /// Throws Interrupted if `poll` is true.
  static void check(double work = kWorkPerPoll);

 private:
  void update();

  Interrupt* outer_;
  std::optional<Clock::time_point> deadline_;
  std::function<bool()> cancelled_;
  Clock::time_point nextQuery_;
  double workLeft_ = 0;
  std::optional<Interrupted::Cause> cause_;
};

}  // namespace ingot::runtime

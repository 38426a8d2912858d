// Ends a call from Python early: for its cancel scopes, or for a signal such as Ctrl-C.
#pragma once

#include <atomic>
#include <chrono>
#include <optional>
#include <vector>

#include <ingot/ingot.h>

#include "python/native/gil.h"

namespace ingot::python {

/// The state of an `ingot.CancelScope`, which a call reads without the GIL.
struct Cancellation {
  using Clock = std::chrono::steady_clock;

  /// The timeout is in seconds from now, and may be infinite.
  explicit Cancellation(double timeout);

  std::optional<Clock::time_point> deadline;
  std::atomic<bool> cancelled = false;
};

/// Watches over one call.
class CallWatch {
 public:
  /// Takes a tuple of Cancellations, which must outlive it.
  explicit CallWatch(const nanobind::tuple& scopes);

  /// Runs `call(const ingot_call_options*)` without the GIL, and throws its error or the exception
  /// of a signal's handler.
  void run(auto call) {
    ingot_error* error = nullptr;
    {
      WithoutGil unlocked;
      unlocked_ = &unlocked;
      error = call(&options_);
      unlocked_ = nullptr;
    }
    check(error);
  }

 private:
  bool shouldStop();
  void check(ingot_error* error) const;

  ingot_call_options options_;
  std::vector<const Cancellation*> scopes_;
  WithoutGil* unlocked_ = nullptr;
  std::optional<Cancellation::Clock::time_point> lastSignalCheck_;
  bool handlerRaised_ = false;
};

}  // namespace ingot::python

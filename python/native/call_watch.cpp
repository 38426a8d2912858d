#include "python/native/call_watch.h"

#include <algorithm>

#include <ingot/ingot.hpp>
#include <sys/syscall.h>

namespace ingot::python {
namespace {

namespace nb = nanobind;
using Clock = Cancellation::Clock;

/// Looking for signals needs the GIL, which a busy thread gives up only after 5 ms.
constexpr std::chrono::milliseconds kSignalPeriod{100};
/// Thirty years, which the clock can still add.
constexpr double kMaxSeconds = 1e9;

/// Python runs handlers on no other. Before version 2.30, glibc has no `gettid`.
bool isMainThread() { return syscall(SYS_gettid) == getpid(); }

}  // namespace

Cancellation::Cancellation(double timeout) {
  if (timeout >= kMaxSeconds) return;
  const std::chrono::duration<double> seconds(std::max(timeout, 0.0));
  deadline = Clock::now() + std::chrono::duration_cast<Clock::duration>(seconds);
}

CallWatch::CallWatch(const nb::tuple& scopes)
    : options_{0, [](void* self) { return static_cast<CallWatch*>(self)->shouldStop() ? 1 : 0; },
               this} {
  std::optional<Clock::time_point> deadline;
  for (const nb::handle each : scopes) {
    const Cancellation& scope = *scopes_.emplace_back(&nb::cast<const Cancellation&>(each));
    if (scope.deadline && (!deadline || *scope.deadline < *deadline)) deadline = scope.deadline;
  }
  if (deadline) options_.timeout = detail::secondsUntil(*deadline);
}

bool CallWatch::shouldStop() {
  if (std::ranges::any_of(scopes_, [](auto* scope) { return scope->cancelled.load(); }))
    return true;
  const Clock::time_point now = Clock::now();
  if (!lastSignalCheck_) lastSignalCheck_ = now;
  if (now - *lastSignalCheck_ < kSignalPeriod) return false;
  handlerRaised_ = isMainThread() && unlocked_->handleSignals();
  lastSignalCheck_ = Clock::now();
  return handlerRaised_;
}

void CallWatch::check(ingot_error* error) const {
  if (!handlerRaised_) return detail::check(error);
  ingot_error_free(error);
  throw nb::python_error();
}

}  // namespace ingot::python

#include "runtime/interrupt.h"

#include <utility>

namespace ingot::runtime {
namespace {

/// What a step that does no arithmetic counts as, in operations, so that a loop of them is polled.
constexpr double kLeastWork = Interrupt::kWorkPerPoll / 256;
/// The caller's function is asked at most this often, since it may be slow.
constexpr std::chrono::milliseconds kQueryPeriod{1};

thread_local Interrupt* innermost = nullptr;

}  // namespace

Interrupt::Interrupt(std::optional<Clock::time_point> deadline, std::function<bool()> cancelled)
    : outer_(std::exchange(innermost, this)),
      deadline_(deadline),
      cancelled_(std::move(cancelled)) {}

Interrupt::~Interrupt() { innermost = outer_; }

bool Interrupt::isArmed() { return innermost && (innermost->deadline_ || innermost->cancelled_); }

bool Interrupt::isNested() { return innermost && innermost->outer_; }

bool Interrupt::poll(double work) {
  if (!isArmed()) return false;
  Interrupt& self = *innermost;
  self.workLeft_ -= work + kLeastWork;
  if (self.workLeft_ <= 0 && !self.cause_) self.update();
  return self.cause_.has_value();
}

void Interrupt::check(double work) {
  if (poll(work)) throw Interrupted(*innermost->cause_);
}

void Interrupt::update() {
  workLeft_ = kWorkPerPoll;
  const Clock::time_point now = Clock::now();
  if (deadline_ && now >= *deadline_) {
    cause_ = Interrupted::Cause::Deadline;
  } else if (cancelled_ && now >= nextQuery_) {
    nextQuery_ = now + kQueryPeriod;
    if (cancelled_()) cause_ = Interrupted::Cause::Cancelled;
  }
}

}  // namespace ingot::runtime

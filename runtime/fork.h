// Keeps the runtime usable in a forked child, which has none of its parent's other threads.
#pragma once

#include <functional>
#include <list>
#include <mutex>

namespace ingot::runtime {

/// While it lives, `inChild` runs in each forked child before the fork returns, to replace what
/// the vanished threads held. Make it the last member, so that it sees only whole objects.
class ForkHandler {
 public:
  /// `held`, if given, is locked across the fork.
  explicit ForkHandler(std::function<void()> inChild, std::mutex* held = nullptr);
  ~ForkHandler();
  ForkHandler(const ForkHandler&) = delete;
  ForkHandler& operator=(const ForkHandler&) = delete;

 private:
  struct Registry;

  std::function<void()> inChild_;
  std::mutex* held_;
  std::list<ForkHandler*>::iterator place_;
};

/// A fork waits for it, so a child finds it unlocked and its data whole. Hold it briefly, and
/// meanwhile take no other lock, and neither make nor destroy a ForkHandler.
class ForkSafeMutex {
 public:
  void lock() { mutex_.lock(); }
  void unlock() { mutex_.unlock(); }

 private:
  std::mutex mutex_;
  ForkHandler handler_{[] {}, &mutex_};
};

}  // namespace ingot::runtime

#include "runtime/fork.h"

#include <pthread.h>

namespace ingot::runtime {

struct ForkHandler::Registry {
  static Registry& get() {
    [[clang::no_destroy]] static Registry registry;
    return registry;
  }

  Registry() {
#ifndef _WIN32
    pthread_atfork([] { get().lockAll(); }, [] { get().unlockAll(); },
                   [] {
                     get().unlockAll();
                     for (const ForkHandler* handler : get().handlers) handler->inChild_();
                   });
#endif
  }

  void lockAll() {
    mutex.lock();
    for (const ForkHandler* handler : handlers)
      if (handler->held_) handler->held_->lock();
  }

  void unlockAll() {
    for (const ForkHandler* handler : handlers)
      if (handler->held_) handler->held_->unlock();
    mutex.unlock();
  }

  std::mutex mutex;
  std::list<ForkHandler*> handlers;
};

ForkHandler::ForkHandler(std::function<void()> inChild, std::mutex* held)
    : inChild_(std::move(inChild)), held_(held) {
  Registry& registry = Registry::get();
  const std::scoped_lock lock(registry.mutex);
  place_ = registry.handlers.insert(registry.handlers.end(), this);
}

ForkHandler::~ForkHandler() {
  Registry& registry = Registry::get();
  const std::scoped_lock lock(registry.mutex);
  registry.handlers.erase(place_);
}

}  // namespace ingot::runtime

// The devices of one driver that are in use, so that instances share them.
#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "runtime/fork.h"

namespace ingot::runtime {

template <typename Key, typename Device>
struct OpenDevices {
  std::mutex mutex;
  std::map<Key, std::weak_ptr<Device>> byKey;
  /// Another thread may have been opening one, and then the map cannot be trusted.
  ForkHandler onFork{[this] {
    if (!mutex.try_lock()) std::construct_at(&byKey);
    std::construct_at(&mutex);
  }};
};

}  // namespace ingot::runtime

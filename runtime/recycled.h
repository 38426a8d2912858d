// Storage that a thread keeps from one call to the next, so that a warm call does not allocate.
#pragma once

#include <utility>

namespace ingot::runtime {

/// Takes over the thread's spare `Value` and puts it back at the end. So a call that is made
/// during another, by a signal handler in Python, gets an empty one of its own.
template <typename Value>
class Recycled {
 public:
  Recycled() : value_(std::move(spare())) {}
  ~Recycled() { spare() = std::move(value_); }
  Recycled(const Recycled&) = delete;
  Recycled& operator=(const Recycled&) = delete;

  Value& operator*() { return value_; }
  Value* operator->() { return &value_; }

 private:
  static Value& spare() {
    thread_local Value value;
    return value;
  }

  Value value_;
};

}  // namespace ingot::runtime

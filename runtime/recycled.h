// Storage that a thread keeps from one call to the next, so that a warm call does not allocate.
#pragma once

#include <utility>

#ifdef __MINGW32__
#include <cxxabi.h>
#endif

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
#ifdef __MINGW32__
    // MinGW frees a thread's variables before it runs their destructors.
    thread_local Value* value = nullptr;
    if (!value) {
      value = new Value;
      abi::__cxa_thread_atexit([](void* own) { delete static_cast<Value*>(own); }, value, nullptr);
    }
    return *value;
#else
    thread_local Value value;
    return value;
#endif
  }

  Value value_;
};

}  // namespace ingot::runtime

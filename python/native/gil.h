// Giving up and taking back the GIL, safely while the interpreter exits.
#pragma once

#include <nanobind/nanobind.h>

namespace ingot::python {

/// If pthread_exit ends the thread within `work`, it sleeps for ever instead.
void sleepIfEnded(void (*work)(void*), void* argument);

/// Runs `work`, which may wait for the GIL. Before version 3.14, an exiting interpreter ends a
/// daemon thread that does so with pthread_exit, whose unwinding would abort the process in the
/// first `noexcept` frame. This thread instead sleeps until the process is gone, as in 3.14.
/// `work` must not throw, nor hold anything with a destructor.
auto survivingExit(auto work) {
  decltype(work()) result{};
  auto run = [&] { result = work(); };
  sleepIfEnded([](void* erased) { (*static_cast<decltype(run)*>(erased))(); }, &run);
  return result;
}

/// Other Python threads run while it lives.
class WithoutGil {
 public:
  WithoutGil() : state_(PyEval_SaveThread()) {}
  ~WithoutGil() {
    sleepIfEnded([](void* state) { PyEval_RestoreThread(static_cast<PyThreadState*>(state)); },
                 state_);
  }
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;

  /// Runs the Python handlers of signals that have arrived. If one raises, this gives true and
  /// leaves its exception set.
  bool handleSignals() {
    return survivingExit([&] {
      PyEval_RestoreThread(state_);
      const bool raised = PyErr_CheckSignals() != 0;
      state_ = PyEval_SaveThread();
      return raised;
    });
  }

 private:
  PyThreadState* state_;
};

}  // namespace ingot::python

// Giving up and taking back the GIL, safely while the interpreter exits.
#pragma once

#include <cxxabi.h>
#include <nanobind/nanobind.h>
#include <unistd.h>

namespace ingot::python {

/// Runs `work`, which may wait for the GIL. Before version 3.14, an exiting interpreter ends a
/// daemon thread that does so with pthread_exit, whose unwinding would abort the process in the
/// first `noexcept` frame. This thread instead sleeps until the process is gone, as in 3.14.
auto survivingExit(auto work) {
  try {
    return work();
  } catch (const abi::__forced_unwind&) {
    while (true) pause();
  }
}

/// Other Python threads run while it lives.
class WithoutGil {
 public:
  WithoutGil() : state_(PyEval_SaveThread()) {}
  ~WithoutGil() {
    survivingExit([&] { PyEval_RestoreThread(state_); });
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

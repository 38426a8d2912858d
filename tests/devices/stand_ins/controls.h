// What a test can make a stand-in do, and learn from it.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <string>

#define STAND_IN_EXPORT extern "C" __attribute__((visibility("default")))

namespace ingot::stand_in {

struct Controls {
  /// Work fails, as it does when a GPU is reset or unplugged.
  std::atomic<bool> lost = false;
  /// Allocations fail.
  std::atomic<bool> full = false;
  /// Matrix instructions give one wrong sum.
  std::atomic<bool> faultyMatrixUnits = false;
  /// On CUDA and HIP, kernels do not end. So many threads wait for them.
  std::atomic<bool> stalled = false;
  std::atomic<int> waiting = 0;
  /// Objects and allocations that have not been released.
  std::atomic<int> live = 0;
  /// Launches of a CUDA graph.
  std::atomic<int> replays = 0;
};

/// Ends the process, as the vendors' validation layers do, for a breach of an API's rules that
/// the API itself would let pass.
inline void require(bool holds, const std::string& rule) {
  if (holds) return;
  std::fprintf(stderr, "stand-in: broken rule: %s\n", rule.c_str());
  std::abort();
}

}  // namespace ingot::stand_in

/// Each stand-in has its own.
STAND_IN_EXPORT ingot::stand_in::Controls standInControls;

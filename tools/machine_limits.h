// Measures how fast this machine can compute and read, with code that the compiler had no part in.
#pragma once

namespace ingot::tools {

struct MachineLimits {
  /// Of f32 multiplications and additions in registers, with the widest vectors that there are.
  double gflops;
  /// Of reading far more memory than the caches hold.
  double gbps;
  /// The same as a mean over the tries. It is lower where others share the memory.
  double sustainedGbps;
};

/// The best of several tries, on all the threads at once. It takes a fraction of a second.
MachineLimits measureLimits(unsigned threads);

}  // namespace ingot::tools

// Compares a device's results with the reference's, each element by its own terms.
#pragma once

#include <functional>
#include <optional>

#include "format/host_tensor.h"
#include "reference/rounding_noise.h"

namespace ingot {

class Comparison {
 public:
  /// Calls the function on the reference, with the noise if it is not null.
  using Reference = std::function<std::vector<HostTensor>(reference::RoundingNoise*)>;

  struct Options {
    /// Whether the device may take subnormal numbers for zero.
    bool flushes = false;
    /// Whether the function rounds inexact values to steps. One value at the edge of a step then
    /// tips over others, more of them with each layer, and no few runs show all that can move.
    bool quantizes = false;
    /// A value that is rounded again, or compared, goes the device's way in only some of the runs.
    size_t mostRuns = 64;
  };

  /// Calls the reference once. It is called again only for elements that differ.
  Comparison(Reference reference, Options options);

  /// Describes the worst element that rounding does not explain, if there is one.
  std::optional<std::string> findDifference(size_t result, const HostTensor& actual);
  /// The same, for a result that has only one right value, but for subnormals that are flushed.
  std::optional<std::string> findAnyDifference(size_t result, const HostTensor& actual) const;

 private:
  /// Null once there have been enough of them.
  const std::vector<HostTensor>* noisyRun(size_t number);

  Reference reference_;
  Options options_;
  std::vector<HostTensor> expected_;
  std::vector<std::vector<HostTensor>> noisy_;
  int64_t work_ = 0;
};

}  // namespace ingot

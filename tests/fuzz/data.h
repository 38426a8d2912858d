// Random contents for inputs and constants.
#pragma once

#include "format/host_tensor.h"
#include "tests/fuzz/dice.h"

namespace ingot::fuzz {

enum class Contents : uint8_t {
  /// From -3 to 3, so that sums and products are exact in any order.
  SmallIntegers,
  /// Floats between -1 and 1.
  Fractions,
  /// The ends of the type's range, NaN, infinities, and any bits at all.
  Extremes,
  /// Floats, mostly fractions, with NaN, infinities, outliers, a large offset, runs of zeros or of
  /// one value, terms that cancel, or a huge or tiny part.
  Hard
};

HostTensor randomTensor(ElementType type, std::vector<int64_t> shape, Contents contents,
                        Dice& dice);

}  // namespace ingot::fuzz

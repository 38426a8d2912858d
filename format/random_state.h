// The globals that hold the state of a model's random ops. Seeding an instance overwrites them.
#pragma once

#include <cstdint>
#include <string_view>

namespace ingot::format {

/// The contents of such a global, which is a vector of two u64.
struct RandomState {
  uint64_t seed = 0;
  /// How many random tensors have been drawn since the seed was set.
  uint64_t draws = 0;
};

/// The names of these globals start with it.
inline constexpr std::string_view kRandomStateName = "<random state>";

inline bool isRandomState(std::string_view global) { return global.starts_with(kRandomStateName); }

inline constexpr std::string_view kNothingToSeed = "the model has no random state to seed";

}  // namespace ingot::format

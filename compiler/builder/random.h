// Counter-based random numbers, from Salmon et al., "Parallel Random Numbers: As Easy as 1, 2, 3".
// Each element is computed from its own position, so results do not depend on the schedule.
#pragma once

#include "compiler/builder/builder.h"

namespace ingot {

/// Philox4x32-10: four u32 words from a u64 key and the two u64 halves of a counter.
Scalars philox(Scalar key, Scalar low, Scalar high);
/// Threefry2x32-20: two u32 words from a u64 key and a u64 counter.
Scalars threefry(Scalar key, Scalar counter);

/// Floats in [0, 1), and floats of the standard normal distribution. Each use advances a global
/// (format/random_state.h), so it gives new numbers every time it runs. The numbers of an op with
/// its own `seed` do not depend on the other ops.
Tensor randomUniform(Builder& builder, ArrayRef<Dim> shape, ElementType type,
                     std::optional<uint64_t> seed = {});
Tensor randomNormal(Builder& builder, ArrayRef<Dim> shape, ElementType type,
                    std::optional<uint64_t> seed = {});

/// Starts the random ops from a hash of the model's source, so that the numbers of different models
/// are independent when the caller sets no seed.
void chooseDefaultSeed(Builder& builder, std::string_view source);

}  // namespace ingot

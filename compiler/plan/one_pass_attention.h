// Makes one kernel of a softmax and the matmul that weighs values by it, so that the scores are
// never stored. It goes once through the keys, and scales its sums down whenever the largest score
// so far goes up.
#pragma once

#include "compiler/ir/program.h"

namespace ingot {

/// Marks that loop over the keys. It carries the largest score, the sum of the weights, and the
/// weighted mean of the values, whose sum could overflow. The largest weight is 1, but all are 0
/// while that score is not finite. Its first result is `Max(_, score)`, and its last
/// `MulAdd(_, value, _)`.
inline constexpr llvm::StringLiteral kAttends = "attends";

/// Before fusion, for GPUs. Tests do it `always`, whatever the sizes.
void attendInOnePass(ir::Program& program, bool always);

}  // namespace ingot

// Loads at indices that are data, such as those of an embedding.
#pragma once

#include "compiler/optimize/lowering.h"

namespace ingot {

std::vector<ir::LoadOp> lookupsIn(const ir::Program& program);

/// Makes a lookup in weights that a contraction has packed read that copy, so that they are stored
/// once.
void lookUpInPackedWeights(Lowering& lowering);

}  // namespace ingot

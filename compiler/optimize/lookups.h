// Loads at indices that are data, such as those of an embedding.
#pragma once

#include "compiler/optimize/lowering.h"

namespace ingot {

std::vector<ir::LoadOp> lookupsIn(const ir::Program& program);

/// For a map that interpolates an image at places that are data: if it has channels enough, makes
/// it read them side by side, from a copy if need be. Returns the axis of those.
std::optional<size_t> sampleAlongChannels(Lowering& lowering, ir::MapOp map);

/// Makes a lookup in weights that a contraction has packed read that copy, so that they are stored
/// once.
void lookUpInPackedWeights(Lowering& lowering);

}  // namespace ingot

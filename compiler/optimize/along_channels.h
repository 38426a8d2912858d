// Maps that read an image in a way that suits no vector along its rows, and can do the same for a
// vector of its channels.
#pragma once

#include "compiler/optimize/lowering.h"

namespace ingot {

/// Makes such a map read its channels side by side, from a copy if need be. Returns their axis.
std::optional<size_t> readAlongChannels(Lowering& lowering, ir::MapOp map);

/// What a map reads for each group of its channels, as a group norm does, is repeated in a table
/// for each channel. Vectors then go across the groups with plain loads.
void tabulateGroups(Lowering& lowering, ir::MapOp map);

}  // namespace ingot

// Positions that are linear between a few breaks, such as those of a reflected border or of a
// reshape. Most vectors have no break among their lanes.
#pragma once

#include "compiler/ir/dim.h"

namespace ingot::cpu {

struct LinearPiece {
  Dim position;
  Indices guards;
  /// The two hold for all lanes if these are all >= 0. They do not depend on the lane.
  Indices conditions;
};

/// The piece of a load's `position` that rises most steeply with the variable `lane`, if there is
/// one.
std::optional<LinearPiece> linearPieceOf(const Dim& position, ArrayRef<Dim> guards,
                                         const Dim& lane);

/// `dim` with `replacement` for the variable `lane`.
Dim atLane(const Dim& dim, const Dim& lane, const Dim& replacement);

}  // namespace ingot::cpu

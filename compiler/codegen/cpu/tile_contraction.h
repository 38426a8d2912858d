// The part of a schedule that shapes a contraction's tile, and orders the tiles for the caches.
#pragma once

#include "compiler/codegen/contraction.h"
#include "compiler/codegen/cpu/schedule.h"

namespace ingot::cpu {

/// `schedule` has its column axis and lanes, and the widest tile. Rows are taken from `candidates`,
/// which are among its batch axes. A stage is run by one thread.
void tileContraction(const codegen::Kernel& kernel, const codegen::Contraction& contraction,
                     const CpuTarget& target, ArrayRef<unsigned> candidates, bool isStage,
                     Schedule& schedule);

/// The same for a contraction whose innermost loop is in vectors. `schedule` has no columns yet.
void tileDots(const codegen::Kernel& kernel, const codegen::Contraction& contraction,
              const CpuTarget& target, Schedule& schedule);

void unrollIfShort(const codegen::Statement& loop, Schedule& schedule);

}  // namespace ingot::cpu

// Fixed places in one arena for all the buffers that a host program would allocate.
//
// Each instruction that may allocate is a site, with room for the largest buffer that it can ask
// for. In a loop its earlier buffers may still be in use, so a site can have several copies.
#pragma once

#include <map>

#include "compiler/package/object/register_ranges.h"

namespace ingot::object {

struct Site {
  int64_t offset = 0, bytes = 0, copies = 1;
  /// The slots that may still hold one of its copies when it is reached.
  std::vector<uint32_t> holders;
  /// For an instruction that copies a buffer unless it has it to itself: the other slots that may
  /// share the buffer, and whether it may be an input, a constant or a global.
  std::vector<uint32_t> sharers;
  bool mayBeForeign = false;
};

struct ArenaPlan {
  /// By the number of the instruction.
  std::map<size_t, Site> sites;
  int64_t bytes = 0;
};

/// The new value of global n is held in the slot `function.slots + n` until the call has succeeded.
/// Fails if a size has no bound.
ArenaPlan planArena(const format::FunctionT& function, ArrayRef<Interval> ranges,
                    ArrayRef<int64_t> globalBytes);

/// The upper end of a size's range, in whole multiples of the buffers' alignment.
int64_t roomFor(Interval bytes);

}  // namespace ingot::object

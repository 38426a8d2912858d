// Facts about formulas that follow from looking at parts of their symbols' ranges.
#pragma once

#include "compiler/ir/dim.h"

namespace ingot {

/// Whether `a` may equal `value` while `b` does not. False is a proof; true may not be.
bool mayEqualAlone(const Dim& a, int64_t value, const Dim& b);

/// The range of `dim` while each symbol, axis and variable in it is at most 2^bits in magnitude.
Interval rangeForSizesUpTo(const Dim& dim, int bits);
/// How many different symbols, axes and variables it has.
int countLeaves(const Dim& dim);
/// Whether `dim` fits in 64 bits for the sizes of any tensor that memory can hold.
bool fitsIn64Bits(const Dim& dim);

}  // namespace ingot

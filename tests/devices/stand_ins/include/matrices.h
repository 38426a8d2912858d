// What the stand-ins' matrix instructions share: each gathers its subgroup's fragments into whole
// matrices, multiplies those, and hands the sums out again.
#pragma once

#include "thread.h"

namespace stand_in {

enum class Factor : unsigned char { F16, Bf16, Tf32, I8 };

constexpr unsigned bytesOf(Factor type) {
  return type == Factor::I8 ? 1 : type == Factor::Tf32 ? 4 : 2;
}

static inline float halfToFloat(unsigned bits) {
  const unsigned size = bits & 0x7FFF;
  const float value = size >= 0x7C00 ? __builtin_bit_cast(float, size << 13 | 0x7F800000)
                                     : __builtin_bit_cast(float, size << 13) * 0x1p112F;
  return (bits & 0x8000) != 0 ? -value : value;
}

/// Element `i` of some registers.
static inline double factorIn(const void* registers, unsigned i, Factor type) {
  if (type == Factor::I8) return static_cast<const signed char*>(registers)[i];
  if (type == Factor::Tf32)
    return __builtin_bit_cast(float, static_cast<const unsigned*>(registers)[i] & ~0x1FFFU);
  const unsigned bits = static_cast<const unsigned short*>(registers)[i];
  return type == Factor::F16 ? halfToFloat(bits) : __builtin_bit_cast(float, bits << 16);
}

/// Both factors, by their row or column and then by the term.
struct Product {
  double a[16][32], b[16][32];
  unsigned depth;

  template <typename Sum>
  void addTo(Sum& sum, unsigned row, unsigned column) const {
    double terms = 0;
    for (unsigned k = 0; k < depth; ++k) terms += a[row][k] * b[column][k];
    // A test can make the unit wrong in one place.
    if (standInThread.hasFaultyMatrixUnits && row == 3 && column == 5) terms += 1;
    if constexpr (__is_integral(Sum))
      sum = static_cast<Sum>(static_cast<unsigned>(sum) +
                             static_cast<unsigned>(static_cast<int>(terms)));
    else
      sum = static_cast<Sum>(sum + terms);
  }
};

}  // namespace stand_in

// The matrix instructions of AMD's GPUs, as the manuals of their instruction sets lay them out.
// All have 16 rows and columns, and lane l works on row or column l % 16.
#pragma once

#include "matrices.h"

template <typename Value>
Value __shfl_xor(Value value, int mask) {
  return stand_in::shuffleXor(value, mask);
}

namespace stand_in {

enum class Family : unsigned char { Cdna3, Rdna3, Rdna4 };

/// The term that element i of a lane's factor is. `group` is l / 16.
constexpr unsigned termOf(Family family, Factor type, unsigned count, unsigned group, unsigned i) {
  if (family == Family::Rdna3) return i;
  if (family == Family::Rdna4 && type != Factor::I8) return i / 4 * 8 + group * 4 + i % 4;
  return group * count + i;
}

constexpr unsigned rowOfSum(Family family, unsigned group, unsigned i) {
  return family == Family::Rdna3 ? 2 * i + group : (family == Family::Cdna3 ? 4 : 8) * group + i;
}

template <Family Kind, Factor Type, typename Operand, typename Sums>
Sums multiply(Operand a, Operand b, Sums c) {
  constexpr unsigned kLanes = Kind == Family::Cdna3 ? 64 : 32,
                     kCount = sizeof(Operand) / bytesOf(Type);
  static_assert(kLanes == STAND_IN_SUBGROUP_SIZE && sizeof(Sums) / 4 * kLanes == 256);
  struct Lane {
    Operand a, b;
    __typeof__(+c[0]) c[sizeof(Sums) / 4];
  } own = {a, b};
  __builtin_memcpy_inline(own.c, &c, sizeof(c));
  together(own, [](Lane* const* lanes) {
    Product product;
    product.depth = Kind == Family::Rdna3 ? kCount : kCount * kLanes / 16;
    for (unsigned l = 0; l < kLanes; ++l)
      for (unsigned i = 0; i < kCount; ++i) {
        const unsigned term = termOf(Kind, Type, kCount, l / 16, i);
        const double x = factorIn(&lanes[l]->a, i, Type), y = factorIn(&lanes[l]->b, i, Type);
        // The upper half of the wave must repeat the lower.
        if (Kind == Family::Rdna3 && l >= 16 &&
            (__builtin_islessgreater(x, product.a[l % 16][term]) ||
             __builtin_islessgreater(y, product.b[l % 16][term])))
          __builtin_trap();
        product.a[l % 16][term] = x;
        product.b[l % 16][term] = y;
      }
    for (unsigned l = 0; l < kLanes; ++l)
      for (unsigned i = 0; i < sizeof(Sums) / 4; ++i)
        product.addTo(lanes[l]->c[i], rowOfSum(Kind, l / 16, i), l % 16);
  });
  return __builtin_bit_cast(Sums, own.c);
}

template <Family Kind>
constexpr auto kSignedBytes = [](bool signedA, auto a, bool signedB, auto b, auto c, bool clamps) {
  if (!signedA || !signedB || clamps) __builtin_trap();
  return multiply<Kind, Factor::I8>(a, b, c);
};
template <Family Kind, Factor Type>
constexpr auto kWmma = [](auto a, auto b, auto c) { return multiply<Kind, Type>(a, b, c); };
template <Factor Type>
constexpr auto kMfma = [](auto a, auto b, auto c, int broadcast, int block, int swizzle) {
  if (broadcast != 0 || block != 0 || swizzle != 0) __builtin_trap();
  return multiply<Family::Cdna3, Type>(a, b, c);
};

}  // namespace stand_in

// clang-format off
#define __builtin_amdgcn_mfma_f32_16x16x16f16 stand_in::kMfma<stand_in::Factor::F16>
#define __builtin_amdgcn_mfma_f32_16x16x16bf16_1k stand_in::kMfma<stand_in::Factor::Bf16>
#define __builtin_amdgcn_mfma_i32_16x16x32_i8 stand_in::kMfma<stand_in::Factor::I8>
#define __builtin_amdgcn_wmma_f32_16x16x16_f16_w32 stand_in::kWmma<stand_in::Family::Rdna3, stand_in::Factor::F16>
#define __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32 stand_in::kWmma<stand_in::Family::Rdna3, stand_in::Factor::Bf16>
#define __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32 stand_in::kSignedBytes<stand_in::Family::Rdna3>
#define __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12 stand_in::kWmma<stand_in::Family::Rdna4, stand_in::Factor::F16>
#define __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32_gfx12 stand_in::kWmma<stand_in::Family::Rdna4, stand_in::Factor::Bf16>
#define __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32_gfx12 stand_in::kSignedBytes<stand_in::Family::Rdna4>
// clang-format on

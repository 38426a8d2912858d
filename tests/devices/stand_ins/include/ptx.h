// The PTX instructions of Ingot's kernels, as NVIDIA's manual gives them. compiler.cpp turns each
// `asm` statement into a call, with the dots of its name as underscores, no colons, and its
// operands in order.
#pragma once

#include "matrices.h"

namespace stand_in::ptx {

static inline char* shared(unsigned address, unsigned bytes) {
  if (address % bytes != 0 || standInThread.sharedBegin + address + bytes > standInThread.sharedEnd)
    __builtin_trap();
  return standInThread.sharedBegin + address;
}

static inline void cvt_f32_f16(float& x, unsigned short bits) { x = halfToFloat(bits); }
static inline void cvt_rn_f16_f32(unsigned short& bits, float x) {
  bits = x != x ? 0x7FFF : __builtin_bit_cast(unsigned short, static_cast<_Float16>(x));
}
static inline void cvt_rn_f16x2_f32(unsigned& pair, float high, float low) {
  unsigned short halves[2];
  cvt_rn_f16_f32(halves[0], low), cvt_rn_f16_f32(halves[1], high);
  pair = halves[0] | halves[1] << 16;
}
static inline void cvt_rn_bf16x2_f32(unsigned& pair, float high, float low) {
  auto narrow = [](float x) {
    const auto bits = __builtin_bit_cast(unsigned, x);
    return x != x ? 0x7FFF : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
  };
  pair = narrow(low) | narrow(high) << 16;
}
static inline void lop3_b32(unsigned& x, unsigned a, unsigned b, unsigned c, unsigned table) {
  x = 0;
  for (unsigned i = 0; i < 8; ++i)
    if (table >> i & 1) x |= (i & 4 ? a : ~a) & (i & 2 ? b : ~b) & (i & 1 ? c : ~c);
}
static inline void max_NaN_f32(float& x, float a, float b) { x = a != a || a > b ? a : b; }
static inline void ex2_approx_ftz_f32(float& x, float power) {
  x = power < -126 ? 0 : __builtin_exp2f(power);
}

/// A thread's asynchronous work, which it commits in groups.
template <typename Work, unsigned Most>
struct Queue {
  void add(const Work& work) { works[end % Most] = work, groups[end++ % Most] = committed; }
  /// Takes the work of all groups but the last `pending`.
  template <typename Finish>
  void wait(unsigned pending, Finish finish) {
    if (end - begin > Most) __builtin_trap();
    for (; begin != end && groups[begin % Most] + pending < committed; ++begin)
      finish(works[begin % Most]);
  }

  Work works[Most];
  unsigned groups[Most];
  unsigned begin, end, committed;
};

// ---- Asynchronous copies. The target holds garbage until its thread waits.

struct Copy {
  char* to;
  const void* from;
  unsigned size;
};
static Queue<Copy, 256> copies[256];
/// Whether a thread has waited for copies since its last proxy fence.
static bool lacksFence[256];

static inline void cp_async_cg_shared_global(unsigned to, const void* from, unsigned bytes,
                                             unsigned size) {
  if (bytes != 16 || size > bytes || reinterpret_cast<unsigned long>(from) % 16 != 0)
    __builtin_trap();
  copies[standInThread.index].add({shared(to, 16), from, size});
  __builtin_memset_inline(shared(to, 16), 0xFF, 16);
}

static inline void cp_async_commit_group() { ++copies[standInThread.index].committed; }

static inline void cp_async_wait_group(unsigned pending) {
  copies[standInThread.index].wait(pending, [](const Copy& copy) {
    lacksFence[standInThread.index] = true;
    for (unsigned i = 0; i < 16; ++i)
      copy.to[i] = i < copy.size ? static_cast<const char*>(copy.from)[i] : 0;
  });
}

static inline void fence_proxy_async_sharedcta() { lacksFence[standInThread.index] = false; }

// ---- Lanes 8m to 8m + 7 name the rows of matrix m. Lane l gets elements 2 (l % 4) and the next of
// row l / 4, or of that column if it is transposed.

template <bool Transposed>
void ldmatrix(unsigned& x0, unsigned& x1, unsigned& x2, unsigned& x3, unsigned address) {
  struct Lane {
    const unsigned short* row;
    unsigned x[4];
  } own = {reinterpret_cast<const unsigned short*>(shared(address, 16))};
  together(own, [](Lane* const* lanes) {
    for (unsigned l = 0; l < 32; ++l)
      for (unsigned m = 0; m < 4; ++m)
        for (unsigned half = 0; half < 2; ++half) {
          const unsigned i = l / 4, j = 2 * (l % 4) + half;
          lanes[l]->x[m] |= (Transposed ? lanes[8 * m + j]->row[i] : lanes[8 * m + i]->row[j])
                            << 16 * half;
        }
  });
  x0 = own.x[0], x1 = own.x[1], x2 = own.x[2], x3 = own.x[3];
}
inline constexpr auto ldmatrix_sync_aligned_m8n8_x4_shared_b16 = ldmatrix<false>;
inline constexpr auto ldmatrix_sync_aligned_m8n8_x4_trans_shared_b16 = ldmatrix<true>;

// ---- A lane's group is l / 4, and its place in the group l % 4. Register r of A is in row
// group + 8 (r % 2), and each register has the elements from `place` words into its half of the
// terms. Sum i is in row group + 8 (i / 2) and column 2 place + i % 2.

template <Factor Type, typename Sum>
void mma(Sum& d0, Sum& d1, Sum& d2, Sum& d3, unsigned a0, unsigned a1, unsigned a2, unsigned a3,
         unsigned b0, unsigned b1, Sum c0, Sum c1, Sum c2, Sum c3) {
  struct Lane {
    unsigned a[4], b[2];
    Sum c[4];
  } own = {{a0, a1, a2, a3}, {b0, b1}, {c0, c1, c2, c3}};
  together(own, [](Lane* const* lanes) {
    constexpr unsigned kInWord = 4 / bytesOf(Type);
    Product product;
    product.depth = 8 * kInWord;
    for (unsigned l = 0; l < 32; ++l)
      for (unsigned i = 0; i < kInWord; ++i) {
        const unsigned term = l % 4 * kInWord + i;
        for (unsigned r = 0; r < 4; ++r)
          product.a[l / 4 + 8 * (r % 2)][term + r / 2 * 4 * kInWord] =
              factorIn(&lanes[l]->a[r], i, Type);
        for (unsigned r = 0; r < 2; ++r)
          product.b[l / 4][term + r * 4 * kInWord] = factorIn(&lanes[l]->b[r], i, Type);
      }
    for (unsigned l = 0; l < 32; ++l)
      for (unsigned i = 0; i < 4; ++i)
        product.addTo(lanes[l]->c[i], l / 4 + 8 * (i / 2), 2 * (l % 4) + i % 2);
  });
  d0 = own.c[0], d1 = own.c[1], d2 = own.c[2], d3 = own.c[3];
}
inline constexpr auto mma_sync_aligned_m16n8k16_row_col_f32_f16_f16_f32 = mma<Factor::F16, float>;
inline constexpr auto mma_sync_aligned_m16n8k16_row_col_f32_bf16_bf16_f32 =
    mma<Factor::Bf16, float>;
inline constexpr auto mma_sync_aligned_m16n8k8_row_col_f32_tf32_tf32_f32 = mma<Factor::Tf32, float>;
inline constexpr auto mma_sync_aligned_m16n8k32_row_col_s32_s8_s8_s32 = mma<Factor::I8, unsigned>;

}  // namespace stand_in::ptx

static inline unsigned long __cvta_generic_to_shared(const void* address) {
  return static_cast<const char*>(address) - standInThread.sharedBegin;
}

// Hopper's `wgmma`, as NVIDIA's manual gives it. Each warp multiplies its own 16 rows. The factors
// are read when an instruction starts, and must be the same when it is waited for. Only then do the
// sums change.
#pragma once

#include "ptx.h"

namespace stand_in::ptx {

/// An operand in shared memory. Only the swizzled layouts are supported.
struct Matrix {
  unsigned long descriptor;
  bool isTransposed;

  const char* at(unsigned line, unsigned term, unsigned bytes) const {
    auto field = [&](unsigned shift) {
      return static_cast<unsigned>(descriptor >> shift & 0x3FFF) * 16;
    };
    const unsigned leading = field(16), stride = field(32), width = 256 >> (descriptor >> 62);
    if (width == 256) __builtin_trap();
    const unsigned row = isTransposed ? term : line, across = (isTransposed ? line : term) * bytes;
    const unsigned address =
        field(0) + row / 8 * stride + row % 8 * width + across / width * leading + across % width;
    return shared(address ^ (address >> 3 & (width - 16)), bytes);
  }

  unsigned long checksum(unsigned first, unsigned count, unsigned step, unsigned bytes) const {
    unsigned long sum = 0;
    for (unsigned line = first; line < count; line += step)
      for (unsigned term = 0; term < 32 / bytes; ++term) sum = 31 * sum + *at(line, term, bytes);
    return sum;
  }
};

struct Wgmma {
  unsigned long checksum() const {
    const unsigned lane = standInThread.index % 32;
    return b.checksum(lane, columns, 32, bytes) +
           (a.descriptor != 0 ? a.checksum(lane, 64, 32, bytes) : 0);
  }

  /// The descriptor of `a` is zero if it is in registers.
  Matrix a, b;
  unsigned columns, bytes;
  bool addsIntegers;
  unsigned long factors;
  void* sums[128];
  double terms[128];
};
static Queue<Wgmma, 64> multiplications[256];

/// The operands after the sums are A, B, the flags of scaling, and those of transposing.
template <Factor Type, unsigned Columns>
void wgmma(void* const* places, const unsigned long* values, unsigned count) {
  constexpr unsigned kBytes = bytesOf(Type), kScales = Type == Factor::I8 ? 1 : 3;
  if (lacksFence[standInThread.index] || standInThread.groupSize % 128 != 0) __builtin_trap();
  const unsigned long* rest = values + Columns / 2;
  const bool isInRegisters = count - Columns / 2 >= 5 + kScales + (kBytes == 2);
  const unsigned long* flags = rest + (isInRegisters ? 5 : 2);
  for (unsigned i = 0; i < kScales; ++i)
    if (flags[i] != 1) __builtin_trap();
  struct Lane {
    Wgmma work;
    unsigned a[4], warp;
  } own = {.work = {{isInRegisters ? 0 : rest[0], kBytes == 2 && !isInRegisters && flags[3] != 0},
                    {flags[-1], kBytes == 2 && values[count - 1] != 0},
                    Columns,
                    kBytes,
                    Type == Factor::I8},
           .warp = standInThread.index / 32 % 4};
  for (unsigned i = 0; i < 4; ++i) own.a[i] = rest[i];
  for (unsigned i = 0; i < Columns / 2; ++i) own.work.sums[i] = places[i];
  own.work.factors = own.work.checksum();
  together(own, [](Lane* const* lanes) {
    constexpr unsigned kInWord = 4 / kBytes;
    const Matrix a = lanes[0]->work.a, b = lanes[0]->work.b;
    Product product;
    product.depth = 8 * kInWord;
    for (unsigned row = 0; row < 16; ++row)
      for (unsigned k = 0; k < product.depth; ++k) {
        const unsigned word = k / kInWord;
        product.a[row][k] =
            a.descriptor != 0 ? factorIn(a.at(16 * lanes[0]->warp + row, k, kBytes), 0, Type)
                              : factorIn(&lanes[row % 8 * 4 + word % 4]->a[row / 8 + word / 4 * 2],
                                         k % kInWord, Type);
      }
    for (unsigned block = 0; block < Columns / 8; ++block) {
      for (unsigned column = 0; column < 8; ++column)
        for (unsigned k = 0; k < product.depth; ++k)
          product.b[column][k] = factorIn(b.at(8 * block + column, k, kBytes), 0, Type);
      for (unsigned l = 0; l < 32; ++l)
        for (unsigned i = 0; i < 4; ++i)
          product.addTo(lanes[l]->work.terms[4 * block + i], l / 4 + 8 * (i / 2),
                        2 * (l % 4) + i % 2);
    }
  });
  multiplications[standInThread.index].add(own.work);
}

static inline void wgmma_fence_sync_aligned() {}
static inline void wgmma_commit_group_sync_aligned() {
  ++multiplications[standInThread.index].committed;
}

static inline void wgmma_wait_group_sync_aligned(unsigned pending) {
  multiplications[standInThread.index].wait(pending, [](const Wgmma& work) {
    if (work.checksum() != work.factors) __builtin_trap();
    for (unsigned i = 0; i < work.columns / 2; ++i)
      if (work.addsIntegers)
        *static_cast<unsigned*>(work.sums[i]) += static_cast<int>(work.terms[i]);
      else
        *static_cast<float*>(work.sums[i]) += work.terms[i];
  });
}

template <typename Value>
unsigned long bitsOf(const Value& value) {
  if constexpr (__is_integral(Value)) return value;
  return 0;
}

template <Factor Type, unsigned Columns>
inline constexpr auto kWgmma = [] [[gnu::noinline]] (const auto&... operands) {
  void* const places[] = {const_cast<void*>(static_cast<const void*>(&operands))...};
  const unsigned long values[] = {bitsOf(operands)...};
  wgmma<Type, Columns>(places, values, sizeof...(operands));
};

#define STAND_IN_WGMMA(N)                                                         \
  inline constexpr auto wgmma_mma_async_sync_aligned_m64n##N##k16_f32_f16_f16 =   \
      kWgmma<Factor::F16, N>;                                                     \
  inline constexpr auto wgmma_mma_async_sync_aligned_m64n##N##k16_f32_bf16_bf16 = \
      kWgmma<Factor::Bf16, N>;                                                    \
  inline constexpr auto wgmma_mma_async_sync_aligned_m64n##N##k8_f32_tf32_tf32 =  \
      kWgmma<Factor::Tf32, N>;                                                    \
  inline constexpr auto wgmma_mma_async_sync_aligned_m64n##N##k32_s32_s8_s8 = kWgmma<Factor::I8, N>;
STAND_IN_WGMMA(16)
STAND_IN_WGMMA(32)
STAND_IN_WGMMA(64)
STAND_IN_WGMMA(96)
STAND_IN_WGMMA(128)
STAND_IN_WGMMA(160)
STAND_IN_WGMMA(192)
STAND_IN_WGMMA(224)
STAND_IN_WGMMA(256)

}  // namespace stand_in::ptx

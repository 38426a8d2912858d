// The part of CUDA C++ and HIP that Ingot's kernels use, for a C++ compiler on the host.
#pragma once

#include "thread.h"

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(bytes) alignas(bytes)
#define __shared__ STAND_IN_SHARED

struct uint3 {
  unsigned x, y, z;
};
struct alignas(8) uint2 {
  unsigned x, y;
};
struct alignas(16) uint4 {
  unsigned x, y, z, w;
};
static inline uint2 make_uint2(unsigned x, unsigned y) { return {x, y}; }
static inline uint4 make_uint4(unsigned x, unsigned y, unsigned z, unsigned w) {
  return {x, y, z, w};
}

#define threadIdx (uint3{standInThread.index, 0, 0})
#define blockDim (uint3{standInThread.groupSize, 1, 1})
#define blockIdx (__builtin_bit_cast(uint3, standInThread.group))
#define gridDim (__builtin_bit_cast(uint3, standInThread.groups))

STAND_IN_MATH(float, f)
STAND_IN_MATH(double, )

static inline float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
static inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
static inline double __hiloint2double(int high, int low) {
  return __builtin_bit_cast(double, make_uint2(low, high));
}
static inline int __double2loint(double x) { return __builtin_bit_cast(uint2, x).x; }
static inline int __double2hiint(double x) { return __builtin_bit_cast(uint2, x).y; }
static inline int __popc(unsigned x) { return __builtin_popcount(x); }
static inline int __clz(int x) { return __builtin_clzg(static_cast<unsigned>(x), 32); }

#define STAND_IN_ORDERED(Type)                                     \
  static inline Type min(Type x, Type y) { return y < x ? y : x; } \
  static inline Type max(Type x, Type y) { return y > x ? y : x; }
STAND_IN_ORDERED(int)
STAND_IN_ORDERED(unsigned)

#define STAND_IN_ATOMIC(name, next)                                    \
  static inline unsigned atomic##name(unsigned* word, unsigned x) {    \
    return stand_in::update(word, [=](unsigned old) { return next; }); \
  }
STAND_IN_ATOMIC(Add, old + x)
STAND_IN_ATOMIC(And, old& x)
STAND_IN_ATOMIC(Or, old | x)
STAND_IN_ATOMIC(Max, max(old, x))

static inline void __syncthreads() { standInThread.barrier(); }

/// Only whole warps are supported.
template <typename Value>
Value __shfl_xor_sync(unsigned lanes, Value value, int mask) {
  if (lanes != ~0U) __builtin_trap();
  return stand_in::shuffleXor(value, mask);
}

namespace stand_in {

template <typename Type, Type... Numbers>
struct Sequence {};

/// Calls a kernel with values that are given as cuLaunchKernel takes them.
template <typename... Types>
void invoke(void (*kernel)(Types...), void** values) {
  [&]<int... I>(Sequence<int, I...>) {
    kernel(*static_cast<Types*>(values[I])...);
  }(__make_integer_seq<Sequence, int, sizeof...(Types)>{});
}

/// The bytes of a kernel's parameter, negated for a pointer. Zero after the last.
template <typename... Types>
int parameter(void (*)(Types...), int index) {
  const int sizes[] = {(__is_pointer(Types) ? -1 : 1) * static_cast<int>(sizeof(Types))..., 0};
  return sizes[index];
}

}  // namespace stand_in

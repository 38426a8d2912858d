// What a kernel that was compiled for the host knows of its thread. It includes nothing, so that
// kernels compile quickly and see no name that a GPU's compiler lacks.
#pragma once

namespace stand_in {

struct Thread {
  unsigned group[3];
  unsigned groups[3];
  unsigned index;
  unsigned groupSize;
  void (*barrier)();
  /// Waits for the subgroup, and has `instruction` called once with what each of its lanes passes.
  void (*together)(void* own, void (*instruction)(void* const* lanes));
  unsigned subgroupSize;
  bool hasFaultyMatrixUnits;
  /// All workgroup memory of the source's kernels.
  char* sharedBegin;
  char* sharedEnd;
};

inline constexpr unsigned kSubgroupSize = 32;

}  // namespace stand_in

#ifdef STAND_IN_KERNEL

#ifndef STAND_IN_SUBGROUP_SIZE
#define STAND_IN_SUBGROUP_SIZE 32
#endif
#define STAND_IN_SHARED static __attribute__((used, section("workgroup")))

extern "C" {
extern __attribute__((weak)) char __start_workgroup[], __stop_workgroup[];
// NOLINTNEXTLINE(misc-definitions-in-headers): each source is a library of its own.
stand_in::Thread standInThread = {.subgroupSize = STAND_IN_SUBGROUP_SIZE,
                                  .sharedBegin = __start_workgroup,
                                  .sharedEnd = __stop_workgroup};
}

namespace stand_in {

/// `Instruction` is a lambda with no captures, which takes the lanes.
template <typename Lane, typename Instruction>
void together(Lane& own, Instruction) {
  standInThread.together(
      &own, [](void* const* lanes) { Instruction()(reinterpret_cast<Lane* const*>(lanes)); });
}

template <typename Value>
Value shuffleXor(Value value, unsigned mask) {
  struct Lane {
    Value offered, received;
    unsigned mask;
  } own = {value, value, mask};
  together(own, [](Lane* const* lanes) {
    for (unsigned l = 0; l < STAND_IN_SUBGROUP_SIZE; ++l)
      lanes[l]->received = lanes[(l ^ lanes[l]->mask) % STAND_IN_SUBGROUP_SIZE]->offered;
  });
  return own.received;
}

/// Threads take turns, so any update is atomic.
template <typename Update>
unsigned update(unsigned* word, Update next) {
  const unsigned old = *word;
  *word = next(old);
  return old;
}

}  // namespace stand_in

#define STAND_IN_MATH(Type, suffix)                                                         \
  static inline Type fma(Type x, Type y, Type z) { return __builtin_fma##suffix(x, y, z); } \
  static inline Type sqrt(Type x) { return __builtin_sqrt##suffix(x); }                     \
  static inline Type fabs(Type x) { return __builtin_fabs##suffix(x); }                     \
  static inline Type floor(Type x) { return __builtin_floor##suffix(x); }                   \
  static inline Type ceil(Type x) { return __builtin_ceil##suffix(x); }                     \
  static inline Type trunc(Type x) { return __builtin_trunc##suffix(x); }                   \
  static inline Type rint(Type x) { return __builtin_rint##suffix(x); }

#endif

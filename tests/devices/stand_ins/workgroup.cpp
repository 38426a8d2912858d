#include "tests/devices/stand_ins/workgroup.h"

#include <algorithm>
#include <csetjmp>
#include <cstdint>
#include <deque>

#include <sys/mman.h>
#include <ucontext.h>

#include "tests/devices/stand_ins/controls.h"
#include "tests/devices/stand_ins/memory.h"

namespace ingot::stand_in {
namespace {

constexpr size_t kStackBytes = 1 << 20, kLargestSubgroup = 64;

enum class Stop : uint8_t { End, Barrier, Together };

/// A context only starts it. After that it switches by _longjmp, which makes no system call.
struct Fiber {
  bool started = false;
  std::jmp_buf place;
  Stop stop = Stop::End;
  /// Of an instruction that its subgroup runs together.
  void* operands = nullptr;
  void (*instruction)(void* const*) = nullptr;
};

struct Scheduler {
  std::jmp_buf place;
  std::deque<Fiber> fibers;
  Fiber* running = nullptr;
  KernelEntry* entry = nullptr;
  void** arguments = nullptr;
  ::stand_in::Thread* thread = nullptr;
} scheduler;

[[gnu::noinline]] void pause(Stop stop) {
  scheduler.running->stop = stop;
  if (_setjmp(scheduler.running->place) == 0) _longjmp(scheduler.place, 1);
}

[[noreturn]] void serve() {
  while (true) {
    scheduler.entry(scheduler.arguments);
    pause(Stop::End);
  }
}

[[noreturn]] void start(Fiber& fiber) {
  fiber.started = true;
  static ucontext_t context;
  getcontext(&context);
  void* stack = mmap(nullptr, kStackBytes, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
  require(stack != MAP_FAILED, "the host has memory for a stack");
  mprotect(stack, 1, PROT_NONE);
  // Stacks that all end at one place in their pages would fight over a few sets of the cache.
  context.uc_stack = {.ss_sp = stack, .ss_size = kStackBytes - scheduler.thread->index % 64 * 320};
  makecontext(&context, serve, 0);
  setcontext(&context);
  std::abort();
}

[[gnu::noinline]] void resume(unsigned index) {
  scheduler.thread->index = index;
  scheduler.running = &scheduler.fibers[index];
  if (_setjmp(scheduler.place) != 0) return;
  if (!scheduler.running->started) start(*scheduler.running);
  _longjmp(scheduler.running->place, 1);
}

void together(void* own, void (*instruction)(void* const*)) {
  scheduler.running->operands = own;
  scheduler.running->instruction = instruction;
  pause(Stop::Together);
}

/// Runs the threads from `first` on to their end or their next barrier.
Stop runSubgroup(unsigned first, unsigned count, bool backwards) {
  const auto lanes = scheduler.fibers.begin() + first;
  while (true) {
    for (unsigned i = 0; i < count; ++i) resume(first + (backwards ? count - 1 - i : i));
    const Stop stop = lanes->stop;
    if (!std::all_of(lanes, lanes + count, [&](const Fiber& each) { return each.stop == stop; }))
      require(false, "all threads reach each barrier and each shuffle");
    if (stop != Stop::Together) return stop;
    std::array<void*, kLargestSubgroup> operands;
    for (unsigned i = 0; i < count; ++i) {
      if (count < scheduler.thread->subgroupSize || lanes[i].instruction != lanes->instruction)
        require(false, "a whole subgroup runs each shuffle and each matrix instruction");
      operands[i] = lanes[i].operands;
    }
    lanes->instruction(operands.data());
  }
}

void runGroup(unsigned size, bool backwards) {
  const unsigned width = scheduler.thread->subgroupSize, subgroups = (size + width - 1) / width;
  for (unsigned ended = 0; ended < subgroups;) {
    if (ended > 0) require(false, "all threads reach each barrier");
    for (unsigned i = 0; i < subgroups; ++i) {
      const unsigned first = (backwards ? subgroups - 1 - i : i) * width;
      ended += runSubgroup(first, std::min(width, size - first), backwards) == Stop::End;
    }
  }
}

}  // namespace

void runGrid(KernelEntry* entry, void** arguments, ::stand_in::Thread& thread,
             std::array<unsigned, 3> groups, unsigned groupSize) {
  if (scheduler.fibers.size() < groupSize) scheduler.fibers.resize(groupSize);
  scheduler.entry = entry;
  scheduler.arguments = arguments;
  scheduler.thread = &thread;
  std::ranges::copy(groups, thread.groups);
  thread.groupSize = groupSize;
  thread.barrier = [] { pause(Stop::Barrier); };
  thread.together = together;
  thread.hasFaultyMatrixUnits = standInControls.faultyMatrixUnits;
  // From the last to the first, because nothing promises an order.
  for (uint64_t left = uint64_t{groups[0]} * groups[1] * groups[2]; left-- > 0;) {
    thread.group[0] = left % groups[0];
    thread.group[1] = left / groups[0] % groups[1];
    thread.group[2] = left / groups[0] / groups[1];
    fillWithGarbage(std::as_writable_bytes(std::span(thread.sharedBegin, thread.sharedEnd)));
    runGroup(groupSize, left % 2 == 0);
  }
}

}  // namespace ingot::stand_in

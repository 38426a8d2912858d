// Calls that are cancelled, that miss their deadline, or that a fork cuts off.
#include "runtime/interrupt.h"

#include <latch>

#ifndef _WIN32
#include <sys/wait.h>
#include <unistd.h>
#endif

#include "runtime/drivers/cpu/thread_pool.h"
#include "runtime/instance.h"
#include "tests/runtime/expect_error.h"
#include "tests/runtime/module_writer.h"
#include "tests/runtime/tested_devices.h"

namespace ingot::runtime {
namespace {

using format::Opcode;
using namespace std::chrono_literals;

constexpr size_t kEndless = 3;

Numbers call(Instance& instance, size_t function, const Numbers& input) {
  return numbersOf(instance.call(function, {{tensorOf(input)}})[0]);
}

/// The sample, and a function that adds its input to the global again and again.
std::shared_ptr<const Module> withEndlessLoop(const std::string& target) {
  ModuleWriter module = sampleModule(target);
  FunctionWriter endless = module.function("endless");
  const Vector step = endless.input("step");
  const uint32_t top = endless.emit(Opcode::Copy, step.length, step.length);
  const Vector sum = endless.map(Adding, {endless.global(0), step}, step.length);
  endless.emit(Opcode::SetGlobal, sum.slot, 0, sum.length);
  endless.emit(Opcode::Jump, top);
  endless.result(sum);
  return Module::load(module.file(), "sample");
}

/// Calls the endless function on a thread of its own, and is made once that call is under way.
class EndlessCall {
 public:
  explicit EndlessCall(Instance& instance)
      : thread_([&](const std::stop_token& stop) {
          const Interrupt interrupt({}, [&, queries = 0]() mutable {
            // The first query comes before the call takes its turn.
            if (++queries == 2) started_.count_down();
            return stop.stop_requested();
          });
          EXPECT_ERROR(call(instance, kEndless, {1, 1}), "cancelled");
        }) {
    started_.wait();
  }

 private:
  std::latch started_{1};
  std::jthread thread_;
};

class Interruption : public testing::TestWithParam<std::string> {
 protected:
  Instance instance{withEndlessLoop(GetParam()), {.device = GetParam(), .threads = 2}};
};

INSTANTIATE_TEST_SUITE_P(Drivers, Interruption, testing::ValuesIn(testedDevices()), kNameOfDevice);

TEST_P(Interruption, EndsAHostLoopAndLeavesTheGlobals) {
  call(instance, Accumulate, {1, 2});
  {
    const Interrupt interrupt(Interrupt::Clock::now() + 10ms);
    EXPECT_ERROR(call(instance, kEndless, {1, 1}), "did not end by its deadline");
    EXPECT_ERROR(call(instance, Accumulate, {1, 1}), "did not end by its deadline");
  }
  std::ignore = EndlessCall(instance);
  EXPECT_EQ(call(instance, Accumulate, {1, 0}), Numbers({2, 2}));
}

TEST_P(Interruption, EndsTheWaitForAnotherCall) {
  const EndlessCall other(instance);
  const Interrupt interrupt(Interrupt::Clock::now() + 10ms);
  EXPECT_ERROR(call(instance, Accumulate, {1, 1}), "did not end by its deadline");
}

TEST_P(Interruption, MayCallTheModelFromItsFunction) {
  int queries = 0;
  const Interrupt interrupt({}, [&] {
    if (++queries < 2) return false;
    const Interrupt nested;
    EXPECT_EQ(call(instance, Chain, {1, 2, 5}), Numbers({11, 6, 7}));
    EXPECT_ERROR(call(instance, Accumulate, {1, 1}), "state is in use");
    return true;
  });
  EXPECT_ERROR(call(instance, kEndless, {1, 1}), "cancelled");
}

TEST(InterruptedTeam, StopsBetweenTheTasksOfOneJob) {
  // Each task claims to be long, and the job would never end.
  const auto kernel = [](void* const*, const int64_t*, void*, int64_t begin, int64_t end) {
    return end - begin == 1 ? 0 : 1;
  };
  for (unsigned size : {1, 3}) {
    const Interrupt interrupt(Interrupt::Clock::now() + 5ms);
    const Job job = {kernel, nullptr, nullptr, int64_t{1} << 60, false, 1e9};
    EXPECT_EQ(ThreadPool(size).run({&job, 1}, 0).value().status, ThreadPool::kInterrupted);
  }
}

TEST(InterruptedTeam, StopsAWorkerWhileTheCallerHasNothingToDo) {
  static std::atomic<bool> workerStarted;
  workerStarted = false;
  const auto kernel = [](void* const*, const int64_t*, void*, int64_t, int64_t) {
    const bool isCaller = Interrupt::isArmed();
    if (!isCaller) workerStarted = true;
    while (!workerStarted) std::this_thread::yield();
    int32_t status = 0;
    while (!isCaller && status == 0) status = ThreadPool::pollFromKernel();
    return status;
  };
  int queries = 0;
  const Interrupt interrupt({}, [&] { return workerStarted && ++queries == 3; });
  const Job job = {kernel, nullptr, nullptr, 2, false};
  EXPECT_EQ(ThreadPool(2).run({&job, 1}, 0).value().status, ThreadPool::kInterrupted);
}

#ifndef _WIN32
bool holdsInChild(const std::function<bool()>& condition) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    _exit(condition() ? 0 : 1);
  }
  int status = 0;
  return waitpid(child, &status, 0) == child && status == 0;
}

TEST(Fork, DuringACallGivesTheChildTheStateFromBeforeIt) {
  Instance instance(withEndlessLoop("cpu"), {.threads = 1});
  call(instance, Accumulate, {1, 2});
  const EndlessCall other(instance);
  for (int round = 0; round < 20; ++round)
    ASSERT_TRUE(holdsInChild([&] { return call(instance, Accumulate, {1, 0}) == Numbers{2, 2}; }));
}

TEST(Fork, LeavesAGpuToTheParent) {
  for (const std::string& device : testedGpus()) {
    auto instance = std::make_unique<Instance>(withEndlessLoop(device), InstanceOptions{device});
    call(*instance, Chain, {1});
    EXPECT_TRUE(holdsInChild([&] {
      const bool refused = failsWith("forked process", [&] { call(*instance, Chain, {1}); });
      instance.reset();
      return refused;
    }));
    EXPECT_EQ(call(*instance, Chain, {1, 2, 5}), Numbers({11, 6, 7}));
  }
}
#endif

}  // namespace
}  // namespace ingot::runtime

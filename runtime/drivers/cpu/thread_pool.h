// Persistent threads that run a whole list of jobs together with the caller.
//
// The jobs between two barriers form a stage. Each thread has a share of the stage's tasks in one
// atomic word. It takes from the front of its own share, and then from the back of the others'.
// Whoever finishes a stage's last task deals out the next stage, so a barrier waits for tasks and
// never for threads: one that is asleep or has lost its core holds nobody up. A thread reads the
// jobs only while it holds unfinished tasks, so nobody waits for it to leave either.
#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <span>
#include <thread>
#include <vector>

#include "format/cpu_abi.h"
#include "runtime/fork.h"
#include "runtime/system.h"

namespace ingot::runtime {

struct Job {
  format::CpuKernel kernel;
  void* const* bindings;
  const int64_t* scalars;
  int64_t tasks;
  /// All earlier jobs must finish first.
  bool barrier;
  /// Of one task, in the unit of Command::work.
  double work = 0;
};

struct alignas(8) JobFailure {
  uint32_t job;
  int32_t status;
};

class ThreadPool {
 public:
  /// `size` counts the caller. The other threads start when they are first needed.
  explicit ThreadPool(unsigned size);
  ~ThreadPool();

  unsigned size() const { return members_.size(); }

  /// Gives each thread `scratch` bytes, and stops at the barrier after a failure. While the pool is
  /// busy with another caller's jobs, this one runs its own alone. The caller's Interrupt makes
  /// jobs fail with kInterrupted.
  std::optional<JobFailure> run(std::span<const Job> jobs, size_t scratch);

  static constexpr int32_t kInterrupted = -1;
  /// format::kPollImport.
  static int32_t pollFromKernel();

 private:
  /// Two lines, because processors fetch them in pairs.
  static constexpr size_t kLine = 128;

  /// Positions in one member's share of the stage.
  struct alignas(8) Range {
    uint32_t begin = 0;
    uint32_t end = 0;
    uint32_t size() const { return end - begin; }
  };

  struct alignas(kLine) Member {
    std::atomic<Range> share;
    Memory scratch;
    std::thread thread;
  };

  static int32_t poll(double work);
  static int32_t runTasks(const Job& job, void* scratch, int64_t begin, int64_t end);

  static std::optional<JobFailure> runAlone(std::span<const Job> jobs, void* scratch);
  std::optional<JobFailure> runTogether(std::span<const Job> jobs, void* scratch);
  void forgetWorkersOfParent();
  void prepareWorkers(size_t scratch);
  void serve(unsigned self);
  void work(unsigned self);
  Range takeFront(unsigned owner, uint32_t least);
  Range takeBack(unsigned owner);
  void execute(unsigned owner, Range range, unsigned self);
  void finish(uint32_t count, unsigned self);
  bool dealNextStage(unsigned self);
  void record(size_t job, int32_t status);
  void* scratchOf(unsigned self) const;
  void announce();
  bool awaitNews(uint32_t seen);

  std::vector<Member> members_;
  std::atomic<bool> busy_ = false;

  // Written by the dealer while nobody holds a task.
  alignas(kLine) std::span<const Job> jobs_;
  size_t stageBegin_ = 0;
  size_t stageEnd_ = 0;
  void* callerScratch_ = nullptr;
  /// Counts the changes that idle threads wait for: a new stage, the end of a list, or shutdown.
  std::atomic<uint32_t> news_ = 0;
  std::atomic<uint32_t> sleepers_ = 0;
  /// Where the thread ran that last started or woke the others.
  std::atomic<int> wakersCore_ = -1;
  std::atomic<bool> finished_ = false;
  std::atomic<bool> stopping_ = false;
  /// The caller's Interrupt, as the other threads see it.
  std::atomic<bool> interrupted_ = false;
  std::atomic<JobFailure> failure_;

  alignas(kLine) std::atomic<uint32_t> unfinished_ = 0;

  alignas(kLine) ForkHandler onFork_{[this] { forgetWorkersOfParent(); }};
};

}  // namespace ingot::runtime

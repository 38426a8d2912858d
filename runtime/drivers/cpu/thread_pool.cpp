#include "runtime/drivers/cpu/thread_pool.h"

#include <algorithm>
#include <chrono>
#include <system_error>
#include <utility>

#include "runtime/interrupt.h"
#include "runtime/recycled.h"

namespace ingot::runtime {
namespace {

using namespace std::chrono_literals;

// Shares count units, which are single tasks unless a job has more than kMaxUnits of them. With
// these two limits a stage's units fit in 32 bits.
constexpr int64_t kMaxUnits = 1 << 20;
constexpr size_t kMaxStageJobs = 1 << 10;

/// How long an idle thread keeps its core to itself, and how long it stays awake.
constexpr auto kSpinTime = 30us;
constexpr auto kAwakeTime = 1ms;
constexpr int kPausesPerClockRead = 32;

/// The most work, in the unit of Job::work, that one call of a kernel gets: 0.1 ms of a matmul, or
/// 0.3 s of the slowest math functions. An interruption is noticed between two calls.
constexpr double kWorkPerSlice = 1 << 24;
/// A thread keeps no more scratch memory than this from one list to the next.
constexpr size_t kMaxKeptScratch = 16 << 20;

/// The pool whose jobs this thread is working on, if any.
thread_local ThreadPool* joinedTeam = nullptr;

int64_t tasksPerUnit(const Job& job) { return (job.tasks + kMaxUnits - 1) / kMaxUnits; }

/// The first unit of a member's share. It depends only on the number of tasks, so consecutive jobs
/// over the same rows keep them on the same cores.
uint32_t shareStart(const Job& job, unsigned member, unsigned members) {
  const int64_t units =
      job.tasks <= kMaxUnits ? job.tasks : (job.tasks - 1) / tasksPerUnit(job) + 1;
  return (static_cast<uint32_t>(units) * member + members - 1) / members;
}

bool anyParallel(std::span<const Job> jobs) {
  return std::ranges::any_of(jobs, [](const Job& job) { return job.tasks > 1; });
}

void reserve(Memory& memory, size_t size) {
  if (memory.size() >= size) return;
  memory = {};
  memory = Memory(roundToHugePages(size));
}

void releaseIfLarge(Memory& memory) {
  if (memory.size() > kMaxKeptScratch) memory = {};
}

}  // namespace

ThreadPool::ThreadPool(unsigned size) : members_(size) {}

ThreadPool::~ThreadPool() {
  stopping_ = true;
  announce();
  for (Member& member : members_)
    if (member.thread.joinable()) member.thread.join();
}

std::optional<JobFailure> ThreadPool::run(std::span<const Job> jobs, size_t scratch) {
  const DefaultFloatMode floatMode;
  Recycled<Memory> ownScratch;
  const bool together =
      size() > 1 && anyParallel(jobs) && !busy_.exchange(true, std::memory_order_acquire);
  const auto leave = [&, outer = joinedTeam](ThreadPool*) {
    joinedTeam = outer;
    releaseIfLarge(*ownScratch);
    if (!together) return;
    if (scratch > kMaxKeptScratch)
      for (Member& member : members_) releaseIfLarge(member.scratch);
    busy_.store(false, std::memory_order_release);
  };
  const std::unique_ptr<ThreadPool, decltype(leave)> atEnd(this, leave);
  joinedTeam = together ? this : nullptr;

  reserve(*ownScratch, scratch);
  if (!together) return runAlone(jobs, ownScratch->data());
  prepareWorkers(scratch);
  return runTogether(jobs, ownScratch->data());
}

int32_t ThreadPool::pollFromKernel() { return poll(Interrupt::kWorkPerPoll); }

/// Only the caller has an Interrupt, so it tells the other threads.
int32_t ThreadPool::poll(double work) {
  if (Interrupt::poll(work)) {
    if (joinedTeam) joinedTeam->interrupted_.store(true, std::memory_order_relaxed);
    return kInterrupted;
  }
  return joinedTeam && joinedTeam->interrupted_.load(std::memory_order_relaxed) ? kInterrupted : 0;
}

int32_t ThreadPool::runTasks(const Job& job, void* scratch, int64_t begin, int64_t end) {
  int64_t slice = end - begin;
  if (job.work * static_cast<double>(slice) > kWorkPerSlice)
    slice = std::max<int64_t>(static_cast<int64_t>(kWorkPerSlice / job.work), 1);
  int32_t status = 0;
  for (; begin < end && status == 0; begin += slice) {
    status = poll(job.work * static_cast<double>(slice));
    if (status == 0)
      status = job.kernel(job.bindings, job.scalars, scratch, begin, std::min(begin + slice, end));
  }
  return status;
}

std::optional<JobFailure> ThreadPool::runAlone(std::span<const Job> jobs, void* scratch) {
  for (uint32_t i = 0; i < jobs.size(); ++i)
    if (int32_t status = runTasks(jobs[i], scratch, 0, jobs[i].tasks)) return JobFailure{i, status};
  return std::nullopt;
}

std::optional<JobFailure> ThreadPool::runTogether(std::span<const Job> jobs, void* scratch) {
  jobs_ = jobs;
  stageEnd_ = 0;
  callerScratch_ = scratch;
  interrupted_.store(false, std::memory_order_relaxed);
  failure_.store({}, std::memory_order_relaxed);
  finished_.store(false, std::memory_order_relaxed);
  if (dealNextStage(0)) {
    while (true) {
      const uint32_t seen = news_.load(std::memory_order_acquire);
      work(0);
      if (finished_.load(std::memory_order_acquire)) break;
      poll(0);
      awaitNews(seen);
    }
  }
  const JobFailure failure = failure_.load(std::memory_order_relaxed);
  return failure.status != 0 ? std::optional(failure) : std::nullopt;
}

/// A forked child has none of the threads, so it can neither join nor detach them.
void ThreadPool::forgetWorkersOfParent() {
  for (Member& member : members_) {
    // A running list may have left anything half changed.
    if (busy_) std::construct_at(&member);
    std::construct_at(&member.thread);
  }
  sleepers_ = 0;
  busy_ = false;
}

void ThreadPool::prepareWorkers(size_t scratch) {
  for (unsigned i = 1; i < size(); ++i) {
    reserve(members_[i].scratch, scratch);
    if (members_[i].thread.joinable()) continue;
    try {
      wakersCore_ = currentCore();
      members_[i].thread = std::thread(&ThreadPool::serve, this, i);
      std::this_thread::yield();
    } catch (const std::system_error& error) {
      fail("cannot start {} threads: {}; ask for fewer", size(), error.what());
    }
  }
}

void ThreadPool::serve(unsigned self) {
  const DefaultFloatMode floatMode;
  joinedTeam = this;
  leaveCore(wakersCore_);
  while (true) {
    const uint32_t seen = news_.load(std::memory_order_acquire);
    if (stopping_) return;
    work(self);
    if (awaitNews(seen)) leaveCore(wakersCore_);
  }
}

/// Returns when no share has anything left to take.
void ThreadPool::work(unsigned self) {
  for (unsigned step = 0; step < size();) {
    // Half of the share, then half of the rest, down to an eighth of the first chunk. The stage
    // cannot end before they are reported, so one report does for all.
    uint32_t taken = 0;
    uint32_t least = 1;
    for (Range range; (range = takeFront(self, least)).size() > 0; taken += range.size()) {
      least = std::max(least, range.size() / 8);
      execute(self, range, self);
    }
    if (taken > 0) {
      finish(taken, self);
      step = 0;
    } else if (++step < size()) {
      const unsigned owner = (self + step) % size();
      if (const Range range = takeBack(owner); range.size() > 0) {
        execute(owner, range, self);
        finish(range.size(), self);
        --step;
      }
    }
  }
}

ThreadPool::Range ThreadPool::takeFront(unsigned owner, uint32_t least) {
  std::atomic<Range>& share = members_[owner].share;
  for (Range left = share.load(std::memory_order_relaxed); left.size() > 0;) {
    const uint32_t cut = left.begin + std::min(left.size(), std::max(least, left.size() / 2));
    if (share.compare_exchange_weak(left, {cut, left.end}, std::memory_order_acquire))
      return {left.begin, cut};
  }
  return {};
}

ThreadPool::Range ThreadPool::takeBack(unsigned owner) {
  std::atomic<Range>& share = members_[owner].share;
  for (Range left = share.load(std::memory_order_relaxed); left.size() > 0;) {
    const uint32_t cut = left.begin + left.size() / 2;
    if (share.compare_exchange_weak(left, {left.begin, cut}, std::memory_order_acquire))
      return {cut, left.end};
  }
  return {};
}

/// A member's share of a stage is its shares of the stage's jobs, one after another.
void ThreadPool::execute(unsigned owner, Range range, unsigned self) {
  uint32_t position = 0;
  for (size_t i = stageBegin_; position < range.end; ++i) {
    const Job& job = jobs_[i];
    const uint32_t first = shareStart(job, owner, size());
    const uint32_t count = shareStart(job, owner + 1, size()) - first;
    const uint32_t begin = std::max(range.begin, position);
    const uint32_t end = std::min(range.end, position + count);
    if (begin < end) {
      const int64_t grain = tasksPerUnit(job);
      record(i, runTasks(job, scratchOf(self), (first + begin - position) * grain,
                         std::min((first + end - position) * grain, job.tasks)));
    }
    position += count;
  }
}

void ThreadPool::finish(uint32_t count, unsigned self) {
  if (unfinished_.fetch_sub(count, std::memory_order_acq_rel) != count) return;
  if (dealNextStage(self)) return;
  finished_.store(true, std::memory_order_release);
  if (self != 0) announce();
}

/// Runs stages of single tasks itself. Returns false when the list is over.
bool ThreadPool::dealNextStage(unsigned self) {
  std::span<const Job> stage;
  while (!anyParallel(stage)) {
    for (size_t i = 0; i < stage.size(); ++i)
      record(stageBegin_ + i, runTasks(stage[i], scratchOf(self), 0, stage[i].tasks));
    if (stageEnd_ == jobs_.size() || failure_.load(std::memory_order_relaxed).status != 0)
      return false;
    stageBegin_ = stageEnd_++;
    const size_t limit = std::min(jobs_.size(), stageBegin_ + kMaxStageJobs);
    while (stageEnd_ < limit && !jobs_[stageEnd_].barrier) ++stageEnd_;
    stage = jobs_.subspan(stageBegin_, stageEnd_ - stageBegin_);
  }

  const auto unitsBefore = [&](unsigned member) {
    uint32_t units = 0;
    for (const Job& job : stage) units += shareStart(job, member, size());
    return units;
  };
  const uint32_t total = unitsBefore(size());
  unfinished_.store(total, std::memory_order_relaxed);
  // Once the last unit is dealt the list may end at any moment, so nothing is read after that.
  for (uint32_t member = 0, dealt = 0; dealt < total; ++member) {
    const uint32_t count = unitsBefore(member + 1) - dealt;
    dealt += count;
    if (count > 0) members_[member].share.store({0, count}, std::memory_order_release);
  }
  announce();
  return true;
}

/// Keeps the failure of the earliest job, so that the error does not depend on timing.
void ThreadPool::record(size_t job, int32_t status) {
  if (status == 0) return;
  JobFailure known = failure_.load();
  while (known.status == 0 || job < known.job)
    if (failure_.compare_exchange_weak(known, {static_cast<uint32_t>(job), status})) return;
}

void* ThreadPool::scratchOf(unsigned self) const {
  return self == 0 ? callerScratch_ : members_[self].scratch.data();
}

/// With awaitNews: either this sees the sleeper, or the sleeper sees the news.
void ThreadPool::announce() {
  news_.fetch_add(1);
  if (sleepers_.load() == 0) return;
  const int core = wakersCore_ = currentCore();
  wakeAll(news_);
  // A thread that was put on this core needs a turn to leave it.
  if (core >= 0) std::this_thread::yield();
}

/// Returns whether the thread slept. Only a worker then moves, since the caller's thread is not
/// ours.
bool ThreadPool::awaitNews(uint32_t seen) {
  std::optional<std::chrono::steady_clock::time_point> start;
  while (true) {
    for (int i = 0; i < kPausesPerClockRead; ++i) {
      if (news_.load(std::memory_order_relaxed) != seen) return false;
      spinPause();
    }
    const auto now = std::chrono::steady_clock::now();
    if (!start) start = now;
    if (now - *start > kAwakeTime) break;
    if (now - *start > kSpinTime) std::this_thread::yield();
  }
  sleepers_.fetch_add(1);
  const auto timeout = Interrupt::isArmed() ? std::optional(Interrupt::kWaitPerPoll) : std::nullopt;
  while (news_.load() == seen) {
    sleepWhile(news_, seen, timeout);
    poll(Interrupt::kWorkPerPoll);
  }
  sleepers_.fetch_sub(1);
  return true;
}

}  // namespace ingot::runtime

// The CPU's thread pool, and the limits that size it.
#include "runtime/drivers/cpu/thread_pool.h"

#include <cfenv>
#include <fstream>
#include <random>

#include <gtest/gtest.h>
#include <unistd.h>

namespace ingot::runtime {
namespace {

using Counter = std::atomic<int64_t>;

/// Adds its tasks' numbers, counted from 1, to a counter. It fails if it starts before the counter
/// has reached its scalar.
int32_t count(void* const* bindings, const int64_t* least, void*, int64_t begin, int64_t end) {
  Counter& counter = *static_cast<Counter*>(bindings[0]);
  const int64_t sum = (end * (end + 1) - begin * (begin + 1)) / 2;
  return counter.fetch_add(sum, std::memory_order_relaxed) < *least ? 1 : 0;
}

int32_t failLast(void* const*, const int64_t* scalars, void*, int64_t, int64_t end) {
  return end == scalars[0] ? scalars[1] : 0;
}

TEST(ThreadPool, RunsEachTaskOnceAndHonoursBarriers) {
  std::mt19937 random;
  const auto taskCounts = std::to_array<int64_t>({0, 1, 1, 2, 3, 7, 64, 1000, 3'000'001});
  for (unsigned size : {1, 2, 3, 8}) {
    ThreadPool pool(size);
    for (int round = 0; round < 200; ++round) {
      Counter counter = 0;
      void* const binding = &counter;
      std::vector<int64_t> least(1 + random() % 30);
      std::vector<Job> jobs;
      int64_t total = 0;
      for (size_t i = 0; i < least.size(); ++i) {
        const bool barrier = i == 0 || random() % 2 == 0;
        const int64_t tasks = taskCounts[random() % taskCounts.size()];
        least[i] = barrier ? total : least[i - 1];
        total += tasks * (tasks + 1) / 2;
        jobs.push_back({count, &binding, &least[i], tasks, barrier});
      }
      ASSERT_FALSE(pool.run(jobs, 0));
      ASSERT_EQ(counter, total);
    }
  }
}

TEST(ThreadPool, ReportsTheEarliestFailureAndStopsAtTheNextBarrier) {
  Counter counter = 0;
  void* const binding = &counter;
  const auto scalars = std::to_array<int64_t>({1000, 5, 2, 6, 0});
  const std::vector<Job> jobs = {{failLast, nullptr, scalars.data(), 1000, false},
                                 {failLast, nullptr, &scalars[2], 2, false},
                                 {count, &binding, &scalars[4], 10, true}};
  ThreadPool pool(3);
  for (int round = 0; round < 100; ++round) {
    const JobFailure failure = pool.run(jobs, 0).value();
    ASSERT_EQ(failure.job, 0);
    ASSERT_EQ(failure.status, 5);
  }
  EXPECT_EQ(counter, 0);
}

TEST(ThreadPool, GivesEachThreadItsOwnAlignedScratch) {
  const auto kernel = [](void* const*, const int64_t*, void* scratch, int64_t begin, int64_t) {
    auto* last = static_cast<volatile int64_t*>(scratch) + 99;
    *last = begin;
    std::this_thread::yield();
    return *last == begin && reinterpret_cast<uintptr_t>(scratch) % 64 == 0 ? 0 : 1;
  };
  ThreadPool pool(4);
  for (int round = 0; round < 10; ++round)
    ASSERT_FALSE(pool.run({{Job{kernel, nullptr, nullptr, 16, false}}}, 100 * sizeof(int64_t)));
}

TEST(ThreadPool, IgnoresAndKeepsTheCallersRoundingMode) {
  const auto kernel = [](void* const*, const int64_t*, void*, int64_t, int64_t) {
    const volatile float tiny = 1e-20F;
    return 1 + tiny == 1 ? 0 : 1;
  };
  std::fesetround(FE_UPWARD);
  EXPECT_FALSE(ThreadPool(2).run({{Job{kernel, nullptr, nullptr, 100, false}}}, 0));
  EXPECT_EQ(kernel(nullptr, nullptr, nullptr, 0, 0), 1);
  std::fesetround(FE_TONEAREST);
}

#ifdef __linux__
TEST(UsableCores, FollowTheAffinityMask) {
  std::thread([] {
    cpu_set_t mask;
    CPU_ZERO(&mask);
    CPU_SET(sched_getcpu(), &mask);
    ASSERT_EQ(sched_setaffinity(0, sizeof(mask), &mask), 0);
    EXPECT_EQ(usableCores(), 1);
  }).join();
}

unsigned limitWith(const std::vector<std::pair<std::string, std::string>>& files) {
  const auto root = std::filesystem::path(testing::TempDir()) / fmt::format("cgroup-{}", getpid());
  for (const auto& [name, text] : files) {
    std::filesystem::create_directories((root / name).parent_path());
    std::ofstream(root / name) << text << '\n';
  }
  const unsigned limit = cgroupCoreLimit(root / "membership", root);
  std::filesystem::remove_all(root);
  return limit;
}

TEST(UsableCores, FollowTheTightestCgroupQuota) {
  EXPECT_EQ(limitWith({{"membership", "0::/a"}, {"a/cpu.max", "max 100000"}}), 0);
  EXPECT_EQ(limitWith({{"membership", "0::/"}, {"cpu.max", "50000 100000"}}), 1);
  EXPECT_EQ(limitWith({{"membership", "0::/a/b"},
                       {"a/cpu.max", "350000 100000"},
                       {"a/b/cpu.max", "800000 100000"}}),
            3);
  EXPECT_EQ(limitWith({{"membership", "5:cpuset:/x\n4:cpu,cpuacct:/a"},
                       {"cpu/a/cpu.cfs_quota_us", "200000"},
                       {"cpu/a/cpu.cfs_period_us", "100000"}}),
            2);
}
#endif

}  // namespace
}  // namespace ingot::runtime

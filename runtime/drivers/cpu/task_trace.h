// Notes which thread ran which tasks and when, for profiles.
#pragma once

#include <chrono>
#include <deque>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

#include "runtime/drivers/cpu/thread_pool.h"

namespace ingot::runtime {

/// While it lives, it sees the CPU's work for the calls of the thread that made it.
class TaskTrace {
 public:
  struct Span {
    std::thread::id thread;
    std::chrono::steady_clock::time_point start, end;
    int64_t firstTask, endTask;
  };

  TaskTrace();
  ~TaskTrace();

  /// Makes the jobs report to this thread's trace, if it has one.
  static void attach(std::span<Job> jobs);

  const std::vector<Span>& spans() const { return spans_; }

 private:
  struct TracedJob {
    TaskTrace* trace;
    Job job;
    /// Its own address, as the one binding of the job that takes its place.
    void* self;
  };
  static int32_t run(void* const* bindings, const int64_t* scalars, void* scratch, int64_t begin,
                     int64_t end);

  TaskTrace* outer_;
  std::deque<TracedJob> jobs_;
  std::mutex mutex_;
  std::vector<Span> spans_;
};

}  // namespace ingot::runtime

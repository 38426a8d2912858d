// Measures what the runtime itself costs: a call through the C API, and a barrier between kernels.
#include <algorithm>
#include <chrono>
#include <functional>

#include <ingot/ingot.h>

#include "runtime/drivers/cpu/thread_pool.h"
#include "tests/runtime/module_writer.h"

namespace ingot::runtime {
namespace {

/// The fastest of many tries, because a thread that has lost its core costs far more.
double leastNanoseconds(const std::function<void()>& work) {
  using Clock = std::chrono::steady_clock;
  constexpr int kRepeats = 10;
  Clock::duration least = Clock::duration::max();
  for (const auto end = Clock::now() + std::chrono::seconds(1); Clock::now() < end;) {
    const auto start = Clock::now();
    for (int i = 0; i < kRepeats; ++i) work();
    least = std::min(least, Clock::now() - start);
  }
  return std::chrono::duration<double, std::nano>(least).count() / kRepeats;
}

void check(ingot_error* error) {
  if (error) throw Error(ingot_error_message(error));
}

void timeCall(unsigned threads) {
  const Bytes file = sampleModule().file();
  ingot_module* module = nullptr;
  ingot_instance* instance = nullptr;
  check(ingot_module_load_memory(file.data(), file.size(), &module));
  check(ingot_instance_create(module, "cpu", threads, nullptr, &instance));
  const int64_t one = 1;
  const ingot_tensor input = {INGOT_I64, 1, &one, &one, sizeof(one)};
  fmt::print("a call of one kernel: {:.0f} ns\n", leastNanoseconds([&] {
               ingot_result* result = nullptr;
               check(ingot_call(instance, Lookup, &input, 1, &result, 1));
               ingot_result_free(result);
             }));
  ingot_instance_free(instance);
  ingot_module_free(module);
}

/// Each task waits for all the others, so that no thread can do a stage alone.
int32_t meet(void* const* bindings, const int64_t* threads, void*, int64_t, int64_t) {
  auto& arrivals = *static_cast<std::atomic<int64_t>*>(bindings[0]);
  const int64_t everyone = (arrivals++ / *threads + 1) * *threads;
  for (int spins = 0; arrivals < everyone; ++spins)
    spins < 10'000 ? spinPause() : std::this_thread::yield();
  return 0;
}

void timeBarrier(int64_t threads) {
  std::atomic<int64_t> arrivals = 0;
  void* const binding = &arrivals;
  const std::vector<Job> jobs(20, {meet, &binding, &threads, threads, true});
  ThreadPool pool(threads);
  fmt::print("a barrier that {} threads take part in: {:.0f} ns\n", threads,
             leastNanoseconds([&] { pool.run(jobs, 0); }) / static_cast<double>(jobs.size()));
}

}  // namespace
}  // namespace ingot::runtime

int main() {
  ingot::runtime::timeCall(ingot::runtime::usableCores());
  ingot::runtime::timeBarrier(ingot::runtime::usableCores());
}

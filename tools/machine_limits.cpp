#include "tools/machine_limits.h"

#include <algorithm>
#include <array>
#include <barrier>
#include <chrono>
#include <cstring>
#include <functional>
#include <numeric>
#include <thread>
#include <vector>

#include "runtime/system.h"
#include "tools/system.h"

namespace ingot::tools {
namespace {

constexpr size_t kTries = 5;
/// Enough independent sums for any core's pipelines, and few enough for 16 registers.
constexpr int kSums = 12;
constexpr int64_t kSteps = 1 << 20;
constexpr size_t kLeastBytes = 256 << 20;
constexpr size_t kBytesPerCacheByte = 8;
constexpr size_t kCacheLine = 64;
constexpr size_t kStagger = 197;

/// Returns the number of operations.
template <int Bytes>
[[gnu::always_inline]] inline double multiplyAndAdd() {
  using Vector [[gnu::vector_size(Bytes)]] = float;
  volatile float unknown = 0.5F;
  const Vector half = Vector{} + unknown;
  std::array<Vector, kSums> sums;
#pragma unroll
  for (int i = 0; i < kSums; ++i) sums[i] = Vector{} + unknown;
  for (int64_t step = 0; step < kSteps; ++step) {
#pragma clang fp contract(fast)
#pragma unroll
    for (int i = 0; i < kSums; ++i) sums[i] = sums[i] * half + half;
  }
#pragma unroll
  for (int i = 1; i < kSums; ++i) sums[0] += sums[i];
  for (size_t lane = 0; lane < Bytes / sizeof(float); ++lane) unknown = sums[0][lane];
  return 2.0 * kSteps * kSums * Bytes / sizeof(float);
}

#ifdef __x86_64__
[[gnu::target("avx2,fma")]] double multiplyWithAvx2() { return multiplyAndAdd<32>(); }
[[gnu::target("avx512f")]] double multiplyWithAvx512() { return multiplyAndAdd<64>(); }
#endif

double multiply() {
#ifdef __x86_64__
  if (runtime::cpuHasFeature("avx512f")) return multiplyWithAvx512();
  if (runtime::cpuHasFeature("avx2") && runtime::cpuHasFeature("fma")) return multiplyWithAvx2();
#endif
  return multiplyAndAdd<16>();
}

/// One word brings in its whole cache line. Each stream has one instruction to itself, which is
/// what some prefetchers follow. Returns the number of bytes.
template <typename Word, size_t Streams>
double read(const std::byte* memory, size_t size) {
  // A power of two apart, the streams would compete for the same cache sets and banks.
  const size_t length = (size / Streams / kCacheLine - kStagger) * kCacheLine;
  std::array<Word, Streams> sums{};
#pragma nounroll
  for (size_t offset = 0; offset < length; offset += kCacheLine)
#pragma unroll
    for (size_t stream = 0; stream < Streams; ++stream)
      sums[stream] += *reinterpret_cast<const volatile Word*>(memory + stream * length + offset);
  [[maybe_unused]] const volatile Word kept = std::reduce(sums.begin(), sums.end());
  return static_cast<double>(length * Streams);
}

/// Of each try, in 10^9 for each second. `work` takes the numbers of the thread and of the try, and
/// returns how much it has done.
std::vector<double> ratesOf(unsigned threads, size_t tries,
                            const std::function<double(unsigned, size_t)>& work) {
  using Clock = std::chrono::steady_clock;
  std::vector<double> done(threads), rates(tries);
  Clock::time_point start = Clock::now();
  auto next = rates.begin();
  std::barrier finished(threads, [&]() noexcept {
    const Clock::time_point end = Clock::now();
    *next++ = std::reduce(done.begin(), done.end()) /
              std::chrono::duration<double, std::nano>(end - start).count();
    start = end;
  });
  std::vector<std::thread> workers;
  workers.reserve(threads);
  for (unsigned thread = 0; thread < threads; ++thread)
    workers.emplace_back([&, thread] {
      for (size_t i = 0; i < tries; ++i) {
        done[thread] = work(thread, i);
        finished.arrive_and_wait();
      }
    });
  for (std::thread& thread : workers) thread.join();
  return rates;
}

}  // namespace

MachineLimits measureLimits(unsigned threads) {
  MachineLimits limits{
      std::ranges::max(ratesOf(threads, 2 * kTries, [](unsigned, size_t) { return multiply(); }))};

  const size_t bytes = std::clamp(kBytesPerCacheByte * cacheBytes(), kLeastBytes, 4 * kLeastBytes);
  const size_t share = bytes / threads / kCacheLine * kCacheLine;
  const runtime::Memory memory(bytes);
  // Pages that were never written are all the same page.
  std::memset(memory.data(), 1, bytes);
  // Processors differ in how many streams, and which loads, keep their prefetchers busiest.
  constexpr std::array kReaders = {read<float, 1>,    read<float, 2>,    read<float, 4>,
                                   read<uint32_t, 4>, read<uint32_t, 8>, read<float, 16>};
  const std::vector<double> rates =
      ratesOf(threads, kTries * kReaders.size(), [&](unsigned thread, size_t i) {
        return kReaders[i % kReaders.size()](memory.data() + thread * share, share);
      });
  limits.gbps = std::ranges::max(rates);
  std::array<double, kReaders.size()> means{};
  for (size_t i = 0; i < rates.size(); ++i) means[i % means.size()] += rates[i] / kTries;
  limits.sustainedGbps = std::ranges::max(means);
  return limits;
}

}  // namespace ingot::tools

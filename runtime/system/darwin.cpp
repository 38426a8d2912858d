// macOS 11 and later.
#include <algorithm>
#include <cstring>
#include <map>
#include <thread>

#include <libkern/OSCacheControl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/sysctl.h>

#include "format/error.h"
#include "runtime/fork.h"
#include "runtime/system/host.h"

namespace ingot::runtime {
namespace {

/// Zero if there is no such setting. Some have 32 bits, which fill the low half.
uint64_t setting(const char* name) {
  uint64_t value = 0;
  size_t size = sizeof(value);
  return sysctlbyname(name, &value, &size, nullptr, 0) == 0 ? value : 0;
}

/// A hardened application may map only one region with MAP_JIT, so all modules share it.
class CodeRegion {
 public:
  CodeRegion() {
    void* address = mmap(nullptr, kBytes, PROT_READ | PROT_WRITE | PROT_EXEC,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_JIT, -1, 0);
    if (address == MAP_FAILED)
      fail("this system does not let the module's code be made executable: {}", lastError());
    start_ = static_cast<std::byte*>(address);
  }

  std::shared_ptr<std::byte> take(size_t size) {
    size += -size % kAlignment;
    const std::scoped_lock lock(mutex_);
    size_t offset = 0;
    for (const auto [begin, length] : taken_) {
      if (begin - offset >= size) break;
      offset = begin + length;
    }
    if (size > kBytes - offset) fail("the loaded modules have more than {} bytes of code", kBytes);
    taken_[offset] = size;
    return {start_ + offset, [this, offset](std::byte*) {
              const std::scoped_lock again(mutex_);
              taken_.erase(offset);
            }};
  }

 private:
  /// Only pages that are written take memory.
  static constexpr size_t kBytes = size_t{1} << 30, kAlignment = 16 << 10;

  std::byte* start_;
  ForkSafeMutex mutex_;
  /// From offset to length.
  std::map<size_t, size_t> taken_;
};

}  // namespace

/// macOS swaps rather than kills, so only a request beyond all memory is refused.
size_t availableMemory() {
  const uint64_t bytes = setting("hw.memsize");
  return bytes > 0 ? bytes : SIZE_MAX / 2;
}

size_t absentBytes(void*, size_t) { return 0; }

/// An application with the hardened runtime needs the entitlement com.apple.security.cs.allow-jit.
Bytes mapExecutable(std::span<const uint8_t> code) {
  if (code.empty()) return {};
  [[clang::no_destroy]] static CodeRegion region;
  const std::shared_ptr<std::byte> pages = region.take(code.size());
  pthread_jit_write_protect_np(0);
  std::memcpy(pages.get(), code.data(), code.size());
  pthread_jit_write_protect_np(1);
  sys_icache_invalidate(pages.get(), code.size());
  return {pages, pages.get(), code.size()};
}

int currentCore() { return -1; }
void leaveCore(int) {}

/// The efficiency cores would hold up each barrier.
unsigned usableCores() {
  const uint64_t fast = setting("hw.perflevel0.physicalcpu");
  return std::max<uint64_t>(fast > 0 ? fast : setting("hw.physicalcpu"), 1);
}

/// No wait on an address has a timeout before macOS 14.4, so a timed one is a short nap.
void sleepWhile(const std::atomic<uint32_t>& word, uint32_t value,
                std::optional<std::chrono::milliseconds> timeout) {
  if (timeout)
    std::this_thread::sleep_for(std::chrono::microseconds(50));
  else
    word.wait(value);
}

void wakeAll(std::atomic<uint32_t>& word) { word.notify_all(); }

std::set<std::string_view> featuresByTheSystem() {
  std::set<std::string_view> names;
  for (const auto& [name, key] : {std::pair("dotprod", "hw.optional.arm.FEAT_DotProd"),
                                  std::pair("i8mm", "hw.optional.arm.FEAT_I8MM"),
                                  std::pair("bf16", "hw.optional.arm.FEAT_BF16")})
    if (setting(key) != 0) names.insert(name);
  return names;
}

}  // namespace ingot::runtime

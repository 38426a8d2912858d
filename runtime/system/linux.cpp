// Linux.
#include <algorithm>
#include <array>
#include <climits>
#include <cstring>
#include <fstream>
#include <vector>

#include <linux/futex.h>
#include <sched.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "format/error.h"
#include "runtime/system/host.h"

namespace ingot::runtime {
namespace {

namespace fs = std::filesystem;

/// Calls `visit` with each cgroup folder, of version 1 or 2, whose limits bind the process.
template <typename Visit>
void visitCgroups(const fs::path& membership, const fs::path& root, const std::string& controller,
                  Visit visit) {
  std::ifstream lines(membership);
  for (std::string id, controllers, path; std::getline(lines, id, ':') &&
                                          std::getline(lines, controllers, ':') &&
                                          std::getline(lines, path);) {
    const bool unified = controllers.empty();
    if (!unified && ("," + controllers + ",").find("," + controller + ",") == std::string::npos)
      continue;
    // A container sees its own group at the mount's top, and a parent's limit binds its children.
    fs::path folder = unified ? root : root / controller;
    visit(folder);
    for (const fs::path& part : fs::path(path).relative_path()) visit(folder /= part);
  }
}

/// Adds up the named numbers of a file whose lines each start with a name and a number.
std::optional<size_t> sumOfFields(const fs::path& path,
                                  std::initializer_list<std::string_view> names) {
  std::ifstream lines(path);
  std::optional<size_t> sum;
  std::string name;
  for (size_t value = 0; lines >> name >> value; lines.ignore(INT_MAX, '\n'))
    if (std::ranges::count(names, name) > 0) sum = sum.value_or(0) + value;
  return sum;
}

}  // namespace

size_t cgroupMemoryLeft(const fs::path& membership, const fs::path& root) {
  size_t left = SIZE_MAX;
  visitCgroups(membership, root, "memory", [&](const fs::path& folder) {
    const auto bound = [&](const char* limitFile, const char* usageFile,
                           std::initializer_list<std::string_view> reclaimable) {
      size_t limit = 0, used = 0;
      // Version 1 writes "no limit" as a huge number.
      if (!(std::ifstream(folder / limitFile) >> limit) || limit > SIZE_MAX / 4) return;
      std::ifstream(folder / usageFile) >> used;
      used -= std::min(used, sumOfFields(folder / "memory.stat", reclaimable).value_or(0));
      left = std::min(left, limit - std::min(limit, used));
    };
    bound("memory.max", "memory.current", {"active_file", "inactive_file", "slab_reclaimable"});
    bound("memory.limit_in_bytes", "memory.usage_in_bytes",
          {"total_active_file", "total_inactive_file"});
  });
  return left;
}

size_t availableMemory() {
  const auto kibibytes = sumOfFields("/proc/meminfo", {"MemAvailable:", "SwapFree:"});
  return std::min(kibibytes ? *kibibytes << 10 : SIZE_MAX / 2,
                  cgroupMemoryLeft("/proc/self/cgroup", "/sys/fs/cgroup"));
}

size_t absentBytes(void* mapping, size_t size) {
  const size_t page = sysconf(_SC_PAGESIZE);
  std::vector<unsigned char> pages((size + page - 1) / page);
  if (mincore(mapping, size, pages.data()) != 0) return 0;
  return page * std::ranges::count_if(pages, [](unsigned char state) { return state % 2 == 0; });
}

Bytes mapExecutable(std::span<const uint8_t> code) {
  if (code.empty()) return {};
  void* address =
      mmap(nullptr, code.size(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (address == MAP_FAILED) fail("cannot map the module's code: {}", lastError());
  Bytes mapping = ownMapping(address, code.size());
  std::memcpy(address, code.data(), code.size());
  if (mprotect(address, code.size(), PROT_READ | PROT_EXEC) != 0)
    fail("this system does not let the module's code be made executable: {}", lastError());
  __builtin___clear_cache(static_cast<char*>(address), static_cast<char*>(address) + code.size());
  return mapping;
}

unsigned cgroupCoreLimit(const fs::path& membership, const fs::path& root) {
  int64_t limit = INT_MAX;
  visitCgroups(membership, root, "cpu", [&](const fs::path& folder) {
    int64_t quota = 0;
    int64_t period = 0;
    if (!(std::ifstream(folder / "cpu.max") >> quota >> period)) {
      std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
      std::ifstream(folder / "cpu.cfs_period_us") >> period;
    }
    // Rounds down: a pool that outruns its quota is frozen for the rest of the period.
    if (quota > 0 && period > 0) limit = std::clamp<int64_t>(quota / period, 1, limit);
  });
  return limit == INT_MAX ? 0 : limit;
}

unsigned usableCores() {
  std::array<cpu_set_t, 8> mask{};
  if (sched_getaffinity(0, sizeof(mask), mask.data()) != 0) return 1;
  std::set<int> cores;
  for (int cpu = 0; cpu < sizeof(mask) * CHAR_BIT; ++cpu) {
    if (!CPU_ISSET_S(cpu, sizeof(mask), mask.data())) continue;
    std::ifstream siblings(
        fmt::format("/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu));
    int firstSibling = 0;
    cores.insert(siblings >> firstSibling ? firstSibling : cpu);
  }
  const unsigned quota = cgroupCoreLimit("/proc/self/cgroup", "/sys/fs/cgroup");
  return quota == 0 ? cores.size() : std::min<size_t>(quota, cores.size());
}

int currentCore() { return sched_getcpu(); }

void leaveCore(int core) {
  std::array<cpu_set_t, 8> allowed{};
  if (core < 0 || core != currentCore() ||
      sched_getaffinity(0, sizeof(allowed), allowed.data()) != 0)
    return;
  auto others = allowed;
  CPU_CLR_S(core, sizeof(others), others.data());
  if (sched_setaffinity(0, sizeof(others), others.data()) == 0)
    sched_setaffinity(0, sizeof(allowed), allowed.data());
}

void sleepWhile(const std::atomic<uint32_t>& word, uint32_t value,
                std::optional<std::chrono::milliseconds> timeout) {
  const int64_t milliseconds = timeout ? timeout->count() : 0;
  const timespec limit = {milliseconds / 1000, milliseconds % 1000 * 1'000'000};
  syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, value, timeout ? &limit : nullptr, nullptr, 0);
}

void wakeAll(std::atomic<uint32_t>& word) {
  syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, INT_MAX, nullptr, nullptr, 0);
}

std::set<std::string_view> featuresByTheSystem() {
  struct Capability {
    std::string_view architecture, name;
    unsigned long entry;
    unsigned bit;
  };
  std::set<std::string_view> names;
  for (const Capability& each :
       {Capability{"aarch64", "dotprod", AT_HWCAP, 20},
        Capability{"aarch64", "i8mm", AT_HWCAP2, 13}, Capability{"aarch64", "bf16", AT_HWCAP2, 14},
        Capability{"riscv64", "v", AT_HWCAP, 'V' - 'A'}})
    if (each.architecture == cpuArchitecture() && (getauxval(each.entry) >> each.bit & 1) != 0)
      names.insert(each.name);
  return names;
}

}  // namespace ingot::runtime

// WebAssembly, on one thread.
#include "runtime/system/host.h"

namespace ingot::runtime {

size_t availableMemory() { return SIZE_MAX / 2; }
size_t absentBytes(void*, size_t) { return 0; }
int currentCore() { return -1; }
void leaveCore(int) {}

unsigned usableCores() { return 1; }
void sleepWhile(const std::atomic<uint32_t>&, uint32_t, std::optional<std::chrono::milliseconds>) {}
void wakeAll(std::atomic<uint32_t>&) {}
std::set<std::string_view> featuresByTheSystem() { return {}; }

}  // namespace ingot::runtime

// What the files of this folder need from each other. Each system has a file of its own, which also
// defines the parts of runtime/system.h that differ between systems.
#pragma once

#include <set>

#include "runtime/system.h"

namespace ingot::runtime {

/// Why this thread's last call of the system has failed.
std::string lastError();
/// Unmaps the range when the last copy is gone.
Bytes ownMapping(void* address, size_t size);

/// A descriptor, which is negative on failure.
int openForReading(const std::filesystem::path& path);
/// Empty on failure.
Bytes mapForReading(int descriptor, size_t size);
/// How many bytes it has read: 0 at the end, and -1 on failure. Without an offset it reads on.
ptrdiff_t readSome(int descriptor, std::span<std::byte> room, std::optional<uint64_t> offset);

size_t pageSize();
/// Both give null on failure. The first takes memory from the heap, aligned to kBufferAlignment.
std::byte* allocateAligned(size_t size);
std::byte* mapPages(size_t size);
void freeAligned(std::byte* memory) noexcept;
void unmapPages(std::byte* memory, size_t size) noexcept;

/// The bytes that this process can still touch without being killed, and at most SIZE_MAX / 2.
size_t availableMemory();
/// The bytes of a mapping that availableMemory does not yet count as used.
size_t absentBytes(void* mapping, size_t size);
/// Of those in format/cpu_abi.h, on a processor that does not tell programs itself.
std::set<std::string_view> featuresByTheSystem();

}  // namespace ingot::runtime

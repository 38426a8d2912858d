// What the files of this folder need from each other. Each system has a file of its own, which also
// defines the parts of runtime/system.h that differ between systems.
#pragma once

#include <set>

#include "runtime/system.h"

namespace ingot::runtime {

/// The text for `errno`.
std::string lastError();
/// Unmaps the range when the last copy is gone.
Bytes ownMapping(void* address, size_t size);

/// They take fewer page faults and address translations.
void preferHugePages(void* address, size_t size);

/// The bytes that this process can still touch without being killed, and at most SIZE_MAX / 2.
size_t availableMemory();
/// The bytes of a mapping that availableMemory does not yet count as used.
size_t absentBytes(void* mapping, size_t size);
/// Of those in format/cpu_abi.h, on a processor that does not tell programs itself.
std::set<std::string_view> featuresByTheSystem();

}  // namespace ingot::runtime

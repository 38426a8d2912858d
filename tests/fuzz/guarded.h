// Makes a stray access to an input crash.
#pragma once

#include <algorithm>

#ifdef _WIN32
#include <windows.h>
#else
#include <sys/mman.h>
#include <unistd.h>
#endif

#include "format/error.h"
#include "format/host_tensor.h"

namespace ingot::fuzz {

/// A copy that cannot be written, and that ends where readable memory does.
inline HostTensor guarded(const HostTensor& tensor) {
  const size_t size = tensor.bytes.size();
#ifdef _WIN32
  const size_t page = 4096, room = (size + page - 1) / page * page;
  void* memory = VirtualAlloc(nullptr, room + 2 * page, MEM_RESERVE, PAGE_NOACCESS);
  if (!memory) fail("cannot map memory for an input");
  const std::shared_ptr<void> owner(memory, [](void* all) { VirtualFree(all, 0, MEM_RELEASE); });
  std::byte* start = static_cast<std::byte*>(memory) + page;
  VirtualAlloc(start, room, MEM_COMMIT, PAGE_READWRITE);
  std::copy_n(tensor.bytes.data(), size, start + room - size);
  DWORD old = 0;
  VirtualProtect(start, room, PAGE_READONLY, &old);
#else
  const size_t page = sysconf(_SC_PAGESIZE), room = (size + page - 1) / page * page;
  void* memory = mmap(nullptr, room + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) fail("cannot map memory for an input");
  const std::shared_ptr<void> owner(memory, [=](void* all) { munmap(all, room + 2 * page); });
  std::byte* start = static_cast<std::byte*>(memory) + page;
  mprotect(start, room, PROT_READ | PROT_WRITE);
  std::copy_n(tensor.bytes.data(), size, start + room - size);
  mprotect(start, room, PROT_READ);
#endif
  return {tensor.type, tensor.shape, Bytes(owner, start + room - size, size)};
}

}  // namespace ingot::fuzz

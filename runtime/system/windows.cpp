// Windows 10 and later.
#include <algorithm>
#include <bit>
#include <codecvt>
#include <cstring>
#include <vector>

#include <fcntl.h>
#include <io.h>
#include <malloc.h>
#include <windows.h>

#include "format/error.h"
#include "format/file_header.h"
#include "runtime/system/host.h"
#include "runtime/system/ucrt.h"

namespace ingot::runtime {
namespace {

HANDLE handleOf(int descriptor) { return reinterpret_cast<HANDLE>(_get_osfhandle(descriptor)); }

/// Others may still write, rename or remove the file. A folder opens too.
HANDLE openShared(const std::filesystem::path& path, DWORD access) {
  return CreateFileW(path.c_str(), access, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE,
                     nullptr, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS, nullptr);
}

std::optional<FileStatus> describe(HANDLE file) {
  if (file == INVALID_HANDLE_VALUE) return std::nullopt;
  // A pipe or a device is only the same as itself.
  if (GetFileType(file) != FILE_TYPE_DISK)
    return FileStatus{.identity = {UINT64_MAX, reinterpret_cast<uintptr_t>(file)}};
  BY_HANDLE_FILE_INFORMATION facts{};
  if (!GetFileInformationByHandle(file, &facts)) return std::nullopt;
  auto joined = [](uint64_t high, uint64_t low) { return high << 32 | low; };
  const bool isFolder = (facts.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) != 0;
  return FileStatus{!isFolder,
                    isFolder,
                    {facts.dwVolumeSerialNumber, joined(facts.nFileIndexHigh, facts.nFileIndexLow)},
                    static_cast<int64_t>(joined(facts.nFileSizeHigh, facts.nFileSizeLow)),
                    {facts.ftLastWriteTime.dwHighDateTime, facts.ftLastWriteTime.dwLowDateTime}};
}

}  // namespace

/// GCC 12's std::filesystem::path writes narrow strings as UTF-8, but reads them as Latin-1. The
/// linker puts this in the place of what reads them, std::codecvt<wchar_t, char>::do_in.
std::codecvt_base::result decodePath(const void*, std::mbstate_t& state, const char* from,
                                     const char* fromEnd, const char*& fromNext, wchar_t* to,
                                     wchar_t* toEnd, wchar_t*& toNext) asm(INGOT_PATH_DECODER);
std::codecvt_base::result decodePath(const void*, std::mbstate_t& state, const char* from,
                                     const char* fromEnd, const char*& fromNext, wchar_t* to,
                                     wchar_t* toEnd, wchar_t*& toNext) {
  return std::codecvt_utf8_utf16<wchar_t>().in(state, from, fromEnd, fromNext, to, toEnd, toNext);
}

std::string lastError() {
  std::wstring text(256, 0);
  const DWORD code = GetLastError();
  text.resize(FormatMessageW(FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS, nullptr,
                             code, 0, text.data(), text.size(), nullptr));
  text.erase(text.find_last_not_of(L".\r\n ") + 1);
  return text.empty() ? fmt::format("error {}", code) : std::filesystem::path(text).string();
}

std::optional<FileStatus> statusOf(int descriptor) { return describe(handleOf(descriptor)); }

std::optional<FileStatus> statusOf(const std::filesystem::path& path) {
  HANDLE file = openShared(path, 0);
  const std::optional<FileStatus> status = describe(file);
  if (file != INVALID_HANDLE_VALUE) CloseHandle(file);
  return status;
}

int openForReading(const std::filesystem::path& path) {
  HANDLE file = openShared(path, GENERIC_READ);
  return file == INVALID_HANDLE_VALUE
             ? -1
             : _open_osfhandle(reinterpret_cast<intptr_t>(file), _O_RDONLY);
}

Bytes mapForReading(int descriptor, size_t size) {
  HANDLE section = CreateFileMappingW(handleOf(descriptor), nullptr, PAGE_READONLY, 0, 0, nullptr);
  if (!section) return {};
  void* address = MapViewOfFile(section, FILE_MAP_READ, 0, 0, size);
  CloseHandle(section);
  return address ? Bytes(std::shared_ptr<void>(address, UnmapViewOfFile), address, size) : Bytes();
}

ptrdiff_t readSome(int descriptor, std::span<std::byte> room, std::optional<uint64_t> offset) {
  OVERLAPPED place{};
  place.Offset = static_cast<DWORD>(offset.value_or(0));
  place.OffsetHigh = static_cast<DWORD>(offset.value_or(0) >> 32);
  DWORD count = 0;
  if (ReadFile(handleOf(descriptor), room.data(), room.size(), &count, offset ? &place : nullptr))
    return count;
  return GetLastError() == ERROR_HANDLE_EOF || GetLastError() == ERROR_BROKEN_PIPE ? 0 : -1;
}

size_t pageSize() { return 4096; }

std::byte* allocateAligned(size_t size) {
  return static_cast<std::byte*>(_aligned_malloc(size, format::kBufferAlignment));
}
void freeAligned(std::byte* memory) noexcept { _aligned_free(memory); }

std::byte* mapPages(size_t size) {
  return static_cast<std::byte*>(
      VirtualAlloc(nullptr, size, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE));
}
void unmapPages(std::byte* memory, size_t) noexcept { VirtualFree(memory, 0, MEM_RELEASE); }

/// Windows promises no more than it has, so an allocation itself fails in time.
size_t availableMemory() { return SIZE_MAX / 2; }
size_t absentBytes(void*, size_t) { return 0; }

Bytes mapExecutable(std::span<const uint8_t> code) {
  if (code.empty()) return {};
  std::byte* address = mapPages(code.size());
  if (!address) fail("cannot map the module's code: {}", lastError());
  const std::shared_ptr<std::byte> owner(address, [](std::byte* pages) { unmapPages(pages, 0); });
  std::memcpy(address, code.data(), code.size());
  if (DWORD old = 0; !VirtualProtect(address, code.size(), PAGE_EXECUTE_READ, &old))
    fail("this system does not let the module's code be made executable: {}", lastError());
  FlushInstructionCache(GetCurrentProcess(), address, code.size());
  return {owner, address, code.size()};
}

void* universalCFunction(const std::string& name) {
  static const HMODULE library =
      LoadLibraryExW(L"ucrtbase.dll", nullptr, LOAD_LIBRARY_SEARCH_SYSTEM32);
  const FARPROC function = library ? GetProcAddress(library, name.c_str()) : nullptr;
  if (!function) fail("cannot find '{}' in ucrtbase.dll: {}", name, lastError());
  return reinterpret_cast<void*>(function);
}

int currentCore() { return -1; }
void leaveCore(int) {}

/// Those of the process's own group, which has at most 64 logical processors.
unsigned usableCores() {
  DWORD_PTR own = 0, all = 0;
  GetProcessAffinityMask(GetCurrentProcess(), &own, &all);
  DWORD bytes = 0;
  GetLogicalProcessorInformation(nullptr, &bytes);
  std::vector<SYSTEM_LOGICAL_PROCESSOR_INFORMATION> parts(
      bytes / sizeof(SYSTEM_LOGICAL_PROCESSOR_INFORMATION));
  if (!GetLogicalProcessorInformation(parts.data(), &bytes)) return 1;
  return std::max<unsigned>(1, std::ranges::count_if(parts, [&](const auto& part) {
                              return part.Relationship == RelationProcessorCore &&
                                     (own == 0 || (part.ProcessorMask & own) != 0);
                            }));
}

void sleepWhile(const std::atomic<uint32_t>& word, uint32_t value,
                std::optional<std::chrono::milliseconds> timeout) {
  WaitOnAddress(const_cast<std::atomic<uint32_t>*>(&word), &value, sizeof(value),
                timeout ? timeout->count() : INFINITE);
}

void wakeAll(std::atomic<uint32_t>& word) { WakeByAddressAll(&word); }

std::set<std::string_view> featuresByTheSystem() { return {}; }

}  // namespace ingot::runtime

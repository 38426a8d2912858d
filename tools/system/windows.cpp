// Windows. The manifest beside this file makes arguments and paths UTF-8.
#include <cstdio>

#include <fcntl.h>
#include <io.h>
#include <shlwapi.h>
#include <windows.h>

#include "format/error.h"
#include "tools/output_files.h"
#include "tools/system.h"

namespace ingot::tools {
namespace {

[[noreturn]] void end(std::string_view message) {
  removeTemporaryFiles();
  _write(_fileno(stderr), message.data(), message.size());
  _exit(1);
}

}  // namespace

void prepareProcess() {
  _fmode = _O_BINARY;
  for (std::FILE* stream : {stdin, stdout, stderr}) _setmode(_fileno(stream), _O_BINARY);
  SetConsoleCtrlHandler([](DWORD) -> BOOL { end("error: interrupted\n"); }, TRUE);
  // Kernels have no tables for unwinding, so only a vectored handler sees their faults.
  AddVectoredExceptionHandler(0, [](EXCEPTION_POINTERS* fault) -> LONG {
    const DWORD code = fault->ExceptionRecord->ExceptionCode;
    if (code == EXCEPTION_IN_PAGE_ERROR)
      end("error: a file changed or became unreadable while it was in use\n");
    if (code == EXCEPTION_ACCESS_VIOLATION || code == EXCEPTION_ILLEGAL_INSTRUCTION ||
        code == EXCEPTION_STACK_OVERFLOW)
      end("error: internal fault; please report it with the model\n");
    return EXCEPTION_CONTINUE_SEARCH;
  });
}

std::optional<bool> runApart(const std::function<bool()>& work) { return work(); }

/// A lock keeps others from the bytes that it covers, so it is on one beyond any file's end.
bool lockFile(int descriptor) {
  OVERLAPPED place{};
  place.OffsetHigh = INT32_MAX;
  return LockFileEx(reinterpret_cast<HANDLE>(_get_osfhandle(descriptor)), LOCKFILE_EXCLUSIVE_LOCK,
                    0, 1, 0, &place) != 0;
}

void* functionIn(const std::filesystem::path& library, const char* name) {
  HMODULE loaded = LoadLibraryW(library.c_str());
  if (!loaded) fail("cannot load the library '{}': error {}", library.string(), GetLastError());
  return reinterpret_cast<void*>(GetProcAddress(loaded, name));
}

bool matchesWildcards(const std::string& pattern, const std::string& text) {
  return PathMatchSpecA(text.c_str(), pattern.c_str()) != 0;
}

size_t cacheBytes() { return 0; }

}  // namespace ingot::tools

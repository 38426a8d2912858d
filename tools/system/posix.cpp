// Linux and macOS.
#include <array>
#include <atomic>
#include <csignal>
#include <thread>

#include <dlfcn.h>
#include <fnmatch.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef __linux__
#include <sys/prctl.h>
#endif

#include "compiler/diagnose/diagnosis.h"
#include "tools/commands.h"
#include "tools/output_files.h"
#include "tools/system.h"

namespace ingot::tools {
namespace {

constexpr std::string_view kFaultStart = "error: internal fault";

std::string_view messageFor(int signal) {
  switch (signal) {
    case SIGINT:
    case SIGTERM:
    case SIGHUP:
      return "error: interrupted\n";
    case SIGBUS:
      return "error: a file changed or became unreadable while it was in use\n";
    case SIGSEGV:
      return "error: internal fault (bad memory access); please report it with the model\n";
    default:
      return "error: internal fault (aborted); please report it with the model\n";
  }
}

void say(std::string_view text) {
  [[maybe_unused]] const ssize_t written = ::write(STDERR_FILENO, text.data(), text.size());
}

/// The crash may have left a lock taken, so this has a time limit. It runs on a thread of its own
/// because the handler's stack is small.
void saveReproducer(std::string_view fault) {
  constexpr unsigned kSeconds = 60;
  std::signal(SIGALRM, [](int) { _exit(kFailure); });
  alarm(kSeconds);
  std::thread([=] {
    if (const std::string line = saveCrashedCompilation(fault); !line.empty()) say(line + '\n');
  }).join();
}

void exitOnSignal(int signal) {
  removeTemporaryFiles();
  const std::string_view message = messageFor(signal);
  if (!message.starts_with(kFaultStart)) {
    say(message);
  } else if (static std::atomic_flag crashed; !crashed.test_and_set()) {
    say(message);
    saveReproducer(message);
  } else {
    pause();  // Another thread has crashed too, and ends the process.
  }
  _exit(kFailure);
}

void handleSignals() {
  // The handler must be able to run when the stack is full.
  static std::array<char, 1 << 16> spare;
  const stack_t stack = {.ss_sp = spare.data(), .ss_size = spare.size()};
  sigaltstack(&stack, nullptr);

  struct sigaction action{};
  action.sa_handler = exitOnSignal;
  action.sa_flags = SA_ONSTACK | SA_NODEFER;
  for (int signal : {SIGINT, SIGTERM, SIGHUP, SIGBUS, SIGSEGV, SIGILL, SIGFPE, SIGABRT, SIGTRAP}) {
    // Leaves alone what nohup ignores and what a sanitizer handles.
    struct sigaction old{};
    if (sigaction(signal, nullptr, &old) == 0 && old.sa_handler == SIG_DFL)
      sigaction(signal, &action, nullptr);
  }
  // These become errors of the write that caused them.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
}

/// A program that runs this one and waits for it names itself in INGOT_PARENT_PID, so that no
/// compiler is left running if it is killed.
void endWithParent() {
  constexpr const char* kVariable = "INGOT_PARENT_PID";
  const char* text = std::getenv(kVariable);
  if (!text) return;
  const long parent = std::strtol(text, nullptr, 10);
  unsetenv(kVariable);
  std::thread([parent] {
    while (getppid() == parent) std::this_thread::sleep_for(std::chrono::milliseconds(100));
    exitOnSignal(SIGHUP);
  }).detach();
}

}  // namespace

void prepareProcess() {
  handleSignals();
  endWithParent();
}

std::optional<bool> runApart(const std::function<bool()>& work) {
  constexpr int kReportedFailure = 3;
  std::fflush(stdout);
  const pid_t child = fork();
  if (child < 0) return work();
  if (child == 0) {
#ifdef __linux__
    prctl(PR_SET_PDEATHSIG, SIGKILL);
#endif
    const bool succeeded = work();
    std::fflush(stdout);
    _exit(succeeded ? kSuccess : kReportedFailure);
  }
  int status = -1;
  waitpid(child, &status, 0);
  if (status != 0 && !(WIFEXITED(status) && WEXITSTATUS(status) == kReportedFailure))
    return std::nullopt;
  return status == 0;
}

bool lockFile(int descriptor) { return lockf(descriptor, F_LOCK, 0) == 0; }

void* functionIn(const std::filesystem::path& library, const char* name) {
  void* loaded = dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!loaded) fail("cannot load a library: {}", dlerror());
  return dlsym(loaded, name);
}

bool matchesWildcards(const std::string& pattern, const std::string& text) {
  return fnmatch(pattern.c_str(), text.c_str(), 0) == 0;
}

size_t cacheBytes() {
#ifdef _SC_LEVEL3_CACHE_SIZE
  return std::max(0L, sysconf(_SC_LEVEL3_CACHE_SIZE));
#else
  return 0;
#endif
}

}  // namespace ingot::tools

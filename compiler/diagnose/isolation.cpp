#include "compiler/diagnose/isolation.h"

#include <array>
#include <csignal>
#include <cstring>

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef __linux__
#include <sys/prctl.h>
#endif

#include "format/error.h"

namespace ingot {
namespace {

[[noreturn]] void runChild(const std::function<std::string()>& work, int output) noexcept {
#ifdef __linux__
  prctl(PR_SET_PDEATHSIG, SIGKILL);
#endif
  // The parent reads to the end, which a program that outlives the work would put off.
  fcntl(output, F_SETFD, FD_CLOEXEC);
  const rlimit none{0, 0};
  setrlimit(RLIMIT_CORE, &none);
  // It is for the parent to report these.
  for (int signal : {SIGINT, SIGTERM, SIGBUS, SIGSEGV, SIGILL, SIGFPE, SIGABRT, SIGTRAP})
    std::signal(signal, SIG_DFL);
  const std::string text = work();
  std::fflush(stdout);
  for (std::string_view rest = text; !rest.empty();) {
    const ssize_t written = write(output, rest.data(), rest.size());
    if (written <= 0) _exit(1);
    rest.remove_prefix(written);
  }
  _exit(0);
}

}  // namespace

IsolatedOutcome runIsolated(const std::function<std::string()>& work) {
  std::array<int, 2> ends{};
  std::fflush(stdout);
  const pid_t child = pipe(ends.data()) == 0 ? fork() : -1;
  if (child < 0) fail("cannot start a process: {}", std::strerror(errno));
  if (child == 0) runChild(work, ends[1]);
  close(ends[1]);
  std::string text;
  std::array<char, 4096> buffer{};
  for (ssize_t size = 0; (size = read(ends[0], buffer.data(), buffer.size())) > 0;)
    text.append(buffer.data(), size);
  close(ends[0]);
  int status = 0;
  waitpid(child, &status, 0);
  if (status == 0) return {false, text};
  return {true, WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "the process exited"};
}

}  // namespace ingot

#include "tests/fuzz/remote.h"

#include <csignal>

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/foreign/wire.h"

namespace ingot::fuzz {

Remote::Remote(const std::string& architecture, const Bytes& module, unsigned threads) {
  std::array<int, 2> down{}, up{};
  if (pipe(down.data()) != 0 || pipe(up.data()) != 0) fail("cannot make a pipe");
  for (const int end : {down[0], down[1], up[0], up[1]}) fcntl(end, F_SETFD, FD_CLOEXEC);
  process_ = fork();
  if (process_ < 0) fail("cannot start the emulator");
  if (process_ == 0) {
    dup2(down[0], STDIN_FILENO);
    dup2(up[1], STDOUT_FILENO);
    execl(INGOT_EMULATE, INGOT_EMULATE, architecture.c_str(), "ingot-serve", nullptr);
    _exit(1);
  }
  close(down[0]);
  close(up[1]);
  std::signal(SIGPIPE, SIG_IGN);
  to_ = fdopen(down[1], "w");
  from_ = fdopen(up[0], "r");
  wire::send(to_, module.text());
  wire::send(to_, threads);
}

Remote::~Remote() {
  std::fclose(to_);
  std::fclose(from_);
  waitpid(process_, nullptr, 0);
}

std::vector<HostTensor> Remote::call(std::span<const HostTensor> inputs) {
  wire::send(to_, inputs);
  std::fflush(to_);
  const Bytes error = wire::receiveBytes(from_);
  std::vector<HostTensor> results = wire::receiveTensors(from_);
  if (error.size() > 0) fail("{}", error.text());
  return results;
}

}  // namespace ingot::fuzz

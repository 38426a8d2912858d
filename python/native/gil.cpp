// This file is compiled without exceptions, so that the C library reaches the handler by a long
// jump. Its unwinder cannot work with that of LLVM's C++ library, which the manylinux wheels have.
#include <pthread.h>
#include <unistd.h>

namespace ingot::python {

void sleepIfEnded(void (*work)(void*), void* argument) {
  const auto sleep = [](void*) {
    while (true) pause();
  };
  pthread_cleanup_push(sleep, nullptr);
  work(argument);
  pthread_cleanup_pop(0);
}

}  // namespace ingot::python

// `ingot-serve`: runs a module's first function for a test, as wire.h describes.
#ifdef _WIN32
#include <fcntl.h>
#include <io.h>
#endif

#include "runtime/instance.h"
#include "tests/foreign/wire.h"
#include "tests/fuzz/guarded.h"

namespace ingot::wire {
namespace {

void serve() {
  const auto module = runtime::Module::load(receiveBytes(stdin), "module");
  const auto threads = static_cast<unsigned>(receiveNumber(stdin));
  runtime::Instance instance(module, {.threads = threads});
  while (std::ungetc(std::getc(stdin), stdin) != EOF) {
    std::vector<HostTensor> inputs = receiveTensors(stdin), results;
    std::string error;
    for (HostTensor& input : inputs) input = fuzz::guarded(input);
    try {
      results = instance.call(0, inputs);
    } catch (const Error& failure) {
      error = failure.what();
    }
    send(stdout, error);
    send(stdout, results);
    std::fflush(stdout);
  }
}

}  // namespace
}  // namespace ingot::wire

int main() {
#ifdef _WIN32
  for (std::FILE* stream : {stdin, stdout}) _setmode(_fileno(stream), _O_BINARY);
#endif
  try {
    ingot::wire::serve();
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "ingot-serve: %s\n", error.what());
    return 1;
  }
}

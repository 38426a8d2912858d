// The program's entry. Whatever happens, it ends with a message and an exit status.
#include <cstring>

#include "runtime/input_files.h"
#include "tools/command_line.h"
#include "tools/commands.h"
#include "tools/flagfile.h"
#include "tools/system.h"

namespace ingot::tools {
namespace {

int dispatch(const std::string& name, const std::vector<std::string>& given) {
  runtime::protectInputFiles();
  const std::vector<std::string> arguments = expandFlagfiles(given);
  const int status = name.starts_with("iree-") ? ireeMain(name, arguments) : ingotMain(arguments);
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0)
    fail("cannot write to standard output: {}", std::strerror(errno));
  return status;
}

int report(const char* message) {
  std::fflush(stdout);
  std::fprintf(stderr, "error: %s\n", message);
  return kFailure;
}

}  // namespace
}  // namespace ingot::tools

int main(int argc, char** argv) {
  using namespace ingot::tools;
  try {
    prepareProcess();
    if (argc == 0) return kWrongUsage;
    return dispatch(std::filesystem::path(argv[0]).stem().string(), {argv + 1, argv + argc});
  } catch (const std::bad_alloc&) {
    return report("out of memory");
  } catch (const std::exception& error) {
    return report(error.what());
  }
}

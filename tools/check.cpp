// `ingot check`: runs the assertions in test files.
#include "runtime/input_files.h"
#include "tools/commands.h"
#include "tools/system.h"

namespace ingot::tools {
namespace {

/// Prints the file's verdict.
bool checkFile(const ProgramOptions& options) {
  std::vector<std::string> problems;
  size_t assertions = 0;
  try {
    Program program(options);
    for (size_t i = 0; i < program.signatures().size(); ++i) {
      if (!program.signature(i).inputs.empty() || program.signature(i).assertions.empty()) continue;
      assertions += program.signature(i).assertions.size();
      try {
        program.checkedCall(i, {});
      } catch (const Error& error) {
        problems.push_back(fmt::format("@{}: {}", program.signature(i).name, error.what()));
      }
    }
    if (assertions == 0) fail("it has no assertion in a function without inputs");
  } catch (const std::exception& error) {
    problems.emplace_back(error.what());
  }
  if (problems.empty())
    fmt::print("PASS {} ({} assertion{})\n", options.path, assertions, assertions == 1 ? "" : "s");
  else
    fmt::print("FAIL {}: {}\n", options.path, fmt::join(problems, "\n    "));
  return problems.empty();
}

/// In a process of its own, so that a fault in one file's kernels cannot affect the others.
bool checkFileApart(const ProgramOptions& options) {
  const std::optional<bool> passed = runApart([&] { return checkFile(options); });
  if (!passed) fmt::print("FAIL {}: the check ended with an internal fault\n", options.path);
  return passed.value_or(false);
}

}  // namespace

int checkCommand(ProgramOptions options, std::span<const std::string> files) {
  options.compile.import.opaqueConstants = true;
  options.sharesParameters = files.size() > 1;
  for (const std::string& file : files) runtime::noteInputFile(file);
  size_t passed = 0;
  for (const std::string& file : files) {
    options.path = file;
    if (files.size() == 1 ? checkFile(options) : checkFileApart(options)) ++passed;
  }
  fmt::print("{} passed, {} failed\n", passed, files.size() - passed);
  return passed == files.size() ? kSuccess : kFailure;
}

}  // namespace ingot::tools

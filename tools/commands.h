// What each command does once its flags are read. Failures throw Error.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "tools/program.h"
#include "tools/values/compare.h"

namespace ingot::tools {

inline constexpr int kSuccess = 0;
inline constexpr int kFailure = 1;
inline constexpr int kWrongUsage = 2;

struct ProductOptions {
  std::string output;
  /// An object file and a C header, in the place of a module.
  bool isObject = false;
  std::map<std::string, int64_t> bounds;
};

struct CallOptions {
  std::string function;
  std::vector<std::string> inputs;
};

struct ResultOptions {
  std::vector<std::string> outputs;
  std::vector<std::string> expected;
  Tolerances tolerances;
  /// For each tensor.
  size_t printedElements = 1024;
};

struct BenchOptions {
  double seconds = 1;
  double warmupSeconds = 0.2;
  /// When not zero, takes the place of `seconds`.
  size_t runs = 0;
  bool json = false;
  bool profile = false;
  /// The file for a trace of one call.
  std::string trace;
  /// A dynamic dimension that is 1 larger in each call.
  std::string grow;
};

struct InspectOptions {
  bool json = false;
  bool html = false;
  /// For the page: a file from `ingot bench --profile --json`, and where it goes.
  std::string profile;
  std::string output = "-";
};

// Each returns the exit status.

int compileCommand(const ProgramOptions& options, const ProductOptions& product);
int runCommand(const ProgramOptions& options, const CallOptions& call, const ResultOptions& result);
int benchCommand(const ProgramOptions& options, const CallOptions& call, BenchOptions bench);
/// Each round measures for about `seconds`.
int tuneCommand(const ProgramOptions& options, const CallOptions& call, double seconds,
                const std::string& output);
int checkCommand(ProgramOptions options, std::span<const std::string> files);
int verifyCommand(const ProgramOptions& options, const CallOptions& call, bool firstNan);
int reduceCommand(const ProgramOptions& options, const CallOptions& call,
                  const std::string& folder);
int inspectCommand(const ProgramOptions& options, const InspectOptions& inspect);
int listParametersCommand(const std::string& file, bool json);
int convertParametersCommand(const std::string& file, const std::string& output,
                             bool dropsMetadata);
int extractParametersCommand(const ProgramOptions& options, const std::string& output,
                             const std::string& module);
int devicesCommand();
int opsCommand();

struct Timing {
  /// Of each call after the warm-up, in ascending order.
  std::vector<double> seconds;
  /// Of all those calls, on all threads.
  double cpuSeconds = 0;
  double firstSeconds = 0;
};

Timing timeCalls(Program& program, size_t function, std::span<const HostTensor> inputs,
                 const BenchOptions& bench);

}  // namespace ingot::tools

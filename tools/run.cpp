// `ingot run`: calls a function once, and prints, saves or compares its results.
#include <map>

#include "format/narrow_elements.h"
#include "format/signature.h"
#include "runtime/system.h"
#include "tools/commands.h"
#include "tools/output_files.h"
#include "tools/values/arguments.h"
#include "tools/values/element.h"
#include "tools/values/npy.h"
#include "tools/values/npz.h"
#include "tools/values/text.h"

namespace ingot::tools {
namespace {

std::string resultText(const format::PortT& port, const HostTensor& result, size_t budget) {
  if (!port.plain_scalar) return "hal.buffer_view\n" + tensorText(result, budget);
  if (!isFloat(result.type)) return tensorText(result, 1);
  return fmt::format("{}={:g}", nameOf(result.type), static_cast<double>(numberAt(result, 0)));
}

void checkOutputFlags(const format::SignatureT& signature, std::span<const std::string> outputs) {
  const size_t count = declaredResults(signature);
  if (!outputs.empty() && outputs.size() != count)
    fail("'{}' has {} result{}, so it needs as many --output flags, not {}", signature.name, count,
         count == 1 ? "" : "s", outputs.size());
  for (const std::string& output : outputs) {
    if (output.empty() || output == "-") continue;
    if (output[0] != '@' && output[0] != '+')
      fail("--output={0}: write @{0} to save to that file, - to print, or nothing to discard",
           output);
    if (output[0] == '+' && output.ends_with(".npz"))
      fail("--output={}: an .npz archive cannot be appended to; give @FILE for each of its results",
           output);
    checkOutputPath(output.substr(1));
  }
}

/// A result without a name of its own gets the one that NumPy would give it.
void addToArchive(std::vector<NpzArray>& arrays, const std::string& name,
                  const HostTensor& result) {
  const bool isNamed = !name.empty() && std::ranges::count(arrays, name, &NpzArray::name) == 0;
  arrays.push_back(
      {isNamed ? name : fmt::format("arr_{}", arrays.size()), runtime::join(writeNpy(result))});
}

void emit(const format::SignatureT& signature, std::span<const HostTensor> results,
          const ResultOptions& options) {
  std::vector<OutputFile> files;
  std::map<std::string, std::vector<NpzArray>> archives;
  for (size_t i = 0; i < results.size(); ++i) {
    const auto text = [&] {
      return resultText(*signature.results[i], results[i], options.printedElements);
    };
    if (options.outputs.empty()) {
      fmt::print("result[{}]: {}\n", i, text());
    } else if (const std::string& output = options.outputs[i]; output == "-") {
      fmt::print("{}\n", text());
    } else if (output.ends_with(".npz")) {
      addToArchive(archives[output.substr(1)], signature.results[i]->name, results[i]);
    } else if (!output.empty()) {
      files.push_back({output.substr(1),
                       output.ends_with(".npy")
                           ? writeNpy(results[i])
                           : std::vector{packElements(results[i].type, results[i].bytes)},
                       output[0] == '+'});
    }
  }
  for (const auto& [path, arrays] : archives) files.push_back({path, {writeNpz(arrays)}});
  writeFiles(files);
}

bool compare(std::span<const HostTensor> results,
             std::span<const std::optional<HostTensor>> expected, const ResultOptions& options) {
  if (expected.size() != results.size()) {
    fmt::print("[FAILED] expected {} list elements but {} provided\n", expected.size(),
               results.size());
    return false;
  }
  bool matched = true;
  for (size_t i = 0; i < results.size(); ++i) {
    const std::optional<HostTensor>& wanted = expected[i];
    if (!wanted) continue;
    if (const auto mismatch = findMismatch(results[i], *wanted, options.tolerances)) {
      fmt::print("[FAILED] result[{}]: {}\n  expected:\n{}\n  actual:\n{}\n", i, *mismatch,
                 tensorText(*wanted, options.printedElements),
                 tensorText(results[i], options.printedElements));
      matched = false;
    }
  }
  if (matched) fmt::print("[SUCCESS] all function outputs matched their expected values.\n");
  return matched;
}

}  // namespace

int runCommand(const ProgramOptions& options, const CallOptions& call,
               const ResultOptions& result) {
  noteValueFiles(call.inputs);
  noteValueFiles(result.expected);
  Program program(options);
  const size_t function = program.findFunction(call.function);
  const format::SignatureT& signature = program.signature(function);
  const std::vector<HostTensor> inputs = readInputs(signature, call.inputs);
  const auto expected = readExpected(signature, result.expected);
  if (expected.empty())
    checkOutputFlags(signature, result.outputs);
  else if (!result.outputs.empty())
    fmt::print(stderr, "warning: --expected_output takes the place of --output\n");

  const std::vector<HostTensor> results = program.checkedCall(function, inputs);
  fmt::print("EXEC @{}\n", signature.name);
  if (!expected.empty()) return compare(results, expected, result) ? kSuccess : kFailure;
  emit(signature, results, result);
  return kSuccess;
}

}  // namespace ingot::tools

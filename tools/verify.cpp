// `ingot verify` and `ingot reduce`: compare a device with the reference, and locate a failure.
#include "compiler/diagnose/diagnosis.h"
#include "format/signature.h"
#include "tools/commands.h"
#include "tools/output_files.h"
#include "tools/values/arguments.h"
#include "tools/values/made_up.h"
#include "tools/values/npy.h"

namespace ingot::tools {
namespace {

Source readModel(const ProgramOptions& options) {
  if (options.device == kReferenceDevice)
    fail("the reference is what a device is compared with; name another device");
  Source source = readSource(options.path);
  if (runtime::Module::isCompiled(source.bytes))
    fail("'{}' is compiled, and the reference needs the source model", source.name);
  return source;
}

/// One call of a model's function.
struct Examined {
  Examined(const Source& source, const ProgramOptions& options, const CallOptions& call)
      : diagnosis(source, {options.compile, options.device, options.threads,
                           parametersFor(source, options)}) {
    std::vector<std::string_view> names;
    for (const format::SignatureT& each : diagnosis.signatures()) names.push_back(each.name);
    function = findFunction(names, call.function);
    inputs = call.inputs.empty() ? makeUpInputs(signature(), options.compile.import.dims, true)
                                 : readInputs(signature(), call.inputs);
  }

  const format::SignatureT& signature() const { return diagnosis.signatures()[function]; }

  Diagnosis diagnosis;
  size_t function;
  std::vector<HostTensor> inputs;
};

void writeCase(const Failure& failure, const ProgramOptions& options,
               const std::filesystem::path& folder) {
  std::vector<OutputFile> files;
  auto add = [&](const std::string& name, std::string text) {
    files.push_back({folder / name, {Bytes::holding(std::move(text))}});
  };
  std::string flags = fmt::format("--device={}\n--threads={}\n{}", options.device, options.threads,
                                  flagsFor(options.compile));
  for (size_t i = 0; i < failure.inputs.size(); ++i) {
    const std::string name = fmt::format("input_{}.npy", i);
    files.push_back({folder / name, writeNpy(failure.inputs[i])});
    flags += fmt::format("--input=@{}\n", name);
  }
  add("model.json", failure.reproducer);
  add("program.txt", failure.listing);
  add("report.txt", failure.report + '\n');
  add("flags.txt", flags);
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) fail("cannot create '{}': {}", folder.string(), error.message());
  writeFiles(files);
}

}  // namespace

int verifyCommand(const ProgramOptions& options, const CallOptions& call, bool firstNan) {
  const Examined model(readModel(options), options, call);
  if (firstNan) {
    const auto place = model.diagnosis.findFirstNan(model.function, model.inputs);
    fmt::print("{}\n", place ? "the first NaN is in " + *place : "there is no NaN");
  }
  const std::optional<Failure> failure =
      model.diagnosis.findFailure(model.function, model.inputs, Shrink::Ops);
  if (failure)
    fmt::print("FAIL @{}: {}\n", model.signature().name, failure->report);
  else
    fmt::print("PASS @{}: {} agrees with the reference\n", model.signature().name, options.device);
  return failure ? kFailure : kSuccess;
}

int reduceCommand(const ProgramOptions& options, const CallOptions& call,
                  const std::string& folder) {
  const Examined model(readModel(options), options, call);
  const std::optional<Failure> failure =
      model.diagnosis.findFailure(model.function, model.inputs, Shrink::OpsAndShapes);
  if (!failure) fail("there is nothing to reduce: {} agrees with the reference", options.device);
  writeCase(*failure, options, folder);
  fmt::print("{}\nsaved in {}; to see it fail there, run\n  {}\n", failure->report, folder,
             "ingot verify model.json --flagfile=flags.txt");
  return kSuccess;
}

}  // namespace ingot::tools

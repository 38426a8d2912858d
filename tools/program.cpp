#include "tools/program.h"

#include <unistd.h>

#include "compiler/diagnose/diagnosis.h"
#include "compiler/diagnose/named_weights.h"
#include "format/signature.h"
#include "runtime/system.h"
#include "tools/progress_line.h"
#include "tools/values/compare.h"

namespace ingot::tools {

runtime::Parameters openParameters(const std::vector<std::string>& texts) {
  runtime::Parameters parameters;
  for (const std::string& text : texts) {
    // A path may hold an `=` too.
    const size_t equals = access(text.c_str(), F_OK) == 0 ? text.npos : text.find('=');
    const std::string scope = equals == text.npos ? "" : text.substr(0, equals);
    const std::string path = equals == text.npos ? text : text.substr(equals + 1);
    parameters.addFile(scope, path);
  }
  return parameters;
}

ParameterLookup parametersFor(const Source& source, const ProgramOptions& options) {
  runtime::Parameters parameters = openParameters(options.parameters);
  if (!options.parameters.empty() && !options.sharesParameters)
    parameters.refuseUnusedFiles(namedWeightsOf(source, options.compile.import));
  return std::bind_front(&runtime::Parameters::findMapped, std::move(parameters));
}

bool hasInputDimension(const format::ModuleT& module, const std::string& name) {
  for (const auto& signature : module.signatures)
    for (const auto& port : signature->inputs)
      for (const auto& dimension : port->shape)
        if (dimension->text == name) return true;
  return false;
}

Source readSource(const std::string& path) {
  Source source{path};
  if (path == "-") {
    source = {"<stdin>", runtime::readStandardInput()};
  } else {
    source.bytes = runtime::mapFile(path);
    if (std::filesystem::is_regular_file(path))
      source.folder = std::filesystem::absolute(path).parent_path();
  }
  if (source.bytes.size() == 0) fail("'{}' is empty", source.name);
  return source;
}

std::vector<Bytes> compileModel(const Source& source, CompileOptions options) {
  if (runtime::Module::isCompiled(source.bytes))
    fail("'{}' is already compiled; this needs the source model, as ONNX or MLIR", source.name);
  ProgressLine line("compiling");
  if (!options.progress) options.progress = std::bind_front(&ProgressLine::show, &line);
  return compileOrReport(source, options);
}

std::shared_ptr<const runtime::Module> loadModule(const Source& source,
                                                  const CompileOptions& options) {
  if (!runtime::Module::isCompiled(source.bytes))
    return runtime::Module::load(runtime::join(compileModel(source, options)), source.name);
  if (options.cpu != CompileOptions().cpu || !options.features.empty() || !options.triple.empty() ||
      options.precision != Precision::Model || options.checked || options.sanitize ||
      !options.dumpTo.empty() || !options.import.retype.empty() || !options.import.state.empty() ||
      !options.import.specialize.empty() || !options.import.typical.empty() || options.reschedule ||
      options.quantize != Quantization::None || options.import.independentDims ||
      !options.import.overrides.empty())
    fail("'{}' is already compiled, so the compiler's flags cannot apply to it", source.name);
  auto module = runtime::Module::load(source.bytes, source.name);
  for (const auto& [name, size] : options.import.dims)
    if (!hasInputDimension(module->metadata(), name))
      fail("no input of '{}' has a dynamic dimension '{}'; see `ingot inspect`", source.name, name);
  return module;
}

Program::Program(const ProgramOptions& options) {
  Source source = readSource(options.path);
  if (options.device == kReferenceDevice) {
    if (runtime::Module::isCompiled(source.bytes))
      fail("'{}' is compiled, and the reference device needs the source model", source.name);
    if (options.compile.quantize != Quantization::None)
      fail("the reference device runs a model as it is, and takes no --quantize");
    interpreted_ = std::make_unique<InterpretedModel>(source, options.compile.import,
                                                      parametersFor(source, options));
    for (const format::SignatureT& each : interpreted_->signatures()) signatures_.push_back(&each);
    if (options.seed) interpreted_->seed(*options.seed);
    return;
  }
  // A module that is only mapped would change with its file.
  if (!source.folder.empty() && runtime::Module::isCompiled(source.bytes))
    source.bytes = runtime::readFile(options.path);
  runtime::Parameters parameters = openParameters(options.parameters);
  std::shared_ptr<runtime::Device> device = runtime::openDevice(options.device, options.threads);
  CompileOptions compile = options.compile;
  compile.targets = {std::string(device->target())};
  const std::shared_ptr<const runtime::Module> module = loadModule(source, compile);
  if (!options.sharesParameters) parameters.refuseUnusedFiles(module->metadata());
  instance_ = std::make_unique<runtime::Instance>(std::make_shared<runtime::Executable>(
      module, std::move(device),
      std::bind_front(&runtime::Parameters::find, std::move(parameters))));
  for (const auto& each : instance_->module().metadata().signatures)
    signatures_.push_back(each.get());
  if (options.seed) instance_->seed(*options.seed);
}

size_t Program::findFunction(const std::string& name) const {
  std::vector<std::string_view> names(signatures_.size());
  std::ranges::transform(signatures_, names.begin(), &format::SignatureT::name);
  return ingot::findFunction(names, name);
}

std::vector<HostTensor> Program::call(size_t function, std::span<const HostTensor> inputs) {
  return instance_ ? instance_->call(function, inputs) : interpreted_->call(function, inputs);
}

std::vector<HostTensor> Program::checkedCall(size_t function, std::span<const HostTensor> inputs) {
  std::vector<HostTensor> results = call(function, inputs);
  checkAssertions(signature(function), results);
  results.resize(declaredResults(signature(function)));
  return results;
}

}  // namespace ingot::tools

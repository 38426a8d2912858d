// `ingot inspect` describes a module, `ingot devices` what can run one, and `ingot ops` what can go
// into one.
#include "compiler/import/supported_ops.h"
#include "format/signature.h"
#include "runtime/input_files.h"
#include "tools/commands.h"
#include "tools/inspect_page.h"
#include "tools/output_files.h"

namespace ingot::tools {
namespace {

Report describePorts(std::span<const std::unique_ptr<format::PortT>> ports) {
  Report list = Report::array();
  for (const auto& port : ports) {
    Report shape = Report::array();
    for (const auto& each : port->shape)
      shape.push_back(each->size >= 0 ? Report(each->size) : Report(each->text));
    list.push_back({{"name", port->name}, {"type", nameOf(port->type)}, {"shape", shape}});
  }
  return list;
}

Report describeSignature(const format::SignatureT& signature) {
  return {
      {"name", signature.name},
      {"signature", signatureText(signature)},
      {"inputs", describePorts(signature.inputs)},
      {"results", describePorts(std::span(signature.results).first(declaredResults(signature)))},
      {"assertions", signature.assertions.size()}};
}

Report describeVariant(const format::ModuleT& module, const format::VariantT& variant) {
  Report report = {{"target", variant.target},
                   {"globals", Report::array()},
                   {"functions", Report::array()},
                   {"kernels", Report::array()}};
  if (variant.cpu)
    report["cpu"] = {{"architecture", variant.cpu->architecture},
                     {"name", variant.cpu->cpu},
                     {"features", variant.cpu->features},
                     {"code_bytes", variant.cpu->bytes.size()}};
  for (const auto& global : variant.globals) report["globals"].push_back(global->name);
  for (const auto& kernel : variant.kernels)
    report["kernels"].push_back({{"name", kernel->name},
                                 {"schedule", kernel->schedule},
                                 {"accesses", kernel->accesses},
                                 {"proved", kernel->proved}});
  for (size_t i = 0; i < variant.functions.size(); ++i) {
    Report dispatches = Report::array();
    for (const auto& dispatch : variant.functions[i]->dispatches)
      dispatches.push_back(
          {{"kernel", variant.kernels[dispatch->kernel]->name}, {"sources", dispatch->sources}});
    report["functions"].push_back({{"name", module.signatures[i]->name},
                                   {"arena_bytes", variant.functions[i]->arena},
                                   {"dispatches", dispatches}});
  }
  return report;
}

Report describe(const format::ModuleT& module) {
  Report report = {{"name", module.name},
                   {"producer", module.producer},
                   {"functions", Report::array()},
                   {"targets", Report::array()},
                   {"parameters", Report::array()}};
  for (const auto& each : module.signatures)
    report["functions"].push_back(describeSignature(*each));
  for (const auto& each : module.variants)
    report["targets"].push_back(describeVariant(module, *each));
  size_t count = 0;
  size_t bytes = 0;
  for (const auto& constant : module.constants) {
    if (constant->key.empty()) {
      ++count;
      bytes += constant->size;
    } else {
      report["parameters"].push_back({{"scope", constant->scope},
                                      {"key", constant->key},
                                      {"type", constant->port ? typeText(*constant->port) : ""},
                                      {"bytes", constant->size}});
    }
  }
  report["weights"] = {{"count", count}, {"bytes", bytes}};
  return report;
}

void printTarget(const Report& target) {
  fmt::print("\nTarget {}\n", textOf(target["target"]));
  if (target.contains("cpu")) {
    const Report& cpu = target["cpu"];
    fmt::print("  {} bytes of {} code, tuned for {}\n", cpu["code_bytes"].dump(),
               textOf(cpu["architecture"]), textOf(cpu["name"]));
    if (!cpu["features"].empty()) fmt::print("  needs {}\n", listOf(cpu["features"]));
  }
  if (!target["globals"].empty()) fmt::print("  globals: {}\n", listOf(target["globals"]));
  for (const Report& function : target["functions"])
    fmt::print("  {}: {} dispatches, {} bytes of intermediates\n", textOf(function["name"]),
               function["dispatches"].size(), textOf(function["arena_bytes"]));
  fmt::print("\nKernels ({})\n", target["kernels"].size());
  size_t accesses = 0, proved = 0;
  for (const Report& kernel : target["kernels"]) {
    fmt::print("  {}  {}\n", textOf(kernel["name"]), textOf(kernel["schedule"]));
    accesses += kernel["accesses"].get<size_t>();
    proved += kernel["proved"].get<size_t>();
  }
  fmt::print("  {} of their {} loads and stores are proved to be in bounds\n", proved, accesses);
}

void printModule(const Report& report) {
  fmt::print("Module {}, made by {}\n\nFunctions\n", textOf(report["name"]),
             textOf(report["producer"]));
  for (const Report& function : report["functions"])
    fmt::print("  {}\n", textOf(function["signature"]));
  fmt::print("\nWeights\n  {} bytes in {} constants\n", report["weights"]["bytes"].dump(),
             report["weights"]["count"].dump());
  for (const Report& parameter : report["parameters"]) {
    const std::string scope = textOf(parameter["scope"]);
    fmt::print("  parameter {}{}: {}\n",
               scope.empty() ? "" : scope + "::", textOf(parameter["key"]),
               textOf(parameter["type"]));
  }
  for (const Report& target : report["targets"]) printTarget(target);
}

}  // namespace

int inspectCommand(const ProgramOptions& options, const InspectOptions& inspect) {
  runtime::noteInputFile(inspect.profile);
  const Source source = readSource(options.path);
  const auto module = loadModule(source, options.compile);
  Report report = describe(module->metadata());
  if (!inspect.html) {
    inspect.json ? printJson(report) : printModule(report);
    return kSuccess;
  }
  report["file"] = std::filesystem::path(source.name).filename().string();
  std::string page =
      inspectionPage(module->metadata(), std::move(report), inspect, options.compile.import.dims);
  writeFiles({{inspect.output, {Bytes::holding(std::move(page))}}});
  return kSuccess;
}

int devicesCommand() {
  const auto line = [](std::string_view name, std::string_view state, std::string_view detail) {
    fmt::print("{:<10} {:<12} {}\n", name, state, detail);
  };
  for (const runtime::Driver& driver : runtime::drivers()) {
    try {
      line(driver.name, "available", driver.open(0, 0)->description());
    } catch (const Error& error) {
      line(driver.name, "unavailable", error.what());
    }
  }
  line(kReferenceDevice, "available", "interprets a source model; slow, and meant for checking");
  return kSuccess;
}

int opsCommand() {
  for (const std::string& name : supportedOps()) fmt::print("{}\n", name);
  return kSuccess;
}

}  // namespace ingot::tools

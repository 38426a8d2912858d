// IREE's four command lines, on top of Ingot's commands.
#include <algorithm>
#include <cctype>
#include <map>

#include "runtime/system.h"
#include "tools/command_line.h"
#include "tools/compat/iree_reports.h"
#include "tools/compat/tuning_flags.h"
#include "tools/flags.h"

namespace ingot::tools {
namespace {

using Arguments = std::vector<std::string>;

/// Ingot's name for one of IREE's back ends, devices or drivers. A device may carry an address or
/// a configuration, which is no part of the name.
std::string targetFor(const std::string& text) {
  static const std::map<std::string, std::string> kNames = {
      {"llvm-cpu", "cpu"},        {"vmvx", "cpu"},           {"vmvx-inline", "cpu"},
      {"dylib", "cpu"},           {"dylib-llvm-aot", "cpu"}, {"local", "cpu"},
      {"local-task", "cpu"},      {"local-sync", "cpu"},     {"vulkan-spirv", "vulkan"},
      {"webgpu-spirv", "webgpu"}, {"metal-spirv", "metal"},  {"rocm", "hip"}};
  const std::string name = text.substr(0, text.find_first_of(":["));
  const auto found = kNames.find(name);
  return found == kNames.end() ? name : found->second;
}

/// Also takes long flags with one dash, and notes those that have no effect. IREE's tools exit
/// with 1 on wrong usage.
std::optional<int> parse(CLI::App& app, const Arguments& given, std::string_view tuningFlags) {
  Arguments arguments;
  Arguments ignored;
  for (std::string argument : given) {
    if (argument.starts_with("-o=")) argument.replace(0, 2, "--output");
    if (argument.size() > 2 && argument[0] == '-' && std::isalpha(argument[1]) != 0)
      argument.insert(0, "-");
    const std::string name = argument.substr(0, argument.find('='));
    if (name.starts_with("--") && isListed(tuningFlags, name.substr(2)))
      ignored.push_back(name);
    else
      arguments.push_back(argument);
  }
  if (const std::optional<int> status = parseFlags(app, arguments))
    return std::min(*status, kFailure);
  if (!ignored.empty())
    fmt::print(stderr, "note: Ingot makes these choices itself, so it ignores {}\n",
               fmt::join(ignored, " "));
  return std::nullopt;
}

/// A flag whose other values ask for something that Ingot does not do.
void allowOnly(CLI::App& app, const std::string& name, const Arguments& values) {
  app.add_option(name)->check(CLI::IsMember(values));
}

void addRetypeFlags(CLI::App& app, ImportOptions& options) {
  using enum ElementType;
  using Changes = std::map<ElementType, ElementType>;
  static const std::map<std::string, Changes> kFlags = {
      {"demote-f64-to-f32", {{F64, F32}, {C128, C64}}},
      {"demote-i64-to-i32", {{I64, I32}, {U64, U32}}},
      {"demote-f32-to-f16", {{F32, F16}}},
      {"promote-f16-to-f32", {{F16, F32}}},
      {"promote-bf16-to-f32", {{BF16, F32}}}};
  for (const auto& [name, changes] : kFlags) {
    const auto apply = [&options, &changes](int64_t on) {
      if (on > 0) options.retype.insert(changes.begin(), changes.end());
    };
    app.add_flag_function(fmt::format("--iree-input-{0},--iree-opt-{0}", name), apply,
                          "Changes the type everywhere, signatures included");
  }
}

void addCpuFlags(CLI::App& app, CompileOptions& options) {
  const auto names = [](std::string_view name) {
    return fmt::format("--iree-llvmcpu-{0},--iree-llvm-{0}", name);
  };
  app.add_option(names("target-cpu"), options.cpu, "The default is host");
  app.add_option(names("target-cpu-features"), options.features, "host, or such as +avx2,+fma");
  app.add_option(names("target-triple"), options.triple, "The default is this machine's");
}

int ireeCompile(CLI::App& app, const Arguments& arguments) {
  ProgramOptions program{.path = "-", .compile = {.targets = {}, .cpu = ""}};
  CompileOptions& compile = program.compile;
  std::string output = "-";
  Arguments backends;
  app.add_option("model", program.path, "MLIR text or bytecode, or ONNX; the default is stdin");
  app.add_option("-o,--output", output, "The module file; the default is stdout");
  addList(app,
          "--iree-hal-target-backends,--iree-hal-target-device,"
          "--iree-hal-local-target-device-backends",
          backends, "What to compile for")
      ->delimiter(',');
  addList(app, "--iree-parameter-import", program.parameters, "Weights to put into the module");
  addCpuFlags(app, compile);
  addRetypeFlags(app, compile.import);
  app.add_option_function<std::string>(
      "--iree-hal-dump-executable-files-to,--iree-hal-dump-executable-sources-to,"
      "--iree-hal-dump-executable-intermediates-to,--dump-compilation-phases-to",
      [&](const std::string& folder) { compile.dumpTo = folder; }, "As Ingot's --dump-to");
  allowOnly(app, "--iree-input-type",
            {"auto", "none", "stablehlo", "stablehlo_xla", "mhlo", "xla", "tosa", "torch",
             "tm_tensor", "onnx"});
  allowOnly(app, "--output-format", {"vm-bytecode"});
  allowOnly(app, "--iree-vm-bytecode-module-output-format", {"flatbuffer-binary"});
  allowOnly(app, "--iree-execution-model", {"async-internal", "async-external"});
  allowOnly(app, "--compile-from", {"start"});
  allowOnly(app, "--compile-to", {"end"});
  if (const auto status = parse(app, arguments, kCompilerTuningFlags)) return *status;

  if (backends.empty()) backends = {"cpu"};
  for (const std::string& backend : backends)
    if (std::ranges::count(compile.targets, targetFor(backend)) == 0)
      compile.targets.push_back(targetFor(backend));
  // A list of features describes the whole CPU, unless one is named too.
  if (compile.cpu.empty())
    compile.cpu = compile.features.empty() || compile.features == "host" ? "host" : "generic";
  return compileCommand(program, {output});
}

/// The flags of the three tools that run a module.
class RuntimeFlags {
 public:
  explicit RuntimeFlags(CLI::App& app) : app_(app) {
    addList(app, "--module,--module_file,module", modules_, "The module; - reads stdin");
    app.add_option("--device,--driver", device_, "local-task, or local-sync for one thread");
    app.add_option("--task_topology_group_count", program.threads, "The number of threads");
    app.add_option("--task_topology_max_group_count", maxThreads_, "The most threads");
    app.add_flag("--list_drivers,--list_devices,--dump_devices", listDevices_, "As ingot devices");
    addParameterFlag(app, program);
  }

  /// Fills in `program`, or returns the exit status.
  std::optional<int> read(Arguments arguments) {
    for (std::string& argument : arguments)
      for (const auto& [old, current] : kRenamedFlags)
        if (argument.starts_with(old)) argument.replace(0, old.size(), current);
    if (const auto status = parse(app_, arguments, kRuntimeTuningFlags)) return status;
    if (listDevices_) return devicesCommand();
    if (modules_.size() != 1) fail("give one --module, not {}", modules_.size());
    program.path = modules_[0];
    program.device = targetFor(device_);
    // A GPU is chosen by its number, as in `cuda://1`.
    if (const size_t address = device_.find("://");
        address != device_.npos && program.device != "cpu" && address + 3 < device_.size())
      program.device += ':' + device_.substr(address + 3);
    if (program.threads == 0 && maxThreads_ > 0)
      program.threads = std::min(maxThreads_, runtime::usableCores());
    if (device_.starts_with("local-sync")) program.threads = 1;
    return std::nullopt;
  }

  ProgramOptions program;

 private:
  static constexpr auto kRenamedFlags = std::to_array<std::pair<std::string_view, const char*>>(
      {{"--entry_function", "--function"},
       {"--function_input", "--input"},
       {"--print_max_element_count", "--output_max_element_count"}});

  CLI::App& app_;
  Arguments modules_;
  std::string device_ = "local-task";
  unsigned maxThreads_ = 0;
  bool listDevices_ = false;
};

int ireeRunModule(CLI::App& app, const Arguments& arguments) {
  RuntimeFlags flags(app);
  CallOptions call;
  ResultOptions result;
  addCallFlags(app, call);
  addResultFlags(app, result);
  if (const auto status = flags.read(arguments)) return *status;
  return runCommand(flags.program, call, result);
}

/// Seconds as `2` or `2s`, or a number of calls as `100x`.
void setMinTime(BenchOptions& options, const std::string& text) {
  const std::string number = text.substr(0, text.find_last_not_of("sx") + 1);
  if (text.ends_with('x') ? !CLI::detail::lexical_cast(number, options.runs)
                          : !CLI::detail::lexical_cast(number, options.seconds))
    throw CLI::ValidationError("--benchmark_min_time takes seconds, as in 2s, or calls, as in 10x");
}

int ireeBenchmarkModule(CLI::App& app, const Arguments& arguments) {
  RuntimeFlags flags(app);
  CallOptions call;
  BenchmarkTableOptions table;
  addCallFlags(app, call);
  app.add_option("--time_unit,--benchmark_time_unit", table.unit)
      ->check(CLI::IsMember({"s", "ms", "us", "ns"}));
  app.add_option("--benchmark_repetitions", table.repetitions)->check(CLI::Range(1, 1'000'000));
  app.add_option_function<std::string>("--benchmark_min_time",
                                       std::bind_front(setMinTime, std::ref(table.bench)));
  app.add_option("--benchmark_min_warmup_time", table.bench.warmupSeconds)->check(nonNegative());
  app.add_flag("--benchmark_report_aggregates_only,--benchmark_display_aggregates_only",
               table.aggregatesOnly);
  app.add_option_function<std::string>(
         "--benchmark_format", [&](const std::string& name) { table.bench.json = name == "json"; })
      ->check(CLI::IsMember({"console", "json"}));
  app.add_option("--benchmark_out", table.jsonFile);
  allowOnly(app, "--benchmark_out_format", {"json"});
  allowOnly(app, "--batch_size", {"1"});
  allowOnly(app, "--batch_concurrency", {"1"});
  if (const auto status = flags.read(arguments)) return *status;
  return printBenchmarkTable(flags.program, call, table);
}

int ireeCheckModule(CLI::App& app, const Arguments& arguments) {
  RuntimeFlags flags(app);
  std::string filter = "*";
  bool expectFailure = false;
  app.add_option("--gtest_filter", filter, "Patterns to run, then - and patterns to skip");
  app.add_flag("--expect_failure", expectFailure, "Succeeds only if a test fails");
  if (const auto status = flags.read(arguments)) return *status;
  flags.program.compile.import.opaqueConstants = true;
  return printTestRun(flags.program, filter) != expectFailure ? kSuccess : kFailure;
}

}  // namespace

int ireeMain(std::string_view tool, const Arguments& arguments) {
  CLI::App app(fmt::format("Ingot, with the command line of {}.", tool), std::string(tool));
  useFlagConventions(app);
  app.set_version_flag("--version", "ingot " INGOT_VERSION);
  if (tool == "iree-compile") return ireeCompile(app, arguments);
  if (tool == "iree-run-module") return ireeRunModule(app, arguments);
  if (tool == "iree-benchmark-module") return ireeBenchmarkModule(app, arguments);
  if (tool == "iree-check-module") return ireeCheckModule(app, arguments);
  fail("Ingot does not stand in for {}", tool);
}

}  // namespace ingot::tools

// The flags of the `ingot` command.
#include "tools/command_line.h"

#include <charconv>

#include "tools/custom_op_library.h"
#include "tools/flags.h"
#include "tools/schedule_file.h"
#include "tools/values/samples.h"

namespace ingot::tools {
namespace {

/// Splits `NAME=VALUE` at its last `=`.
std::pair<std::string, std::string> splitPair(const std::string& text, const char* form) {
  const size_t equals = text.rfind('=');
  if (equals == text.npos || equals == 0)
    throw CLI::ValidationError(fmt::format("expected {}, not '{}'", form, text));
  return {text.substr(0, equals), text.substr(equals + 1)};
}

int64_t parseSize(const std::string& digits) {
  int64_t size = 0;
  const char* last = digits.data() + digits.size();
  const auto [end, error] = std::from_chars(digits.data(), last, size);
  if (error != std::errc() || end != last || size < 0)
    throw CLI::ValidationError(fmt::format("'{}' is not a size", digits));
  return size;
}

void setDimension(std::map<std::string, int64_t>& sizes, const std::string& text) {
  const auto [name, digits] = splitPair(text, "NAME=SIZE");
  sizes[name] = parseSize(digits);
}

void setTypical(std::map<std::string, std::vector<int64_t>>& sizes, const std::string& text) {
  constexpr size_t kMostSizes = 8;
  const auto [name, list] = splitPair(text, "NAME=SIZE[,SIZE]");
  for (const std::string& digits : CLI::detail::split(list, ','))
    sizes[name].push_back(parseSize(digits));
  if (sizes[name].size() > kMostSizes)
    throw CLI::ValidationError(
        fmt::format("a dimension can have at most {} typical sizes", kMostSizes));
}

void addCompileFlags(CLI::App& app, CompileOptions& options, ScheduleFile& schedules) {
  app.add_option_function<std::string>(
         "--schedules",
         [&](const std::string& path) {
           schedules = ScheduleFile::read(path);
           options.reschedule = std::bind_front(&ScheduleFile::choose, &schedules);
         },
         "Uses the schedules that `ingot tune` has found")
      ->type_name("FILE");
  app.add_option("--dim", "Fixes the size of a named dynamic dimension")
      ->type_name("NAME=SIZE")
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
      ->each([&](const std::string& text) { setDimension(options.import.dims, text); });
  app.add_flag("--independent-dims", options.import.independentDims,
               "Lets an ONNX model's inputs differ in dimensions that have one name");
  app.add_option("--override", options.import.overrides, "Makes an ONNX initializer an input")
      ->type_name("NAME")
      ->allow_extra_args(false)
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  app.add_option("--specialize", "Adds faster code for calls in which a dimension has this size")
      ->type_name("NAME=SIZE")
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
      ->each([&](const std::string& text) { setDimension(options.import.specialize, text); });
  app.add_option("--typical", "Tunes for these sizes of a dynamic dimension; others still run")
      ->type_name("NAME=SIZE[,SIZE]")
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
      ->each([&](const std::string& text) { setTypical(options.import.typical, text); });
  app.add_option("--state", "Keeps a result as the next call's input; * stands for the same text")
      ->type_name("INPUT=RESULT")
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
      ->each([&](const std::string& text) {
        const auto [input, result] = splitPair(text, "INPUT=RESULT");
        options.import.state.push_back({input, result});
      });
  app.add_option("--cpu", options.cpu,
                 "host, generic, or LLVM's CPU names, such as x86-64-v3,x86-64-v4")
      ->capture_default_str();
  app.add_option("--cpu-features", options.features, "Changes to them, such as +avx2,-avx512f");
  app.add_option("--precision",
                 "fast allows less accurate methods; bf16 also rounds the operands of matmuls")
      ->check(CLI::IsMember({"model", "fast", "bf16"}))
      ->each([&](const std::string& name) {
        options.precision = name == "bf16"   ? Precision::Bf16
                            : name == "fast" ? Precision::Fast
                                             : Precision::Model;
      });
  app.add_flag_callback(
      "--demote-f64",
      [&] {
        options.import.retype = {{ElementType::F64, ElementType::F32},
                                 {ElementType::C128, ElementType::C64}};
      },
      "Uses f32 in the place of f64, in inputs and results too");
  app.add_flag("--checked", options.checked, "Tests every memory access while the model runs");
  app.add_flag("--sanitize", options.sanitize, "Shows the accesses of kernels to ASan and TSan");
  app.add_option("--triple", options.triple, "x86_64, aarch64, riscv64, wasm32, or a whole triple");
  app.add_option_function<std::string>(
         "--dump-to", [&](const std::string& folder) { options.dumpTo = folder; },
         "Saves each stage's IR, the schedules and the assembly")
      ->type_name("FOLDER");
}

void addQuantizeFlags(CLI::App& app, CompileOptions& options) {
  const std::map<std::string, Quantization> names = {
      {"int8", Quantization::Int8}, {"int4", Quantization::Int4}, {"w8a8", Quantization::W8A8}};
  CLI::Option* quantize =
      app.add_option("--quantize", "Rounds weights to 8 or 4 bits; w8a8 rounds activations too")
          ->check(CLI::IsMember(names))
          ->each([&options, names](const std::string& name) { options.quantize = names.at(name); });
  app.add_option_function<std::string>(
         "--calibration",
         [&](const std::string& folder) {
           options.calibration = std::bind_front(readSamples, folder);
         },
         "Inputs like the real ones, which set the ranges of w8a8 and show the error in results")
      ->type_name("FOLDER")
      ->needs(quantize);
  options.report = [](std::string_view text) { fmt::print(stderr, "{}\n", text); };
}

void addModule(CLI::App& app, ProgramOptions& options) {
  app.add_option("module,--module", options.path, "A compiled module or a model; - reads stdin")
      ->required();
}

void addDeviceFlags(CLI::App& app, ProgramOptions& options) {
  app.add_option("--device", options.device, "See `ingot devices`")->capture_default_str();
  app.add_option("--threads", options.threads, "The default, 0, is one for each usable core");
  addParameterFlag(app, options);
  app.add_option("--custom-ops", "A shared library that registers the model's custom ops")
      ->type_name("FILE")
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
      ->each(loadCustomOps);
}

void addProductFlags(CLI::App& app, ProductOptions& options) {
  app.add_option("-o,--output", options.output, "The module file; - writes to stdout")->required();
  app.add_option("--emit", "A module, or an object file and a C header that need no runtime")
      ->check(CLI::IsMember({"module", "object"}))
      ->each([&](const std::string& kind) { options.isObject = kind == "object"; });
  app.add_option("--bound", "For an object: the largest value of a dynamic dimension")
      ->type_name("NAME=SIZE")
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
      ->each([&](const std::string& text) { setDimension(options.bounds, text); });
}

void addBenchFlags(CLI::App& app, BenchOptions& options) {
  const CLI::Validator seconds = nonNegative();
  app.add_option("--seconds", options.seconds, "How long to measure")
      ->capture_default_str()
      ->check(seconds);
  app.add_option("--warmup", options.warmupSeconds, "Seconds of calls before measuring")
      ->capture_default_str()
      ->check(seconds);
  app.add_option("--runs", options.runs, "Measures this many calls, however long they take")
      ->check(CLI::Range(1, 10'000'000).description(""));
  app.add_option("--grow", options.grow, "A dimension that gains 1 with each call, as in decoding")
      ->type_name("NAME");
  app.add_flag("--profile", options.profile, "Also times each dispatch");
  app.add_option("--trace", options.trace, "Saves a trace of one call, for Perfetto")
      ->type_name("FILE");
  app.add_flag("--json", options.json, "Prints JSON");
}

void addInspectFlags(CLI::App& app, InspectOptions& options) {
  CLI::Option* html = app.add_flag("--html", options.html, "Prints a page with the memory plan");
  app.add_flag("--json", options.json, "Prints JSON")->excludes(html);
  app.add_option("--profile", options.profile, "Adds times from `bench --profile --json` to it")
      ->type_name("FILE")
      ->needs(html);
  app.add_option("-o,--output", options.output, "Saves the page")->type_name("FILE")->needs(html);
}

}  // namespace

int ingotMain(const std::vector<std::string>& arguments) {
  CLI::App app("Compiles machine-learning models and runs them.", "ingot");
  useFlagConventions(app);
  app.set_version_flag("--version", "ingot " INGOT_VERSION);
  app.require_subcommand(0, 1);

  ProgramOptions program;
  CallOptions call;
  ResultOptions result;
  BenchOptions benchOptions;
  std::string output;
  std::vector<std::string> files;
  std::string caseFolder = "reduced";
  InspectOptions inspectOptions;
  bool firstNan = false;
  ScheduleFile schedules;

  CLI::App& compile = *app.add_subcommand("compile", "Compiles a model into a module file");
  compile.add_option("model", program.path, "ONNX, TFLite or MLIR; - reads stdin")->required();
  ProductOptions product;
  addProductFlags(compile, product);
  addList(compile, "--target", program.compile.targets,
          "Any of cpu, vulkan, webgpu, metal, cuda and hip")
      ->delimiter(',');
  addParameterFlag(compile, program);

  CLI::App& run = *app.add_subcommand("run", "Calls a function, and prints or compares results");
  CLI::App& bench = *app.add_subcommand("bench", "Measures the latency of a function");
  CLI::App& verify = *app.add_subcommand("verify", "Compares a device with the reference");
  CLI::App& reduce = *app.add_subcommand("reduce", "Shrinks a model that fails to a few ops");
  CLI::App& tune = *app.add_subcommand("tune", "Times other schedules, and saves the fastest");
  for (CLI::App* command : {&run, &bench, &verify, &reduce, &tune}) {
    addModule(*command, program);
    addCallFlags(*command, call);
    addDeviceFlags(*command, program);
  }
  for (CLI::App* command : {&run, &bench})
    command->add_option("--seed", program.seed, "Starts the model's random ops from this number")
        ->check(nonNegative());
  addResultFlags(run, result);
  addBenchFlags(bench, benchOptions);
  tune.add_option("-o,--output", output, "The file for --schedules")->required();
  tune.add_option("--seconds", benchOptions.seconds, "How long to measure in each round")
      ->capture_default_str()
      ->check(nonNegative());
  verify.add_flag("--first-nan", firstNan, "Also names the op that first makes a NaN");
  reduce.add_option("-o,--output", caseFolder, "The folder for the small case")
      ->capture_default_str();

  CLI::App& check = *app.add_subcommand("check", "Runs the assertions in MLIR test files");
  addList(check, "files", files, "The test files")->allow_extra_args()->required();
  addDeviceFlags(check, program);

  CLI::App& inspect = *app.add_subcommand("inspect", "Shows signatures, kernels and weights");
  addModule(inspect, program);
  addInspectFlags(inspect, inspectOptions);

  CLI::App& weights = *app.add_subcommand("parameters", "Lists, converts and extracts weights");
  weights.require_subcommand(1);
  CLI::App& list = *weights.add_subcommand("list", "Shows the tensors of a file of weights");
  CLI::App& convert = *weights.add_subcommand("convert", "Rewrites such a file in another format");
  CLI::App& extract =
      *weights.add_subcommand("extract", "Moves a model's weights into such a file");
  for (CLI::App* command : {&list, &convert})
    command->add_option("file", program.path, "safetensors or its index, GGUF or IRPA")->required();
  for (CLI::App* command : {&convert, &extract})
    command->add_option("-o,--output", output, "A .safetensors, .gguf or .irpa file")->required();
  list.add_flag("--json", inspectOptions.json, "Prints JSON");
  bool dropsMetadata = false;
  convert.add_flag("--drop-metadata", dropsMetadata, "Keeps only the tensors");
  addModule(extract, program);
  extract.add_option("--remainder", product.output, "Saves the module that lacks them")->required();

  const CLI::App& devices = *app.add_subcommand("devices", "Lists what can run here");
  const CLI::App& ops = *app.add_subcommand("ops", "Lists the ops that models may use");
  for (CLI::App* command : {&compile, &run, &bench, &check, &verify, &reduce, &inspect, &tune})
    addCompileFlags(*command, program.compile, schedules);
  for (CLI::App* command : {&compile, &run, &bench, &inspect, &tune})
    addQuantizeFlags(*command, program.compile);
  // The Python package takes these two commands before they get here.
  const CLI::App* chat =
      app.add_subcommand("chat", "Talks with a language model")->prefix_command();
  const CLI::App* serve =
      app.add_subcommand("serve", "Serves a language model with OpenAI's API")->prefix_command();

  if (const std::optional<int> status = parseFlags(app, arguments)) return *status;
  auto carryOut = [&] {
    if (compile) return compileCommand(program, product);
    if (run) return runCommand(program, call, result);
    if (bench) return benchCommand(program, call, benchOptions);
    if (tune) return tuneCommand(program, call, benchOptions.seconds, output);
    if (check) return checkCommand(program, files);
    if (verify) return verifyCommand(program, call, firstNan);
    if (reduce) return reduceCommand(program, call, caseFolder);
    if (inspect) return inspectCommand(program, inspectOptions);
    if (list) return listParametersCommand(program.path, inspectOptions.json);
    if (convert) return convertParametersCommand(program.path, output, dropsMetadata);
    if (extract) return extractParametersCommand(program, output, product.output);
    if (devices) return devicesCommand();
    if (ops) return opsCommand();
    if (*chat || *serve)
      fail("this needs the Python package: run `pip install '.[text]'`, and use its `ingot`");
    fmt::print(stderr, "{}", app.help());
    return kWrongUsage;
  };
  const int status = carryOut();
  schedules.warnIfUnused();
  return status;
}

}  // namespace ingot::tools

#include "tests/fuzz/trial.h"

#include <llvm/Support/Parallel.h>
#include <llvm/Support/Signals.h>
#include <llvm/Support/xxhash.h>
#include <sys/resource.h>
#include <unistd.h>

#include "compiler/codegen/cpu/schedule.h"
#include "compiler/diagnose/comparison.h"
#include "compiler/diagnose/isolation.h"
#include "compiler/import/specialize.h"
#include "compiler/import/typical_sizes.h"
#include "compiler/lowering.h"
#include "compiler/package/parameters.h"
#include "reference/interpreter.h"
#include "runtime/instance.h"
#include "runtime/system.h"
#include "tests/compiler/steering.h"
#include "tests/fuzz/guarded.h"
#include "tests/fuzz/remote.h"

namespace ingot::fuzz {
namespace {

constexpr int kCalls = 3;
/// Among millions of elements, some go the device's way only once in many runs.
constexpr size_t kMostNoisyRuns = 512;
constexpr rlim_t kSecondsOfCpu = 60;
constexpr size_t kLongestWarning = 2000;

/// Changes only what leaves a schedule valid.
void vary(cpu::Schedule& schedule, Dice& dice) {
  for (cpu::Schedule& stage : schedule.stages) vary(stage, dice);
  for (auto& [axis, trips] : schedule.blockedLoops) trips = dice.between(1, 8);
  if (!schedule.columnAxis || !schedule.stages.empty()) return;
  schedule.grain = dice.between(1, 3);
  const bool sweeps = schedule.tripsPerSweep > 0;
  if (sweeps) schedule.tripsPerSweep = dice.between(1, 5);
  if (!schedule.prefetched) schedule.tilesPerRun = dice.between(sweeps ? 1 : 0, 2);
  if (schedule.rowAxes.empty()) return;
  schedule.rows = dice.between(1, schedule.rows);
  schedule.tilesPerGroup = dice.between(0, 4);
  schedule.groupsFirst = dice.percent(50);
}

/// Says in `summary` what it chose that a CompileOptions does not show.
CompileOptions randomOptions(Dice& dice, bool isForCpu, bool isNative, std::string& summary) {
  CompileOptions options;
  // The baseline and AVX-512's tiles without its registers take LLVM two or three times as long.
  const std::string_view cpu =
      dice.percent(15) ? "x86-64" : dice.oneOf({"host", "host", "x86-64-v3", "haswell"});
  if (runtime::cpuArchitecture() == "x86_64" && runtime::cpuHasFeature("avx2")) options.cpu = cpu;
  const bool isWide = dice.percent(20) && cpu != "x86-64" && isNative;
  options.checked = dice.percent(12);
  if (dice.percent(50)) options.adjustTarget = ignoreCosts;
  const uint64_t seed = dice.percent(40) ? dice.bits() : 0;
  summary =
      fmt::format("wide={} ignoreCosts={} varied={}", isWide, !!options.adjustTarget, seed != 0);
  if (seed != 0)
    options.reschedule = [seed, isForCpu](const ScheduleChoice& choice) {
      Dice own(scramble(seed, llvm::xxh3_64bits(choice.candidates[0])));
      if (!isForCpu || own.percent(50))
        return choice.candidates[own.between(0, std::ssize(choice.candidates) - 1)];
      cpu::Schedule schedule = cpu::Schedule::parse(choice.candidates[0]);
      vary(schedule, own);
      return schedule.str();
    };
  return withVectorsOf(isWide ? 64 : 0, options);
}

/// Makes the options those for another architecture, with any of its optional features.
void retarget(CompileOptions& options, const std::string& triple, Dice& dice) {
  options.triple = triple;
  options.cpu = "host";
  if (triple == "aarch64") options.cpu = dice.oneOf({"generic", "neoverse-n1", "neoverse-v1"});
  if (triple == "riscv64" && dice.percent(15)) options.cpu = "generic";
}

/// Gives the program a second body, for some of the dynamic sizes that these inputs have.
void specializeFor(ir::Program& program, ArrayRef<HostTensor> inputs, Dice& dice) {
  std::map<std::string, int64_t> sizes;
  for (auto [port, input] : llvm::zip(program.functions[0].getBody().getArguments(), inputs))
    for (auto [size, value] : llvm::zip(ir::shapeOf(port), input.shape))
      if (!size.isConstant() && (sizes.empty() || dice.percent(50))) sizes[size.str()] = value;
  Builder builder(program);
  specialize(builder, sizes);
}

/// Typical sizes change the code, and must not change the results.
void tuneForAnySizes(ir::Program& program, Dice& dice) {
  std::map<std::string, std::vector<int64_t>> sizes;
  for (const mlir::Value port : program.functions[0].getBody().getArguments())
    for (const Dim& size : ir::shapeOf(port))
      if (!size.isConstant()) sizes[size.str()].push_back(dice.oneOf({1, 2, 5, 40, 3000}));
  setTypicalSizes(program, sizes);
}

Verdict judge(const Recipe& recipe, const TrialOptions& options) {
  ir::Program source;
  const Generator generator(source, recipe);
  ir::Program program = copyOf(source);
  Dice dice(scramble(recipe.seed, -1));
  std::string summary;
  CompileOptions compile =
      randomOptions(dice, options.device == "cpu", options.triple.empty(), summary);
  if (!options.triple.empty()) retarget(compile, options.triple, dice);
  compile.dumpTo = options.dumpTo;
  compile.targets = {options.device.substr(0, options.device.find(':'))};
  const auto threads = static_cast<unsigned>(dice.between(1, 3));
  if (options.show) {
    fmt::print("  --cpu={} --threads={} checked={} {}\n{}", compile.cpu, threads, compile.checked,
               summary, generator.summary());
    std::fflush(stdout);
  }
  ir::verify(source, "building");
  if (dice.percent(10))
    specializeFor(program, generator.inputsOfCall(0), dice);
  else if (dice.percent(20))
    tuneForAnySizes(program, dice);

  const auto parameters = std::bind_front(&Generator::parameter, &generator);
  reference::Interpreter interpreter(source, parameters);
  std::optional<runtime::Instance> instance;
  std::optional<Remote> remote;
  if (!options.triple.empty()) embedParameters(program, parameters);
  if (!options.triple.empty())
    remote.emplace(options.triple, runtime::join(compileProgram(std::move(program), compile)),
                   threads);
  else if (!options.referenceOnly)
    instance.emplace(
        runtime::Module::load(runtime::join(compileProgram(std::move(program), compile)), "module"),
        runtime::InstanceOptions{options.device, threads, parameters});
  Verdict verdict{Verdict::Kind::Void, {}};
  for (int call = 0; call < kCalls; ++call) {
    std::vector<HostTensor> inputs = generator.inputsOfCall(call);
    auto interpret = [&, before = interpreter](reference::RoundingNoise* noise) {
      return noise ? reference::Interpreter(before).call(0, inputs, nullptr, noise)
                   : interpreter.call(0, inputs);
    };
    std::optional<Comparison> comparison;
    try {
      comparison.emplace(interpret, Comparison::Options{.flushes = options.device != "cpu",
                                                        .mostRuns = kMostNoisyRuns});
    } catch (const Error& error) {
      if (llvm::StringRef(error.what()).contains("internal error")) throw;
      // The sizes do not suit the program, which compiled code need not notice in dead ops.
      verdict.detail = error.what();
      continue;
    }
    verdict.kind = Verdict::Kind::Passed;
    if (!instance && !remote) continue;
    for (HostTensor& input : inputs) input = guarded(input);
    const std::vector<HostTensor> actual =
        remote ? remote->call(inputs) : instance->call(0, inputs);
    for (auto [i, exact] : llvm::enumerate(generator.exactResults()))
      if (const auto difference = exact ? comparison->findAnyDifference(i, actual[i])
                                        : comparison->findDifference(i, actual[i]))
        return {Verdict::Kind::WrongResult,
                fmt::format("in call {}, result {}: {}", call, i, *difference)};
  }
  return verdict;
}

}  // namespace

Verdict runTrial(const Recipe& recipe, const TrialOptions& options) {
  const IsolatedOutcome outcome = runIsolated([&] {
    const rlimit time{kSecondsOfCpu, kSecondsOfCpu + 1};
    setrlimit(RLIMIT_CPU, &time);
    llvm::parallel::strategy = llvm::hardware_concurrency(1);
    if (options.show) llvm::sys::PrintStackTraceOnErrorSignal("");
    // The runtime only warns when it gives up a variant for a plainer one, whose results are right.
    std::FILE* warnings = std::tmpfile();
    if (!options.show) dup2(fileno(warnings), STDERR_FILENO);
    Verdict verdict{Verdict::Kind::Refused, {}};
    try {
      verdict = judge(recipe, options);
      std::string said(kLongestWarning, 0);
      std::fseek(warnings, 0, SEEK_SET);
      said.resize(std::fread(said.data(), 1, said.size(), warnings));
      if (llvm::StringRef(said).contains("warning: the matrix units"))
        verdict = {Verdict::Kind::Refused, said};
    } catch (const std::exception& error) {
      verdict.detail = error.what();
      for (const char* excuse : {"cut a loop short", "does not accept the specialized sizes"})
        if (llvm::StringRef(verdict.detail).contains(excuse)) verdict.kind = Verdict::Kind::Void;
    }
    return static_cast<char>(verdict.kind) + verdict.detail;
  });
  if (outcome.crashed) return {Verdict::Kind::Crashed, outcome.text};
  return {static_cast<Verdict::Kind>(outcome.text[0]), outcome.text.substr(1)};
}

}  // namespace ingot::fuzz

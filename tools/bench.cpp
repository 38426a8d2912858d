// `ingot bench`: the latency of a function, and where its time goes.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <ctime>

#include "format/signature.h"
#include "runtime/system.h"
#include "tools/commands.h"
#include "tools/output_files.h"
#include "tools/profile.h"
#include "tools/values/arguments.h"
#include "tools/values/made_up.h"

namespace ingot::tools {
namespace {

constexpr size_t kMinRuns = 5;
constexpr size_t kMaxRuns = 10'000'000;
constexpr size_t kGrowingRuns = 64;

double now() {
  static const auto kStart = std::chrono::steady_clock::now();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - kStart).count();
}

void print(const Report& report) {
  fmt::print("{}({}) on {}\n", textOf(report["function"]), listOf(report["inputs"]),
             textOf(report["device"]));
  fmt::print("median {}  (fastest {}, 80% of {} runs within {} to {})\n",
             timeText(report["median_ms"]), timeText(report["min_ms"]),
             report["runs"].get<size_t>(), timeText(report["p10_ms"]), timeText(report["p90_ms"]));
  if (report.contains("profile")) printProfile(report);
}

Timing timeFed(Program& program, size_t function, const Feed& feed, const BenchOptions& bench) {
  // The first call also pages the weights in and checks them.
  const double firstStart = now();
  program.checkedCall(function, feed());
  const double firstSeconds = now() - firstStart;
  for (const double end = now() + bench.warmupSeconds; now() < end;) program.call(function, feed());

  std::vector<double> seconds;
  const std::clock_t cpuStart = std::clock();
  const size_t least = bench.runs > 0 ? bench.runs : kMinRuns;
  const size_t most = bench.runs > 0 ? bench.runs : kMaxRuns;
  for (double total = 0; seconds.size() < (total < bench.seconds ? most : least);) {
    const std::span<const HostTensor> inputs = feed();
    const double start = now();
    program.call(function, inputs);
    total += seconds.emplace_back(now() - start);
  }
  const double cpuSeconds = static_cast<double>(std::clock() - cpuStart) / CLOCKS_PER_SEC;
  std::ranges::sort(seconds);
  return {std::move(seconds), cpuSeconds, firstSeconds};
}

bool hasDimension(const format::SignatureT& signature, const std::string& name) {
  return std::ranges::any_of(signature.inputs, [&](const auto& port) {
    return std::ranges::any_of(port->shape, [&](const auto& size) { return size->text == name; });
  });
}

}  // namespace

Timing timeCalls(Program& program, size_t function, std::span<const HostTensor> inputs,
                 const BenchOptions& bench) {
  return timeFed(program, function, [&] { return inputs; }, bench);
}

int benchCommand(const ProgramOptions& options, const CallOptions& call, BenchOptions bench) {
  if ((bench.profile || !bench.trace.empty()) && options.device == kReferenceDevice)
    fail("the reference device has no dispatches to profile");
  noteValueFiles(call.inputs);
  const double start = now();
  Program program(options);
  const double loadSeconds = now() - start;
  checkOutputPath(bench.trace);
  const size_t function = program.findFunction(call.function);
  const format::SignatureT& signature = program.signature(function);

  std::vector<HostTensor> inputs;
  if (call.inputs.empty()) {
    inputs = makeUpInputs(signature, options.compile.import.dims, false);
  } else {
    inputs = readInputs(signature, call.inputs);
  }

  std::map<std::string, int64_t> dims = options.compile.import.dims;
  if (!bench.grow.empty()) {
    if (!call.inputs.empty()) fail("--grow makes up the inputs, so --input cannot be given");
    if (!hasDimension(signature, bench.grow))
      fail("no input has a dynamic dimension '{}' to grow; see `ingot inspect`", bench.grow);
    dims.try_emplace(bench.grow, 1);
    // A time would leave it to chance how large the dimension gets.
    bench.warmupSeconds = 0;
    if (bench.runs == 0) bench.runs = kGrowingRuns;
  }
  const Feed feed = [&] {
    if (!bench.grow.empty()) {
      inputs = makeUpInputs(signature, dims, false);
      ++dims[bench.grow];
    }
    return std::span<const HostTensor>(inputs);
  };

  const Timing timing = timeFed(program, function, feed, bench);
  const std::vector<double>& seconds = timing.seconds;
  const auto quantile = [&](double share) {
    return seconds[std::lround(share * static_cast<double>(seconds.size() - 1))] * 1e3;
  };
  Report report = {{"function", signature.name},
                   {"device", options.device},
                   {"inputs", Report::array()},
                   {"load_ms", loadSeconds * 1e3},
                   {"runs", seconds.size()},
                   {"median_ms", quantile(0.5)},
                   {"min_ms", quantile(0)},
                   {"p10_ms", quantile(0.1)},
                   {"p90_ms", quantile(0.9)},
                   {"max_ms", quantile(1)},
                   {"first_call_ms", timing.firstSeconds * 1e3}};
  for (const HostTensor& input : inputs)
    report["inputs"].push_back(typeText(input.type, input.shape));
  if (program.instance())
    report["threads"] = options.threads > 0 ? options.threads : runtime::usableCores();
  if (bench.profile) {
    std::optional<MachineLimits> limits;
    if (program.instance()->variant().target == "cpu") {
      limits = measureLimits(report["threads"]);
      report["limits"] = {{"gflops", limits->gflops},
                          {"gbps", limits->gbps},
                          {"sustained_gbps", limits->sustainedGbps}};
    }
    report["profile"] =
        profileOf(*program.instance(), function, feed, seconds.size(), limits ? &*limits : nullptr);
  }
  if (!bench.trace.empty())
    writeFiles(
        {{bench.trace, {Bytes::holding(jsonText(traceOf(*program.instance(), function, feed)))}}});
  bench.json ? printJson(report) : print(report);
  return kSuccess;
}

}  // namespace ingot::tools

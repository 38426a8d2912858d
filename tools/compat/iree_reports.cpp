#include "tools/compat/iree_reports.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <sstream>

#include "tools/output_files.h"
#include "tools/report.h"
#include "tools/system.h"
#include "tools/values/arguments.h"

namespace ingot::tools {
namespace {

using Samples = std::vector<double>;

double mean(const Samples& samples) {
  return std::accumulate(samples.begin(), samples.end(), 0.0) / static_cast<double>(samples.size());
}

double median(const Samples& samples) {
  Samples sorted = samples;
  std::ranges::sort(sorted);
  return (sorted[(sorted.size() - 1) / 2] + sorted[sorted.size() / 2]) / 2;
}

double deviation(const Samples& samples) {
  const double centre = mean(samples);
  double sum = 0;
  for (double sample : samples) sum += (sample - centre) * (sample - centre);
  return std::sqrt(sum / static_cast<double>(samples.size() - 1));
}

/// Appends a row for each repetition, and then for their statistics.
void measure(Program& program, size_t function, std::span<const HostTensor> inputs,
             const BenchmarkTableOptions& table, Report& rows) {
  static const std::map<std::string, double> kPerSecond = {
      {"s", 1}, {"ms", 1e3}, {"us", 1e6}, {"ns", 1e9}};
  const double scale = kPerSecond.at(table.unit);
  const std::string name =
      fmt::format("BM_{}/process_time/real_time", program.signature(function).name);
  const auto addRow = [&](const std::string& aggregate, size_t count, double real, double cpu,
                          double rate) {
    rows.push_back({{"name", aggregate.empty() ? name : name + "_" + aggregate},
                    {"run_name", name},
                    {"run_type", aggregate.empty() ? "iteration" : "aggregate"},
                    {"iterations", count},
                    {"real_time", real * scale},
                    {"cpu_time", cpu * scale},
                    {"time_unit", table.unit},
                    {"items_per_second", rate}});
    if (!aggregate.empty()) rows.back()["aggregate_name"] = aggregate;
  };

  Samples real;
  Samples cpu;
  Samples rate;
  for (size_t i = 0; i < table.repetitions; ++i) {
    const Timing timing = timeCalls(program, function, inputs, table.bench);
    const size_t count = timing.seconds.size();
    real.push_back(mean(timing.seconds));
    cpu.push_back(timing.cpuSeconds / static_cast<double>(count));
    rate.push_back(1 / real.back());
    if (!table.aggregatesOnly || table.repetitions == 1)
      addRow("", count, real[i], cpu[i], rate[i]);
  }
  if (table.repetitions == 1) return;
  for (const auto& [aggregate, statistic] :
       {std::pair{"mean", &mean}, {"median", &median}, {"stddev", &deviation}})
    addRow(aggregate, table.repetitions, statistic(real), statistic(cpu), statistic(rate));
}

/// Three significant digits, or as many as a whole number has.
std::string benchmarkTime(double time) {
  const int decimals = time >= 100 ? 0 : time >= 10 ? 1 : time >= 1 ? 2 : 3;
  return fmt::format("{:10.{}f}", time, decimals);
}

void printTable(const Report& rows) {
  size_t width = 0;
  for (const Report& row : rows) width = std::max(width, textOf(row["name"]).size());
  const std::string heading = fmt::format("{:{}} {:>13} {:>15} {:>12} UserCounters...", "Benchmark",
                                          width, "Time", "CPU", "Iterations");
  fmt::print("{0}\n{1}\n{0}\n", std::string(heading.size(), '-'), heading);
  for (const Report& row : rows)
    fmt::print("{0:{1}} {2} {4:<4} {3} {4:<4} {5:>10} items_per_second={6:g}/s\n",
               textOf(row["name"]), width, benchmarkTime(row["real_time"]),
               benchmarkTime(row["cpu_time"]), textOf(row["time_unit"]),
               row["iterations"].get<size_t>(), row["items_per_second"].get<double>());
}

bool matchesAny(const std::string& patterns, const std::string& name) {
  std::istringstream stream(patterns);
  for (std::string pattern; std::getline(stream, pattern, ':');)
    if (matchesWildcards(pattern, name)) return true;
  return false;
}

bool passesFilter(const std::string& filter, const std::string& name) {
  const size_t minus = filter.find('-');
  return (minus == 0 || matchesAny(filter.substr(0, minus), name)) &&
         (minus == filter.npos || !matchesAny(filter.substr(minus + 1), name));
}

std::string testCount(size_t count) {
  return fmt::format("{} test{}", count, count == 1 ? "" : "s");
}

}  // namespace

int printBenchmarkTable(const ProgramOptions& options, const CallOptions& call,
                        const BenchmarkTableOptions& table) {
  Program program(options);
  Report rows = Report::array();
  if (call.function.empty() && call.inputs.empty())
    for (size_t i = 0; i < program.signatures().size(); ++i)
      if (program.signature(i).inputs.empty()) measure(program, i, {}, table, rows);
  if (rows.empty()) {
    const size_t function = program.findFunction(call.function);
    measure(program, function, readInputs(program.signature(function), call.inputs), table, rows);
  }
  const Report report = {{"context", {{"executable", "iree-benchmark-module"}}},
                         {"benchmarks", rows}};
  if (!table.jsonFile.empty()) writeFiles({{table.jsonFile, {Bytes::holding(jsonText(report))}}});
  table.bench.json ? printJson(report) : printTable(rows);
  return kSuccess;
}

bool printTestRun(const ProgramOptions& options, const std::string& filter) {
  Program program(options);
  std::string suite = program.instance() ? program.instance()->module().metadata().name : "";
  if (suite.empty()) suite = "module";
  std::map<size_t, std::string> tests;
  for (size_t i = 0; i < program.signatures().size(); ++i) {
    const format::SignatureT& signature = program.signature(i);
    const std::string name = suite + "." + signature.name;
    if (signature.inputs.empty() && !signature.name.starts_with("__") &&
        name.find('$') == name.npos && passesFilter(filter, name))
      tests[i] = name;
  }
  if (tests.empty()) fail("there is no test to run in '{}'", options.path);

  fmt::print("[==========] Running {} from 1 test suite.\n", testCount(tests.size()));
  std::vector<std::string> failed;
  for (const auto& [function, name] : tests) {
    fmt::print("[ RUN      ] {}\n", name);
    try {
      program.checkedCall(function, {});
      fmt::print("[       OK ] {}\n", name);
    } catch (const Error& error) {
      fmt::print("{}\n[  FAILED  ] {}\n", error.what(), name);
      failed.push_back(name);
    }
  }
  fmt::print("[==========] {} from 1 test suite ran.\n[  PASSED  ] {}.\n", testCount(tests.size()),
             testCount(tests.size() - failed.size()));
  if (!failed.empty())
    fmt::print("[  FAILED  ] {}, listed below:\n[  FAILED  ] {}\n", testCount(failed.size()),
               fmt::join(failed, "\n[  FAILED  ] "));
  return failed.empty();
}

}  // namespace ingot::tools

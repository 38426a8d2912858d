#include "tools/profile.h"

#include <algorithm>

#include "runtime/drivers/cpu/task_trace.h"

namespace ingot::tools {
namespace {

using TimePoint = std::chrono::steady_clock::time_point;

constexpr size_t kShownSourceColumns = 70;
/// More would add memory, and no accuracy.
constexpr size_t kMaxProfiledCalls = 1000;

runtime::Profile profiledCall(runtime::Instance& instance, size_t function, const Feed& feed) {
  runtime::Profile profile;
  std::vector<HostTensor> results(instance.module().signature(function).results.size());
  instance.call(function, feed(), results, &profile);
  return profile;
}

Report describe(const runtime::Instance& instance, size_t function, size_t index,
                const runtime::DispatchProfile& measured) {
  const format::DispatchT& dispatch = *instance.variant().functions[function]->dispatches[index];
  const format::KernelT& kernel = *instance.variant().kernels[dispatch.kernel];
  return {{"dispatch", index},
          {"kernel", kernel.name},
          {"gflops", measured.operations / measured.seconds / 1e9},
          {"gbps", measured.bytes / measured.seconds / 1e9},
          {"schedule", kernel.schedule},
          {"fallback", kernel.fallback},
          {"sources", dispatch.sources}};
}

/// Leaves out the model's file before a node, and its folder before a line number.
std::string shortSources(const Report& sources) {
  constexpr std::string_view kNode = ": node ";
  std::vector<std::string> names = sources;
  for (std::string& name : names) {
    const size_t node = name.find(kNode);
    name.erase(0, node != name.npos ? node + kNode.size() : name.rfind('/', name.find(':')) + 1);
  }
  return fmt::to_string(fmt::join(names, ", "));
}

/// A rate, and its share of the limit if that is known.
std::string rateText(const Report& row, const char* rate, const char* share) {
  return fmt::format(
      "{:8.1f} {:>5}", row[rate].get<double>(),
      row.contains(share) ? fmt::format("{:.0f}%", row[share].get<double>() * 100) : "");
}

}  // namespace

std::string timeText(double milliseconds) {
  if (milliseconds < 0.1) return fmt::format("{:.2f} us", milliseconds * 1e3);
  return fmt::format("{:.3f} ms", milliseconds);
}

Report profileOf(runtime::Instance& instance, size_t function, const Feed& feed, size_t calls,
                 const MachineLimits* limits) {
  std::vector<runtime::Profile> byDispatch;
  for (size_t call = 0; call < std::min(calls, kMaxProfiledCalls); ++call) {
    runtime::Profile profile = profiledCall(instance, function, feed);
    byDispatch.resize(profile.size());
    for (size_t i = 0; i < profile.size(); ++i)
      if (profile[i].seconds > 0) byDispatch[i].push_back(std::move(profile[i]));
  }

  Report rows = Report::array();
  double total = 0;
  for (size_t i = 0; i < byDispatch.size(); ++i) {
    runtime::Profile& all = byDispatch[i];
    if (all.empty()) continue;
    std::ranges::sort(all, {}, &runtime::DispatchProfile::seconds);
    const runtime::DispatchProfile& median = all[all.size() / 2];
    Report row = describe(instance, function, i, median);
    row["runs"] = median.runs.size();
    row["ms"] = median.seconds * 1e3;
    total += median.seconds * 1e3;
    if (limits) {
      row["share_of_peak"] = row["gflops"].get<double>() / limits->gflops;
      row["share_of_bandwidth"] = row["gbps"].get<double>() / limits->gbps;
    }
    rows.push_back(std::move(row));
  }
  for (Report& row : rows) row["share"] = row["ms"].get<double>() / total;
  return rows;
}

void printProfile(const Report& report) {
  const Report& rows = report["profile"];
  size_t width = 0;
  for (const Report& row : rows) width = std::max(width, textOf(row["kernel"]).size());
  fmt::print("\n{:>4} {:>9} {:>6} {:>8} {:>5} {:>8} {:>5}  {:{}}  schedule  [source ops]\n", "#",
             "us", "share", "GFLOP/s", "limit", "GB/s", "limit", "kernel", width);
  double total = 0, gflops = 0, gbps = 0;
  for (const Report& row : rows) {
    const std::string sources = shortSources(row["sources"]);
    const double share = row["share"];
    fmt::print("{:>4} {:9.1f} {:5.1f}% {} {}  {:{}}  {}  [{:.{}}{}]\n",
               row["dispatch"].get<size_t>(), row["ms"].get<double>() * 1e3, share * 100,
               rateText(row, "gflops", "share_of_peak"),
               rateText(row, "gbps", "share_of_bandwidth"), textOf(row["kernel"]), width,
               textOf(row["schedule"]), sources, kShownSourceColumns,
               sources.size() > kShownSourceColumns ? "..." : "");
    if (const std::string reason = row["fallback"]; !reason.empty())
      fmt::print("{:>21} plain code, {}\n", "^", reason);
    total += row["ms"].get<double>();
    gflops += share * row["gflops"].get<double>();
    gbps += share * row["gbps"].get<double>();
  }
  fmt::print("{} in all, at {:.1f} GFLOP/s and {:.1f} GB/s, with each dispatch run by itself\n",
             timeText(total), gflops, gbps);
  if (report.contains("limits"))
    fmt::print(
        "the limits of these threads are {:.1f} GFLOP/s in f32, and {:.1f} GB/s from memory\n",
        report["limits"]["gflops"].get<double>(), report["limits"]["gbps"].get<double>());
}

Report traceOf(runtime::Instance& instance, size_t function, const Feed& feed) {
  const runtime::TaskTrace tasks;
  const TimePoint origin = std::chrono::steady_clock::now();
  const runtime::Profile profile = profiledCall(instance, function, feed);

  Report events = Report::array();
  auto addTrack = [&](size_t track, const std::string& name) {
    events.push_back({{"ph", "M"},
                      {"pid", 1},
                      {"tid", track},
                      {"name", "thread_name"},
                      {"args", {{"name", name}}}});
  };
  auto addEvent = [&](size_t track, const std::string& name, TimePoint start, TimePoint end,
                      const Report& details) {
    using Microseconds = std::chrono::duration<double, std::micro>;
    events.push_back({{"ph", "X"},
                      {"pid", 1},
                      {"tid", track},
                      {"name", name},
                      {"ts", Microseconds(start - origin).count()},
                      {"dur", Microseconds(end - start).count()},
                      {"args", details}});
  };

  addTrack(1, "dispatches");
  std::map<TimePoint, std::string> kernelFrom = {{origin, "copy"}};
  for (size_t i = 0; i < profile.size(); ++i)
    for (const auto& [start, end] : profile[i].runs) {
      const Report details = describe(instance, function, i, profile[i]);
      addEvent(1, details["kernel"], start, end, details);
      kernelFrom[start] = details["kernel"];
      kernelFrom[end] = "copy";
    }
  std::map<std::thread::id, size_t> tracks;
  for (const runtime::TaskTrace::Span& span : tasks.spans()) {
    const auto [track, isNew] = tracks.try_emplace(span.thread, tracks.size() + 2);
    if (isNew) addTrack(track->second, fmt::format("thread {}", tracks.size()));
    addEvent(track->second, std::prev(kernelFrom.upper_bound(span.start))->second, span.start,
             span.end, {{"first_task", span.firstTask}, {"tasks", span.endTask - span.firstTask}});
  }
  return {{"traceEvents", std::move(events)}};
}

}  // namespace ingot::tools

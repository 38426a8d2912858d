// `ingot tune`: times other schedules for each kernel, in its place in the model. Round n compiles
// every kernel with its nth candidate, and races that module against the cost model's.
#include <algorithm>

#include "tools/commands.h"
#include "tools/output_files.h"
#include "tools/progress_line.h"
#include "tools/schedule_file.h"
#include "tools/values/arguments.h"
#include "tools/values/made_up.h"

namespace ingot::tools {
namespace {

/// A candidate wins if it takes at most this share of the time in three quarters of the calls.
constexpr double kClearlyFaster = 0.98;
constexpr size_t kFewestCalls = 5, kMostCalls = 500;

using Seconds = std::vector<double>;

double quantile(Seconds values, double share) {
  std::ranges::sort(values);
  return values[static_cast<size_t>(share * static_cast<double>(values.size() - 1))];
}

class Tuner {
 public:
  Tuner(const ProgramOptions& options, const CallOptions& call, double seconds)
      : options_(options), seconds_(seconds) {
    usual_ = compile(
        [&](const ScheduleChoice& choice) { return choices_.emplace_back(choice).candidates[0]; });
    function_ = usual_->findFunction(call.function);
    const format::SignatureT& signature = usual_->signature(function_);
    std::map<std::string, int64_t> sizes = options.compile.import.dims;
    for (const auto& [name, typical] : options.compile.import.typical)
      sizes[name] = std::ranges::max(typical);
    inputs_ = call.inputs.empty() ? makeUpInputs(signature, sizes, false)
                                  : readInputs(signature, call.inputs);
    for (const ScheduleChoice& choice : choices_) winners_.byKey[choice.key] = choice.candidates[0];
    shares_.assign(choices_.size(), kClearlyFaster);
  }

  size_t rounds() const {
    size_t most = 1;
    for (const ScheduleChoice& choice : choices_) most = std::max(most, choice.candidates.size());
    return most;
  }

  void tryCandidates(size_t nth) {
    auto candidate = [&](const ScheduleChoice& choice) {
      return choice.candidates[nth < choice.candidates.size() ? nth : 0];
    };
    const std::vector<Seconds> shares = race(*compile(candidate));
    for (size_t i = 0; i < choices_.size(); ++i) {
      if (shares[i].empty() || quantile(shares[i], 0.75) >= shares_[i] ||
          nth >= choices_[i].candidates.size())
        continue;
      shares_[i] = quantile(shares[i], 0.75);
      winners_.byKey[choices_[i].key] = candidate(choices_[i]);
    }
  }

  /// Races the winners once more, and drops those that won by chance. Returns how many are left.
  size_t confirm() {
    const std::vector<Seconds> shares =
        race(*compile(std::bind_front(&ScheduleFile::choose, &winners_)));
    size_t changed = 0;
    for (size_t i = 0; i < choices_.size(); ++i) {
      std::string& winner = winners_.byKey[choices_[i].key];
      if (shares[i].empty() || quantile(shares[i], 0.5) >= kClearlyFaster)
        winner = choices_[i].candidates[0];
      changed += winner != choices_[i].candidates[0];
    }
    return changed;
  }

  /// The winners' time as a share of the cost model's, in a race of its own.
  double shareOfWinners() {
    return quantile(race(*compile(std::bind_front(&ScheduleFile::choose, &winners_))).back(), 0.5);
  }

  size_t kernelCount() const { return choices_.size(); }
  const ScheduleFile& winners() const { return winners_; }

 private:
  std::unique_ptr<Program> compile(const Reschedule& reschedule) const {
    ProgramOptions options = options_;
    options.compile.reschedule = reschedule;
    options.compile.progress = [](auto...) {};
    return std::make_unique<Program>(options);
  }

  /// Of each kernel in one call, and then of all.
  Seconds timeKernels(Program& program) const {
    runtime::Instance& instance = *program.instance();
    runtime::Profile profile;
    std::vector<HostTensor> results(program.signature(function_).results.size());
    instance.call(function_, inputs_, results, &profile);
    Seconds seconds(choices_.size() + 1);
    for (size_t i = 0; i < profile.size(); ++i) {
      seconds[instance.variant().functions[function_]->dispatches[i]->kernel] += profile[i].seconds;
      seconds.back() += profile[i].seconds;
    }
    return seconds;
  }

  /// As timeKernels, but for each call, and as shares of the cost model's times.
  std::vector<Seconds> race(Program& other) const {
    std::vector<Seconds> shares(choices_.size() + 1);
    timeKernels(other);
    double spent = 0;
    for (size_t call = 0; call < (spent < seconds_ ? kMostCalls : kFewestCalls); ++call) {
      // They take turns to go first.
      Seconds own = call % 2 == 0 ? timeKernels(other) : Seconds();
      const Seconds usual = timeKernels(*usual_);
      if (own.empty()) own = timeKernels(other);
      for (size_t i = 0; i < shares.size(); ++i)
        if (usual[i] > 0) shares[i].push_back(own[i] / usual[i]);
      spent += own.back() + usual.back();
    }
    if (shares.back().empty()) shares.back() = {1};
    return shares;
  }

  const ProgramOptions& options_;
  const double seconds_;
  /// For each kernel.
  std::vector<ScheduleChoice> choices_;
  Seconds shares_;
  std::unique_ptr<Program> usual_;
  size_t function_;
  std::vector<HostTensor> inputs_;
  ScheduleFile winners_;
};

}  // namespace

int tuneCommand(const ProgramOptions& options, const CallOptions& call, double seconds,
                const std::string& output) {
  if (options.device != "cpu") fail("only the schedules of the CPU can be tuned");
  if (options.path == "-")
    fail("tuning compiles the model many times, so it needs a file and not a pipe");
  if (std::ranges::count(options.compile.cpu, ',') > 0) fail("tuning is for one CPU at a time");
  if (options.compile.reschedule)
    fail("tuning writes schedules to the file of -o, and takes no --schedules");
  noteValueFiles(call.inputs);
  Tuner tuner(options, call, seconds);
  checkOutputPath(output);
  size_t changed = 0;
  double share = 1;
  {
    ProgressLine line("tuning");
    for (size_t round = 1; round < tuner.rounds(); ++round) {
      line.show("round", round, tuner.rounds());
      tuner.tryCandidates(round);
    }
    line.show("confirming", 0, 0);
    changed = tuner.confirm();
    if (changed > 0) share = tuner.shareOfWinners();
  }
  writeFiles({{output, {Bytes::holding(tuner.winners().text())}}});
  fmt::print(stderr, "{} of {} kernels have a better schedule; a call takes {:.1f}% of its time\n",
             changed, tuner.kernelCount(), 100 * share);
  return kSuccess;
}

}  // namespace ingot::tools

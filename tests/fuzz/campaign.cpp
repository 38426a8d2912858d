#include "tests/fuzz/campaign.h"

#include "tests/fuzz/trial.h"

namespace ingot::fuzz {
namespace {

constexpr std::string_view kUsage = R"(usage: ingot-fuzz [FLAG=VALUE]...
  --seed=N --count=N      tries the programs N, N + 1, ...
  --device=NAME           runs them there (cpu)
  --hard=PERCENT          gives this share of them hard data (60)
  --failures=N            stops after this many (5)
  --shrink=0              leaves failing programs as they are
  --reference-only=1      compiles nothing
  --triple=ARCHITECTURE   runs on an emulator of aarch64, riscv64, wasm32 or x86_64-windows
  --show=1                prints each program's steps, and a stack trace if it crashes
  --dump-to=FOLDER        saves each stage of the compiler
  --drop=MASK --replace=MASK --largest=N --static=1
                          simplify the program, as in the command that a failure prints
)";

/// The simplest recipe, one change at a time, that fails in the same way.
Recipe shrink(Recipe recipe, Verdict::Kind kind, const TrialOptions& options) {
  bool progress = true;
  auto attempt = [&](function_ref<void(Recipe&)> change) {
    Recipe simpler = recipe;
    change(simpler);
    if (runTrial(simpler, options).kind != kind) return;
    recipe = simpler;
    progress = true;
  };
  while (std::exchange(progress, false)) {
    for (size_t step = kMaxSteps; step-- > 0;) {
      if (!recipe.dropped[step]) attempt([&](Recipe& r) { r.dropped.set(step); });
      if (!recipe.dropped[step] && !recipe.replaced[step])
        attempt([&](Recipe& r) { r.replaced.set(step); });
    }
    if (!recipe.staticShapes) attempt([](Recipe& r) { r.staticShapes = true; });
    for (int64_t largest : {2, 3, 5, 9, 17, 33})
      if (largest < recipe.largestSize) attempt([&](Recipe& r) { r.largestSize = largest; });
  }
  return recipe;
}

void report(const Recipe& recipe, TrialOptions options, std::string_view program) {
  options.show = true;
  const Verdict verdict = runTrial(recipe, options);
  const std::string where =
      options.triple.empty() ? "--device=" + options.device : "--triple=" + options.triple;
  fmt::print(
      "  {}\n  {} {} --seed={} --hard={} --drop={} --replace={} --largest={} "
      "--static={:d} --shrink=0\n\n",
      verdict.detail, program, where, recipe.seed, recipe.hardPercent, recipe.dropped.to_ulong(),
      recipe.replaced.to_ulong(), recipe.largestSize, recipe.staticShapes);
}

}  // namespace

int runCampaign(std::span<char*> arguments) {
  std::map<std::string_view, uint64_t> flags = {
      {"--seed", 1},       {"--count", 1},          {"--failures", 5}, {"--shrink", 1},
      {"--show", 0},       {"--drop", 0},           {"--replace", 0},  {"--static", 0},
      {"--largest", 1000}, {"--reference-only", 0}, {"--hard", 60}};
  TrialOptions options;
  for (const llvm::StringRef argument : arguments.subspan(1)) {
    const auto [name, value] = argument.split('=');
    if (name == "--dump-to") {
      options.dumpTo = value;
    } else if (name == "--triple") {
      options.triple = value;
    } else if (name == "--device") {
      options.device = value;
    } else if (!flags.contains(name) || value.getAsInteger(10, flags[name])) {
      fmt::print(stderr, "{}", kUsage);
      return 2;
    }
  }
  options.referenceOnly = flags["--reference-only"] != 0;
  Recipe recipe{
      flags["--seed"],    static_cast<int>(flags["--hard"]),        flags["--drop"],
      flags["--replace"], static_cast<int64_t>(flags["--largest"]), flags["--static"] != 0};

  uint64_t tried = 0, failures = 0, unjudged = 0;
  for (; tried < flags["--count"] && failures < flags["--failures"]; ++tried, ++recipe.seed) {
    TrialOptions first = options;
    first.show = flags["--show"] != 0;
    const Verdict verdict = runTrial(recipe, first);
    if (verdict.kind == Verdict::Kind::Void) ++unjudged;
    if (verdict.kind == Verdict::Kind::Void && first.show) fmt::print("  {}\n", verdict.detail);
    if (tried % 500 == 499) fmt::print("{} tried\n", tried + 1);
    if (!verdict.isFailure()) continue;
    ++failures;
    fmt::print("FAIL seed {}: {}\n", recipe.seed, verdict.detail);
    report(flags["--shrink"] != 0 ? shrink(recipe, verdict.kind, options) : recipe, options,
           arguments[0]);
  }
  fmt::print("{} programs from seed {}: {} failed, and {} had no valid call\n", tried,
             flags["--seed"], failures, unjudged);
  return failures == 0 ? 0 : 1;
}

}  // namespace ingot::fuzz

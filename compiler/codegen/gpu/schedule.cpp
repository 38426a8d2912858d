// The numbers here suit a GPU of some tens of cores with subgroups of 32.
#include "compiler/codegen/gpu/schedule.h"

#include <bit>

#include "compiler/codegen/gpu/memory_access.h"
#include "compiler/ir/rewriting.h"
#include "format/gpu_abi.h"

namespace ingot::gpu {
namespace {

using codegen::Kernel;
using codegen::Statement;
using Kind = Statement::Kind;

/// Threads that keep a device busy.
constexpr double kManyThreads = 16384;
/// A fold with fewer steps is not worth sharing, and a contraction with a shorter side no tile.
constexpr double kShortFold = 32, kShortSide = 8;
/// What each thread of a team can pass to the others.
constexpr size_t kMaxSharedBytes = kMaxWorkgroupBytes / kMaxThreads;

constexpr auto kTiles = std::to_array<Tile>({
    {128, 128, 8, 8},
    {128, 64, 8, 8},
    {64, 64, 8, 4},
    {32, 64, 4, 4},
    {32, 32, 4, 4},
    {64, 16, 4, 4},
    {16, 64, 4, 4},
});

int64_t powerOfTwoBelow(double count, int64_t most) {
  return static_cast<int64_t>(
      std::bit_floor(static_cast<uint64_t>(std::clamp(count, 1.0, static_cast<double>(most)))));
}

/// Whether points can be repeated and regrouped: they store only at the end, and load none of it.
bool isFunctional(const Kernel& kernel) {
  return llvm::none_of(kernel.bindings, [](auto& b) { return b.read && b.written; }) &&
         llvm::none_of(kernel.body.statements,
                       [](auto& s) { return s.ordered && !s.blocks.empty(); });
}

/// The one that wastes least on padding, on loads, and on cores that have no work.
std::optional<Tile> chooseTile(const Kernel& kernel) {
  // A thread of attention has a quad of rows, and all its weights fit in workgroup memory.
  if (Attention::of(kernel)) return Tile{32, estimate(kernel.domain.back()) > 32 ? 64 : 32, 4, 4};
  const std::optional<Contraction> contraction = Contraction::of(kernel);
  if (!contraction || ir::estimateCount(sizesOf(kernel, contraction->rowAxes)) < kShortSide ||
      estimate(kernel.domain.back()) < kShortSide ||
      estimate(contraction->sum.length()) < kShortSide)
    return std::nullopt;
  return *std::ranges::min_element(kTiles, {}, [&](const Tile& tile) {
    const double threads =
        ir::estimateCount(tileCounts(kernel, *contraction, tile)) * tile.threads();
    const double loads = 2.0 * (tile.threadRows + tile.threadColumns) +
                         8.0 * (tile.rows + tile.columns) / tile.threads();
    return std::hypot(threads, kManyThreads) * (tile.threadRows * tile.threadColumns + loads);
  });
}

/// Quads pay where the code is short and memory is what takes the time.
int64_t chooseLanes(const Kernel& kernel) {
  constexpr double kFewPoints = 1024;
  bool isLong = false;
  forEachStatement(kernel.body, [&](const Statement& s) {
    isLong |= s.kind == Kind::If || s.kind == Kind::While ||
              (s.kind == Kind::Apply && kernel.types[s.results[0]] == ElementType::F64);
  });
  return !isLong && !kernel.domain.empty() && mod(kernel.domain.back(), kQuad) == 0 &&
                 ir::estimateCount(kernel.domain) >= kFewPoints
             ? kQuad
             : 1;
}

/// Whether the fold's largest tensor lies along its innermost loop.
bool readsAlongSteps(const Kernel& kernel, const Fold& fold) {
  const Statement* largest = nullptr;
  auto size = [&](const Statement* s) { return estimate(kernel.bindings[s->binding].count); };
  for (const Statement* s : fold.steps)
    if (s->kind == Kind::Load && (!largest || size(s) > size(largest))) largest = s;
  return !largest || estimateStride(largest->dim, kernel.axes[fold.loops.back()->axis]) == 1;
}

/// Notes the folds that a team could share, and returns the longest.
std::optional<Fold> findSharedLoops(const Kernel& kernel, Schedule& schedule) {
  std::optional<Fold> longest;
  for (const Statement& s : kernel.body.statements) {
    const std::optional<Fold> fold = Fold::of(s);
    if (!fold || (schedule.sweepsRows && s.dependsOn(kernel.domain.size() - 1))) continue;
    size_t bytes = 0;
    for (const codegen::ValueId result : s.results)
      bytes += kQuad * std::max<size_t>(byteSize(kernel.types[result]), sizeof(uint32_t));
    if (estimate(fold->length()) < kShortFold || bytes > kMaxSharedBytes) continue;
    schedule.sharedLoops.push_back(s.axis);
    if (!longest || estimate(fold->length()) > estimate(longest->length())) longest = fold;
  }
  return longest;
}

/// Whether a loop that is the same along the last axis is too long for each point to repeat.
bool hasRowLoop(const Kernel& kernel) {
  return !kernel.domain.empty() && llvm::any_of(kernel.body.statements, [&](const Statement& s) {
    const std::optional<Fold> fold = Fold::of(s);
    return !s.blocks.empty() && !s.dependsOn(kernel.domain.size() - 1) &&
           !(fold && estimate(fold->length()) <= kShortSide);
  });
}

void chooseTeam(const Kernel& kernel, Schedule& schedule) {
  constexpr double kStepsForEach = 8, kRunOfUnits = 16;
  schedule.sweepsRows = hasRowLoop(kernel);
  const std::optional<Fold> fold = findSharedLoops(kernel, schedule);
  if (!fold && !schedule.sweepsRows) return;
  double steps = fold ? estimate(fold->length()) : 0;
  if (schedule.sweepsRows) steps = std::max(steps, estimate(kernel.domain.back()));
  schedule.teamsAreAdjacent = schedule.sweepsRows || readsAlongSteps(kernel, *fold);
  if (schedule.teamsAreAdjacent && !schedule.sweepsRows) schedule.lanes = 1;

  const double units = std::max(ir::estimateCount(unitCounts(kernel, schedule)), 1.0);
  // Adjacent teams of a subgroup's size read whole lines of memory, however many units there are.
  const double enough =
      schedule.teamsAreAdjacent
          ? std::max<double>(2 * kManyThreads / units, format::gpu::kSubgroupSize)
          : std::min(2 * kManyThreads / units, kMaxThreads / std::min(units, kRunOfUnits));
  schedule.team = powerOfTwoBelow(std::min(steps / kStepsForEach, enough), kMaxThreads);
}

}  // namespace

Schedule chooseSchedule(const Kernel& kernel) {
  Schedule schedule;
  if (isFunctional(kernel)) {
    schedule.tile = chooseTile(kernel);
    if (schedule.tile) return {.threads = schedule.tile->threads(), .tile = schedule.tile};
    schedule.lanes = chooseLanes(kernel);
    chooseTeam(kernel, schedule);
  }
  if (schedule.team == 1) schedule.sharedLoops.clear();
  const double threads = ir::estimateCount(unitCounts(kernel, schedule)) * schedule.team;
  if (threads >= kManyThreads || (schedule.team > 1 && !schedule.teamsAreAdjacent))
    schedule.threads = kMaxThreads;
  schedule.threads = std::max(schedule.threads, schedule.team);
  return schedule;
}

std::string Schedule::str() const {
  std::string text = fmt::format("{} threads", threads);
  if (tile)
    return text + fmt::format(", tile {}x{}x{}, {}x{} for each thread", tile->rows, tile->columns,
                              tile->depth, tile->threadRows, tile->threadColumns);
  if (lanes > 1) text += fmt::format(", {} lanes", lanes);
  if (team > 1)
    text += fmt::format(", {} teams of {}", teamsAreAdjacent ? "adjacent" : "interleaved", team);
  return sweepsRows ? text + ", by rows" : text;
}

Shape tileCounts(const Kernel& kernel, const Contraction& contraction, const Tile& tile) {
  Shape counts = sizesOf(kernel, contraction.batchAxes);
  counts.push_back(ceilDiv(product(sizesOf(kernel, contraction.rowAxes)), tile.rows));
  counts.push_back(ceilDiv(kernel.domain.back(), tile.columns));
  return counts;
}

Shape unitCounts(const Kernel& kernel, const Schedule& schedule) {
  Shape counts = kernel.domain;
  // An empty row is no unit.
  if (schedule.sweepsRows)
    counts.back() = min(counts.back(), 1);
  else if (!counts.empty())
    counts.back() = floorDiv(counts.back(), schedule.lanes);
  return counts;
}

Dim countTasks(const Kernel& kernel, const Schedule& schedule) {
  if (schedule.tile) return product(tileCounts(kernel, *outerSumOf(kernel), *schedule.tile));
  return ceilDiv(product(unitCounts(kernel, schedule)), schedule.threads / schedule.team);
}

}  // namespace ingot::gpu

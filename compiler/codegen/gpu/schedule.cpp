#include "compiler/codegen/gpu/schedule.h"

#include <bit>

#include "compiler/codegen/gpu/choose_tile.h"
#include "compiler/codegen/gpu/memory_access.h"
#include "compiler/codegen/schedule_text.h"
#include "compiler/ir/rewriting.h"
#include "format/gpu_abi.h"

namespace ingot::gpu {
namespace {

using codegen::Kernel;
using codegen::Statement;
using Kind = Statement::Kind;

/// A reduction with fewer steps is not worth sharing, and a contraction with a shorter side no
/// tile.
constexpr double kShortReduction = 32, kShortSide = 8;
/// What every GPU has, so that all records of a target share their reductions.
constexpr int64_t kLeastWorkgroupBytes = 16 << 10;
/// The most steps of a reduction that are written out one after another.
constexpr int64_t kLongestRun = 32;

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

std::vector<Tile> tilesFor(const Kernel& kernel, const GpuTarget& target) {
  const std::optional<TiledForm> form = TiledForm::of(kernel);
  if (!form) return {};
  const bool isNarrow = ir::estimateCount(sizesOf(kernel, form->outer.rowAxes)) < kShortSide ||
                        estimate(kernel.domain.back()) < kShortSide ||
                        estimate(form->outer.sum.length()) < kShortSide;
  return isNarrow && !form->attention ? std::vector<Tile>() : tilesFor(kernel, *form, target);
}

/// Vec4s pay where the code is short and memory is what takes the time.
int64_t chooseLanes(const Kernel& kernel) {
  constexpr double kFewPoints = 1024;
  bool isLong = false;
  forEachStatement(kernel.body, [&](const Statement& s) {
    isLong |= s.kind == Kind::If || s.kind == Kind::While ||
              (s.kind == Kind::Apply && kernel.types[s.results[0]] == ElementType::F64);
  });
  return !isLong && !kernel.domain.empty() && mod(kernel.domain.back(), kVec4) == 0 &&
                 ir::estimateCount(kernel.domain) >= kFewPoints
             ? kVec4
             : 1;
}

/// The steps that take a vec4 of the reduction's largest tensor, if that leaves a subgroup enough.
int64_t chooseRun(const Kernel& kernel, const ReductionNest& nest) {
  const Statement* load = largestLoad(kernel, nest.steps);
  const unsigned axis = nest.loops.back()->axis;
  int64_t run = kVec4;
  auto bytesOfRun = [&] {
    const Dim moved = load->dim.at(with(kernel.axes, axis, kernel.axes[axis] * run));
    return estimateStride(moved, kernel.axes[axis]) * byteSize(kernel.bindings[load->binding].type);
  };
  while (load && run < kLongestRun && bytesOfRun() < kVec4Bytes &&
         estimate(nest.length()) >= 2 * run * format::gpu::kSubgroupSize)
    run *= 2;
  return run;
}

/// Notes the reductions that threads could share, and returns the longest.
std::optional<ReductionNest> findSharedLoops(const Kernel& kernel, const GpuTarget& target,
                                             Schedule& schedule) {
  // What each thread can pass to the others.
  const size_t mostBytes = kLeastWorkgroupBytes / target.maxThreads;
  std::optional<ReductionNest> longest;
  for (const Statement& s : kernel.body.statements) {
    const std::optional<ReductionNest> nest = ReductionNest::of(s);
    if (!nest || (schedule.rowWise && s.dependsOn(kernel.domain.size() - 1))) continue;
    size_t bytes = 0;
    for (const codegen::ValueId result : s.results)
      bytes += kVec4 * std::max<size_t>(byteSize(kernel.types[result]), sizeof(uint32_t));
    if (estimate(nest->length()) < kShortReduction || bytes > mostBytes) continue;
    schedule.sharedLoops.push_back(s.axis);
    if (!longest || estimate(nest->length()) > estimate(longest->length())) longest = nest;
  }
  return longest;
}

/// Whether a loop that is the same along the last axis is too long for each point to repeat.
bool hasRowLoop(const Kernel& kernel) {
  return !kernel.domain.empty() && llvm::any_of(kernel.body.statements, [&](const Statement& s) {
    const std::optional<ReductionNest> nest = ReductionNest::of(s);
    return !s.blocks.empty() && !s.dependsOn(kernel.domain.size() - 1) &&
           !(nest && estimate(nest->length()) <= kShortSide);
  });
}

void chooseReducers(const Kernel& kernel, const GpuTarget& target, Schedule& schedule) {
  constexpr double kStepsForEach = 8, kRunOfUnits = 16;
  schedule.rowWise = hasRowLoop(kernel);
  const std::optional<ReductionNest> nest = findSharedLoops(kernel, target, schedule);
  if (!nest && !schedule.rowWise) return;
  double steps = nest ? estimate(nest->length()) : 0;
  if (schedule.rowWise) steps = std::max(steps, estimate(kernel.domain.back()));
  schedule.interleaved = !schedule.rowWise && !liesAlong(kernel, nest->steps, *nest);
  if (nest && !schedule.interleaved) schedule.run = chooseRun(kernel, *nest);
  if (!schedule.interleaved && !schedule.rowWise) schedule.lanes = 1;

  const double units = std::max(ir::estimateCount(unitCounts(kernel, schedule)), 1.0);
  const double forAll = 2 * target.busyThreads / units;
  // A subgroup within one unit reads whole lines of memory, however many units there are.
  const double enough = schedule.interleaved
                            ? std::min(forAll, target.maxThreads / std::min(units, kRunOfUnits))
                            : std::max<double>(forAll, format::gpu::kSubgroupSize);
  schedule.reducers = powerOfTwoBelow(
      std::min(steps / std::max<double>(kStepsForEach, schedule.run), enough), target.maxThreads);
}

std::vector<codegen::Field> fieldsOf(Schedule& s) {
  return {{"threads", {&s.threads}},
          {"tile", {&s.tile.rows, &s.tile.columns, &s.tile.depth}},
          {"per_thread", {&s.tile.threadRows, &s.tile.threadColumns}},
          {"stages", {&s.tile.stages}},
          {"matrix_units", s.tile.matrixUnits},
          {"lanes", {&s.lanes}},
          {"reducers", {&s.reducers}},
          {"run", {&s.run}},
          {"interleaved", s.interleaved},
          {"shared", s.sharedLoops},
          {"row_wise", s.rowWise}};
}

}  // namespace

Schedule chooseSchedule(const Kernel& kernel, const GpuTarget& target) {
  Schedule schedule;
  if (isFunctional(kernel)) {
    if (const std::vector<Tile> tiles = tilesFor(kernel, target); !tiles.empty())
      return {.threads = tiles[0].threads(), .tile = tiles[0]};
    schedule.lanes = chooseLanes(kernel);
    chooseReducers(kernel, target, schedule);
  }
  if (schedule.reducers == 1)
    schedule.sharedLoops.clear(), schedule.interleaved = false, schedule.run = 1;
  const double threads = ir::estimateCount(unitCounts(kernel, schedule)) * schedule.reducers;
  if (threads >= target.busyThreads || schedule.interleaved) schedule.threads = target.maxThreads;
  schedule.threads = std::max(schedule.threads, schedule.reducers);
  return schedule;
}

std::vector<std::string> alternativesTo(const Schedule& chosen, const Kernel& kernel,
                                        const GpuTarget& target) {
  std::vector<std::string> texts = {chosen.str()};
  if (chosen.tile)
    for (const Tile& tile : tilesFor(kernel, TiledForm::of(kernel).value(), target))
      texts.push_back(Schedule{.threads = tile.threads(), .tile = tile}.str());
  return texts;
}

std::string fallbackOf(const Kernel& kernel, const Schedule& schedule) {
  if (schedule.tile) return {};
  if (const auto contraction = codegen::Contraction::of(kernel);
      contraction && estimate(contraction->rows(kernel)) >= kShortSide && schedule.reducers == 1)
    return "no tiles: its operands are narrow, move together, or have 64 bits";
  const bool hasLongLoop = llvm::any_of(kernel.body.statements, [](const Statement& s) {
    return s.kind == Kind::While || (s.kind == Kind::Loop && estimate(s.dim) >= kShortReduction);
  });
  return hasLongLoop && schedule.reducers == 1 ? "one thread goes through each of its loops" : "";
}

std::string Schedule::str() const {
  Schedule own = *this, usual;
  return codegen::printFields(fieldsOf(own), fieldsOf(usual));
}

Schedule Schedule::parse(std::string_view text) {
  Schedule schedule;
  codegen::parseFields(text, fieldsOf(schedule));
  return schedule;
}

Shape unitCounts(const Kernel& kernel, const Schedule& schedule) {
  Shape counts = kernel.domain;
  // An empty row is no unit.
  if (schedule.rowWise)
    counts.back() = min(counts.back(), 1);
  else if (!counts.empty())
    counts.back() = floorDiv(counts.back(), schedule.lanes);
  return counts;
}

Dim countTasks(const Kernel& kernel, const std::optional<TiledForm>& form,
               const Schedule& schedule) {
  if (schedule.tile) return product(tileCounts(kernel, form.value().outer, schedule.tile));
  return ceilDiv(product(unitCounts(kernel, schedule)), schedule.threads / schedule.reducers);
}

}  // namespace ingot::gpu

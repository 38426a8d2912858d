#include "compiler/codegen/cpu/alternatives.h"

#include <llvm/Support/xxhash.h>

namespace ingot::cpu {
namespace {

using Change = void (*)(Schedule&);

template <int64_t Tiles>
void inGroupsOf(Schedule& s) {
  s.tilesPerRun = 1;
  s.tilesPerGroup = Tiles;
}

/// For tiles of several rows.
constexpr auto kTileChanges = std::to_array<Change>({
    [](Schedule& s) { s.rows = std::max<int64_t>(s.rows - 1, 1); },
    [](Schedule& s) { s.rows = std::max<int64_t>(s.rows - 2, 1); },
    [](Schedule& s) { s.prefetched.reset(), s.tilesPerRun = 0, s.tilesPerGroup = 1; },
    inGroupsOf<8>,
    inGroupsOf<32>,
    inGroupsOf<0>,
    [](Schedule& s) { s.prefetched.reset(); },
    [](Schedule& s) { s.fetchedEarly.clear(); },
    [](Schedule& s) { s.spillsAccumulators = false; },
    [](Schedule& s) { s.skippedLoop.reset(); },
});

constexpr auto kRowChanges = std::to_array<Change>({
    [](Schedule& s) { s.vectors = s.prefetched ? s.vectors : std::max<int64_t>(s.vectors / 2, 1); },
    [](Schedule& s) { s.vectors = s.vectors == 1 && !s.prefetched ? 2 : s.vectors; },
    [](Schedule& s) { s.grain *= 4; },
    [](Schedule& s) { s.grain = std::max<int64_t>(s.grain / 4, 1); },
    [](Schedule& s) { s.splitLoop.reset(); },
});

/// Makes the `nth` change that suits a schedule, or each of its stages.
void change(Schedule& s, size_t nth) {
  for (Schedule& stage : s.stages) change(stage, nth);
  if (!s.columnAxis || s.transposed || (s.lanes == 1 && !s.dotLoop)) return;
  const ArrayRef<Change> changes = s.rows > 1 ? ArrayRef<Change>(kTileChanges) : kRowChanges;
  if (nth < changes.size()) changes[nth](s);
}

}  // namespace

ScheduleChoice choiceFor(const codegen::Kernel& kernel, const Schedule& chosen,
                         const CpuTarget& target) {
  // Errors name the model's file, which may have moved.
  codegen::Kernel nameless = kernel;
  nameless.errors.clear();
  const std::string identity =
      target.architecture->name() + '\n' + chosen.str() + '\n' + nameless.str();
  ScheduleChoice choice{fmt::format("{:016x}", llvm::xxh3_64bits(identity)), {chosen.str()}};
  for (size_t nth = 0; nth < kTileChanges.size(); ++nth) {
    Schedule other = chosen;
    change(other, nth);
    if (!llvm::is_contained(choice.candidates, other.str()))
      choice.candidates.push_back(other.str());
  }
  return choice;
}

}  // namespace ingot::cpu

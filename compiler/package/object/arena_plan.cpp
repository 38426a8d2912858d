#include "compiler/package/object/arena_plan.h"

#include <set>

#include "format/error.h"
#include "format/file_header.h"

namespace ingot::object {
namespace {

using format::Opcode;

/// Stands for the site of an input, a constant or a global.
constexpr size_t kForeign = SIZE_MAX;
/// The sites that each slot may hold a buffer of. Empty slots are left out.
using Holdings = std::map<uint32_t, std::set<size_t>>;

class Planner {
 public:
  Planner(const format::FunctionT& function, ArrayRef<Interval> ranges,
          ArrayRef<int64_t> globalBytes)
      : function_(function), ranges_(ranges), globalBytes_(globalBytes) {}

  ArenaPlan run() {
    for (const format::Instruction& each : function_.instructions)
      if (each.opcode() == Opcode::Jump || each.opcode() == Opcode::JumpIfZero) atTarget_[each.a()];
    // What reaches the targets of jumps only grows, so this ends. The last pass has seen it all.
    while (pass()) {
    }
    place();
    return std::move(plan_);
  }

 private:
  static bool merge(Holdings& into, const Holdings& more) {
    bool hasGrown = false;
    for (const auto& [slot, sites] : more)
      for (const size_t site : sites) hasGrown |= into[slot].insert(site).second;
    return hasGrown;
  }

  bool pass() {
    bool hasGrown = false;
    plan_.sites.clear();
    now_.clear();
    for (const auto& input : function_.inputs) now_[input->slot] = {kForeign};
    for (const auto [index, each] : llvm::enumerate(function_.instructions)) {
      if (const auto arriving = atTarget_.find(index); arriving != atTarget_.end())
        merge(now_, arriving->second);
      if (each.opcode() == Opcode::Jump || each.opcode() == Opcode::JumpIfZero)
        hasGrown |= merge(atTarget_[each.a()], now_) && each.a() <= index;
      if (each.opcode() == Opcode::Jump) now_.clear();
      follow(index, each);
    }
    return hasGrown;
  }

  void follow(size_t index, const format::Instruction& instruction) {
    const uint32_t a = instruction.a(), b = instruction.b();
    switch (instruction.opcode()) {
      case Opcode::Allocate:
        now_.erase(a);
        now_[a] = {addSite(index, roomFor(ranges_[b]))};
        break;
      case Opcode::Release:
        now_.erase(a);
        break;
      case Opcode::Share:
        now_[a] = std::set(now_[b]);
        break;
      case Opcode::Constant:
        now_[a] = {kForeign};
        break;
      case Opcode::GetGlobal:
        now_[a] = std::set(now_[function_.slots + b]);
        now_[a].insert(kForeign);
        break;
      case Opcode::SetGlobal:
        now_[function_.slots + b] = std::set(now_[a]);
        own(index, function_.slots + b, globalBytes_[b], false);
        break;
      case Opcode::Own:
        own(index, a, roomFor(ranges_[b]), true);
        break;
      default:
        break;
    }
  }

  void own(size_t index, uint32_t slot, int64_t bytes, bool mustBeAlone) {
    std::set<size_t>& held = now_[slot];
    std::vector<uint32_t> sharers;
    for (const auto& [other, sites] : now_)
      if (mustBeAlone && other != slot &&
          llvm::any_of(sites, [&](size_t site) { return site != kForeign && held.contains(site); }))
        sharers.push_back(other);
    if (sharers.empty() && !held.contains(kForeign)) return;
    held.insert(addSite(index, bytes));
    plan_.sites[index].sharers = sharers;
    plan_.sites[index].mayBeForeign = held.erase(kForeign) > 0;
  }

  size_t addSite(size_t index, int64_t bytes) {
    Site& site = plan_.sites[index] = {.bytes = bytes};
    for (const auto& [slot, sites] : now_)
      for (const size_t other : sites) {
        if (other == index) site.holders.push_back(slot);
        if (other == index || other == kForeign) continue;
        conflicts_[index].insert(other);
        conflicts_[other].insert(index);
      }
    site.copies += std::ssize(site.holders);
    return index;
  }

  /// The largest first, each at the lowest offset that is free of its conflicts.
  void place() {
    auto room = [&](size_t site) { return plan_.sites[site].bytes * plan_.sites[site].copies; };
    auto order = llvm::to_vector(llvm::make_first_range(plan_.sites));
    std::ranges::sort(order, {}, [&](size_t site) { return std::pair(-room(site), site); });
    std::set<size_t> placed;
    for (const size_t site : order) {
      std::set<std::pair<int64_t, int64_t>> taken;
      for (const size_t other : conflicts_[site])
        if (placed.contains(other)) taken.emplace(plan_.sites[other].offset, room(other));
      int64_t& offset = plan_.sites[site].offset;
      for (const auto& [start, length] : taken)
        if (start < offset + room(site)) offset = std::max(offset, start + length);
      plan_.bytes = std::max(plan_.bytes, offset + room(site));
      placed.insert(site);
    }
  }

  const format::FunctionT& function_;
  ArrayRef<Interval> ranges_;
  ArrayRef<int64_t> globalBytes_;
  Holdings now_;
  std::map<size_t, Holdings> atTarget_;
  std::map<size_t, std::set<size_t>> conflicts_;
  ArenaPlan plan_;
};

}  // namespace

int64_t roomFor(Interval bytes) {
  constexpr int64_t kMostBytes = int64_t{1} << 40;
  if (bytes.high > kMostBytes)
    fail(
        "an object needs a bound for the size of each tensor, but one depends on data, grows in a "
        "loop or from call to call, or is over 1 TiB");
  // Even an empty buffer has an address of its own.
  return static_cast<int64_t>(
      llvm::alignTo(std::max<int64_t>(bytes.high, 1), format::kBufferAlignment));
}

ArenaPlan planArena(const format::FunctionT& function, ArrayRef<Interval> ranges,
                    ArrayRef<int64_t> globalBytes) {
  return Planner(function, ranges, globalBytes).run();
}

}  // namespace ingot::object

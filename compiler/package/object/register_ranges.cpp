// Interval analysis that ignores the order of the instructions. Most registers are written once.
#include "compiler/package/object/register_ranges.h"

namespace ingot::object {
namespace {

using format::Opcode;

/// A range that still grows after so many passes grows in a loop.
constexpr int kPassesBeforeWidening = 8;
constexpr Interval kAny = {INT64_MIN, INT64_MAX};

Interval hullOf(std::initializer_list<__int128> values) {
  auto clamped = [](__int128 x) {
    return static_cast<int64_t>(std::clamp<__int128>(x, INT64_MIN, INT64_MAX));
  };
  return {clamped(std::min(values)), clamped(std::max(values))};
}

Interval rangeOfResult(Opcode opcode, Interval x, Interval y) {
  const __int128 low = x.low, high = x.high;
  if (opcode == Opcode::Min) return {std::min(x.low, y.low), std::min(x.high, y.high)};
  if (opcode == Opcode::Max) return {std::max(x.low, y.low), std::max(x.high, y.high)};
  if (opcode == Opcode::Mod && y.low > 0)
    return {0, x.low >= 0 ? std::min(x.high, y.high - 1) : y.high - 1};
  if (!isBounded(x) || !isBounded(y)) return kAny;
  if (opcode == Opcode::Add) return hullOf({low + y.low, high + y.high});
  if (opcode == Opcode::Mul)
    return hullOf({low * y.low, low * y.high, high * y.low, high * y.high});
  if (opcode == Opcode::Mod) return hullOf({0, low, high, y.low, y.high});
  if (y.low <= 0) return y.low == 0 ? hullOf({0, low, high}) : hullOf({low, high, -low, -high});
  using llvm::divideFloorSigned;
  return hullOf({divideFloorSigned(x.low, y.low), divideFloorSigned(x.low, y.high),
                 divideFloorSigned(x.high, y.low), divideFloorSigned(x.high, y.high)});
}

}  // namespace

std::vector<Interval> rangesOfRegisters(const format::FunctionT& function,
                                        ArrayRef<std::vector<Interval>> inputs,
                                        ArrayRef<std::vector<Interval>> globals) {
  // Calls `write` for each register that is written. An operand with no range yet gives none.
  std::vector<std::optional<Interval>> ranges(function.registers.size());
  auto forEachWrite = [&](function_ref<void(uint32_t, std::optional<Interval>)> write) {
    for (const auto [place, sizes] : llvm::zip(function.inputs, inputs))
      for (const auto [target, size] : llvm::zip(place->shape, sizes)) write(target, size);
    for (const format::Instruction& each : function.instructions) {
      const Opcode opcode = each.opcode();
      if (opcode == Opcode::Copy) write(each.a(), ranges[each.b()]);
      if (opcode == Opcode::Read) write(each.a(), kAny);
      if (opcode == Opcode::ReadByte) write(each.a(), Interval{0, UINT8_MAX});
      if (opcode == Opcode::GetGlobal)
        for (const auto [axis, size] : llvm::enumerate(globals[each.b()]))
          write(each.c() + axis, size);
      if (opcode < Opcode::Add || opcode > Opcode::Max) continue;
      const std::optional<Interval> x = ranges[each.b()], y = ranges[each.c()];
      write(each.a(), x && y ? std::optional(rangeOfResult(opcode, *x, *y)) : std::nullopt);
    }
  };
  std::vector<bool> isWritten(ranges.size());
  forEachWrite([&](uint32_t target, std::optional<Interval>) { isWritten[target] = true; });
  for (const auto [index, value] : llvm::enumerate(function.registers))
    if (!isWritten[index]) ranges[index] = Interval{value, value};

  bool hasGrown = true;
  for (int pass = 0; std::exchange(hasGrown, false); ++pass)
    forEachWrite([&](uint32_t target, std::optional<Interval> range) {
      std::optional<Interval>& old = ranges[target];
      if (!range || (old && old->low <= range->low && old->high >= range->high)) return;
      hasGrown = true;
      if (old)
        range = pass < kPassesBeforeWidening
                    ? hullOf({old->low, old->high, range->low, range->high})
                    : kAny;
      old = range;
    });
  std::vector<Interval> all;
  for (const std::optional<Interval>& range : ranges) all.push_back(range.value_or(Interval{0, 0}));
  return all;
}

}  // namespace ingot::object

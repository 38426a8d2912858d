// Counts the instructions that a kernel takes with its vectors along one axis or another.
#pragma once

#include "compiler/codegen/cpu/schedule.h"

namespace ingot::cpu {

/// In vector instructions, unless they say otherwise.
namespace cost {

/// Of a math function, of each vector that a strided load picks from, and of each lane of a gather
/// or scatter.
inline constexpr double kMathFunction = 15, kShuffledVector = 2, kGatheredLane = 2;
/// Of folding the lanes of a vector into one.
inline constexpr double kHorizontalReduction = 16;
/// Of starting a task. Less work than kTask is not worth handing to another core.
inline constexpr double kTaskStart = 10, kTask = 3000;
/// A body of up to this many is done for several vectors at once.
inline constexpr double kSmallBody = 64;
/// In trips, for a loop that ends when its data says so.
inline constexpr double kUnknownTrips = 8;
/// In cycles, of a multiplication. A core starts two in each cycle, and two loads.
inline constexpr int64_t kMultiplyLatency = 4;

}  // namespace cost

/// The columns that each instruction covers, on average.
double coverage(const Dim& extent, int64_t lanes);
/// As is the stride along a dynamic axis that may turn out to be broadcast.
inline bool isZeroOrOne(const Dim& stride) {
  return rangeOf(stride).low >= 0 && rangeOf(stride).high <= 1;
}
/// An access whose lanes span more vectors is a gather or a scatter.
int64_t mostShuffledVectors(int64_t lanes);
/// Whether a tensor is unlikely to be in a core's own cache when a kernel comes to it.
bool isBeyondCache(const codegen::Binding& binding, const CpuTarget& target);
/// Of all its tensors.
Dim bytesTouched(const codegen::Kernel& kernel);

class CostModel {
 public:
  CostModel(const codegen::Kernel& kernel, const Isa& isa);

  bool isContiguous(const codegen::Statement& access, unsigned axis) const;
  /// Whether points that differ in `axis` compute its position from data of their own.
  bool hasOwnIndices(const codegen::Statement& access, unsigned axis) const;

  /// Instructions for each point, with `lanes` points along `axis` done at once. Notes in `chosen`
  /// the loops that are better done in vectors of their own.
  double ofPoint(std::optional<unsigned> axis, int64_t lanes, Schedule* chosen = nullptr) const {
    return costOf(kernel_.body, axis, lanes, true, chosen);
  }
  /// Likewise for a tile that has all of the last axis, in vectors along the one before.
  double ofZippedPoint(int64_t lanes) const;

 private:
  double costOf(const codegen::Block& block, std::optional<unsigned> axis, int64_t lanes,
                bool outermost, Schedule* chosen, bool zips = false) const;
  double costOfScalarRegion(const codegen::Statement& s, Schedule* chosen) const;

  const codegen::Kernel& kernel_;
  const Isa& isa_;
  std::vector<const codegen::Statement*> lets_;
};

}  // namespace ingot::cpu

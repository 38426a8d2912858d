// Counts the instructions that a kernel takes with its vectors along one axis or another.
#pragma once

#include "compiler/codegen/cpu/schedule.h"

namespace ingot::cpu {

/// The columns that each instruction covers, on average.
double coverage(const Dim& extent, int64_t lanes);

class CostModel {
 public:
  CostModel(const codegen::Kernel& kernel, const Isa& isa);

  int64_t lanesFor(ElementType type) const;
  bool isContiguous(const codegen::Statement& access, unsigned axis) const;

  /// Instructions for each point, with `lanes` points along `axis` done at once. Notes in `chosen`
  /// the loops that are better done in vectors of their own.
  double ofPoint(std::optional<unsigned> axis, int64_t lanes, Schedule* chosen = nullptr) const {
    return costOf(kernel_.body, axis, lanes, true, chosen);
  }

 private:
  double costOf(const codegen::Block& block, std::optional<unsigned> axis, int64_t lanes,
                bool outermost, Schedule* chosen) const;
  double costOfScalarRegion(const codegen::Statement& s, Schedule* chosen) const;

  const codegen::Kernel& kernel_;
  const Isa& isa_;
  std::vector<const codegen::Statement*> lets_;
};

}  // namespace ingot::cpu

#include "compiler/codegen/cpu/cost_model.h"

namespace ingot::cpu {

using codegen::Block;
using codegen::Statement;
using Kind = Statement::Kind;

double coverage(const Dim& extent, int64_t lanes) {
  const double size = std::max(estimate(extent), 1.0);
  return size / std::ceil(size / static_cast<double>(lanes));
}

CostModel::CostModel(const codegen::Kernel& kernel, const Isa& isa) : kernel_(kernel), isa_(isa) {
  codegen::forEachStatement(kernel.body, [&](const Statement& s) {
    if (s.kind == Kind::Let) lets_.push_back(&s);
  });
}

bool CostModel::isContiguous(const Statement& access, unsigned axis) const {
  if (estimateStride(access.dim, kernel_.axes[axis]) > 1) return false;
  return llvm::none_of(lets_, [&](const Statement* let) {
    return let->dependsOn(axis) && access.dim.dependsOn(kernel_.axes[let->axis]);
  });
}

double CostModel::costOf(const Block& block, std::optional<unsigned> axis, int64_t lanes,
                         bool outermost, Schedule* chosen) const {
  const Dim extent = axis && kernel_.axes[*axis] != 0 ? kernel_.axes[*axis].asAtom()->extent() : 1;
  double total = 0;
  for (const Statement& s : block.statements) {
    const bool moves = axis && s.dependsOn(*axis);
    double cost = s.kind == Kind::Literal ? 0 : 1;
    if (s.kind == Kind::Apply && isTranscendental(s.primitive)) cost = cost::kMathFunction;
    if (s.isAccess() && moves && !isContiguous(s, *axis)) {
      const int64_t stride =
          std::abs(strideOf(s.dim, kernel_.axes[*axis]).value_or(0).constant().value_or(0));
      const bool isShuffled = s.kind == Kind::Load && s.guards.empty() && stride > 1 &&
                              stride <= cost::kMostShuffledVectors;
      cost = isShuffled ? cost::kShuffledVector * static_cast<double>(stride)
                        : cost::kGatheredLane * static_cast<double>(lanes);
    }
    if (s.kind == Kind::Loop && moves && lanes > 1) {
      total += estimate(s.dim) * costOf(s.blocks[0], axis, lanes, false, nullptr);
      continue;
    }
    if (!s.blocks.empty()) cost = costOfScalarRegion(s, chosen);
    const bool hoisted = outermost && !moves && !s.ordered;
    total += cost / (hoisted ? std::max(estimate(extent), 1.0) : coverage(extent, lanes));
  }
  return total;
}

double CostModel::costOfScalarRegion(const Statement& s, Schedule* chosen) const {
  const double trips = s.kind == Kind::Loop ? estimate(s.dim) : cost::kUnknownTrips;
  double scalar = 0;
  for (const Block& block : s.blocks) scalar += trips * (1 + costOf(block, {}, 1, false, chosen));
  if (s.kind != Kind::Loop || kernel_.axes[s.axis] == 0 || reductionsOf(s).empty() ||
      llvm::any_of(kernel_.types, isComplex))
    return scalar;
  const int64_t lanes = isa_.lanes(kernel_.types[s.results[0]]);
  const double vector =
      cost::kHorizontalReduction + trips * costOf(s.blocks[0], s.axis, lanes, false, nullptr);
  if (chosen && vector < scalar) chosen->vectorLoops[s.axis] = lanes;
  return std::min(scalar, vector);
}

}  // namespace ingot::cpu

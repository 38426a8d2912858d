#include "compiler/codegen/cpu/cost_model.h"

namespace ingot::cpu {

using codegen::Block;
using codegen::Statement;
using Kind = Statement::Kind;

double coverage(const Dim& extent, int64_t lanes) {
  const double size = std::max(estimate(extent), 1.0);
  return size / std::ceil(size / static_cast<double>(lanes));
}

int64_t mostShuffledVectors(int64_t lanes) { return std::clamp<int64_t>(lanes - 1, 4, 8); }

bool isBeyondCache(const codegen::Binding& binding, const CpuTarget& target) {
  const double bytes = estimate(binding.count) * static_cast<double>(byteSize(binding.type));
  return !binding.isScratch && bytes > static_cast<double>(target.residentBytes) / 4;
}

Dim bytesTouched(const codegen::Kernel& kernel) {
  Dim bytes = 0;
  for (const codegen::Binding& binding : kernel.bindings)
    if (!binding.isScratch) bytes += binding.count * byteSize(binding.type);
  return bytes;
}

CostModel::CostModel(const codegen::Kernel& kernel, const Isa& isa) : kernel_(kernel), isa_(isa) {
  codegen::forEachStatement(kernel.body, [&](const Statement& s) {
    if (s.kind == Kind::Let) lets_.push_back(&s);
  });
}

bool CostModel::isContiguous(const Statement& access, unsigned axis) const {
  return estimateStride(access.dim, kernel_.axes[axis]) <= 1 && !hasOwnIndices(access, axis);
}

bool CostModel::hasOwnIndices(const Statement& access, unsigned axis) const {
  return llvm::any_of(lets_, [&](const Statement* let) {
    return let->dependsOn(axis) && access.dim.dependsOn(kernel_.axes[let->axis]);
  });
}

double CostModel::ofZippedPoint(int64_t lanes) const {
  const unsigned last = kernel_.domain.size() - 1;
  // What the points of a row have in common is computed once.
  Block shared, own;
  for (const Statement& s : kernel_.body.statements)
    (s.dependsOn(last) ? own : shared).statements.push_back(s);
  return costOf(own, last - 1, lanes, true, nullptr, true) +
         costOf(shared, last - 1, lanes, true, nullptr, true) / estimate(kernel_.domain[last]);
}

double CostModel::costOf(const Block& block, std::optional<unsigned> axis, int64_t lanes,
                         bool outermost, Schedule* chosen, bool zips) const {
  const Dim extent = axis && kernel_.axes[*axis] != 0 ? kernel_.axes[*axis].asAtom()->extent() : 1;
  double total = 0;
  for (const Statement& s : block.statements) {
    const bool moves = axis && s.dependsOn(*axis);
    double cost = s.kind == Kind::Literal ? 0 : 1;
    if (s.kind == Kind::Apply && isTranscendental(s.primitive)) cost = cost::kMathFunction;
    if (s.isAccess() && moves && !isContiguous(s, *axis)) {
      const int64_t stride =
          std::abs(strideOf(s.dim, kernel_.axes[*axis]).value_or(0).constant().value_or(0));
      const bool isShuffled = (s.kind == Kind::Load || zips) && (!zips || s.guards.empty()) &&
                              stride > 1 && stride <= mostShuffledVectors(lanes);
      // The rows of a zipped tile share what they load, which leaves a blend for each vector.
      cost = isShuffled ? (zips ? 1 : cost::kShuffledVector) * static_cast<double>(stride)
                        : cost::kGatheredLane * static_cast<double>(lanes);
    }
    if (s.kind == Kind::Loop && moves && lanes > 1) {
      total += estimate(s.dim) * costOf(s.blocks[0], axis, lanes, false, nullptr, zips);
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
  if (s.kind != Kind::Loop || kernel_.axes[s.axis] == 0 || reductionsOf(s).empty()) return scalar;
  const int64_t lanes = isa_.lanes(kernel_.types[s.results[0]]);
  const double vector =
      cost::kHorizontalReduction + trips * costOf(s.blocks[0], s.axis, lanes, false, nullptr);
  if (chosen && vector < scalar) chosen->vectorLoops[s.axis] = lanes;
  return std::min(scalar, vector);
}

}  // namespace ingot::cpu

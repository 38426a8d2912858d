#include "compiler/codegen/cpu/piecewise.h"

namespace ingot::cpu {
namespace {

std::optional<Dim> straighten(const Dim& dim, const Dim& lane, Indices& conditions);

std::optional<int64_t> slopeOf(const std::optional<Dim>& dim, const Dim& lane) {
  const std::optional<Dim> stride = dim ? strideOf(*dim, lane) : std::nullopt;
  return stride ? stride->constant() : std::nullopt;
}

std::optional<Dim> straighten(const Atom& atom, const Dim& lane, Indices& conditions) {
  std::optional<Dim> left = straighten(atom.left, lane, conditions),
                     right = straighten(atom.right, lane, conditions);
  const std::optional<int64_t> leftSlope = slopeOf(left, lane), rightSlope = slopeOf(right, lane);
  if (!leftSlope || !rightSlope) return std::nullopt;
  const Dim last = lane.asAtom()->extent() - 1;
  if (atom.kind == Atom::Kind::Min || atom.kind == Atom::Kind::Max) {
    if (leftSlope < rightSlope) std::swap(left, right);
    // The steeper operand is the smaller everywhere if it is in the last lane, and the larger if it
    // is in the first.
    conditions.push_back(atom.kind == Atom::Kind::Min ? atLane(*right - *left, lane, last)
                                                      : atLane(*left - *right, lane, 0));
    return left;
  }
  if (rightSlope != 0) return std::nullopt;
  if (leftSlope == 0)
    return atom.kind == Atom::Kind::Mod ? mod(*left, *right) : floorDiv(*left, *right);
  if (leftSlope != 1) return std::nullopt;
  const Dim first = *left - lane, rest = mod(first, *right);
  conditions.append({*right - 1 - last, *right - 1 - last - rest});
  return atom.kind == Atom::Kind::Mod ? rest + lane : floorDiv(first, *right);
}

std::optional<Dim> straighten(const Dim& dim, const Dim& lane, Indices& conditions) {
  Dim sum = dim.offset();
  for (const Term& term : dim.terms()) {
    Dim part = term.coefficient;
    for (const auto& factor : term.factors) {
      std::optional<Dim> straight = toDim(factor);
      if (!factor->isLeaf() && straight->dependsOn(lane))
        straight = straighten(*factor, lane, conditions);
      if (!straight) return std::nullopt;
      part *= *straight;
    }
    sum += part;
  }
  return sum;
}

}  // namespace

std::optional<LinearPiece> linearPieceOf(const Dim& position, ArrayRef<Dim> guards,
                                         const Dim& lane) {
  Indices conditions;
  const std::optional<Dim> straight = straighten(position, lane, conditions);
  if (!straight || llvm::any_of(conditions, [](const Dim& dim) { return provablyLess(dim, 0); }))
    return std::nullopt;
  auto withinPiece = [&](const Dim& guard) {
    Indices own;
    const std::optional<Dim> simpler = straighten(guard, lane, own);
    auto isMet = [&](const Dim& condition) { return llvm::is_contained(conditions, condition); };
    return simpler && llvm::all_of(own, isMet) ? *simpler : guard;
  };
  return LinearPiece{*straight, llvm::map_to_vector<4>(guards, withinPiece),
                     llvm::filter_to_vector<4>(conditions, std::not_fn(provablyNonNegative))};
}

Dim atLane(const Dim& dim, const Dim& lane, const Dim& replacement) {
  const Atom& wanted = *lane.asAtom();
  return dim.substitute([&](const Atom& leaf) {
    return leaf.kind == wanted.kind && leaf.id == wanted.id ? std::optional(replacement)
                                                            : std::nullopt;
  });
}

}  // namespace ingot::cpu

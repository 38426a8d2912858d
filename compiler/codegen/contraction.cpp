#include "compiler/codegen/contraction.h"

namespace ingot::codegen {
namespace {

using Kind = Statement::Kind;

/// Adds to `loops` those that lead to an Accumulate, and to `before` what precedes it in them.
const Statement* findStep(ArrayRef<const Statement*> scope, Statements& loops, Statements& before) {
  for (const Statement* s : scope) {
    if (s->kind == Kind::Accumulate && !loops.empty()) return s;
    // The loop of flash attention, and each stage, has a contraction of its own.
    if (s->kind == Kind::Loop && s->results.size() == 1) {
      const size_t earlier = before.size();
      loops.push_back(s);
      if (const Statement* step = findStep(statementsOf(s->blocks[0]), loops, before)) return step;
      loops.pop_back();
      before.resize(earlier);
    }
    before.push_back(s);
  }
  return nullptr;
}

}  // namespace

Factor Factor::of(ValueId value, ArrayRef<const Statement*> scope, size_t axes) {
  Factor factor{value, {}, llvm::SmallBitVector(axes)};
  llvm::SmallDenseSet<ValueId> needed = {value};
  for (const Statement* s : llvm::reverse(scope)) {
    auto isNeeded = [&](ValueId result) { return needed.contains(result); };
    if (s->kind == Kind::Let ? !factor.uses[s->axis] : llvm::none_of(s->results, isNeeded))
      continue;
    factor.statements.insert(factor.statements.begin(), s);
    factor.uses |= s->uses;
    needed.insert_range(s->inputs);
  }
  return factor;
}

Indices guardsAround(const Statement& loop, const Kernel& kernel) {
  const ArrayRef<Statement> body = loop.blocks[0].statements;
  if (body.empty() || !body.back().finiteRhs) return {};
  for (const Statement& s : body) {
    if (s.kind == Kind::Let) break;
    if (s.kind == Kind::Load && s.results[0] == body.back().inputs[0] && s.bits == 0)
      return Indices(llvm::filter_to_vector(
          s.guards, [&](const Dim& guard) { return !guard.dependsOn(kernel.axes[loop.axis]); }));
  }
  return {};
}

std::optional<Contraction> Contraction::among(ArrayRef<const Statement*> scope, size_t axes) {
  Statements loops, before;
  const Statement* step = findStep(scope, loops, before);
  if (!step) return std::nullopt;
  return Contraction{
      loops,
      step,
      {Factor::of(step->inputs[0], before, axes), Factor::of(step->inputs[1], before, axes)}};
}

Dim Contraction::rows(const Kernel& kernel) const {
  if (kernel.domain.empty()) return 1;
  const size_t last = kernel.domain.size() - 1;
  const Factor& columns = factors[factors[0].uses[last] && !factors[1].uses[last] ? 0 : 1];
  Dim count = 1;
  for (auto [axis, size] : llvm::enumerate(kernel.domain))
    if (!columns.uses[axis]) count *= size;
  return count;
}

}  // namespace ingot::codegen

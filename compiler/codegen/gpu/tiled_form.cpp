#include "compiler/codegen/gpu/tiled_form.h"

namespace ingot::gpu {
namespace {

using codegen::Kernel;
using codegen::Statement;

/// Fills in all that follows from the factors.
void describe(TiledSum& c, const llvm::SmallBitVector& batches, const Kernel& kernel) {
  c.type = kernel.types[c.factors[1].value];
  c.liesAlongTerms = liesAlong(kernel, c.factors[1].statements, c.sum);
  for (unsigned axis = 0; axis + 1 < kernel.domain.size(); ++axis)
    (batches[axis] ? c.batchAxes : c.rowAxes).push_back(axis);
}

std::optional<TiledSum> sumAmong(const Kernel& kernel, const Statements& scope, unsigned column) {
  const auto contraction = codegen::Contraction::among(scope, kernel.axes.size());
  if (!contraction || contraction->loops[0] != codegen::soleLoopOf(scope) ||
      bitWidth(kernel.types[contraction->step->results[0]]) > 32)
    return std::nullopt;
  const std::optional<ReductionNest> sum = ReductionNest::of(*contraction->loops[0]);
  if (!sum) return std::nullopt;
  TiledSum result{*sum, contraction->factors};
  auto& [first, second] = result.factors;
  if (first.uses[column]) std::swap(first, second);
  if (first.uses[column]) return std::nullopt;
  describe(result, second.uses, kernel);
  return result;
}

std::optional<TiledForm> attentionOf(const Kernel& kernel, const Statement& loop) {
  Statements all = statementsOf(kernel.body);
  all.erase(llvm::find(all, &loop), all.end());
  llvm::append_range(all, statementsOf(loop.blocks[0]));
  const Statement& step = *all.back();
  const codegen::Factor score = codegen::Factor::of(step.inputs[0], all, kernel.axes.size());
  if (score.uses[kernel.domain.size() - 1]) return std::nullopt;

  Scoring scoring{score.value, {all.begin(), llvm::find(all, score.statements.back()) + 1}};
  scoring.product = sumAmong(kernel, scoring.statements, loop.axis);
  scoring.guards = step.guards;
  TiledSum values{{.loops = {&loop}, .extents = {max(loop.dim, 0)}}};
  values.factors[1] = codegen::Factor::of(step.inputs[1], all, kernel.axes.size());
  llvm::SmallBitVector batches = values.factors[1].uses;
  if (scoring.product) batches |= scoring.product->factors[1].uses;
  describe(values, batches, kernel);
  return TiledForm{values, scoring};
}

}  // namespace

std::optional<TiledForm> TiledForm::of(const Kernel& kernel) {
  const Statements statements = statementsOf(kernel.body);
  const Statement* loop = codegen::soleLoopOf(statements);
  if (!loop || kernel.domain.empty() || loop->blocks[0].statements.empty()) return std::nullopt;
  if (loop->blocks[0].statements.back().kind == Statement::Kind::OnlineSoftmax)
    return attentionOf(kernel, *loop);
  const std::optional<TiledSum> sum = sumAmong(kernel, statements, kernel.domain.size() - 1);
  return sum ? std::optional(TiledForm{*sum}) : std::nullopt;
}

const Statement* largestLoad(const Kernel& kernel, const Statements& statements) {
  auto bytes = [&](const Statement* s) {
    return estimate(kernel.bindings[s->binding].count) * byteSize(kernel.bindings[s->binding].type);
  };
  const Statement* largest = nullptr;
  for (const Statement* s : statements)
    if (s->kind == Statement::Kind::Load && (!largest || bytes(s) > bytes(largest))) largest = s;
  return largest;
}

bool liesAlong(const Kernel& kernel, const Statements& statements, const ReductionNest& nest) {
  const Statement* load = largestLoad(kernel, statements);
  const Dim& axis = kernel.axes[nest.loops.back()->axis];
  return !load || (axis != 0 && load->dim.dependsOn(axis) && estimateStride(load->dim, axis) <= 1);
}

Shape sizesOf(const Kernel& kernel, ArrayRef<unsigned> axes) {
  return llvm::map_to_vector<4>(axes, [&](unsigned axis) { return kernel.domain[axis]; });
}

}  // namespace ingot::gpu

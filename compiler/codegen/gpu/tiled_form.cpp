#include "compiler/codegen/gpu/tiled_form.h"

namespace ingot::gpu {
namespace {

using codegen::Kernel;
using codegen::Statement;

void sortAxes(TiledSum& c, const llvm::SmallBitVector& batches, const Kernel& kernel) {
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
  sortAxes(result, second.uses, kernel);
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
  TiledSum values{{.loops = {&loop}, .extents = {max(loop.dim, 0)}}};
  values.factors[1] = codegen::Factor::of(step.inputs[1], all, kernel.axes.size());
  llvm::SmallBitVector batches = values.factors[1].uses;
  if (scoring.product) batches |= scoring.product->factors[1].uses;
  sortAxes(values, batches, kernel);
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

Shape sizesOf(const Kernel& kernel, ArrayRef<unsigned> axes) {
  return llvm::map_to_vector<4>(axes, [&](unsigned axis) { return kernel.domain[axis]; });
}

}  // namespace ingot::gpu

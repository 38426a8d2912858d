#include "compiler/codegen/gpu/tiled_form.h"

#include "compiler/codegen/gpu/memory_access.h"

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

std::optional<TiledSum> sumAmong(const Kernel& kernel, const Statements& scope, unsigned column,
                                 const Dim& columns) {
  const auto contraction = codegen::Contraction::among(scope, kernel.axes.size());
  if (!contraction || contraction->loops[0] != codegen::soleLoopOf(scope) ||
      bitWidth(kernel.types[contraction->step->results[0]]) > 32)
    return std::nullopt;
  const std::optional<ReductionNest> sum = ReductionNest::of(*contraction->loops[0]);
  if (!sum) return std::nullopt;
  TiledSum result{
      .sum = *sum, .factors = contraction->factors, .columnAxis = column, .columns = columns};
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
  scoring.product = sumAmong(kernel, scoring.statements, loop.axis, max(loop.dim, 0));
  scoring.guards = step.guards;
  TiledSum values{.sum = {.loops = {&loop}, .extents = {max(loop.dim, 0)}},
                  .columnAxis = static_cast<unsigned>(kernel.domain.size() - 1),
                  .columns = kernel.domain.back()};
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
  const std::optional<TiledSum> sum =
      sumAmong(kernel, statements, kernel.domain.size() - 1, kernel.domain.back());
  return sum ? std::optional(TiledForm{*sum}) : std::nullopt;
}

bool comesInVec4s(const Kernel& kernel, const TiledSum& c, size_t side, ElementType type,
                  bool alongTerms) {
  const Statements& statements = c.factors[side].statements;
  if (statements.size() != 1) return false;
  const Statement& load = *statements[0];
  const auto run = static_cast<int64_t>(kVec4Bytes / byteSize(type));
  const Dim extent = alongTerms ? c.sum.length() : c.columns;
  if (load.kind != Statement::Kind::Load || load.bits != 0 ||
      kernel.bindings[load.binding].type != type || mod(extent, run) != 0)
    return false;
  llvm::SmallVector<Element> elements;
  for (int64_t i = 0; i < run; ++i) {
    const Dim index = Dim::axis(kernel.axes.size(), floorDiv(extent, run)) * run + i;
    Indices axes = kernel.axes;
    if (!alongTerms) axes[c.columnAxis] = index;
    if (alongTerms)
      for (auto [loop, place] : llvm::zip(c.sum.loops, delinearize(index, c.sum.extents)))
        axes[loop->axis] = place;
    elements.push_back({recombine(load.dim.at(axes)), compose(load.guards, axes)});
  }
  return isAlignedRun(elements, run);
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

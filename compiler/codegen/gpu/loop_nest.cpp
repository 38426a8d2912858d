#include "compiler/codegen/gpu/loop_nest.h"

namespace ingot::gpu {
namespace {

using codegen::Statement;
using codegen::ValueId;
using Kind = Statement::Kind;

const Statement* definerOf(ValueId value, const Statements& statements) {
  const auto found =
      llvm::find_if(statements, [&](auto* s) { return llvm::is_contained(s->results, value); });
  return found == statements.end() ? nullptr : *found;
}

/// The product that a sum adds in each step.
const Statement* productOf(const Fold& sum) {
  const Statement* step = definerOf(sum.innermost().yields[0], sum.steps);
  if (step->primitive == Primitive::MulAdd) return step;
  for (const ValueId input : step->inputs)
    if (const Statement* term = definerOf(input, sum.steps);
        term && term->kind == Kind::Apply && term->primitive == Primitive::Mul)
      return term;
  return nullptr;
}

Contraction::Factor sliceOf(ValueId value, const Statements& all, size_t axes) {
  Contraction::Factor factor{value, {}, llvm::SmallBitVector(axes)};
  llvm::SmallDenseSet<ValueId> needed = {value};
  for (const Statement* s : llvm::reverse(all)) {
    if (s->kind == Kind::Let ? !factor.uses[s->axis]
                             : s->results.empty() || !needed.contains(s->results[0]))
      continue;
    factor.statements.insert(factor.statements.begin(), s);
    factor.uses |= s->uses;
    needed.insert_range(s->inputs);
  }
  return factor;
}

/// The one statement with a body, if there is just one.
const Statement* soleLoopOf(const Statements& statements) {
  auto hasBody = [](const Statement* s) { return !s->blocks.empty(); };
  return llvm::count_if(statements, hasBody) == 1 ? *llvm::find_if(statements, hasBody) : nullptr;
}

/// Those before `loop`, and then `inner`.
Statements leadingInto(const Statement* loop, Statements all, const Statements& inner) {
  all.erase(llvm::find(all, loop), all.end());
  llvm::append_range(all, inner);
  return all;
}

void sortAxes(Contraction& c, const llvm::SmallBitVector& batches, const codegen::Kernel& kernel) {
  for (unsigned axis = 0; axis + 1 < kernel.domain.size(); ++axis)
    (batches[axis] ? c.batchAxes : c.rowAxes).push_back(axis);
}

std::optional<Contraction> contractionIn(const codegen::Kernel& kernel, Statements statements,
                                         unsigned column) {
  const Statement* loop = soleLoopOf(statements);
  const std::optional<Fold> sum = loop ? Fold::of(*loop) : std::nullopt;
  if (!sum || ArrayRef(sum->primitives) != ArrayRef(Primitive::Add)) return std::nullopt;
  const Statement* term = productOf(*sum);
  if (!term || bitWidth(kernel.types[loop->results[0]]) > 32) return std::nullopt;

  statements = leadingInto(loop, statements, sum->steps);
  Contraction result{*sum,
                     {sliceOf(term->inputs[0], statements, kernel.axes.size()),
                      sliceOf(term->inputs[1], statements, kernel.axes.size())}};
  auto& [first, second] = result.factors;
  if (first.uses[column]) std::swap(first, second);
  if (first.uses[column]) return std::nullopt;
  sortAxes(result, second.uses, kernel);
  return result;
}

}  // namespace

Statements statementsOf(const codegen::Block& block) {
  Statements all;
  for (const Statement& s : block.statements) all.push_back(&s);
  return all;
}

std::optional<Fold> Fold::of(const Statement& loop) {
  Fold nest;
  for (const Statement* level = &loop; level;) {
    if (level->kind != Kind::Loop || level->ordered || level->dim.varies()) return std::nullopt;
    nest.loops.push_back(level);
    nest.extents.push_back(max(level->dim, 0));
    const codegen::Block& body = level->blocks[0];
    level = !body.statements.empty() && !body.statements.back().blocks.empty()
                ? &body.statements.back()
                : nullptr;
    if (level && (ArrayRef(level->inputs) != ArrayRef(body.arguments) ||
                  ArrayRef(level->results) != ArrayRef(body.yields)))
      return std::nullopt;
    for (const Statement& s : body.statements) {
      if (&s == level) continue;
      if (!s.blocks.empty()) return std::nullopt;
      nest.steps.push_back(&s);
    }
  }
  // What an outer loop carries may only start the next one.
  for (const Statement* outer : ArrayRef(nest.loops).drop_back())
    for (const Statement* s : nest.steps)
      for (const ValueId input : s->inputs)
        if (llvm::is_contained(outer->blocks[0].arguments, input)) return std::nullopt;
  nest.primitives = reductionsOf(*nest.loops.back());
  return nest.primitives.empty() ? std::nullopt : std::optional(nest);
}

std::optional<Contraction> Contraction::of(const codegen::Kernel& kernel) {
  if (kernel.domain.empty()) return std::nullopt;
  return contractionIn(kernel, statementsOf(kernel.body), kernel.domain.size() - 1);
}

std::optional<Attention> Attention::of(const codegen::Kernel& kernel) {
  const Statement* loop = soleLoopOf(statementsOf(kernel.body));
  if (!loop || !loop->attends() || kernel.domain.empty()) return std::nullopt;
  const codegen::Block& step = loop->blocks[0];
  const Statements all = leadingInto(loop, statementsOf(kernel.body), statementsOf(step));
  const ValueId score = definerOf(step.yields.front(), all)->inputs[1];
  const Statement* last = definerOf(score, all);
  if (last->dependsOn(kernel.domain.size() - 1)) return std::nullopt;

  Attention result{score, {all.begin(), llvm::find(all, last) + 1}};
  result.scores = contractionIn(kernel, result.scoring, loop->axis);
  result.values.sum = {.loops = {loop}, .extents = {max(loop->dim, 0)}};
  result.values.factors[1] =
      sliceOf(definerOf(step.yields.back(), all)->inputs[1], all, kernel.axes.size());
  llvm::SmallBitVector batches = result.values.factors[1].uses;
  if (result.scores) batches |= result.scores->factors[1].uses;
  sortAxes(result.values, batches, kernel);
  return result;
}

std::optional<Contraction> outerSumOf(const codegen::Kernel& kernel) {
  const std::optional<Attention> attention = Attention::of(kernel);
  return attention ? attention->values : Contraction::of(kernel);
}

Shape sizesOf(const codegen::Kernel& kernel, ArrayRef<unsigned> axes) {
  return llvm::map_to_vector<4>(axes, [&](unsigned axis) { return kernel.domain[axis]; });
}

}  // namespace ingot::gpu

#include "compiler/codegen/gpu/reduction_nest.h"

namespace ingot::gpu {

using codegen::Statement;
using codegen::ValueId;
using Kind = Statement::Kind;

std::optional<ReductionNest> ReductionNest::of(const Statement& loop) {
  ReductionNest nest;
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

}  // namespace ingot::gpu

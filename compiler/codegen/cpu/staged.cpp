#include "compiler/codegen/cpu/staged.h"

#include "format/file_header.h"

namespace ingot::cpu {
namespace {

using codegen::Block;
using codegen::Kernel;
using codegen::Statement;
using Kind = Statement::Kind;

class StageCutter {
 public:
  StageCutter(const Kernel& whole, const Statement& outermost)
      : stage_{.types = whole.types,
               .bindings = whole.bindings,
               .symbols = whole.symbols,
               .errors = whole.errors},
        axes_(whole.axes.size()),
        first_(outermost.axis) {
    for (auto [axis, size] : llvm::zip(axes_, whole.domain))
      axis = stage_.symbols.emplace_back(Dim::symbol(
          "outer", {0, rangeOf(size - 1).high}, {static_cast<int64_t>(estimate(size) - 1) / 2}));
    // What a task looks up before its stages is how much of their work it can leave out.
    for (const Statement& s : whole.body.statements)
      if (s.kind == Kind::Let)
        axes_[s.axis] =
            stage_.symbols.emplace_back(Dim::symbol("outer", {0, rangeOf(s.dim - 1).high}, {0}));
    for (codegen::Binding& binding : stage_.bindings) binding.written = false;
    const Statement* loop = &outermost;
    for (;; loop = loop->blocks[0].statements.data()) {
      stage_.domain.push_back(bind(*loop));
      if (!loop->blocks[0].statements.front().parallel) break;
    }
    stage_.body = loop->blocks[0];
    renumber(stage_.body);
  }

  Kernel take() { return std::move(stage_); }

 private:
  /// Returns the extent.
  Dim bind(const Statement& s) {
    const Dim extent = s.dim.at(axes_);
    axes_[s.axis] = stage_.axes.emplace_back(Dim::axis(stage_.axes.size(), extent));
    return extent;
  }

  /// No stage loads what it stores.
  void renumber(Block& block) {
    for (Statement& s : block.statements) {
      const bool binds = s.kind == Kind::Loop || s.kind == Kind::Let;
      s.dim = binds ? bind(s) : s.dim.at(axes_);
      if (binds) s.axis -= first_;
      s.guards = compose(s.guards, axes_);
      llvm::SmallBitVector uses(s.uses.size());
      for (const unsigned axis : s.uses.set_bits())
        if (axis >= first_) uses.set(axis - first_);
      s.uses = uses;
      s.ordered = s.kind == Kind::Store;
      if (s.ordered) stage_.bindings[s.binding].written = true;
      for (Block& inner : s.blocks) {
        renumber(inner);
        s.ordered |= llvm::any_of(inner.statements, std::mem_fn(&Statement::ordered));
      }
    }
  }

  Kernel stage_;
  /// What each axis of the whole kernel is in the stage.
  Indices axes_;
  unsigned first_;
};

}  // namespace

std::vector<Kernel> stagesOf(const Kernel& kernel) {
  std::vector<Kernel> stages;
  for (const Statement& loop : kernel.body.statements)
    if (loop.parallel) stages.push_back(StageCutter(kernel, loop).take());
  return stages;
}

Shape scratchLayout(const Kernel& kernel) {
  constexpr auto kAlignment = static_cast<int64_t>(format::kBufferAlignment);
  Shape offsets = {0};
  for (const codegen::Binding& binding : kernel.bindings) {
    const Dim bytes = binding.isScratch ? binding.count * byteSize(binding.type) : 0;
    offsets.push_back(offsets.back() + ceilDiv(bytes, kAlignment) * kAlignment);
  }
  return offsets;
}

}  // namespace ingot::cpu

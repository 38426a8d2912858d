// The loops of a kernel that threads can share: its reductions.
#pragma once

#include "compiler/codegen/kernel.h"

namespace ingot::gpu {

using codegen::Statements;

/// Loops, one inside another, that only fold values into what they carry. They count as one loop,
/// whose steps can run in any order.
struct ReductionNest {
  static std::optional<ReductionNest> of(const codegen::Statement& loop);

  /// Outermost first.
  Statements loops;
  Shape extents;
  /// What is not a loop, at all levels.
  Statements steps;
  llvm::SmallVector<Primitive, 2> primitives;

  const codegen::Block& innermost() const { return loops.back()->blocks[0]; }
  Dim length() const { return product(extents); }
};

}  // namespace ingot::gpu

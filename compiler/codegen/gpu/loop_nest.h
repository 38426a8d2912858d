// The loops of a kernel that threads can share: reductions, and among them contractions.
#pragma once

#include "compiler/codegen/kernel.h"

namespace ingot::gpu {

using Statements = std::vector<const codegen::Statement*>;
Statements statementsOf(const codegen::Block& block);

/// Loops, one inside another, that only fold values into what they carry. They count as one loop,
/// whose steps can run in any order.
struct Fold {
  static std::optional<Fold> of(const codegen::Statement& loop);

  /// Outermost first.
  Statements loops;
  Shape extents;
  /// What is not a loop, at all levels.
  Statements steps;
  llvm::SmallVector<Primitive, 2> primitives;

  const codegen::Block& innermost() const { return loops.back()->blocks[0]; }
  Dim length() const { return product(extents); }
};

/// A kernel's one loop, when that is a sum of products of 32-bit values, of which only the second
/// factor moves with the last axis.
struct Contraction {
  static std::optional<Contraction> of(const codegen::Kernel& kernel);

  struct Factor {
    codegen::ValueId value;
    /// All that computes it, within the loops and before them.
    Statements statements;
    llvm::SmallBitVector uses;
  };
  Fold sum;
  std::array<Factor, 2> factors;
  /// The axes that only the first factor moves with, and the others but the last.
  llvm::SmallVector<unsigned> rowAxes, batchAxes;
};

/// A kernel whose one loop has the mark kAttends.
struct Attention {
  static std::optional<Attention> of(const codegen::Kernel& kernel);

  codegen::ValueId score;
  /// All that comes before a score, in the loop and outside it.
  Statements scoring;
  /// The sum among those, if it is one whose columns are the keys.
  std::optional<Contraction> scores;
  /// Of the weights, which no statements give, and the values. Its rows are those of both sums.
  Contraction values;
};

/// The sum that gives the result of a kernel of either kind.
std::optional<Contraction> outerSumOf(const codegen::Kernel& kernel);

/// The sizes of some of a kernel's axes.
Shape sizesOf(const codegen::Kernel& kernel, ArrayRef<unsigned> axes);

}  // namespace ingot::gpu

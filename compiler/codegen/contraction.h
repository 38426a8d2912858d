// A kernel's contraction, as the tiles of every target see it. A tile goes through the loops, loads
// a fragment of each factor, multiplies them into its accumulators, and after the last step hands
// those to the rest of the kernel, which is the epilogue.
#pragma once

#include "compiler/codegen/kernel.h"

namespace ingot::codegen {

/// One operand of the step.
struct Factor {
  /// `value` and all of `scope` that computes it. The kernel has `axes` axes.
  static Factor of(ValueId value, ArrayRef<const Statement*> scope, size_t axes);

  ValueId value;
  /// Within the loops and before them, in order.
  Statements statements;
  /// The axes that it moves with. Points that agree in these share their fragment.
  llvm::SmallBitVector uses;
};

/// For the innermost loop of a contraction: conditions that are the same in all of its trips. Where
/// one fails, the loop adds nothing.
Indices guardsAround(const Statement& loop, const Kernel& kernel);

struct Contraction {
  /// The one whose outermost loop is among `scope`.
  static std::optional<Contraction> among(ArrayRef<const Statement*> scope, size_t axes);
  static std::optional<Contraction> of(const Kernel& kernel) {
    return among(statementsOf(kernel.body), kernel.axes.size());
  }

  /// Those around the step, the outermost first.
  Statements loops;
  /// An Accumulate.
  const Statement* step;
  std::array<Factor, 2> factors;

  /// The number of points that share each fragment of the factor that moves along the last axis.
  Dim rows(const Kernel& kernel) const;
};

}  // namespace ingot::codegen

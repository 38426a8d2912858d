// The loops of a map that is a plain reduction, which passes may cut and reorder.
#pragma once

#include "compiler/builder/builder.h"
#include "compiler/optimize/access.h"

namespace ingot {

/// Loops, one inside another, that fold terms into one value in any order.
struct ReductionLoops {
  llvm::SmallVector<ir::LoopOp> loops;
  Primitive primitive = {};
  bool isContraction = false;

  static std::optional<ReductionLoops> of(ir::MapOp map);
  static Dim extentOf(ir::LoopOp loop) { return loop.getVariable().asAtom()->extent(); }
  Shape extents() const { return llvm::map_to_vector<4>(loops, extentOf); }
  /// Of those in the loops, the one whose source has the most bytes.
  std::optional<Access> largestLoad() const;
};

/// Nests the loops of a reduction in the order that its largest operand lies in. A loop over
/// merged axes, as a group norm has after a convolution, becomes one for each.
void reduceInMemoryOrder(Builder& builder, ir::MapOp map);

/// Makes one loop of a reduction over two axes, if they are neighbours in all its operands. Its
/// vectors are then folded once, and not at the end of each row.
void mergeWithInner(ir::LoopOp outer);
/// The same for all, after fusion.
void mergeReductionLoops(ir::Program& program);

}  // namespace ingot

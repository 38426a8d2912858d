// The loops of a map that is a plain reduction, which passes may cut and reorder.
#pragma once

#include "compiler/builder/builder.h"

namespace ingot {

/// Loops, one inside another, that fold terms into one value in any order.
struct ReductionLoops {
  llvm::SmallVector<ir::LoopOp> loops;
  Primitive primitive = {};
  bool isContraction = false;

  static std::optional<ReductionLoops> of(ir::MapOp map);
  static Dim extentOf(ir::LoopOp loop) { return loop.getVariable().asAtom()->extent(); }
  Shape extents() const { return llvm::map_to_vector<4>(loops, extentOf); }
};

/// Nests the loops of a reduction in the order that its largest operand lies in. A loop over
/// merged axes, as a group norm has after a convolution, becomes one for each.
void reduceInMemoryOrder(Builder& builder, ir::MapOp map);

/// After fusion: makes one loop of a reduction over axes that are neighbours in all its operands.
/// Its vectors are then folded once, and not at the end of each row.
void mergeReductionLoops(ir::Program& program);

}  // namespace ingot

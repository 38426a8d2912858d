// What the passes share: walking a program, copying bodies, and removing what is unused.
#pragma once

#include <mlir/IR/IRMapping.h>

#include "compiler/ir/program.h"

namespace ingot::ir {

/// Visits the blocks that run on the host, outer ones first.
void forEachHostBlock(const Program& program, function_ref<void(mlir::Block&)> visit);
/// The ops of a block as they are now, so that the caller can add and erase some.
std::vector<mlir::Operation*> snapshot(mlir::Block& block);

/// The tensors that `op` or its regions use and that are defined outside it, each once.
llvm::SmallVector<mlir::Value> inputsOf(mlir::Operation* op);
/// The loads in the regions of a tensor op, in order.
llvm::SmallVector<LoadOp> loadsOf(mlir::Operation* op);
/// Whether the body of a map or nest has loops or branches.
bool hasControl(mlir::Operation* op);
/// Whether a body has a primitive that isTranscendental.
bool hasMathFunction(mlir::Operation* op);
/// Visits the indices, guards and loop extents of a view or of a body, and the results' sizes.
void forEachDim(mlir::Operation* op, function_ref<void(const Dim&)> visit);

/// Rewrites the indices and guards of one scalar op.
void changeIndices(mlir::Operation* op, function_ref<Dim(const Dim&)> change);
/// If `result` is `total` with one more term, and the order of terms is free: the primitive that
/// joins two totals.
std::optional<Primitive> foldedBy(mlir::Value result, mlir::Value total);

/// The same for a scan of one tensor, whose combiner does nothing else.
std::optional<Primitive> combinerOf(ScanOp op);

/// Copies a region of a tensor op to where `builder` is, with `axes` in place of its axes and
/// with variables of its own. Values that `copies` has already are not copied. Returns what the
/// body yields.
llvm::SmallVector<mlir::Value, 2> inlineBody(mlir::OpBuilder& builder, mlir::Region& body,
                                             ArrayRef<Dim> axes, mlir::IRMapping copies = {});

void removeDeadCode(Program& program);

/// The number of elements, by `estimate`.
double estimateCount(ArrayRef<Dim> shape);
Dim byteCount(mlir::Value tensor);

}  // namespace ingot::ir

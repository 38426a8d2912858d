// Where each tensor of a fused program lives, and which kernels must wait for earlier ones.
#pragma once

#include "compiler/plan/in_place.h"

namespace ingot {

/// A run of a block's ops whose sizes are all known when it starts. Tensors that are made and used
/// up within it share one arena, which is a row of cells. Every other tensor is a counted buffer.
struct Segment {
  std::vector<mlir::Operation*> ops;
  /// For each, the sizes in bytes of the tensors that it holds in turn.
  std::vector<Shape> cells;
};

struct MemoryPlan {
  llvm::DenseMap<mlir::Block*, std::vector<Segment>> segments;
  /// For the kernel results that live in their segment's arena.
  llvm::DenseMap<mlir::Value, unsigned> cellOf;
  /// The op, in its own block, after which nothing needs a tensor or a view of it.
  llvm::DenseMap<mlir::Value, mlir::Operation*> lastUse;
  /// The kernels that wait for all earlier ones.
  llvm::DenseSet<mlir::Operation*> barriers;
  InPlace inPlace;
};

/// The tensor whose bytes a view or an opaque value has.
mlir::Value storageOf(mlir::Value tensor);

/// Changing globals in place takes the runtime, which undoes the change if the call fails.
MemoryPlan planMemory(ir::Program& program, bool changesInPlace = true);

}  // namespace ingot

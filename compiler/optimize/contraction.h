// A contraction while it is being optimized, and how it becomes a map.
#pragma once

#include "compiler/builder/views.h"
#include "compiler/optimize/lowering.h"

namespace ingot {

struct Contraction {
  /// The result's axes, then the reduction's.
  Shape domain;
  size_t rank;
  /// Written in axesOf(domain). The second is the weights, if either is.
  std::array<Access, 2> operands;
  /// 0 in a call that gives it no rows, in which its packed operands are empty too. Otherwise 1.
  Dim isUsed = 1;
  /// Whether the second operand is known to be finite, so that padding in the first adds nothing.
  bool hasFiniteWeights = false;
  /// Whether it is a convolution whose vectors do best along the rows of its image.
  bool isPlanar = false;
  /// If a function returns it, or elementwise ops of it: the order of its axes there.
  Axes returnedOrder = {};
  /// The source of a convolution's filter, if each of its elements is used many times.
  mlir::Value filter = {};

  static Contraction of(ir::ContractOp op, Constness& constness);
  ArrayRef<Dim> shape() const { return ArrayRef(domain).take_front(rank); }
  ArrayRef<Dim> reduction() const { return ArrayRef(domain).drop_front(rank); }
  Access& rows() { return operands[0]; }
  Access& columns() { return operands[1]; }
  Dim axis(size_t i) const { return Dim::axis(i, domain[i]); }

  /// Whether an operand costs little or nothing to lay out anew: it is fixed, or it is `filter`.
  bool isWeights(Lowering& lowering, const Access& operand) const;
  /// The sizes of the result's axes that `access` does not move with, and their likely product.
  Shape sharersOf(const Access& access) const;
  double reuseOf(const Access& access) const;
  /// Whether tiles can read an operand as it lies.
  bool loadsInVectors(const Access& access, const Dim& along) const;
  /// One more than the last axis of the reduction that `access` moves with, or else `rank`.
  size_t reachOf(const Access& access) const;
  /// Whether loops in the order of the rows' memory would jump among the blocks that quantized
  /// weights have scales for, as when a feature map with its channels last is flattened.
  bool rowsScatterBlocks() const;
  /// Whether it is a depthwise convolution whose input has its channels in another order.
  bool rowsShuffleChannels() const;

  /// Returns the old axes in terms of the new, for other accesses to follow.
  Indices change(Shape newDomain, Indices oldAxes);
  void permute(ArrayRef<int64_t> order);
  /// Makes two axes of axis `i`, of which the second has the size `inner`.
  Indices split(size_t i, int64_t inner);
  /// Splits axis `i` if `access` divides it by a constant that its size is a multiple of.
  Indices splitFor(const Access& access, size_t i);
  /// Drops the outer taps of a window that is so large, or so dilated, that they read only padding.
  void trimWindows();
};

/// The product of `sizes`, or `limit` if that is less. It cannot overflow.
Dim productUpTo(ArrayRef<Dim> sizes, int64_t limit);

/// Puts last the axis that a tile's columns lie along, and orders the loops. Returns where each of
/// the result's axes has gone, and whether there is an axis for columns.
std::pair<Axes, bool> arrange(Lowering& lowering, Contraction& c);

/// Packs operands so that a tile of the result reads them in order. Returns the result, which may
/// be a transposed view of the new map.
Tensor lowerContraction(Lowering& lowering, Contraction contraction);

/// The same for a convolution that Winograd's method makes faster. Null for any other.
Tensor lowerByWinograd(Lowering& lowering, const Contraction& contraction);

/// One kernel, which stores no more than a few rows of scores.
Tensor lowerAttention(Lowering& lowering, ir::AttentionOp op);

}  // namespace ingot

// The map that a contraction becomes once its loops are in order.
#pragma once

#include "compiler/optimize/packing.h"

namespace ingot {

/// In a body: an i32 of `count` fields, with the first in its low bits.
Scalar word(int64_t count, function_ref<Scalar(int64_t)> field);
/// In a body. See `accumulate` in ops.td.
Scalar accumulate(Primitive product, Scalar lhs, Scalar rhs, Scalar total, int64_t panelWidth,
                  bool smallFactors = false);
/// In a body. See `online_softmax` in ops.td.
Scalars onlineSoftmax(Scalar score, Scalar value, ArrayRef<Scalar> sofar, ArrayRef<Dim> guards);

/// Reads the operands as they are. The second lies in panels, unless `panelWidth` is 0.
Tensor sumPlainly(Builder& builder, const Contraction& c, int64_t panelWidth = 0);
/// In a body: one element of that.
Scalar sumPlainlyAt(Builder& builder, const Contraction& c, int64_t panelWidth, ArrayRef<Dim> at);

/// For vectors along the result's last axis. It packs the operands, and multiplies them in the
/// narrowest form that they fit and that the target is fast at.
Tensor sumInTiles(Lowering& lowering, Contraction c);

/// Whether the target is fast at Dot4I8 with weights in that range.
bool takesDot4(const Target& target, Interval weights);

/// What the ways of multiplying packed weights have in common. Indices are for all axes of the
/// domain.
class TiledSum {
 public:
  /// Adds the terms at some indices to a total.
  using Step = function_ref<Scalar(Indices, Scalar)>;

  TiledSum(Lowering& within, Contraction contraction);

  size_t last() const { return c.domain.size() - 1; }
  Scalar load(const Access& access, ArrayRef<Dim> at) { return access.at(at).load(builder); }
  Access packed(const Access& access) { return inPanels(builder, c, access, width); }

  /// An i32 of `count` elements along the last axis, from `at` on, with the first in its low bits.
  Scalar loadWord(const Access& access, Indices at, int64_t count);
  /// Packed words of as many fields as the last axis is long. `field` gets an element's indices.
  Access wordsOf(const Access& access, function_ref<Scalar(Indices)> field);
  Scalar accumulate(Primitive product, Scalar lhs, Scalar rhs, Scalar total);

  Lowering& lowering;
  Builder& builder;
  Contraction c;
  /// Of a panel.
  int64_t width;
};

/// Runs `step` over axes [first, end) of the domain.
Scalar sumOver(const Contraction& c, size_t first, size_t end, Indices at, Scalar start,
               TiledSum::Step step);
/// The result, from a `step` for each point of the reduction's axes before `end`.
Tensor sumUpTo(Builder& builder, const Contraction& c, size_t end, ElementType type,
               TiledSum::Step step);

/// For f32 weights that are made from fewer bits, which stay so in memory. Null for any others.
Tensor sumOverNarrowWeights(const TiledSum& sum);

}  // namespace ingot

// The map that a contraction becomes once its loops are in order.
#pragma once

#include "compiler/optimize/packing.h"

namespace ingot {

/// Reads the operands as they are.
Tensor sumPlainly(Builder& builder, const Contraction& c);

/// For vectors along the result's last axis. It packs the operands, and multiplies them in the
/// narrowest form that they fit and that the target is fast at.
Tensor sumInTiles(Builder& builder, Contraction c, Constness& constness,
                  const Capabilities& target);

/// Whether the target is fast at DotQuads with weights in that range.
bool takesQuads(const Capabilities& target, Interval weights);

/// What the ways of multiplying have in common. Indices are for all axes of the domain.
class TiledSum {
 public:
  /// Adds the terms at some indices to a total.
  using Step = function_ref<Scalar(Indices, Scalar)>;

  TiledSum(Builder& into, Contraction contraction, const Capabilities& capabilities);

  size_t last() const { return c.domain.size() - 1; }
  Scalar load(const Access& access, ArrayRef<Dim> at) { return access.at(at).load(builder); }
  Access packed(const Access& access) { return inPanels(builder, c, access, width); }

  /// An i32 of `count` elements along the last axis, from `at` on, with the first in its low bits.
  /// Where they are neighbours in memory, the code generator makes one load of them.
  Scalar loadWord(const Access& access, Indices at, int64_t count);
  /// Packed words of as many fields as the last axis is long. `field` gets an element's indices.
  Access wordsOf(const Access& access, function_ref<Scalar(Indices)> field);
  /// With kSmallFactors where the target needs it.
  Scalar dot(Primitive primitive, Scalar a, Scalar b, Scalar total);

  Builder& builder;
  Contraction c;
  const Capabilities& target;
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

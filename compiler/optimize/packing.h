// Copies of a contraction's operands, in the order and the type that its tiles read fastest.
#pragma once

#include "compiler/optimize/contraction.h"

namespace ingot {

/// A tensor with one axis for each of `domain`'s first `axes` that any of `inputs` moves with.
/// `element` gets indices for all of `domain`, of which the others are 0.
Access tabulate(Builder& builder, ArrayRef<Dim> domain, size_t axes, ArrayRef<Access> inputs,
                function_ref<Scalar(Indices)> element);

/// The same elements from a tensor of `type`, which must hold them.
Access narrowed(Lowering& lowering, const Access& access, ElementType type);

/// The columns of a panel, for the last axis of the result.
int64_t panelWidth(const Target& target, const Contraction& c);
/// Whether what the innermost loop reads is too far apart, by a power of two, to stay in a cache.
bool fallsIntoFewSets(const Contraction& c, const Access& access);
/// Whether both operands are integers that one of the target's dot products may take.
bool hasNarrowIntegers(const Target& target, const Contraction& c);
/// Whether tiles along the last axis should read a packed copy of the second operand.
bool packsColumns(Lowering& lowering, const Contraction& c);
/// Whether a copy of all that `access` reads is not far larger than its source, as one of
/// overlapping windows can be.
bool isWorthCopying(const Contraction& c, const Access& access);
/// For a contraction that packs its columns in each call: the value of Contraction::isUsed.
Dim hasRows(const Contraction& c);
/// Reads a copy that lies as [batch..., panels, reduction..., columns of a panel].
Access inPanels(Builder& builder, const Contraction& c, const Access& access, int64_t width);
/// Reads a copy that lies in the order of the contraction's axes, if that is not far larger.
Access inLoopOrder(Builder& builder, const Contraction& c, const Access& access);
/// Whether an operand is read in windows through an index that is not affine, as with a reflected
/// border. Each term would then compute an address of its own.
bool hasIrregularWindows(const Contraction& c, const Access& access);
/// A stored copy of a tensor, which no view is folded through.
Tensor storedCopy(Tensor x);
/// Reads a copy of the source in which the axis that `column` indexes is last.
Access withColumnLast(Lowering& lowering, Access access, const Dim& column);
/// The same with that axis first.
Access withRowFirst(Lowering& lowering, Access access, const Dim& row);
/// Keeps guards out of a short innermost loop, by reading a padded copy of the source.
Access withoutInnerGuards(Lowering& lowering, const Contraction& c, const Access& access);
/// Reads a copy that has the padding in it, if all guards are for that.
Access withPaddingStored(Lowering& lowering, const Access& access);

}  // namespace ingot

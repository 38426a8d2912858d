// Copies of a contraction's operands, in the order and the type that its tiles read fastest.
#pragma once

#include "compiler/optimize/contraction.h"

namespace ingot {

/// Packing a tensor anew in each call pays once this many rows read it.
inline constexpr double kRowsToPack = 4;

/// A tensor with one axis for each of `domain`'s first `axes` that any of `inputs` moves with.
/// `element` gets indices for all of `domain`, of which the others are 0.
Access tabulate(Builder& builder, ArrayRef<Dim> domain, size_t axes, ArrayRef<Access> inputs,
                function_ref<Scalar(Indices)> element);

/// What `make` returns, which is a map that loads `source`. Contractions that give the same
/// `recipe` share one.
Tensor derived(Builder& builder, mlir::Value source, mlir::Attribute recipe,
               function_ref<Tensor()> make);

/// The same elements from a tensor of `type`, which must hold them.
Access narrowed(Builder& builder, const Access& access, ElementType type);

/// The columns of a panel, for a last axis of `size`.
int64_t panelWidth(const Dim& size, int64_t lanes, int64_t tileVectors);
/// Whether a copy of all that `access` reads is not far larger than its source, as one of
/// overlapping windows can be.
bool isWorthCopying(const Contraction& c, const Access& access);
/// Reads a copy that lies as [batch..., panels, reduction..., columns of a panel].
Access inPanels(Builder& builder, const Contraction& c, const Access& access, int64_t width);
/// Reads a copy of the source in which the axis that `column` indexes is last.
Access withColumnLast(Builder& builder, Access access, const Dim& column);
/// Keeps guards out of a short innermost loop, by reading a padded copy of the source.
Access withoutInnerGuards(Builder& builder, const Contraction& c, const Access& access);

}  // namespace ingot

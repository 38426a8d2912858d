// An element as a tree of primitives, which is followed through the maps that compute it.
#pragma once

#include "compiler/optimize/access.h"

namespace ingot {

/// A scalar of some map's body, and the indices that stand for that map's axes and variables.
struct Expression {
  mlir::Value scalar;
  Indices axes;
  /// The variables of the loops that it is in. They are the last of `axes`.
  Indices variables;

  /// What a map of one result yields there.
  static std::optional<Expression> of(const Access& access);

  ElementType type() const { return ir::elementOf(scalar); }
  std::optional<double> asLiteral() const;
  /// Null for a load with guards, too.
  std::optional<Access> asLoad() const;
  /// What a load's map yields, and otherwise this.
  Expression defined() const;
  /// The operands, if `defined` is a result of `primitive`.
  llvm::SmallVector<Expression, 3> operandsOf(Primitive primitive) const;
  /// The x of max(x, -inf), which JAX puts after a reduction, and otherwise this.
  Expression withoutMaxOfLowest() const;
  /// If `defined` is a reduction by `primitive` from `start`: its term. Each of its loops gets a
  /// new axis, numbered from `firstAxis`, whose size is added to `extents`.
  std::optional<Expression> termOf(Primitive primitive, double start, size_t firstAxis,
                                   Shape& extents) const;
};

bool isSameElement(const std::optional<Access>& a, const std::optional<Access>& b);

}  // namespace ingot

// The few bits behind an operand that the model widens or dequantizes before it multiplies.
#pragma once

#include "compiler/optimize/access.h"

namespace ingot {

/// An element is (codes - zero) * scale, each cast to its type.
struct Encoding {
  /// Integers that span at most 8 bits, or 16-bit floats. Where its guards fail, the element is 0.
  Access codes;
  /// The least and the greatest of integer codes.
  Interval range;
  std::optional<Access> zero, scale;

  bool hasIntegers() const { return isInteger(ir::elementOf(codes.source)); }
  /// Those of the three that there are.
  llvm::SmallVector<Access*, 3> parts(bool withCodes = true);
};

/// For an operand whose elements come from a `dequantize` op.
std::optional<Encoding> encodingOf(const Access& operand);

/// For one whose elements are those of a `dequantize` op, rounded to 16 bits.
std::optional<Encoding> encodingBeforeRounding(const Access& operand);

/// In a body: (code - zero) * scale. The last two may be null.
Scalar dequantized(Scalar code, Scalar zero, Scalar scale, ElementType type);
/// Writes a `dequantize` op as plain arithmetic.
void expand(Builder& builder, ir::DequantizeOp op);

/// Whether a conversion keeps every value, and leads from at most 16 bits to 32.
bool widens(ElementType from, ElementType to);
/// The same numbers from the tensor that they were in, if they have just been widened.
Access beforeWidening(const Access& access);

}  // namespace ingot

// The operands of a contraction on a GPU. A workgroup brings them into its memory in any case, so
// they are read in the types that they are stored in, and widened or dequantized on the way.
#pragma once

#include "compiler/optimize/contraction.h"
#include "compiler/optimize/encoding.h"

namespace ingot {

class StoredOperands {
 public:
  /// With `mayCopy`, weights are put in the order of the sum, and so are rows that many columns
  /// read.
  StoredOperands(Lowering& lowering, Contraction c, bool mayCopy);

  /// In a body: one element of the result.
  Scalar sumAt(ArrayRef<Dim> at) const;

 private:
  struct Operand {
    /// Of elements, or of codes if there is an encoding.
    Access access;
    ElementType type;
    std::optional<Encoding> encoding;
    /// More than 1 if `access` is of words, each with that many codes along the innermost loop.
    int64_t fields = 1;
  };

  void storeWeights(Operand& weights);
  void packCodes(Operand& weights);
  Scalar load(const Operand& operand, ArrayRef<Dim> at) const;

  Lowering& lowering_;
  Contraction c_;
  const ElementType sumType_;
  ElementType factorType_;
  std::array<Operand, 2> operands_;
};

/// The whole result, for a contraction whose loops are in order.
Tensor sumFromStoredTypes(Lowering& lowering, const Contraction& c);

}  // namespace ingot

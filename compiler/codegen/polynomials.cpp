#include "compiler/codegen/polynomials.h"

#include "format/error.h"

namespace ingot::codegen {

const Approximation& polynomialFor(Curve curve, int bits) {
  static const std::vector<std::tuple<Curve, int, Approximation>> kTable = {
#include "compiler/codegen/polynomial_table.inc"
  };
  for (const auto& [own, precision, polynomial] : kTable)
    if (own == curve && precision >= bits) return polynomial;
  fail("internal error: no polynomial has {} bits", bits);
}

}  // namespace ingot::codegen

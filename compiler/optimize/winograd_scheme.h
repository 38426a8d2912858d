// The arithmetic of Winograd's minimal filtering along one axis. The input and the filter are taken
// as polynomials, evaluated at 0, at pairs of points +p and -p, and at infinity.
#pragma once

#include "compiler/builder/scalar.h"

namespace ingot {

struct WinogradScheme {
  using Coefficients = llvm::SmallVector<double, 6>;
  static constexpr int64_t kTaps = 3;

  Coefficients points;

  int64_t outputs() const { return 2 * std::ssize(points); }
  int64_t inputs() const { return outputs() + kTaps - 1; }

  Scalars transformInput(ArrayRef<Scalar> x) const;
  /// inputs() rows of kTaps.
  std::vector<double> filterMatrix() const;
  /// What each product of the two transforms is divided by, before `transformOutput`.
  Coefficients divisors() const;
  Scalars transformOutput(ArrayRef<Scalar> x) const;

  /// The most that the transforms of the input and of the filter magnify by.
  std::array<double, 2> growth() const;

 private:
  /// x^shift times (x^2 - p^2) for each point but `skipped`.
  Coefficients polynomial(size_t shift, double skipped = 0) const;
};

}  // namespace ingot

#include "compiler/codegen/polynomial_fit.h"

#include <mutex>
#include <numbers>

namespace ingot::codegen {
namespace {

using Real = long double;
/// From the lowest power up.
using Coefficients = std::vector<Real>;

constexpr size_t kMaxTerms = 30;

struct Fit : Curve {
  /// The roots of Chebyshev's polynomial, at which interpolation is nearly the best fit.
  Real node(size_t i, size_t count) const {
    const Real angle = std::numbers::pi_v<Real> * (i + 0.5L) / count;
    return (Real{low} + high) / 2 + (Real{high} - low) / 2 * std::cos(angle);
  }

  Coefficients interpolate(size_t count) const {
    Coefficients differences(count), result;
    for (size_t i = 0; i < count; ++i)
      differences[i] = (function(node(i, count)) - start) / node(i, count);
    for (size_t order = 1; order < count; ++order)
      for (size_t i = count - 1; i >= order; --i)
        differences[i] =
            (differences[i] - differences[i - 1]) / (node(i, count) - node(i - order, count));
    for (size_t i = count; i-- > 0;) {
      result.insert(result.begin(), differences[i]);
      for (size_t j = 0; j + 1 < result.size(); ++j) result[j] -= node(i, count) * result[j + 1];
    }
    return result;
  }

  Real worstError(const Coefficients& coefficients) const {
    constexpr size_t kSamples = 101;
    Real worst = 0;
    for (size_t i = 0; i < kSamples; ++i) {
      const Real z = node(i, kSamples), exact = function(z);
      Real sum = 0;
      for (const Real coefficient : llvm::reverse(coefficients)) sum = sum * z + coefficient;
      worst = std::max(worst, std::abs((start + z * sum - exact) / exact));
    }
    return worst;
  }

  /// The shortest that is within a quarter of the last place, or else the best.
  Coefficients shortest(int bits) const {
    Coefficients best;
    Real least = INFINITY;
    for (size_t count = 2; count <= kMaxTerms && least > std::ldexp(0.2L, -bits); ++count) {
      Coefficients tried = interpolate(count);
      if (const Real error = worstError(tried); error < least) least = error, best = tried;
    }
    return best;
  }
};

}  // namespace

const std::vector<double>& fitSlope(const Curve& curve, int bits) {
  static std::mutex mutex;
  static std::map<std::pair<Smooth, int>, std::vector<double>> known;
  const std::scoped_lock lock(mutex);
  std::vector<double>& found = known[{curve.function, bits}];
  if (found.empty()) llvm::append_range(found, Fit{curve}.shortest(bits));
  return found;
}

}  // namespace ingot::codegen

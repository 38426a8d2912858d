// Polynomials that stand in for smooth functions. fit_polynomials.py has made them.
#pragma once

#include <cstdint>
#include <vector>

namespace ingot::codegen {

/// Functions of z. For an odd function f, z is x^2 and the curve is f(x) / x.
enum class Curve : uint8_t {
  /// expm1(z) / z, from -0.35 to 0.36.
  Expm1,
  /// Of 2 atanh, up to z = 0.0295.
  Atanh,
  /// These three up to z = 1.
  Sinh,
  Erf,
  Atan,
  /// Up to an angle of pi / 8.
  AtanNearZero,
  /// erfc(x) e^(x^2) (1 + 2x), which is nearly flat in z = (x - kErfcCentre) / (x + kErfcCentre).
  Erfc,
  /// log2(erfc(x)) / x, with z = x - 1 from 0 to 3.
  LogErfc,
  /// These two a little beyond x = pi / 4. The second is cos(x) itself.
  Sin,
  Cos,
  /// Up to x = 1/2.
  Asin
};
inline constexpr double kErfcCentre = 3, kErfcEnd = 27.5;

/// start + z * (slope[0] + slope[1] * z + ...).
struct Approximation {
  double start;
  std::vector<double> slope;
};

/// Its relative error is a fraction of 2^-bits.
const Approximation& polynomialFor(Curve curve, int bits);

}  // namespace ingot::codegen

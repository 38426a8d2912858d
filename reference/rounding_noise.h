// Monte Carlo arithmetic: moves each inexact result at random, by as much as a correct device may
// round it differently. How far an element of a function's result then moves from run to run shows
// how much of an error its own terms explain.
#pragma once

#include <cmath>

#include "reference/scalars.h"

namespace ingot::reference {

/// Neumaier's compensated sum, which is close to every order of adding, even for terms of f64.
struct PreciseSum {
  double rounded = 0, lost = 0;

  PreciseSum& operator+=(double term) {
    const double next = rounded + term;
    lost += std::abs(rounded) >= std::abs(term) ? rounded - next + term : term - next + rounded;
    rounded = next;
    return *this;
  }
  double value() const { return lost != 0 && std::isfinite(lost) ? rounded + lost : rounded; }
};

/// A sum of floats whose order is free, and what its rounding errors depend on.
struct Terms {
  PreciseSum sum;
  /// The sum of the finite terms' sizes, and the largest of them.
  double size = 0, largest = 0;
  /// Of those that are finite and not zero.
  int64_t count = 0;
  bool areWhole = true;

  static Terms from(double first) { return Terms{.sum = {-0.0}} += first; }

  Terms& operator+=(double term) {
    sum += term;
    const double own = std::abs(term);
    if (own == 0 || !std::isfinite(own)) return *this;
    size += own;
    largest = std::max(largest, own);
    ++count;
    areWhole = areWhole && (own >= 0x1p52 || own == static_cast<double>(static_cast<int64_t>(own)));
    return *this;
  }
};

class RoundingNoise {
 public:
  /// `flushes` says whether the device may take subnormal numbers for zero.
  RoundingNoise(uint64_t seed, bool flushes);

  /// What a device might give for `operation(a, b, c)`.
  Cell apply(const Operation& operation, Cell a, Cell b, Cell c);
  /// What a device might give for a sum of f32 or f64.
  Cell total(const Terms& terms, const Encoding& type);
  /// What a GPU might take for a weight of attention in f16 or bf16.
  double narrowedWeight(double weight, ElementType type);
  /// A term of such a sum.
  double product(double a, double b, const Encoding& type) const {
    if (flushes_) a = flushed(a, type), b = flushed(b, type);
    return flushed(type.bits() == 32 ? a * b : fusedProduct(a, b), type);
  }

  /// Whether this run takes the second of two results that are both right.
  bool takesOther() const { return isCoherent_; }
  /// How many operations and terms it has seen.
  int64_t work() const { return work_; }

 private:
  /// Stands for a product of f64 that is not rounded: it does not overflow by itself, and is whole
  /// only if it truly is.
  static double fusedProduct(double a, double b);
  /// `x`, or zero if this run flushes it.
  double flushed(double x, const Encoding& type) const {
    return flushes_ && std::abs(x) < (type.bits() == 32 ? 0x1p-126 : 0x1p-1022) ? x * 0 : x;
  }
  /// Between -1 and 1, and no nearer to 0 than a half.
  double draw(double result);

  uint64_t seed_;
  uint64_t draws_ = 0;
  /// Whether equal results move alike, as they do where a device computes them alike.
  bool isCoherent_;
  bool flushes_;
  int64_t work_ = 0;
};

}  // namespace ingot::reference

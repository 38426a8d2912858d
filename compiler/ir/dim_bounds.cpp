// Numeric ranges, symbolic bounds and proofs about Dims. An expression that varies is only ever
// evaluated inside its loops, so its variables are in range and the sizes it divides by are not 0.
#include "compiler/ir/polynomial.h"
#include "format/error.h"

namespace ingot {
namespace {

using Kind = Atom::Kind;
constexpr Interval kUnbounded;

int64_t saturate(__int128 value) {
  return static_cast<int64_t>(std::clamp<__int128>(value, kUnbounded.low, kUnbounded.high));
}

Interval operator+(Interval a, Interval b) {
  const bool noLow = a.low == kUnbounded.low || b.low == kUnbounded.low;
  const bool noHigh = a.high == kUnbounded.high || b.high == kUnbounded.high;
  return {noLow ? kUnbounded.low : saturate(__int128{a.low} + b.low),
          noHigh ? kUnbounded.high : saturate(__int128{a.high} + b.high)};
}

Interval operator*(Interval a, Interval b) {
  auto times = [](int64_t x, int64_t y) {
    const bool endless = x == kUnbounded.high || y == kUnbounded.high;
    const int64_t result = saturate(__int128{x} * y);
    return endless && result < 0 ? kUnbounded.low : result;
  };
  const auto [low, high] = std::minmax(
      {times(a.low, b.low), times(a.low, b.high), times(a.high, b.low), times(a.high, b.high)});
  return {low, high};
}

bool hasPositiveDivisor(const Atom& atom) {
  return rangeOf(atom.right).low >= (atom.left.varies() && !atom.right.varies() ? 0 : 1);
}

Dim bound(const Dim& dim, bool upper);

Dim bound(const std::shared_ptr<const Atom>& atom, bool upper) {
  if (!atom->varies) return toDim(atom);
  if (atom->isLeaf()) return upper ? bound(atom->extent(), true) - 1 : 0;
  if (atom->kind == Kind::Min || atom->kind == Kind::Max)
    return applyOperator(atom->kind, bound(atom->left, upper), bound(atom->right, upper));
  if (atom->right.varies() || !hasPositiveDivisor(*atom))
    return upper ? atom->range.high : atom->range.low;
  if (atom->kind == Kind::Mod) return upper ? atom->right - 1 : 0;
  return floorDiv(bound(atom->left, upper), atom->right);
}

Dim bound(const Dim& dim, bool upper) {
  if (!dim.varies()) return dim;
  Dim sum = dim.offset();
  for (const Term& term : dim.terms()) {
    Dim low = term.coefficient, high = term.coefficient;
    for (const auto& factor : term.factors) {
      const Dim least = bound(factor, false), most = bound(factor, true);
      if (low == high && provablyNonNegative(low)) {
        low = high * least, high = high * most;
      } else if (low == high && provablyNonNegative(-low)) {
        low = high * most, high = high * least;
      } else if (provablyNonNegative(low) && provablyNonNegative(least)) {
        low *= least, high *= most;
      } else {
        const Dim a = low * least, b = low * most, c = high * least, d = high * most;
        low = min(min(a, b), min(c, d)), high = max(max(a, b), max(c, d));
      }
    }
    sum += upper ? high : low;
  }
  return sum;
}

/// Proves dim >= 0 by putting bounds in place of atoms, one at a time, so that terms can cancel.
class Prover {
 public:
  /// Each step may multiply the terms, and a proof that grows this far is not going to end.
  explicit Prover(const Dim& goal) : mostTerms_(2 * goal.terms().size() + 32) {}

  bool prove(const Dim& dim) {
    const Interval range = rangeOf(dim);
    if (range.low >= 0) return true;
    if (range.high < 0 || --budget_ < 0 || dim.terms().size() > mostTerms_) return false;
    // Operators go before the variables in them, and inner variables before outer ones.
    const Term* term = nullptr;
    size_t position = 0;
    auto priority = [](const Atom& atom) { return std::tuple(atom.varies, atom.kind, atom.id); };
    for (const Term& candidate : dim.terms())
      for (auto [i, atom] : llvm::enumerate(candidate.factors)) {
        if (atom->kind == Kind::Symbol) continue;
        if (term && priority(*atom) <= priority(*term->factors[position])) continue;
        const Interval scale = rangeOf(cofactor(candidate, i));
        if (scale.low >= 0 || scale.high <= 0) term = &candidate, position = i;
      }
    return term &&
           proveWithout(dim - toDim(*term), cofactor(*term, position), *term->factors[position]);
  }

 private:
  /// Of rest + scale * atom, where the sign of `scale` is known.
  bool proveWithout(const Dim& rest, const Dim& scale, const Atom& atom) {
    const bool rising = rangeOf(scale).low >= 0;
    auto with = [&](const Dim& value) { return prove(rest + scale * value); };
    if (atom.isLeaf()) return with(rising ? 0 : atom.extent() - 1);
    if (atom.kind == Kind::Min || atom.kind == Kind::Max)
      return rising == (atom.kind == Kind::Min) ? with(atom.left) && with(atom.right)
                                                : with(atom.left) || with(atom.right);
    if (!hasPositiveDivisor(atom)) return false;
    const Dim& divisor = atom.right;
    if (atom.kind == Kind::Mod) return with(rising ? 0 : divisor - 1);
    const int64_t numeric = rising ? atom.range.low : atom.range.high;
    return prove(divisor * rest + scale * (rising ? atom.left - divisor + 1 : atom.left) + divisor -
                 1) ||
           (numeric > -kMaxSize && numeric < kMaxSize && with(numeric));
  }

  int budget_ = 48;
  size_t mostTerms_;
};

}  // namespace

Interval rangeOfOperator(Kind kind, const Dim& left, const Dim& right) {
  const Interval a = rangeOf(left), b = rangeOf(right);
  if (kind == Kind::Min) return {std::min(a.low, b.low), std::min(a.high, b.high)};
  if (kind == Kind::Max) return {std::max(a.low, b.low), std::max(a.high, b.high)};
  if (b.low < 0) return kUnbounded;
  if (kind == Kind::Mod) {
    if (b.low == 0) return {std::min<int64_t>(a.low, 0), std::max(a.high, b.high)};
    return {0, a.low >= 0 ? std::min(a.high, b.high - 1) : b.high - 1};
  }
  auto quotient = [&](int64_t x, int64_t by) {
    if (x == kUnbounded.low || x == kUnbounded.high) return x;
    return floorDiv(x, std::max<int64_t>(by, 1)).offset();
  };
  const int64_t low = quotient(a.low, a.low >= 0 ? b.high : b.low);
  const int64_t high = quotient(a.high, a.high >= 0 ? b.low : b.high);
  if (b.low > 0) return {low, high};
  return {std::min<int64_t>(low, 0), std::max<int64_t>(high, 0)};
}

Interval rangeOf(const Dim& dim) {
  Interval sum{dim.offset(), dim.offset()};
  for (const Term& term : dim.terms()) {
    Interval value{term.coefficient, term.coefficient};
    for (const auto& factor : term.factors) value = value * factor->range;
    sum = sum + value;
  }
  return sum;
}

Dim lowerBound(const Dim& dim) { return bound(dim, false); }
Dim upperBound(const Dim& dim) { return bound(dim, true); }

bool provablyNonNegative(const Dim& dim) {
  try {
    return Prover(dim).prove(dim);
  } catch (const Error&) {  // A bound overflows.
    return false;
  }
}

bool provablyLess(const Dim& a, const Dim& b) {
  if (rangeOf(a).high < rangeOf(b).low) return true;
  if (a.isConstant() && b.isConstant()) return false;
  try {
    return provablyNonNegative(b - a - 1);
  } catch (const Error&) {  // The difference overflows.
    return false;
  }
}

}  // namespace ingot

// Division, remainder, minimum and maximum of Dims, and their simplification. Views compose by
// substitution, so it is these rules that make a reshape and its inverse cancel.
#include "compiler/ir/polynomial.h"
#include "format/error.h"

namespace ingot {
namespace {

using Kind = Atom::Kind;

struct Division {
  Dim quotient, remainder;
};

Division divideConstants(int64_t a, int64_t b) {
  if (b == 0) return {0, a};
  if (b == -1) return {-Dim(a), 0};
  const int64_t borrow = a % b != 0 && (a < 0) != (b < 0);
  return {a / b - borrow, a % b + borrow * b};
}

std::optional<Term> divideTerm(Term term, const Term& divisor) {
  if (divisor.coefficient == -1 || term.coefficient % divisor.coefficient != 0) return std::nullopt;
  term.coefficient /= divisor.coefficient;
  for (const auto& factor : divisor.factors) {
    auto* found = llvm::find_if(term.factors, [&](auto& f) { return compare(*f, *factor) == 0; });
    if (found == term.factors.end()) return std::nullopt;
    term.factors.erase(found);
  }
  return term;
}

/// a = quotient * b + remainder, where the quotient holds the evident multiples of b.
Division takeMultiples(const Dim& a, const Dim& b) {
  Division result{0, a};
  const Term leading = b.isConstant() ? Term{b.offset(), {}} : b.terms()[0];
  auto size = [](const Dim& dim) { return dim.terms().size() + (dim.offset() != 0); };
  for (bool progress = true; progress;) {
    progress = false;
    for (const Term& term : result.remainder.terms()) {
      const std::optional<Term> multiple = divideTerm(term, leading);
      if (!multiple) continue;
      const Dim rest = result.remainder - toDim(*multiple) * b;
      if (size(rest) >= size(result.remainder)) continue;
      result = {result.quotient + toDim(*multiple), rest};
      progress = true;
      break;
    }
  }
  if (b.isConstant()) {
    const Dim whole = divideConstants(result.remainder.offset(), b.offset()).quotient;
    result = {result.quotient + whole, result.remainder - whole * b};
  }
  return result;
}

bool provablyWithin(const Dim& dim, const Dim& end) {
  return provablyNonNegative(dim) && provablyLess(dim, end);
}

Division divide(const Dim& a, const Dim& b);

/// With g dividing b and 0 <= y < g, (g * x + y) / b is x / (b / g). Here b / g is a constant.
std::optional<Division> cancelFactor(const Dim& a, const Dim& b) {
  int64_t multiple = b.offset();
  for (const Term& term : b.terms()) {
    if (std::min(term.coefficient, multiple) <= -kMaxSize) return std::nullopt;
    multiple = std::gcd(multiple, term.coefficient);
  }
  if (multiple == 1) return std::nullopt;
  const Dim unit = takeMultiples(b, multiple).quotient;
  llvm::SmallVector<int64_t> factors;
  for (const Term& term : a.terms())
    if (term.coefficient > -kMaxSize) factors.push_back(std::gcd(term.coefficient, multiple));
  llvm::sort(factors, std::greater());
  int64_t common = multiple;
  for (const int64_t factor : factors) {
    common = std::gcd(common, factor);
    const Dim g = common * unit;
    if (g == 1) break;
    if (common == multiple) continue;
    const auto [x, y] = takeMultiples(a, g);
    if (!provablyWithin(y, g)) continue;
    const Division inner = divide(x, multiple / common);
    return Division{inner.quotient, g * inner.remainder + y};
  }
  return std::nullopt;
}

Division divide(const Dim& a, const Dim& b) {
  if (a.isConstant() && b.isConstant()) return divideConstants(a.offset(), b.offset());
  if (b == 0 || a == 0) return {0, a};
  if (b == 1) return {a, 0};
  if (b.isConstant() && b.offset() < 0) {
    const Division negated = divide(-a, -b);
    return {negated.quotient, -negated.remainder};
  }
  const auto [whole, rest] = takeMultiples(a, b);
  if (rest == 0 || provablyWithin(rest, b)) return {whole, rest};
  if (provablyWithin(rest + b, b)) return {whole - 1, rest + b};
  if (const std::optional<Division> cancelled = cancelFactor(rest, b))
    return {whole + cancelled->quotient, cancelled->remainder};

  const Dim remainder = Polynomial::atom({.kind = Kind::Mod, .left = rest, .right = b});
  // (x / c + k) / b is (x + k * c) / (c * b).
  const Dim bare = rest - rest.offset();
  const Atom* inner = bare.asAtom();
  if (inner && inner->kind == Kind::FloorDiv && b.isConstant() && inner->right.isConstant() &&
      inner->right.offset() < kMaxSize / b.offset())
    return {whole + floorDiv(inner->left + rest.offset() * inner->right, inner->right * b),
            remainder};
  return {whole + Polynomial::atom({.kind = Kind::FloorDiv, .left = rest, .right = b}), remainder};
}

bool provablyAtMost(const Dim& a, const Dim& b) {
  const Interval x = rangeOf(a), y = rangeOf(b);
  if (x.high <= y.low) return true;
  if (a.isConstant() && b.isConstant()) return false;
  try {
    return provablyNonNegative(b - a);
  } catch (const Error&) {  // The difference overflows.
    return false;
  }
}

Dim extremum(Kind kind, const Dim& a, const Dim& b) {
  if (provablyAtMost(a, b)) return kind == Kind::Min ? a : b;
  if (provablyAtMost(b, a)) return kind == Kind::Min ? b : a;
  // max(max(x, c) + k, d) is max(x + k, max(c + k, d)), and the same for min.
  for (const auto& [nested, bound] : {std::pair(a, b), std::pair(b, a)}) {
    const Dim bare = Polynomial::withOffset(nested, 0);
    const Atom* inner = bare.asAtom();
    if (bound.isConstant() && inner && inner->kind == kind && inner->right.isConstant() &&
        rangeOf(nested).low > Interval().low && rangeOf(nested).high < Interval().high)
      return extremum(kind, inner->left + nested.offset(),
                      extremum(kind, inner->right + nested.offset(), bound));
  }
  const bool ordered = compare(a, b) < 0;
  return Polynomial::atom({.kind = kind, .left = ordered ? a : b, .right = ordered ? b : a});
}

}  // namespace

Dim floorDiv(const Dim& a, const Dim& b) { return divide(a, b).quotient; }
Dim ceilDiv(const Dim& a, const Dim& b) {
  return provablyNonNegative(b - 1) ? floorDiv(a + b - 1, b) : -floorDiv(-a, b);
}
Dim mod(const Dim& a, const Dim& b) { return divide(a, b).remainder; }
Dim min(const Dim& a, const Dim& b) { return extremum(Kind::Min, a, b); }
Dim max(const Dim& a, const Dim& b) { return extremum(Kind::Max, a, b); }

Dim lessThan(const Dim& a, const Dim& b) {
  if (provablyAtMost(b, a)) return 0;
  if (provablyLess(a, b)) return 1;
  return min(max(b - a, 0), 1);
}

Dim equalTo(const Dim& a, const Dim& b) { return 1 - lessThan(a, b) - lessThan(b, a); }

Dim applyOperator(Kind kind, const Dim& left, const Dim& right) {
  if (kind == Kind::FloorDiv) return floorDiv(left, right);
  return kind == Kind::Mod ? mod(left, right) : extremum(kind, left, right);
}

}  // namespace ingot

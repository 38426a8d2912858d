#include "compiler/ir/size_cases.h"

#include "format/error.h"

namespace ingot {
namespace {

/// Bounds the time of one search. Common formulas need fewer than twenty cases.
constexpr int kMostCases = 100;

Shape leavesOf(const Dim& dim) {
  Shape leaves;
  dim.forEachLeaf([&](const Dim& leaf) {
    if (!llvm::is_contained(leaves, leaf)) leaves.push_back(leaf);
  });
  return leaves;
}

Dim anyValueIn(Interval range) {
  return range.low == range.high ? Dim(range.low) : Dim::symbol("", range);
}

Dim replace(const Dim& dim, const Dim& leaf, const Dim& value) {
  const Atom& old = *leaf.asAtom();
  return dim.substitute([&](const Atom& atom) {
    return atom.kind == old.kind && atom.id == old.id ? std::optional(value) : std::nullopt;
  });
}

/// Splits a symbol's range in two until each part is decided. Formulas take their small values
/// where their symbols are small, so the lower part is narrow.
bool search(const Dim& a, int64_t value, const Dim& b, int& cases) {
  if (a == b || b == value || provablyLess(value, a) || provablyLess(a, value)) return false;
  const Shape symbols = leavesOf(a.isConstant() ? b : a);
  if (symbols.empty() || ++cases > kMostCases) return true;
  const Dim symbol = std::ranges::min(symbols, {}, [](const Dim& s) { return rangeOf(s).low; });
  const auto [low, high] = rangeOf(symbol);
  if (low < 0) return true;
  const int64_t middle = low + std::min(std::max<int64_t>(low - 1, 0), (high - low) / 2);
  for (const Interval part : {Interval{low, middle}, Interval{std::min(middle + 1, high), high}}) {
    const Dim narrowed = anyValueIn(part);
    if (search(replace(a, symbol, narrowed), value, replace(b, symbol, narrowed), cases))
      return true;
  }
  return false;
}

}  // namespace

bool mayEqualAlone(const Dim& a, int64_t value, const Dim& b) {
  int cases = 0;
  try {
    return search(a, value, b, cases);
  } catch (const Error&) {  // A case overflows.
    return true;
  }
}

Interval rangeForSizesUpTo(const Dim& dim, int bits) {
  const int64_t most = int64_t{1} << bits;
  Dim narrowed = dim;
  try {
    for (const Dim& leaf : leavesOf(dim)) {
      const auto [low, high] = rangeOf(leaf);
      narrowed = replace(narrowed, leaf,
                         anyValueIn({std::clamp(-most, low, high), std::clamp(most, low, high)}));
    }
  } catch (const Error&) {  // It overflows.
    return {};
  }
  return rangeOf(narrowed);
}

int countLeaves(const Dim& dim) { return static_cast<int>(leavesOf(dim).size()); }

bool fitsIn64Bits(const Dim& dim) {
  auto isBounded = [](Interval range) {
    return range.low > Interval{}.low && range.high < Interval{}.high;
  };
  // One axis is taken to have up to 2^36 elements, and several together up to 2^48.
  return dim.isConstant() || isBounded(rangeOf(dim)) ||
         isBounded(rangeForSizesUpTo(dim, std::min(36, 48 / countLeaves(dim))));
}

}  // namespace ingot

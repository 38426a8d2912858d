#include "compiler/codegen/versions.h"

#include "compiler/codegen/contraction.h"

namespace ingot::codegen {
namespace {

/// A version serves up to this many times the rows that it is tuned for.
constexpr int64_t kReach = 4;

}  // namespace

std::vector<Tuning> tuningsOf(const Kernel& kernel, ArrayRef<int64_t> usualRows, Dim& rows) {
  const std::optional<Contraction> contraction = Contraction::of(kernel);
  rows = contraction ? contraction->rows(kernel) : 1;
  if (rows.isConstant()) return {};
  const size_t given = typicalValues(rows).size();
  const Dim* last = nullptr;
  for (const Dim& symbol : kernel.symbols)
    if (rows.dependsOn(symbol)) last = &symbol;

  std::vector<Tuning> tunings;
  const size_t count = given > 0 ? given : usualRows.size();
  for (size_t i = 0; i < count; ++i) {
    Shape symbols;
    for (const Dim& symbol : kernel.symbols) {
      std::vector<int64_t> typical = symbol.asAtom()->typical;
      if (given > 0 && !typical.empty()) typical = {typical[std::min(i, typical.size() - 1)]};
      if (given == 0 && &symbol == last) typical = {usualRows[i]};
      if (given == 0 && &symbol != last && i + 1 < count && rows.dependsOn(symbol)) typical = {1};
      symbols.push_back(Dim::symbol(symbol.str(), rangeOf(symbol), typical));
    }
    const auto likely = static_cast<int64_t>(
        std::min<double>(estimate(substitute(rows, kernel.symbols, symbols)), kMaxSize));
    if (given == 0 && i + 1 < count && likely >= usualRows.back()) continue;
    if (!tunings.empty()) tunings.back().mostRows = std::min(tunings.back().mostRows, likely - 1);
    tunings.push_back({kernel.withSymbols(symbols), likely == 1 ? 1 : kReach * likely});
  }
  // A formula may fall as its symbols rise, and the ranges must not overlap.
  for (size_t i = 1; i < tunings.size(); ++i)
    tunings[i].mostRows = std::max(tunings[i].mostRows, tunings[i - 1].mostRows);
  return tunings;
}

}  // namespace ingot::codegen

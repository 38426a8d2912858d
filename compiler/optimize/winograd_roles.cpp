#include "compiler/optimize/winograd_roles.h"

#include "compiler/ir/rewriting.h"
#include "compiler/optimize/winograd_scheme.h"

namespace ingot {
namespace {

constexpr int64_t kTaps = WinogradScheme::kTaps;

/// The steps along `position` that move the input as one step along `tap` does. Zero if none do.
int64_t dilationOf(const Contraction& c, size_t position, size_t tap) {
  const Access& input = c.operands[0];
  if (c.domain[tap] != kTaps) return 0;
  for (const Dim& index : input.indices) {
    auto stride = [&](size_t axis) {
      return strideOf(index, c.axis(axis)).value_or(0).constant().value_or(0);
    };
    if (stride(position) == 0 || stride(tap) / stride(position) < 1) continue;
    const int64_t dilation = stride(tap) / stride(position);
    Indices joined = axesOf(c.domain);
    joined[position] += dilation * std::exchange(joined[tap], 0);
    if (compose(input.indices, joined) == input.indices &&
        compose(input.guards, joined) == input.guards)
      return dilation;
  }
  return 0;
}

}  // namespace

std::optional<WinogradRoles> WinogradRoles::of(const Contraction& c) {
  const auto& [input, filter] = c.operands;
  WinogradRoles roles;
  for (size_t i = 0; i < c.rank; ++i) {
    if (filter.dependsOn(c.axis(i))) {
      (input.dependsOn(c.axis(i)) ? roles.groups : roles.features).push_back(i);
      continue;
    }
    // In a flat image, the taps of the rows are also steps along the columns, but longer ones.
    std::optional<std::pair<int64_t, size_t>> nearest;
    for (size_t tap = c.rank; tap < c.domain.size(); ++tap)
      if (const std::pair own(dilationOf(c, i, tap), tap);
          own.first > 0 && !llvm::is_contained(roles.taps, tap))
        nearest = std::min(nearest.value_or(own), own);
    (nearest ? roles.spatial : roles.batch).push_back(i);
    if (!nearest) continue;
    roles.dilations.push_back(nearest->first);
    roles.taps.push_back(nearest->second);
  }
  // A tile of the direct sum skips whole planes of padding, and the wide margins of a dilation.
  const bool isVolume = roles.spatial.size() == 3;
  for (auto [n, axis, tap, dilation] :
       llvm::enumerate(roles.spatial, roles.taps, roles.dilations)) {
    const auto margin = static_cast<double>(dilation - (isVolume && n == 0 ? 0 : 1));
    if (input.isGuardedAlong(c.axis(tap)))
      roles.shareRead *=
          1 - 2 * margin / (kTaps * std::max({estimate(c.domain[axis]), margin, 1.0}));
  }
  if (isVolume) {
    roles.batch.push_back(roles.spatial[0]);
    roles.spatial.erase(roles.spatial.begin());
    roles.taps.erase(roles.taps.begin());
    roles.dilations.erase(roles.dilations.begin());
  }
  for (size_t i = c.rank; i < c.domain.size(); ++i)
    if (c.domain[i] != 1 && !llvm::is_contained(roles.taps, i)) roles.channels.push_back(i);
  // The longest is last, for the vectors.
  std::ranges::sort(roles.channels, {},
                    [&](size_t i) { return std::pair(estimate(c.domain[i]), i); });
  const bool fits =
      roles.spatial.size() == 2 && roles.features.size() == 1 && roles.groups.size() <= 1 &&
      (roles.channels.size() == 1 || roles.channels.size() == 2) &&
      (input.guards.empty() || input.fill == 0 || ir::elementOf(input.source) == ElementType::I32);
  return fits ? std::optional(roles) : std::nullopt;
}

}  // namespace ingot

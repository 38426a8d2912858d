// Finds the convolution that Winograd's method needs in a contraction.
#pragma once

#include "compiler/optimize/contraction.h"

namespace ingot {

/// The roles of a contraction's axes. `spatial`, `taps` and `dilations` have two each.
struct WinogradRoles {
  llvm::SmallVector<size_t> batch, spatial, groups, taps, features, channels;
  Axes dilations;
  /// Of the terms, those that the direct sum does not skip as padding.
  double shareRead = 1;

  static std::optional<WinogradRoles> of(const Contraction& c);
};

}  // namespace ingot

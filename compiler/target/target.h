// All that the passes know of the machine that they compile for.
#pragma once

#include <optional>

#include "compiler/target/costs.h"
#include "compiler/target/cpu.h"
#include "compiler/target/gpu.h"

namespace ingot {

struct Target {
  /// One of these two is set.
  std::optional<CpuTarget> cpu;
  std::optional<GpuTarget> gpu;
  Costs costs;

  /// A contraction's tile has a multiple of this many columns, and at most `panelColumns`.
  int64_t columnMultiple(ElementType type) const;
  int64_t panelColumns(ElementType type) const;
  /// Whether it has an instruction for one of the dot products.
  bool hasDot(Primitive dot) const { return cpu && std::ranges::count(cpu->dots, dot) > 0; }
  /// Whether quantized and 16-bit weights can stay so, and be widened in registers.
  bool widensWeights() const { return cpu.has_value(); }
  /// Whether a kernel can have `scratch` tensors.
  bool hasScratch() const { return cpu.has_value(); }
};

/// `name` is one of `--target`. Fails if it is unknown.
Target chooseTarget(const std::string& name, const CpuOptions& options = {});

}  // namespace ingot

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
  /// The GPUs of that API which can do more than the portable `gpu`, the best first. They differ in
  /// their kernels alone, and share the weights.
  std::vector<GpuTarget> betterGpus;
  Costs costs;

  /// A contraction's tile has a multiple of this many columns, and at most `panelColumns`.
  int64_t columnMultiple(ElementType type) const;
  int64_t panelColumns(ElementType type) const;
  /// Whether it has an instruction for one of the dot products.
  bool hasDot(Primitive dot) const { return cpu && std::ranges::count(cpu->dots, dot) > 0; }
  /// Whether a kernel can have `scratch` tensors.
  bool hasScratch() const { return cpu.has_value(); }
};

/// `name` is one of `--target`. Fails if it is unknown.
Target chooseTarget(const std::string& name, const CpuOptions& options = {});

}  // namespace ingot

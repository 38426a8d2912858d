// The distinct kernels of a fused program, and what every code generator says of them in a module.
#pragma once

#include "compiler/codegen/bounds.h"
#include "compiler/codegen/kernel.h"
#include "compiler/codegen/launch.h"

namespace ingot::codegen {

struct ListedKernel {
  Kernel kernel;
  /// Of the first nest that it serves.
  std::string source;
  std::vector<std::pair<mlir::Operation*, Arguments>> calls;

  /// Adds the launch of each nest. The Dims are in the kernel's symbols.
  void launch(uint32_t number, const Dim& applies, ArrayRef<Dim> scalars, const Dim& tasks,
              const Dim& scratch, Launches& launches) const;
  /// With the errors of the kernel, and then, if any access is tested, one for each binding.
  format::KernelT& describeIn(format::VariantT& variant, const std::string& name,
                              const BoundsReport& bounds, bool checked) const;
};

std::vector<ListedKernel> listKernels(const ir::Program& program);

/// Such as `k3_contract_196x256`. With no `kind` it is a `loop` or a `map`.
std::string nameOf(const Kernel& kernel, size_t number, std::string_view kind);

}  // namespace ingot::codegen

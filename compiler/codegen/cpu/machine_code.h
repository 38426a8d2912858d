// From a scheduled kernel to an object file.
#pragma once

#include "compiler/codegen/bounds.h"
#include "compiler/codegen/cpu/schedule.h"
#include "compiler/codegen/launch.h"

namespace ingot::cpu {

enum class Output : uint8_t { Object, Assembly };

struct Compiled {
  std::string bytes;
  codegen::BoundsReport bounds;
};

/// Safe to call from several threads.
Compiled compileKernel(const codegen::Kernel& kernel, const Schedule& schedule,
                       const CpuTarget& target, const CodegenOptions& options, Output output);

}  // namespace ingot::cpu

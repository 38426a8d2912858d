// What the kit times: single ops and whole models, with seeded weights.
#pragma once

#include "compiler/builder/builder.h"

namespace ingot::kit {

struct Workload {
  ir::Program program;
  std::vector<HostTensor> inputs;
  /// Of one call. Zero where it would say nothing about the speed.
  double operations = 0, bytes = 0;
};

/// workloads.txt says what the kinds and their sizes mean.
Workload buildWorkload(std::string_view kind, ElementType type, ArrayRef<int64_t> sizes);

}  // namespace ingot::kit

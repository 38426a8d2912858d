// What a code generator is given beside the target, and what it tells the host program.
#pragma once

#include "compiler/codegen/schedule_choice.h"
#include "compiler/ir/dialect.h"

namespace ingot {

struct CodegenOptions {
  /// Whether even the accesses that are proved to be in bounds are tested.
  bool checked = false;
  /// Shows each load and store of CPU kernels to ASan or TSan.
  bool sanitize = false;
  /// If set, it chooses the schedules.
  Reschedule reschedule;
};

/// One dispatch of a kernel.
struct Launch {
  uint32_t kernel;
  /// 1 for the sizes at which this version of the kernel runs, and otherwise 0.
  Dim applies;
  std::vector<std::pair<mlir::Value, format::Access>> bindings;
  Shape scalars;
  Dim tasks, operations;
  /// The bytes that each thread needs for itself.
  Dim scratch;
};
/// For each nest, those of its versions.
using Launches = llvm::DenseMap<mlir::Operation*, std::vector<Launch>>;

}  // namespace ingot

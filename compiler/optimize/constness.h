// Which tensors are the same in every call.
#pragma once

#include "compiler/ir/dialect.h"

namespace ingot {

/// When a tensor's value is known.
enum class KnownAt : uint8_t { Compile, Load, Call };

/// Answers are kept, so ops may be added but not erased while this is in use.
class Constness {
 public:
  KnownAt of(mlir::Value tensor);
  bool isFixed(mlir::Value tensor) { return of(tensor) != KnownAt::Call; }

 private:
  llvm::DenseMap<mlir::Operation*, KnownAt> known_;
};

}  // namespace ingot

// Refuses a model that would be too large or too deep with its calls inlined, before any is.
#pragma once

#include "compiler/import/mlir/translator.h"

namespace ingot::mlir_import {

inline constexpr size_t kMaxInlinedOps = 2'000'000;

[[noreturn]] void failAsTooManyOps();
[[noreturn]] void failAsTooDeep();

/// `roots` are the ops that will be run: entry points and initializers. It visits each function
/// once, however often that is called.
void checkInliningLimits(Translator& translator, ArrayRef<mlir::Operation*> roots);

}  // namespace ingot::mlir_import

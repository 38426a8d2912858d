// Refuses a model that would be too large or too deep with its functions inlined, before any is.
#pragma once

#include <llvm/ADT/STLFunctionalExtras.h>

#include "compiler/import/onnx/model.pb.h"

namespace ingot::onnx {

/// Of functions and graphs together.
inline constexpr int kMaxInliningDepth = 64;
inline constexpr int kMaxInlinedNodes = 1'000'000;

[[noreturn]] void failAsTooManyNodes();
[[noreturn]] void failAsTooDeep();

/// Gives the function that a node calls, or null for an op.
using CalleeLookup = llvm::function_ref<const proto::Function*(const proto::Node&)>;

/// It visits each function once, however often that is called.
void checkInliningLimits(const proto::Graph& graph, CalleeLookup calleeOf);

}  // namespace ingot::onnx

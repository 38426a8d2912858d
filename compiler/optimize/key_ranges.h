// Finds, in each call, the keys that a mask hides from a whole block of queries, so that attention
// need not compute them. The mask may be any data: causal, a window, or padding.
#pragma once

#include "compiler/optimize/lowering.h"

namespace ingot {

/// For each block of `height` queries: how many keys at the start, and how many at the end, have
/// weights of exactly zero. Both are written in the axes [batch..., block], and are 0 unless
/// `isUsed` is 1. `operands` are the tensors that the queries, keys and values are read from.
/// Returns nothing where no mask is likely to pay for the search.
std::optional<std::array<Access, 2>> findHiddenKeys(Lowering& lowering, ir::AttentionOp op,
                                                    ArrayRef<mlir::Value> operands, int64_t height,
                                                    const Dim& isUsed);

}  // namespace ingot

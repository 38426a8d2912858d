// The patterns of raiseStructure. Each takes the place of its op, if that is what it looks for.
#pragma once

#include "compiler/optimize/constness.h"
#include "compiler/optimize/raise/expression.h"

namespace ingot {

/// A matmul that is written as a sum over a broadcast product.
void raiseContraction(Builder& builder, ir::MapOp sum);
/// softmax(f(query @ key)) @ value, from its last matmul.
void raiseAttention(Builder& builder, Constness& constness, ir::ContractOp product);
/// The logarithm of a softmax's sum.
void raiseLogSoftmax(Builder& builder, ir::MapOp logarithm);
/// Makes a `dequantize` op of the arithmetic that gives a contraction's operand.
void raiseEncoding(Builder& builder, mlir::Value operand);

/// Moves into the score's body each mask that is large and is computed from small tensors.
void absorbMasks(Builder& builder, ir::AttentionOp op);

}  // namespace ingot

// The C++ classes of the dialect in ops.td.
#pragma once

#include <string>

#include <mlir/Bytecode/BytecodeOpInterface.h>
#include <mlir/IR/Builders.h>
#include <mlir/IR/BuiltinOps.h>
#include <mlir/IR/Dialect.h>
#include <mlir/IR/OpDefinition.h>
#include <mlir/IR/OpImplementation.h>

#include "compiler/ir/dim.h"
#include "compiler/ir/primitive.h"
#include "format/bytes.h"
#include "format/element_type.h"

namespace ingot::ir {

/// Small buffers are told apart by their contents, and large ones by their address.
struct BufferKey {
  Bytes bytes;
};
bool operator==(const BufferKey& a, const BufferKey& b);
llvm::hash_code hash_value(const BufferKey& key);

}  // namespace ingot::ir

#include "compiler/ir/dialect.h.inc"
#include "compiler/ir/enums.h.inc"
#define GET_TYPEDEF_CLASSES
#include "compiler/ir/types.h.inc"
#define GET_ATTRDEF_CLASSES
#include "compiler/ir/attributes.h.inc"
#define GET_OP_CLASSES
#include "compiler/ir/ops.h.inc"

namespace ingot::ir {

/// See `accumulate` in ops.td.
inline constexpr int64_t kSmallFactor = 64;

/// Of a tensor or a scalar.
ElementType elementOf(mlir::Value value);
ArrayRef<Dim> shapeOf(mlir::Value tensor);
/// [batch..., queries, keys].
Shape scoreShapeOf(AttentionOp op);
std::optional<ElementType> weightTypeOf(AttentionOp op);
/// The operands of the `yield` that ends a region.
mlir::OperandRange yieldedBy(mlir::Region& region);
/// As the user knows it: `model.mlir:3:5`, or a node's name.
std::string describe(mlir::Location location);

}  // namespace ingot::ir

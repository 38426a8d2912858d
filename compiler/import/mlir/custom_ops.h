// Ops of the source that stand for a user's own function.
#pragma once

#include "compiler/import/mlir/node.h"

namespace ingot::mlir_import {

/// A dictionary as JSON, or a string as it is. Empty for null.
std::string configurationOf(mlir::Attribute attribute);

/// The sizes that a result declares. A dynamic one is that of the same axis of the first operand.
Shape declaredShape(const Node& node, size_t result);

/// Calls the custom op `name`. Results that are no tensors, such as tokens, become nothing.
Values callCustomOp(const Node& node, std::string_view name, std::string_view configuration,
                    ArrayRef<Tensor> inputs, function_ref<Shape(size_t)> shapeOfResult,
                    bool hasEffects);

/// The operands that are tensors or numbers.
Tensors tensorOperands(const Node& node);

}  // namespace ingot::mlir_import

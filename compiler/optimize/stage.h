// Kernels that take a block of rows through several stages, by way of `scratch` tensors.
#pragma once

#include "compiler/builder/builder.h"
#include "compiler/target/costs.h"

namespace ingot {

/// The store of a nest of rows and columns that only gives each point of its one result a value.
/// Null for any other.
ir::StoreOp soleStoreOf(ir::NestOp nest);

/// The rows of a block, where each of `batches` has `rows`.
int64_t blockHeight(const Dim& rows, double batches, const Costs::Stages& costs);

/// In the body of a nest, before its stages.
Tensor scratch(Builder& builder, ArrayRef<Dim> shape, ElementType type);
/// In the body of a nest: runs `body` for each point of `domain`, in any order.
void stage(Builder& builder, ArrayRef<Dim> domain, function_ref<void(ArrayRef<Dim>)> body);
void stage(Builder& builder, const Dim& rows, const Dim& columns,
           function_ref<void(const Dim&, const Dim&)> body);

}  // namespace ingot

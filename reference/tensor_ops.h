// The ops that compute a tensor's elements.
#pragma once

#include "reference/environment.h"
#include "reference/scalars.h"

namespace ingot::reference {

// bodies.cpp
/// From a region's arguments to what it yields, at the point where its cursor is.
using ScalarFunction = std::function<ArrayRef<Cell>(ArrayRef<Cell>)>;
ScalarFunction functionOf(mlir::Region& region, const Environment& environment, Cursor& cursor);

HostTensor evaluate(ir::ViewOp op, const Environment& environment);
std::vector<HostTensor> evaluate(ir::MapOp op, const Environment& environment);
std::vector<HostTensor> evaluate(ir::NestOp op, const Environment& environment);
std::vector<HostTensor> evaluate(ir::ScatterOp op, const Environment& environment);

// contraction.cpp
HostTensor evaluate(ir::ContractOp op, const Environment& environment);

// attention.cpp
HostTensor evaluate(ir::AttentionOp op, const Environment& environment);
HostTensor evaluate(ir::PagedAttentionOp op, const Environment& environment);

// sequences.cpp
HostTensor evaluate(ir::SortOp op, const Environment& environment);
HostTensor evaluate(ir::TopKOp op, const Environment& environment);
std::vector<HostTensor> evaluate(ir::ScanOp op, const Environment& environment);
HostTensor evaluate(ir::FftOp op, const Environment& environment);

}  // namespace ingot::reference

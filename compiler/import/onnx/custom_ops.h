// Nodes of a user's own domain, which call custom ops.
#pragma once

#include "compiler/import/onnx/interface.h"

namespace ingot::onnx {

/// Any domain but those of ONNX and of ONNX Runtime.
bool isCustomDomain(llvm::StringRef domain);

/// What a graph declares about its values, by their names.
using Declarations = llvm::StringMap<const proto::Type*>;
Declarations declarationsOf(const proto::Graph& graph);

/// The results have the types that the graph declares. A named size must also be one of the model's
/// inputs, or be declared for one of the node's.
Values callCustomOp(Node& node, const proto::Node& source, const Declarations& declarations,
                    const Interface& interface);

}  // namespace ingot::onnx

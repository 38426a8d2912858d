// The tables of StableHLO's ops, one for each file of this folder, and what those files share.
#pragma once

#include "compiler/import/mlir/front_end.h"
#include "compiler/import/stablehlo/operands.h"

namespace ingot::mlir_import::stablehlo {

OpRules contractionOps();
OpRules controlFlowOps();
OpRules elementwiseOps();
OpRules indexingOps();
OpRules linearAlgebraOps();
OpRules randomOps();
OpRules reductionOps();
OpRules viewOps();

/// The `chlo.broadcast_*` forms of elementwise ops.
OpRules broadcastingOps();
OpRules chloElementwiseOps();
Values constant(Node& node);
Values topK(Node& node);

// ---- custom_calls.cpp, and the targets that are close kin of an op

Values customCall(Node& node);
std::optional<std::string> unsupportedCustomCall(mlir::Operation* op);
Values approximateTopK(Node& node);
Values dynamicRandomBits(Node& node);
Values dynamicReduceWindow(Node& node);
Values lapackCholesky(Node& node);
Values lapackEigen(Node& node);
Values lapackSingular(Node& node);
Values lapackFactor(Node& node);
Values lapackSolve(Node& node);

// ---- polymorphism.cpp

Values assertShape(Node& node);
/// Gives inputs the names, equalities and bounds that `jax.export` asserts for their sizes.
void nameInputSizes(Translator& translator, mlir::Region& body,
                    llvm::MutableArrayRef<Input> inputs);

}  // namespace ingot::mlir_import::stablehlo

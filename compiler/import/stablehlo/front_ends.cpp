// StableHLO and the dialects that come with it: CHLO, and Shardy's notes on placement.
#include "compiler/import/mlir/front_ends.h"

#include "compiler/import/stablehlo/mesh.h"
#include "compiler/import/stablehlo/rules.h"
#include "compiler/import/stablehlo/syntax.h"

namespace ingot::mlir_import {
namespace stablehlo {
namespace {

Values constantLike(Node& node) {
  node.expectOperands(1);
  const Tensor value = node.translator().constant(node.attribute("value"));
  if (node.value(0).as<Scalar>() != nullptr) return value;
  return broadcastTo(value, node.tensor(0).shape());
}

}  // namespace
}  // namespace stablehlo

FrontEnd stablehloFrontEnd() {
  using namespace stablehlo;
  FrontEnd frontEnd;
  for (const auto group : {collectiveOps, contractionOps, controlFlowOps, elementwiseOps,
                           indexingOps, linearAlgebraOps, randomOps, reductionOps, viewOps})
    llvm::append_range(frontEnd.ops, group());
  frontEnd.unsupported = unsupportedCustomCall;
  frontEnd.refineInputs = nameInputSizes;
  return frontEnd;
}

FrontEnd chloFrontEnd() {
  using namespace stablehlo;
  FrontEnd frontEnd;
  frontEnd.syntax = "%* <attrs> : <types> -> <results>";
  frontEnd.ops = {
      {"constant", constant, parseConstant},
      {"constant_like", constantLike},
      {"top_k", topK, "( % , k = $k:int ) <attrs> : <type> -> <results>"},
  };
  llvm::append_range(frontEnd.ops, chloElementwiseOps());
  llvm::append_range(frontEnd.ops, broadcastingOps());
  return frontEnd;
}

FrontEnd shardyFrontEnd() { return {stablehlo::shardyOps()}; }

}  // namespace ingot::mlir_import

// Ops of Ingot's own, which its Python package writes: a paged KV cache, GGUF's blocks, and
// calls of custom ops.
#include "compiler/builder/gguf_blocks.h"
#include "compiler/builder/pages.h"
#include "compiler/import/mlir/custom_ops.h"
#include "compiler/import/torch/op_table.h"

namespace ingot::torch_import {
namespace {

Tensor writePagesOp(Call& call) {
  return writePages(call.tensor(0), call.integer(1), call.tensor(2),
                    {call.tensor(3), call.tensor(4)});
}

Tensor pagedAttentionOp(Call& call) {
  return pagedAttention(call.tensor(0), call.tensor(1), call.tensor(2),
                        {call.tensor(3), call.tensor(4)},
                        {call.real(5), call.real(6), call.integer(7), call.optionalTensor(8),
                         call.optionalTensor(9)});
}

Tensor ggufBlocksOp(Call& call) {
  return decodeGgufBlocks(call.tensor(0), call.text(1), call.dims(2));
}

/// Takes a name, a configuration, whether it has effects, the inputs, and a shape for each result.
Values customOp(Call& call) {
  constexpr size_t kFirstShape = 4;
  const Tensors inputs = call.optionalTensors(3);
  if (!llvm::all_of(inputs, [](Tensor x) { return static_cast<bool>(x); }))
    fail("an input is None");
  return mlir_import::callCustomOp(
      call.node, call.text(0), call.text(1), inputs,
      [&](size_t index) { return call.dims(kFirstShape + index); }, call.flag(2));
}

}  // namespace

Ops ingotOps() {
  return {{"ingot::write_pages", writePagesOp},
          {"ingot::paged_attention", pagedAttentionOp},
          {"ingot::call", customOp},
          {"ingot::gguf_blocks", ggufBlocksOp}};
}

}  // namespace ingot::torch_import

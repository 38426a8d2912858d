// A kernel writes over an operand only if nothing could tell.
#include "compiler/builder/contractions.h"
#include "compiler/builder/elementwise.h"
#include "compiler/builder/reductions.h"
#include "compiler/builder/views.h"
#include "compiler/lowering.h"
#include "runtime/instance.h"
#include "runtime/system.h"
#include "tests/compiler/small_programs.h"
#include "tests/compiler/steering.h"

namespace ingot {
namespace {

/// Checks the results against the reference, for static and dynamic sizes. Returns whether the last
/// kernel writes a tensor that it reads.
bool reusesAnOperand(const Arrays& inputs, const FunctionBody& body) {
  const auto data = llvm::map_to_vector(inputs, std::mem_fn(&Array::toHost));
  const CompileOptions options = {.adjustTarget = [](Target& t) { t.costs.bytesToReuse = 0; }};
  bool reuses = false;
  for (const bool dynamic : {true, false}) {
    const auto module = runtime::Module::load(
        runtime::join(compileProgram(buildProgram(inputs, body, dynamic), options)), "module");
    for (auto [actual, expected] : llvm::zip(runtime::Instance(module).call(0, data),
                                             interpret(buildProgram(inputs, body), data)))
      EXPECT_EQ(Array::from(actual), Array::from(expected));
    reuses = llvm::any_of(
        module->metadata().variants[0]->functions[0]->dispatches.back()->bindings,
        [](const format::Binding& each) { return each.access() == format::Access::ReadWrite; });
  }
  return reuses;
}

Arrays squares() { return {scrambled({45, 45}), scrambled({45, 45})}; }

TEST(ReusedOperands, AreTheWeightsOfASoftmaxAndTheResidualOfAMatmul) {
  EXPECT_TRUE(reusesAnOperand(squares(), RESULTS(softmax(x[0], 0))));
  EXPECT_TRUE(reusesAnOperand(squares(), [](Builder&, ArrayRef<Tensor> x) {
    const Tensor skipped = matmul(x[0], x[1]);
    return Tensors{matmul(matmul(skipped, x[1]), x[0]) + skipped};
  }));
}

TEST(ReusedOperands, AreNotInputsOrResults) {
  EXPECT_FALSE(reusesAnOperand(squares(), RESULTS(x[0] + x[1])));
  EXPECT_FALSE(reusesAnOperand(squares(), [](Builder&, ArrayRef<Tensor> x) {
    const Tensor product = matmul(x[0], x[1]);
    return Tensors{product, product * 2};
  }));
}

TEST(ReusedOperands, AreNotThoseThatOtherPointsRead) {
  EXPECT_FALSE(reusesAnOperand(squares(), [](Builder&, ArrayRef<Tensor> x) {
    const Tensor product = matmul(x[0], x[1]);
    return Tensors{product - reverse(product, 0)};
  }));
  EXPECT_FALSE(reusesAnOperand(squares(), [](Builder&, ArrayRef<Tensor> x) {
    const Tensor product = matmul(x[0], x[1]);
    return Tensors{matmul(product, x[1]) + product};
  }));
}

}  // namespace
}  // namespace ingot

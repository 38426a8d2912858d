// Kernels that are joined, run in vectors or write in place still read what the program says.
#include "compiler/builder/contractions.h"
#include "compiler/builder/elementwise.h"
#include "compiler/builder/indexing.h"
#include "compiler/builder/reductions.h"
#include "compiler/lowering.h"
#include "runtime/instance.h"
#include "runtime/system.h"
#include "tests/compiler/small_programs.h"
#include "tests/compiler/steering.h"

namespace ingot {
namespace {

TEST(Dependences, AKernelThatReadsOtherRowsIsNoStage) {
  const Arrays inputs = {scrambled({30, 8}), scrambled({8, 24}), scrambled({24, 16})};
  const FunctionBody body = RESULTS(matmul(reverse(matmul(x[0], x[1]), 0), x[2]));
  const std::vector data = {inputs[0].toHost(), inputs[1].toHost(), inputs[2].toHost()};
  const Bytes file =
      runtime::join(compileProgram(buildProgram(inputs, body), {.adjustTarget = ignoreCosts}));
  EXPECT_EQ(Array::from(runtime::Instance(runtime::Module::load(file, "module")).call(0, data)[0]),
            Array::from(interpret(buildProgram(inputs, body), data)[0]));
}

TEST(Dependences, AnUpdateLeavesATensorThatIsReadLater) {
  const FunctionBody body = [](Builder&, ArrayRef<Tensor> x) {
    const Tensor doubled = x[0] * 2;
    return Tensors{updateSlice(doubled, x[1], {1}) - reverse(doubled, 0)};
  };
  EXPECT_EQ(run({counting({3}, 1), counting({1}, 10)}, body), (Arrays{{{3}, {-4, 6, 4}}}));
}

TEST(Dependences, AKernelWaitsForTheReadersOfTheMemoryThatItTakesOver) {
  const FunctionBody body = [](Builder& b, ArrayRef<Tensor> x) {
    const Tensor first = b.opaque(b.opaque(x[0] + 1) * 2);
    return Tensors{first - b.opaque(x[0] * 5)};
  };
  EXPECT_EQ(run({counting({3})}, body), (Arrays{{{3}, {2, -1, -4}}}));
}

TEST(Dependences, TheEndOfARowIsNotWrittenOverItsNeighbour) {
  const Arrays inputs = {counting({3, 13}), counting({3, 13}, 100)};
  EXPECT_EQ(run(inputs, RESULTS(concat({x[0] * 2, x[1] * 2}, 1)))[0].values[26], 2 * 13);
}

TEST(Dependences, EachPointHasItsOwnTripCount) {
  const FunctionBody body = [](Builder& b, ArrayRef<Tensor> x) {
    return Tensors{b.generate(x[0].shape(), [&](ArrayRef<Dim> at) {
      const Dim trips = b.checkedIndex(x[1](at), 32);
      return b.loop(trips, x[0](at),
                    [](const Dim&, ArrayRef<Scalar> old) { return Scalars{old[0] + 1}; })[0];
    })};
  };
  Array trips = counting({32}, 0, ElementType::I64);
  trips.fixed = true;
  const Array zeros{{32}, std::vector<double>(32), ElementType::F32, true};
  EXPECT_EQ(run({zeros, trips}, body), Arrays{counting({32})});
}

TEST(Dependences, AReductionLeavesOutTheLanesBeyondItsRow) {
  EXPECT_EQ(run({counting({2, 101}, -300)}, RESULTS(reduce(x[0], Reduction::Max, 1))),
            (Arrays{{{2}, {-200, -99}}}));
}

}  // namespace
}  // namespace ingot

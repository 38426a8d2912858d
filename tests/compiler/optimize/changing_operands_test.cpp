// Contractions of which neither operand is a constant: their results, and the form that they take.
#include "compiler/builder/contractions.h"
#include "compiler/builder/elementwise.h"
#include "compiler/builder/quantize.h"
#include "compiler/builder/reductions.h"
#include "tests/compiler/small_programs.h"
#include "tests/compiler/steering.h"

namespace ingot {
namespace {

using enum ElementType;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

std::string kernelsOf(const Arrays& inputs, const FunctionBody& body, bool dynamic = false,
                      const char* processor = "haswell") {
  return dumpOf(buildProgram(inputs, body, dynamic), forProcessor(processor), ".txt");
}

Array filled(std::vector<int64_t> shape, ElementType type, double value) {
  Array array = counting(std::move(shape), 0, type);
  llvm::fill(array.values, value);
  return array;
}

/// Against the reference, to the last digit, with static and dynamic sizes.
void expectExact(const Arrays& inputs, const FunctionBody& body) {
  std::vector<HostTensor> data;
  for (const Array& input : inputs) data.push_back(input.toHost());
  const Array expected = Array::from(interpret(buildProgram(inputs, body), data)[0]);
  for (const bool dynamic : {false, true})
    EXPECT_EQ(Array::from(compileAndRun(buildProgram(inputs, body, dynamic), data)[0]).values,
              expected.values);
}

const FunctionBody kMatmul = [](Builder&, ArrayRef<Tensor> x) {
  return Tensors{matmul(x[0], x[1])};
};

TEST(ChangingOperands, BytesAreMultipliedByDotProducts) {
  const FunctionBody body = RESULTS(
      matmul(subtractZeroPoint(x[0], b.full({}, U8, 3)), subtractZeroPoint(x[1], Tensor())));
  for (const int64_t terms : {32, 37}) {
    const Arrays inputs = {filled({9, terms}, U8, 255), filled({terms, 21}, I8, -128)};
    EXPECT_THAT(run(inputs, body)[0].values, testing::Each(terms * 252 * -128));
    for (const bool dynamic : {false, true}) {
      EXPECT_THAT(kernelsOf(inputs, body, dynamic), HasSubstr("Dot2I16"));
      EXPECT_THAT(kernelsOf(inputs, body, dynamic, "sapphirerapids"), HasSubstr("Dot4I8"));
    }
  }
}

TEST(ChangingOperands, WideIntegersHaveANarrowFormIfThereAreManyProducts) {
  for (const ElementType type : {I32, I64}) {
    EXPECT_THAT(kernelsOf({scrambled({64, 64}, type), scrambled({64, 64}, type)}, kMatmul),
                HasSubstr("Dot2I16"));
    EXPECT_THAT(kernelsOf({scrambled({1, 512}, type), scrambled({512, 512}, type)}, kMatmul),
                Not(HasSubstr("Dot2I16")));
  }
}

TEST(ChangingOperands, OneNumberBeyond16BitsIsKeptWhole) {
  for (const auto& [type, odd] :
       {std::pair(I32, 32767.0), std::pair(I32, 32768.0), std::pair(I32, -32769.0),
        std::pair(I32, -0x1p31), std::pair(U32, 65535.0), std::pair(I64, 0x1p32 + 1)})
    for (const size_t side : {0, 1}) {
      Arrays inputs = {filled({64, 65}, type, 2), filled({65, 64}, type, 3)};
      inputs[side].values.back() = odd;
      expectExact(inputs, kMatmul);
    }
}

TEST(ChangingOperands, SumsOfSmallNumbersOverflowOnlyAsTheirOwnTypeDoes) {
  // 64 terms of 4096 * 8192 are 2^31.
  for (const double factor : {8191, 8192, -8193, 32767})
    for (const ElementType type : {I32, I64})
      expectExact({filled({64, 64}, type, 4096), filled({64, 64}, type, factor)}, kMatmul);
}

TEST(ChangingOperands, AFilterIsLaidOutAsWeightsAre) {
  const Window window{.stride = 2, .padding = {1, 1}};
  const FunctionBody body = RESULTS(convolve(moveAxis(x[0], 1, -1), x[1], {window, window}));
  const Arrays inputs = {scrambled({1, 16, 18, 32}), scrambled({3, 3, 16, 32})};
  run(inputs, body);
  // The innermost loop goes over the channels, and not over three taps.
  EXPECT_THAT(kernelsOf(inputs, body), ContainsRegex("< 16\n *from[^\n]*\n[^\n]*load"));
}

TEST(ChangingOperands, AStrideBeyondTheFilterOfATransposedConvolutionLeavesZeros) {
  const Window window{.stride = 3};
  const Arrays inputs = {counting({1, 2, 1}, 1), {{2, 1, 1}, {INFINITY, 10}}};
  EXPECT_THAT(run(inputs, RESULTS(convolveTransposed(x[0], x[1], {window})))[0].values,
              testing::ElementsAre(INFINITY, 10, 0, INFINITY, 20));
}

TEST(ChangingOperands, AProductOfTwoLayoutsIsTransposedBeforeItIsSummed) {
  const FunctionBody body =
      RESULTS(reduce(x[0] * moveAxis(x[1], 1, -1), Reduction::Sum, {0, 1, 2}));
  const Arrays inputs = {scrambled({2, 16, 16, 64}), scrambled({2, 64, 16, 16})};
  run(inputs, body);
  EXPECT_THAT(kernelsOf(inputs, body), HasSubstr("transpose="));
}

}  // namespace
}  // namespace ingot

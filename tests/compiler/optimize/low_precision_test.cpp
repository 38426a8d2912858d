// Contractions of quantized and 16-bit operands: their results, and the form that they take.
#include "compiler/builder/contractions.h"
#include "compiler/builder/elementwise.h"
#include "compiler/builder/quantize.h"
#include "compiler/ir/rewriting.h"
#include "compiler/lowering.h"
#include "compiler/optimize/passes.h"
#include "compiler/plan/fusion.h"
#include "runtime/instance.h"
#include "runtime/system.h"
#include "tests/compiler/small_programs.h"
#include "tests/compiler/steering.h"

namespace ingot {
namespace {

using enum ElementType;
using enum Primitive;

/// Half of them are `low`, and the others `high`.
Array extremes(std::vector<int64_t> shape, ElementType type, double low, double high) {
  Array array = scrambled(std::move(shape), type);
  for (double& value : array.values) value = std::fmod(std::abs(value), 2) == 0 ? low : high;
  return array;
}
Tensor constant(Builder& b, const Array& array) { return b.constant(array.toHost()); }
Tensor number(Builder& b, ElementType type, double value) {
  return constant(b, {{}, {value}, type});
}

/// Compares every bit with the reference for each set of dot instructions. Returns the size of
/// the last module.
size_t expectExact(const Arrays& inputs, const FunctionBody& body, CompileOptions options = {}) {
  std::vector<HostTensor> data;
  for (const Array& input : inputs) data.push_back(input.toHost());
  const Array expected = Array::from(interpret(buildProgram(inputs, body), data)[0]);
  size_t size = 0;
  for (const int64_t bytes : {64, 16, 0}) {
    const Bytes file =
        runtime::join(compileProgram(buildProgram(inputs, body), withVectorsOf(bytes, options)));
    const auto module = runtime::Module::load(file, "module");
    EXPECT_EQ(Array::from(runtime::Instance(module).call(0, data)[0]).values, expected.values)
        << bytes;
    size = file.size();
  }
  return size;
}

ir::Program optimized(const Arrays& inputs, const FunctionBody& body, const Target& target,
                      Precision precision = Precision::Model) {
  ir::Program program = buildProgram(inputs, body);
  raiseStructure(program);
  sumAsIntegers(program, target);
  chooseLayouts(program, target, precision);
  return program;
}

/// What multiplies the operands of the one contraction.
Primitive productOf(const Arrays& inputs, const FunctionBody& body, const Target& target,
                    Precision precision = Precision::Model) {
  Primitive found = Mul;
  optimized(inputs, body, target, precision).functions[0].walk([&](ir::AccumulateOp op) {
    if (productsIn(op.getProduct()) > productsIn(found)) found = op.getProduct();
  });
  return found;
}

Target avx2() { return chooseTarget("cpu", {.name = "haswell", .triple = "x86_64"}); }
Target vnni() { return chooseTarget("cpu", {.name = "sapphirerapids", .triple = "x86_64"}); }

FunctionBody paddedConvolution(double zero, double limit) {
  return [=](Builder& b, ArrayRef<Tensor> x) {
    const Tensor codes = constant(b, extremes({3, 3, 8, 21}, I8, -limit, limit - 1));
    const Tensor filter = dequantize(codes, constant(b, scrambled({21})), {}, F32);
    const Tensor input = dequantize(x[0], number(b, F32, 0.25), number(b, x[0].type(), zero), F32);
    const Window window{.padding = {1, 1}};
    return Tensors{convolve(input, filter, {window, window})};
  };
}

TEST(LowPrecision, DequantizedOperandsAreMultipliedAsIntegersWithPaddingAtTheZeroPoint) {
  for (const double limit : {64, 65, 128}) {
    expectExact({extremes({1, 5, 7, 8}, U8, 0, 255)}, paddedConvolution(37, limit));
    expectExact({extremes({1, 5, 7, 8}, I8, -128, 127)}, paddedConvolution(-5, limit));
  }
}

TEST(LowPrecision, FourWayDotsAreUsedOnlyWhereTheyCannotSaturate) {
  const Arrays inputs = {extremes({1, 5, 7, 8}, I8, -128, 127)};
  EXPECT_EQ(productOf(inputs, paddedConvolution(3, 128), vnni()), Dot4I8);
  EXPECT_EQ(productOf(inputs, paddedConvolution(3, 64), avx2()), Dot4I8);
  EXPECT_EQ(productOf(inputs, paddedConvolution(3, 65), avx2()), Dot2I16);
}

TEST(LowPrecision, QuantizingRoundsAsDivisionDoesAroundEveryStep) {
  for (const float scale : {0.0538654F, 0.1F, 3.0F, 0.25F, 1e-38F, 2e36F}) {
    Array inputs{{}, {NAN, INFINITY, -INFINITY, 0, -0.0, 3e38, -3e38}};
    for (int step = -260; step < 260; ++step) {
      float x = (static_cast<float>(step) + 0.5F) * scale;
      for (int i = 0; i < 3; ++i) x = std::nextafter(x, -INFINITY);
      for (int i = 0; i < 7; ++i, x = std::nextafter(x, INFINITY)) inputs.values.push_back(x);
    }
    inputs.shape = {std::ssize(inputs.values)};
    expectExact({inputs}, [&](Builder& b, ArrayRef<Tensor> x) {
      Tensors all;
      for (const auto& [type, zero] : {std::pair(U8, 191), std::pair(I8, -3)}) {
        const Tensor codes = quantize(x[0], b.full({}, F32, scale), b.full({}, type, zero), type);
        all.push_back(dequantize(codes, b.full({}, F32, 1), b.full({}, type, zero + 2), F32));
      }
      return Tensors{concat(all, 0)};
    });
  }
}

TEST(LowPrecision, OnlyCodesPassBetweenTwoMatmulsThatAreAdded) {
  const Arrays inputs = {scrambled({256, 8}), scrambled({8, 64}), scrambled({8, 64})};
  const FunctionBody body = [](Builder& b, ArrayRef<Tensor> x) {
    auto branch = [&](Tensor weights) {
      const Tensor scale = b.full({}, F32, 0.3), zero = b.full({}, U8, 100);
      return dequantize(quantize(matmul(x[0], weights), scale, zero, U8), scale, zero, F32);
    };
    const Tensor first = branch(x[1]);
    return Tensors{first + branch(x[2])};
  };
  expectExact(inputs, body);
  ir::Program program = buildProgram(inputs, body);
  chooseLayouts(program, avx2(), Precision::Model);
  fuseKernels(program);
  std::vector<ElementType> stored;
  program.module->walk(
      [&](ir::NestOp nest) { stored.push_back(ir::elementOf(nest.getResult(0))); });
  EXPECT_THAT(stored, testing::ElementsAre(U8, F32));
}

TEST(LowPrecision, WinogradIsExactUpToTheLargestSumsThatItTakes) {
  for (const auto [channels, tiles] : {std::pair(227, 4 * 5), std::pair(228, 8 * 9)})
    for (const auto [low, high] : {std::pair(0, 0), std::pair(0, 255), std::pair(255, 255)}) {
      const Arrays inputs = {extremes({1, 17, 15, channels}, U8, low, high)};
      const FunctionBody body = [&](Builder& b, ArrayRef<Tensor> x) {
        const Array filter = extremes({3, 3, channels, 8}, I8, -128, high - low - 128);
        const Window window{.padding = {1, 1}};
        return Tensors{convolve(subtractZeroPoint(x[0], number(b, U8, 255)),
                                cast(constant(b, filter), I32), {window, window})};
      };
      expectExact(inputs, body, {.adjustTarget = ignoreCosts});
      Target target = avx2();
      ignoreCosts(target);
      Dim found;
      optimized(inputs, body, target).functions[0].walk([&](ir::NestOp nest) {
        if (nest.getStoresOnce()) found = product(nest.getDomain().drop_back());
      });
      EXPECT_EQ(found, tiles);
    }
}

TEST(LowPrecision, WinogradIsExactForGroups) {
  const Arrays inputs = {extremes({1, 9, 7, 48}, U8, 0, 255)};
  const Window window{.padding = {1, 1}};
  const FunctionBody body = RESULTS(convolve(
      subtractZeroPoint(x[0], number(b, U8, 200)),
      cast(constant(b, extremes({3, 3, 16, 24}, I8, -128, 127)), I32), {window, window}, 3));
  expectExact(inputs, body, {.adjustTarget = ignoreCosts});
  Target target = avx2();
  ignoreCosts(target);
  bool hasTiles = false;
  optimized(inputs, body, target).functions[0].walk([&](ir::NestOp nest) {
    hasTiles |= nest.getStoresOnce();
  });
  EXPECT_TRUE(hasTiles);
}

TEST(LowPrecision, AZeroPointMayBeKnownOnlyInTheCall) {
  const Arrays inputs = {extremes({13, 24}, U8, 0, 255), {{}, {201}, U8}};
  const FunctionBody body = RESULTS(matmul(
      subtractZeroPoint(x[0], x[1]), cast(constant(b, extremes({24, 70}, I8, -128, 127)), I32)));
  expectExact(inputs, body);
  EXPECT_EQ(productOf(inputs, body, vnni()), Dot4I8);
}

TEST(LowPrecision, ADifferenceOfBytesMayBeNegative) {
  expectExact({extremes({5, 24}, U8, 0, 255), extremes({5, 24}, U8, 255, 0)},
              RESULTS(matmul(cast(x[0], I32) - cast(x[1], I32),
                             cast(constant(b, scrambled({24, 16}, I8)), I32))));
  // This one is not a code less its zero point.
  auto halves = [](Scalar a, Scalar b) { return (cast(a, I32) >> 1) - (cast(b, I32) >> 1); };
  expectExact(
      {extremes({5, 24}, U8, 0, 255), extremes({5, 24}, U8, 255, 0)},
      RESULTS(matmul(map(x[0], x[1], halves), cast(constant(b, scrambled({24, 16}, I8)), I32))));
}

TEST(LowPrecision, ASumThatCouldOverflowStaysInFloats) {
  constexpr int64_t kDepth = 70'000;
  const Arrays inputs = {extremes({1, kDepth}, U8, 255, 255)};
  const FunctionBody body = RESULTS(
      matmul(cast(x[0], F32), cast(constant(b, extremes({kDepth, 8}, I8, -128, -128)), F32)));
  EXPECT_EQ(productOf(inputs, body, vnni()), MulAdd);
}

constexpr int64_t kDepth = 384, kFeatures = 250, kBlock = 32;

Tensor inBlocks(Builder& b, ElementType type, double low, double high) {
  const Tensor codes = constant(b, extremes({kDepth, kFeatures}, type, low, high));
  auto shared = [&](const Array& array) {
    return spreadOver(codes, constant(b, array), 0, kBlock);
  };
  return dequantize(codes, shared(scrambled({kDepth / kBlock, kFeatures})),
                    shared(extremes({kDepth / kBlock, kFeatures}, type, low + 1, high - 1)), F32);
}

TEST(LowPrecision, NarrowWeightsStayNarrow) {
  for (const int64_t rows : {1, 9}) {
    auto bitsOfEach = [&](const std::function<Tensor(Builder&)>& weights) {
      const size_t size =
          expectExact({scrambled({rows, kDepth})}, RESULTS(matmul(x[0], weights(b))));
      return 8.0 * static_cast<double>(size) / (kDepth * kFeatures);
    };
    // Scales, zero points and code add up to four bits to these few weights.
    EXPECT_LT(bitsOfEach([](Builder& b) { return inBlocks(b, U2, 0, 3); }), 2 + 4);
    EXPECT_LT(bitsOfEach([](Builder& b) { return inBlocks(b, I4, -8, 7); }), 4 + 4);
    EXPECT_LT(bitsOfEach([](Builder& b) { return inBlocks(b, U8, 0, 255); }), 8 + 4);
    for (const ElementType type : {F16, BF16})
      EXPECT_LT(bitsOfEach([&](Builder& b) {
                  return cast(constant(b, scrambled({kDepth, kFeatures}, type)), F32);
                }),
                16 + 4);
  }
}

TEST(LowPrecision, RowsOfBytesMeetWeightsOfFourBitsAsIntegers) {
  const Arrays inputs = {extremes({7, kDepth}, I8, -128, 127),
                         extremes({7, kDepth / kBlock}, F32, 1, 0.5)};
  const FunctionBody body = RESULTS(
      matmul(dequantize(x[0], spreadOver(x[0], x[1], 1, kBlock), {}, F32), inBlocks(b, U4, 0, 15)));
  expectExact(inputs, body);
  EXPECT_EQ(productOf(inputs, body, avx2()), Dot4I8);
}

TEST(LowPrecision, FastSumsOverBlocksOfBytesDoNotSaturate) {
  // Each block of these rows is rounded to itself.
  for (const double low : {-127, 127})
    for (const auto [least, most] : {std::pair(0, 31), std::pair(0, 63), std::pair(0, 64),
                                     std::pair(0, 65), std::pair(0, 255), std::pair(-128, 127)}) {
      const Arrays inputs = {extremes({7, kDepth}, F32, low, 127)};
      const FunctionBody body = [&](Builder& b, ArrayRef<Tensor> x) {
        Array array = extremes({kDepth, 20}, least < 0 ? I8 : U8, least, most);
        for (size_t i = 0; i < array.values.size(); i += 2) array.values[i] = most;
        const Tensor codes = constant(b, array);
        const Tensor scales = constant(b, extremes({kDepth / kBlock, 20}, F32, -1, 1));
        return Tensors{
            matmul(x[0], dequantize(codes, spreadOver(codes, scales, 0, kBlock), {}, F32))};
      };
      expectExact(inputs, body, {.precision = Precision::Fast});
      EXPECT_EQ(productOf(inputs, body, avx2(), Precision::Fast),
                most - least <= 64 ? Dot4I8 : Dot2I16);
      EXPECT_EQ(productOf(inputs, body, vnni(), Precision::Fast), Dot4I8);
      EXPECT_EQ(productOf(inputs, body, vnni()), MulAdd);
    }
}

TEST(LowPrecision, Bf16RoundsBothOperandsAndOnlyWhenAsked) {
  // 257 lies halfway between two bf16, and rounds to the even 256.
  const Arrays inputs = {extremes({5, 6}, F32, 257, 257)};
  const FunctionBody body = RESULTS(matmul(x[0], constant(b, extremes({6, 40}, F32, 257, 257))));
  expectExact(inputs, body);
  const auto module = runtime::Module::load(
      runtime::join(compileProgram(buildProgram(inputs, body),
                                   withVectorsOf(64, {.precision = Precision::Bf16}))),
      "module");
  EXPECT_THAT(Array::from(runtime::Instance(module).call(0, {{inputs[0].toHost()}})[0]).values,
              testing::Each(6 * 256 * 256));

  const Window window{.padding = {1, 1}};
  expectExact({scrambled({1, 6, 7, 18})},
              RESULTS(convolve(x[0], constant(b, scrambled({3, 3, 18, 20})), {window, window})),
              {.precision = Precision::Bf16});
}

}  // namespace
}  // namespace ingot

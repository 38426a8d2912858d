// The layers that networks are made of: their results, how few kernels they take, and that their
// accesses are proved. The weights are constants here, so they are packed.
#include "compiler/builder/contractions.h"
#include "compiler/builder/elementwise.h"
#include "compiler/builder/norms.h"
#include "compiler/builder/reductions.h"
#include "compiler/builder/resample.h"
#include "compiler/lowering.h"
#include "runtime/instance.h"
#include "runtime/system.h"
#include "tests/compiler/small_programs.h"
#include "tests/compiler/steering.h"

namespace ingot {
namespace {

Tensor weights(Builder& b, std::vector<int64_t> shape) {
  return b.constant(scrambled(std::move(shape)).toHost());
}
Tensor relu(Tensor x) {
  return map(x, [](Scalar e) { return maximum(e, 0); });
}

Tensor convolution(Builder& b, Tensor x, int64_t features, int64_t stride = 1, int64_t padding = 1,
                   int64_t groups = 1) {
  const Window window{.stride = stride, .padding = {padding, padding}};
  return convolve(x, weights(b, {3, 3, x.dim(-1).value() / groups, features}), {window, window},
                  groups) +
         weights(b, {features});
}

/// Compares the tiles of each width with the reference, and returns the number of dispatches
/// that run.
size_t dispatchesOf(const Arrays& inputs, const FunctionBody& body, bool dynamic = false,
                    const CompileOptions& options = {}) {
  std::vector<HostTensor> data;
  for (const Array& input : inputs) data.push_back(input.toHost());
  const Array expected = Array::from(interpret(buildProgram(inputs, body, dynamic), data)[0]);
  size_t dispatches = 0;
  for (const int64_t bytes : {16, 32, 64}) {
    const auto module =
        runtime::Module::load(runtime::join(compileProgram(buildProgram(inputs, body, dynamic),
                                                           withVectorsOf(bytes, options))),
                              "module");
    HostTensor result;
    runtime::Profile profile;
    runtime::Instance(module, {.threads = 2}).call(0, data, {&result, 1}, &profile);
    EXPECT_EQ(Array::from(result), expected) << bytes;
    const format::VariantT& variant = *module->metadata().variants[0];
    for (const auto& kernel : variant.kernels)
      if (!dynamic) EXPECT_EQ(kernel->proved, kernel->accesses) << kernel->name;
    dispatches = std::max<size_t>(
        dispatches, llvm::count_if(profile, [](auto& each) { return !each.runs.empty(); }));
  }
  return dispatches;
}

/// That of the last kernel, as the profile shows it.
std::string scheduleOf(const Arrays& inputs, const FunctionBody& body,
                       const std::string& cpu = "znver3") {
  const auto module = runtime::Module::load(
      runtime::join(compileProgram(buildProgram(inputs, body), forProcessor(cpu))), "module");
  return module->metadata().variants[0]->kernels.back()->schedule;
}

TEST(Networks, AConvolutionTakesInItsEpilogue) {
  EXPECT_EQ(dispatchesOf({scrambled({1, 13, 13, 16}), scrambled({1, 7, 7, 72})},
                         RESULTS(relu(convolution(b, x[0], 72, 2) + x[1]))),
            1);
  EXPECT_EQ(
      dispatchesOf({scrambled({2, 9, 23, 40})}, RESULTS(relu(convolution(b, x[0], 40, 1, 1, 40)))),
      1);
  EXPECT_EQ(
      dispatchesOf({scrambled({1, 30, 31, 24})}, RESULTS(relu(convolution(b, x[0], 24, 2, 1, 24)))),
      1);
}

/// Its weights are not round numbers, so that Winograd's method suits it.
Tensor trainedConvolution(Builder& b, Tensor x, int64_t features, int64_t dilation = 1) {
  Array filter = counting({3, 3, x.dim(-1).value(), features});
  for (double& value : filter.values) value = std::sin(value * value);
  const Window window{.dilation = dilation, .padding = {dilation, dilation}};
  return convolve(x, b.constant(filter.toHost()), {window, window}) + weights(b, {features});
}

TEST(Networks, WinogradTakesThreeKernelsWithTheEpilogueInTheLast) {
  const CompileOptions fast = {.precision = Precision::Fast};
  for (const int64_t side : {10, 13, 16})
    EXPECT_EQ(dispatchesOf({scrambled({1, side, side + 1, 64}), scrambled({1, side, side + 1, 72})},
                           RESULTS(relu(convolution(b, x[0], 72) + x[1])), false, fast),
              3);
  EXPECT_EQ(dispatchesOf({scrambled({2, 17, 15, 60})}, RESULTS(convolution(b, x[0], 64, 1, 0)),
                         false, fast),
            3);
}

TEST(Networks, WinogradsGuardTakesOneKernelMore) {
  EXPECT_EQ(dispatchesOf({scrambled({1, 13, 14, 128}), scrambled({1, 13, 14, 136})},
                         RESULTS(relu(trainedConvolution(b, x[0], 136) + x[1]))),
            4);
}

TEST(Networks, WinogradTakesALargeImageInOneKernel) {
  EXPECT_EQ(dispatchesOf({scrambled({1, 56, 72, 48}), scrambled({1, 56, 72, 40})},
                         RESULTS(relu(trainedConvolution(b, x[0], 40) + x[1]))),
            1);
}

TEST(Networks, WinogradTakesGroups) {
  EXPECT_EQ(
      dispatchesOf({scrambled({2, 13, 14, 192})}, RESULTS(relu(convolution(b, x[0], 216, 1, 1, 3))),
                   false, {.precision = Precision::Fast}),
      3);
}

TEST(Networks, AResizeStoresItsRowsBeforeItGathersAlongThem) {
  auto dispatchesFor = [](int64_t width) {
    return dispatchesOf(
        {scrambled({2, 20, 100})},
        RESULTS(resize(x[0], {{1, 12}, {2, width}}, {.interpolation = Interpolation::Linear})));
  };
  // Not where most of each row would be computed in vain.
  EXPECT_EQ(dispatchesFor(60), dispatchesFor(10) + 1);
}

TEST(Networks, AProfileCountsTheWorkOfARowOnceInEachStage) {
  const Arrays inputs = {scrambled({64, 2000})};
  const auto module = runtime::Module::load(
      runtime::join(compileProgram(buildProgram(inputs, RESULTS(softmax(x[0], 1))), {})), "module");
  HostTensor result;
  runtime::Profile profile;
  runtime::Instance(module).call(0, {{inputs[0].toHost()}}, {&result, 1}, &profile);
  ASSERT_THAT(profile, testing::SizeIs(1));
  // A maximum, a difference, its size and sign, the exponential, a sum and a product.
  EXPECT_NEAR(profile[0].operations / (64 * 2000), 7, 0.01);
}

TEST(Networks, WinogradTakesDilations) {
  for (const int64_t dilation : {2, 3})
    EXPECT_EQ(dispatchesOf({scrambled({1, 17, 24, 128})},
                           RESULTS(relu(trainedConvolution(b, x[0], 128, dilation)))),
              4);
}

TEST(Networks, WinogradTakesACopyOfAnInputThatLiesBadly) {
  auto unpadded = [](Builder& b, Tensor x) {
    Array filter = counting({3, 3, 128, 128});
    for (double& value : filter.values) value = std::sin(value * value);
    return convolve(x, b.constant(filter.toHost()), {Window(), Window()});
  };
  EXPECT_EQ(
      dispatchesOf({scrambled({1, 14, 14, 128})},
                   RESULTS(unpadded(b, pad(x[0], {{0, 0}, {1, 1}, {1, 1}, {0, 0}}, Border::Edge)))),
      1 + 4);
  EXPECT_EQ(
      dispatchesOf({scrambled({1, 128, 16, 16})}, RESULTS(unpadded(b, moveAxis(x[0], 1, -1)))),
      1 + 4);
}

TEST(Networks, TapsThatReadOnlyPaddingAreDroppedUnlessAWeightIsInfinite) {
  const Arrays inputs = {scrambled({1, 2, 9, 64})};
  auto moduleSize = [&](double corner) {
    Array filter = scrambled({7, 3, 64, 64});
    filter.values[0] = corner;
    const FunctionBody body =
        RESULTS(convolve(x[0], b.constant(filter.toHost()),
                         {{.padding = {3, 3}}, {.dilation = 9, .padding = {9, 9}}}));
    dispatchesOf(inputs, body);
    return runtime::join(compileProgram(buildProgram(inputs, body), {})).size();
  };
  constexpr size_t kTapBytes = sizeof(float) * 64 * 64;
  EXPECT_LT(moduleSize(1), 7 * kTapBytes);
  EXPECT_GT(moduleSize(INFINITY), 21 * kTapBytes);
}

TEST(Networks, AReductionOverMergedAxesReadsChannelsLastInOrder) {
  const Arrays inputs = {scrambled({2, 35, 256})};
  const FunctionBody body =
      RESULTS(reduce(reshape(swapAxes(x[0], 1, 2), {2, 2, 128 * 35}), Reduction::Sum, {2}));
  EXPECT_EQ(dispatchesOf(inputs, body), 1);
  EXPECT_THAT(scheduleOf(inputs, body), testing::HasSubstr("vectorize=3"));
  // Shorter groups are summed by channels first.
  EXPECT_EQ(dispatchesOf({scrambled({2, 35, 128})},
                         RESULTS(reduce(reshape(swapAxes(x[0], 1, 2), {2, 2, 64 * 35}),
                                        Reduction::Sum, {2}))),
            2);
}

TEST(Networks, ADepthwiseConvolutionOfShuffledChannelsHasItsVectorsAlongThem) {
  const Arrays inputs = {scrambled({1, 9, 16, 2, 24})};
  const FunctionBody body =
      RESULTS(convolution(b, reshape(swapAxes(x[0], 3, 4), {1, 9, 16, 48}), 48, 1, 1, 48));
  EXPECT_EQ(dispatchesOf(inputs, body), 2);
  EXPECT_THAT(scheduleOf(inputs, body), testing::HasSubstr("sliding"));
}

TEST(Networks, AFewRowsReadAWideOperandInParts) {
  for (const int64_t rows : {1, 3})
    EXPECT_GE(dispatchesOf({scrambled({rows, 1001}), scrambled({1001, 1100})},
                           RESULTS(matmul(x[0], x[1]))),
              2);
}

TEST(Networks, AReductionGoesDownWideRowsInParts) {
  for (const Reduction kind : {Reduction::Sum, Reduction::Max}) {
    EXPECT_GE(dispatchesOf({scrambled({2, 301, 270})}, RESULTS(reduce(x[0], kind, 1))), 2);
    EXPECT_GE(dispatchesOf({scrambled({15, 13, 300})}, RESULTS(reduce(x[0], kind, {0, 1}))), 2);
    EXPECT_EQ(dispatchesOf({scrambled({1000, 100})}, RESULTS(reduce(x[0], kind, 0))), 1);
  }
}

TEST(Networks, AReductionTakesNarrowRowsAsWideOnes) {
  for (const Reduction kind : {Reduction::Sum, Reduction::Min})
    for (const int64_t width : {2, 3, 4}) {
      EXPECT_EQ(dispatchesOf({scrambled({1003, width})}, RESULTS(reduce(x[0], kind, 0))), 2);
      EXPECT_EQ(dispatchesOf({scrambled({3, 32, 20, width})}, RESULTS(reduce(x[0], kind, {1, 2}))),
                2);
      run({scrambled({2, 301, width})}, RESULTS(reduce(x[0] * x[0], kind, 1)));
    }
}

TEST(Networks, AWideDepthwiseWindowSlidesOverOneVector) {
  const FunctionBody body = [](Builder& b, ArrayRef<Tensor> x) {
    const Window window{.padding = {3, 3}};
    return Tensors{convolve(x[0], weights(b, {7, 7, 1, 40}), {window, window}, 40)};
  };
  EXPECT_EQ(dispatchesOf({scrambled({1, 9, 42, 40})}, body), 1);
  EXPECT_THAT(scheduleOf({scrambled({1, 9, 42, 40})}, body, "znver5"),
              testing::HasSubstr("tile=14,1,16"));
}

TEST(Networks, AVeryWideDepthwiseWindowIsWrittenOut) {
  const FunctionBody body = [](Builder& b, ArrayRef<Tensor> x) {
    const Window rows{.padding = {1, 1}}, columns{.padding = {10, 10}};
    return Tensors{convolve(x[0], weights(b, {3, 21, 1, 32}), {rows, columns}, 32)};
  };
  EXPECT_EQ(dispatchesOf({scrambled({1, 4, 45, 32})}, body), 1);
  EXPECT_THAT(scheduleOf({scrambled({1, 4, 45, 32})}, body, "znver5"),
              testing::HasSubstr("unroll="));
}

TEST(Networks, ADilatedConvolutionPutsItsChannelsLast) {
  const FunctionBody body = [](Builder& b, ArrayRef<Tensor> x) {
    const Window window{.dilation = 2, .padding = {1, 1}};
    return Tensors{convolve(moveAxis(x[0], 1, 3), weights(b, {2, 2, 32, 16}), {window, window})};
  };
  EXPECT_EQ(dispatchesOf({scrambled({1, 32, 9, 10})}, body), 2);
}

TEST(Networks, OperandsThatWouldFallIntoOneCacheSetAreCopied) {
  for (const auto& [width, copies] : {std::pair{1000, 0}, {1024, 1}}) {
    const Arrays inputs = {scrambled({40, 70}), scrambled({40, width})};
    EXPECT_EQ(dispatchesOf(inputs, RESULTS(matmul(swapAxes(x[0], 0, 1), x[1]))), 1 + copies);
    EXPECT_EQ(dispatchesOf(inputs, RESULTS(matmul(swapAxes(x[1], 0, 1), x[0]))), 1 + copies);
  }
}

TEST(Networks, ALargeSoftmaxTakesAFewRowsAtATime) {
  const FunctionBody body = RESULTS(softmax(x[0], 1));
  Array scores = scrambled({67, 1001});
  // The weights are 0 or 1, so the result is exact.
  for (size_t i = 0; i < scores.values.size(); ++i)
    scores.values[i] = i % 1001 % 143 == i / 1001 ? 3 : -200;
  EXPECT_EQ(dispatchesOf({scores}, body), 1);
}

TEST(Networks, APlanarImageIsFilteredWithAStride) {
  const FunctionBody body = [](Builder& b, ArrayRef<Tensor> x) {
    return Tensors{moveAxis(convolution(b, moveAxis(x[0], 1, 3), 2, 2), 3, 1)};
  };
  EXPECT_LE(dispatchesOf({scrambled({2, 3, 9, 101})}, body), 3);
}

TEST(Networks, RoundWeightsAreSummedDirectly) {
  // In the two blocks of a long sum.
  EXPECT_EQ(dispatchesOf({scrambled({1, 14, 14, 96})}, RESULTS(convolution(b, x[0], 96))), 2);
}

TEST(Networks, WinogradTakesDynamicSizes) {
  const FunctionBody body = [](Builder& b, ArrayRef<Tensor> x) {
    const Tensor input = assumeShape(x[0], {x[0].dim(0), x[0].dim(1), x[0].dim(2), 128});
    return Tensors{relu(trainedConvolution(b, input, 128))};
  };
  EXPECT_EQ(dispatchesOf({scrambled({2, 9, 6, 128})}, body, true), 1);
  EXPECT_EQ(dispatchesOf({scrambled({2, 9, 6, 128})}, body, true, {.precision = Precision::Fast}),
            3);
}

TEST(Networks, WinogradWritesAllOfItsTensors) {
  const FunctionBody body = RESULTS(convolution(b, x[0], 2));
  const Arrays inputs = {scrambled({2, 2, 2, 2})};
  const std::vector data = {inputs[0].toHost()};
  const Bytes file = runtime::join(
      compileProgram(buildProgram(inputs, body), {.checked = true, .adjustTarget = ignoreCosts}));
  EXPECT_EQ(Array::from(runtime::Instance(runtime::Module::load(file, "module")).call(0, data)[0]),
            Array::from(interpret(buildProgram(inputs, body), data)[0]));
}

TEST(Networks, ALongSumIsBlockedWithTheEpilogueInTheLast) {
  EXPECT_EQ(
      dispatchesOf({scrambled({7, 2001})}, RESULTS(relu(matmul(x[0], weights(b, {2001, 128}))))),
      3);
  EXPECT_EQ(dispatchesOf({scrambled({1, 5, 5, 130})}, RESULTS(convolution(b, x[0], 64, 2))), 2);
}

TEST(Networks, ALongReductionIsSharedAmongTasks) {
  for (const int64_t length : {1 << 18, 300'007})
    EXPECT_EQ(dispatchesOf({scrambled({2, length})}, RESULTS(reduce(x[0], Reduction::Sum, {1}))),
              2);
}

TEST(Networks, ALayerNormIsOneKernel) {
  EXPECT_EQ(dispatchesOf(
                {scrambled({2, 5, 100})},
                RESULTS(normalize(x[0], -1, 1e-5).value * weights(b, {100}) + weights(b, {100}))),
            1);
}

TEST(Networks, ANormAfterAMatmulSquaresItsOwnInput) {
  const FunctionBody body = [](Builder& b, ArrayRef<Tensor> x) {
    const Tensor y = matmul(x[0], weights(b, {20, 96}));
    const Tensor size = reduce(y * y, Reduction::Sum, -1);
    return Tensors{y / reshape(size, {13, 1})};
  };
  EXPECT_EQ(dispatchesOf({scrambled({13, 20})}, body), 2);
}

TEST(Networks, ReshapesAndTransposesAfterAMatmulCostNothing) {
  const FunctionBody body = [](Builder& b, ArrayRef<Tensor> x) {
    const Tensor heads = swapAxes(reshape(matmul(x[0], weights(b, {20, 96})), {13, 3, 32}), 0, 1);
    return Tensors{matmul(relu(heads + weights(b, {3, 1, 32})), weights(b, {32, 17}))};
  };
  EXPECT_EQ(dispatchesOf({scrambled({13, 20})}, body), 2);
}

TEST(Networks, LongAttentionIsOneKernelAfterKeysAndValuesArePacked) {
  const FunctionBody body = RESULTS(attention(x[0], x[1], x[2], {.causalOffset = 0}));
  const Arrays inputs = {scrambled({4, 509, 4}), scrambled({4, 521, 4}), scrambled({4, 521, 16})};
  EXPECT_EQ(dispatchesOf(inputs, body), 3);
}

TEST(Networks, ALargeMatmulIsBlockedAndPrefetched) {
  for (const bool dynamic : {false, true})
    EXPECT_EQ(dispatchesOf({scrambled({155, 700})}, RESULTS(matmul(x[0], weights(b, {700, 150}))),
                           dynamic),
              1);
}

TEST(Networks, OnlyLargeResultsAreFetchedEarly) {
  const FunctionBody body = RESULTS(relu(matmul(x[0], weights(b, {8, 150})) + x[1]));
  const Arrays large = {scrambled({401, 8}), scrambled({401, 150})};
  EXPECT_EQ(dispatchesOf(large, body), 1);
  EXPECT_THAT(scheduleOf(large, body), testing::HasSubstr("fetch_early"));
  EXPECT_THAT(scheduleOf({scrambled({13, 8}), scrambled({13, 150})}, body),
              testing::Not(testing::HasSubstr("fetch_early")));
}

TEST(Networks, OnlyALongElementwiseKernelFetchesAhead) {
  const FunctionBody body = RESULTS(relu(x[0]));
  EXPECT_EQ(dispatchesOf({scrambled({(1 << 21) + 3})}, body), 1);
  EXPECT_THAT(scheduleOf({scrambled({1 << 21})}, body), testing::HasSubstr("fetch_early"));
  EXPECT_THAT(scheduleOf({scrambled({1000})}, body),
              testing::Not(testing::HasSubstr("fetch_early")));
  EXPECT_THAT(scheduleOf({scrambled({1 << 21})}, body, "znver5"),
              testing::Not(testing::HasSubstr("fetch_early")));
}

TEST(Networks, OnlyOneReductionOfALargeTensorFetchesAhead) {
  const FunctionBody body = RESULTS(logSoftmax(x[0], 1));
  run({scrambled({300, 1001})}, body);
  EXPECT_THAT(scheduleOf({scrambled({300, 1001})}, body),
              testing::ContainsRegex("fetch_in_loop=[0-9]+,[0-9]+($| )"));
  EXPECT_THAT(scheduleOf({scrambled({30, 1001})}, body),
              testing::Not(testing::HasSubstr("fetch_in_loop")));
  EXPECT_THAT(scheduleOf({scrambled({300, 1001})}, body, "znver5"),
              testing::HasSubstr("fetch_in_loop"));
  EXPECT_THAT(
      scheduleOf({scrambled({300, 1001})}, RESULTS(reduce(x[0], Reduction::Sum, {1})), "znver5"),
      testing::Not(testing::HasSubstr("fetch_in_loop")));
}

TEST(Networks, ADepthwiseConvolutionFetchesTheRowsOfALargeImage) {
  for (const int64_t stride : {1, 2}) {
    const FunctionBody body = RESULTS(convolution(b, x[0], 40, stride, 1, 40));
    EXPECT_EQ(dispatchesOf({scrambled({1, 40, 45, 40})}, body), 1);
    EXPECT_THAT(scheduleOf({scrambled({1, 40, 45, 40})}, body), testing::HasSubstr("fetch_rows"));
    EXPECT_THAT(scheduleOf({scrambled({1, 9, 9, 40})}, body),
                testing::Not(testing::HasSubstr("fetch_rows")));
  }
}

TEST(Networks, TheRowsOfATileAreNeighboursInATransposedOperand) {
  // The result needs no copy only if its rows come in the input's order.
  const FunctionBody body =
      RESULTS(swapAxes(matmul(swapAxes(x[0], 0, 2), weights(b, {40, 32})), 0, 1));
  EXPECT_EQ(dispatchesOf({scrambled({40, 5, 7})}, body), 1);
}

TEST(Networks, ARowMayEndInHalfAVector) {
  for (const int64_t columns : {17, 24, 25, 72})
    EXPECT_EQ(dispatchesOf({scrambled({13, 20}), scrambled({13, columns})},
                           RESULTS(relu(matmul(x[0], weights(b, {20, columns})) + x[1]))),
              1);
}

TEST(Networks, AGemvReadsItsWeightsInSeveralStreams) {
  // Intel's processors get parts of the sum, and others neighbouring panels.
  const std::string intel = runtime::cpuArchitecture() == "x86_64" ? "core2" : "host";
  for (const std::string& cpu : {intel, std::string("generic")})
    EXPECT_EQ(dispatchesOf({scrambled({1, 96})}, RESULTS(relu(matmul(x[0], weights(b, {96, 333})))),
                           false, {.cpu = cpu, .features = "host"}),
              1);
}

TEST(Networks, QuantizedProductsAreExactAtTheEndsOfTheirRange) {
  auto extremes = [](std::vector<int64_t> shape, ElementType type, double low, double high) {
    Array array = scrambled(std::move(shape), type);
    for (double& value : array.values) value = std::fmod(std::abs(value), 2) == 0 ? low : high;
    return array;
  };
  for (const int64_t channels : {2, 18, 19}) {
    const FunctionBody body = [&](Builder& b, ArrayRef<Tensor> x) {
      const Tensor filter =
          b.constant(extremes({3, 3, channels, 21}, ElementType::I8, -128, 127).toHost());
      const Window window{.padding = {1, 1}};
      const Tensor sums = convolve(cast(x[0], ElementType::I32) - 3,
                                   cast(filter, ElementType::I32) + 100, {window, window});
      // The low digits, since results are compared to five.
      return Tensors{map(sums, [](Scalar e) { return e % 997; })};
    };
    EXPECT_LE(dispatchesOf({extremes({1, 5, 7, channels}, ElementType::U8, 0, 255)}, body), 4);
  }
}

TEST(Networks, ATransposeIsDoneInSquaresWithRaggedEdges) {
  for (const bool dynamic : {false, true})
    for (const ElementType type : {ElementType::F32, ElementType::F64, ElementType::I8})
      EXPECT_EQ(
          dispatchesOf({scrambled({2, 37, 50}, type)}, RESULTS(swapAxes(x[0], 1, 2)), dynamic), 1);
  EXPECT_THAT(scheduleOf({scrambled({2, 37, 50})}, RESULTS(swapAxes(x[0], 1, 2))),
              testing::HasSubstr("transpose"));
}

TEST(Networks, EveryOtherElementIsReadWithoutPassingTheLast) {
  EXPECT_EQ(dispatchesOf({counting({3, 63})}, RESULTS(slice(x[0], 1, 0, 32, 2) * 2)), 1);
}

TEST(Networks, ALongSumDoesNotDrift) {
  constexpr int64_t kCount = 1 << 22;
  const Arrays inputs = {{{kCount}, std::vector<double>(kCount, 0.1)}};
  EXPECT_EQ(dispatchesOf(inputs, RESULTS(reduce(x[0], Reduction::Sum, 0))), 2);
}

TEST(Networks, LongSumsSideBySideDoNotDrift) {
  constexpr int64_t kRows = 20011, kColumns = 24;
  const Array tall = {{kRows, kColumns}, std::vector<double>(kRows * kColumns, 0.1)};
  const Array ones = {{3, kRows}, std::vector<double>(3 * kRows, 1)};
  for (const bool dynamic : {false, true}) {
    EXPECT_EQ(dispatchesOf({tall}, RESULTS(reduce(x[0], Reduction::Sum, 0)), dynamic),
              dynamic ? 1 : 2);
    EXPECT_EQ(dispatchesOf({ones, tall}, RESULTS(matmul(x[0], x[1])), dynamic), 1);
  }
}

}  // namespace
}  // namespace ingot

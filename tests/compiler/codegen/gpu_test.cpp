// Each GPU schedule and limit on each device, against the reference.
#include "compiler/builder/contractions.h"
#include "compiler/builder/elementwise.h"
#include "compiler/builder/indexing.h"
#include "compiler/builder/norms.h"
#include "compiler/builder/pages.h"
#include "compiler/builder/quantize.h"
#include "compiler/builder/reductions.h"
#include "compiler/builder/sequences.h"
#include "compiler/codegen/gpu/schedule.h"
#include "tests/compiler/codegen/gpu_fixture.h"

namespace ingot {
namespace {

using enum ElementType;
using testing::AllOf;
using testing::Contains;
using testing::HasSubstr;
using testing::ThrowsMessage;

class Gpu : public OnGpu {};
/// For what lavapipe is slow to compile. `make test-gpu-models` gives it real networks.
class LargeKernels : public Gpu {};

TEST_P(Gpu, TilesMatmulsAndConvolutionsWithTheirEpilogues) {
  const Window strided{.stride = 2, .padding = {1, 1}};
  const auto schedules =
      schedulesOf({{scrambled({37, 50}), scrambled({1, 13, 11, 24}), scrambled({3, 20, 32}, I8),
                    scrambled({3, 32, 12}, I8)}},
                  RESULTS(map(matmul(x[0], weights(b, {50, 67})) + weights(b, {67}), tanh),
                          cast(convolve(x[1], weights(b, {3, 3, 24, 72}), {strided, strided}), F16),
                          matmul(x[2], x[3], I32)));
  EXPECT_EQ(llvm::count_if(schedules, [](auto& text) { return text.find("tile") != text.npos; }),
            3);
  EXPECT_THAT(schedules, testing::Each(HasSubstr("proved")));
}

TEST_P(LargeKernels, GivesLargeMatmulsLargeTiles) {
  EXPECT_THAT(
      schedulesOf({{scrambled({2500, 9}), scrambled({9, 1020})}}, RESULTS(matmul(x[0], x[1]))),
      Contains(HasSubstr("per_thread=8,8")));
}

TEST_P(Gpu, VersionsMayShareASchedule) {
  options.reschedule = [](const ScheduleChoice&) { return gpu::Schedule().str(); };
  auto rows = [](int64_t count) { return Arrays{scrambled({count, 64})}; };
  EXPECT_GT(schedulesOf({rows(1), rows(70)}, RESULTS(matmul(x[0], weights(b, {64, 40})))).size(),
            1);
}

TEST_P(Gpu, TilesTakeDynamicAndEmptySizes) {
  auto sized = [](int64_t m, int64_t k, int64_t n) {
    return Arrays{scrambled({m, k}), scrambled({k, n})};
  };
  EXPECT_THAT(schedulesOf({sized(70, 33, 65), sized(1, 1, 1), sized(5, 0, 3), sized(0, 4, 2)},
                          RESULTS(matmul(x[0], x[1]))),
              Contains(HasSubstr("tile")));
}

TEST_P(Gpu, TermsBeyondTheLastMakeNoNaNOfAnInfinity) {
  Array ones{{16, 9}, std::vector<double>(16 * 9, 1)};
  ones.values[0] = INFINITY;
  schedulesOf({{ones}}, RESULTS(matmul(x[0], transpose(x[0], {1, 0}))));
}

Tensor scoresOf(ArrayRef<Tensor> x) { return matmul(x[0], swapAxes(x[1], -1, -2)) * 0.03; }

TEST_P(LargeKernels, RunsFlashAttention) {
  // The first row has no key to see, and the second only the last, in a block of its own.
  Array mask = scrambled({37, 130}, Bool);
  std::fill_n(mask.values.begin(), 2 * 130 - 1, 0);
  mask.values[2 * 130 - 1] = 1;
  const auto schedules = schedulesOf(
      {{scrambled({2, 37, 20}), scrambled({2, 130, 20}), scrambled({2, 130, 70}), mask}},
      RESULTS(attention(x[0] * 0.1, x[1], x[2], {.mask = x[3]}),
              matmul(softmax(where(x[3], scoresOf(x), -INFINITY), -1), x[1])));
  EXPECT_THAT(schedules, AllOf(Contains(HasSubstr(",128,")), Contains(HasSubstr(",32,")),
                               testing::Not(Contains(HasSubstr("row_wise")))));
}

TEST_P(Gpu, AttendsToAnyNumberOfKeys) {
  auto sized = [](int64_t rows, int64_t keys, int64_t depth) {
    return Arrays{scrambled({rows, depth}), scrambled({keys, depth}), scrambled({keys, 9})};
  };
  // A few queries take the plain form, and more take flash attention.
  EXPECT_THAT(schedulesOf({sized(40, 150, 17), sized(1, 1, 1), sized(3, 0, 2), sized(9, 0, 2),
                           sized(2, 5, 0), sized(8, 5, 0)},
                          RESULTS(matmul(softmax(scoresOf(x), -1), x[2]))),
              Contains(HasSubstr("per_thread=4,4")));
}

TEST_P(Gpu, AttendsToOneBlockOfLongKeys) {
  schedulesOf({{scrambled({16, 64}), scrambled({20, 64}), scrambled({20, 32})}},
              RESULTS(matmul(softmax(scoresOf(x), -1), x[2])));
}

TEST_P(Gpu, AttendsToPages) {
  auto sized = [](int64_t queries) {
    return Arrays{scrambled({2, 4, queries, 8}), fixed(scrambled({5, 2, 8, 16}, F16)),
                  fixed(scrambled({5, 2, 16, 8}, F16)),
                  fixed(integers({2, 3}, {4, 0, 2, 1, 3, -7})), fixed(integers({2}, {41, 21}))};
  };
  schedulesOf({sized(1), sized(20)},
              RESULTS(pagedAttention(assumeShape(x[0], {2, 4, x[0].dim(2), 8}), x[1], x[2],
                                     {x[3], x[4]}, {.scale = 0.01, .window = 25})));
}

/// The softmax of `bias`, as that of scores whose keys are all zero.
Tensor weightsOf(Tensor bias, Tensor zeros) {
  return softmax(matmul(slice(zeros, 0, 0, bias.dim(0)), swapAxes(zeros, 0, 1)) + bias, 1);
}

TEST_P(Gpu, AttentionMakesNaNsWhereItsOpsDo) {
  Array scores = scrambled({8, 40}), values = scrambled({40, 8});
  std::fill_n(scores.values.begin(), 40, -INFINITY);
  scores.values[40 + 35] = NAN;
  scores.values[80 + 2] = INFINITY;
  values.values[7] = NAN;
  auto zeroed = [](Tensor x) { return where(map(x, isNaN), 0, x); };
  EXPECT_THAT(schedulesOf({{scores, values, {{40, 8}, std::vector<double>(320, 0)}}},
                          RESULTS(matmul(weightsOf(x[0], x[2]), x[1]),
                                  matmul(zeroed(weightsOf(x[0], x[2])), x[1]))),
              testing::Not(Contains(HasSubstr("row_wise"))));
}

TEST_P(Gpu, AttentionAveragesValuesWhoseSumWouldOverflow) {
  const Array values{{70, 8}, std::vector<double>(size_t{70} * 8, 2e38)};
  EXPECT_THAT(schedulesOf({{scrambled({8, 70}), values, {{70, 8}, std::vector<double>(560, 0)}}},
                          RESULTS(matmul(weightsOf(x[0], x[2]), x[1]))),
              testing::Not(Contains(HasSubstr("row_wise"))));
}

TEST_P(Gpu, TermsThatCancelDoNotRoundWhatIsAddedAfterwards) {
  const Arrays inputs = {{{1, 2}, {30000, 30000}}, {{2, 1}, {1, -1}}, {{1, 1}, {0.249}}};
  EXPECT_EQ(schedulesOf({inputs}, RESULTS(matmul(x[0], x[1]) + x[2])).size(), 1);
}

TEST_P(Gpu, AnInfiniteFactorIsNotTakenOutOfASum) {
  const Arrays inputs = {{{1, 3}, {1, -2, 3}}, {{32, 1}, std::vector<double>(32, INFINITY)}};
  const FunctionBody body = RESULTS(einsum(x[0], {0, 1}, x[1], {2, 0}, {0, 2}));
  EXPECT_THAT(Array::from(load(buildProgram(inputs, body)).call(0, toHost(inputs))[0]).values,
              testing::Each(testing::IsNan()));
}

TEST_P(Gpu, PaddingTimesAnInfiniteWeightIsNaN) {
  const Arrays inputs = {{{1, 1, 1}, {2}}, {{3, 1, 1}, {INFINITY, 1, 1}}};
  const FunctionBody body = RESULTS(convolve(x[0], x[1], Window{.padding = {1, 1}}));
  EXPECT_THAT(Array::from(load(buildProgram(inputs, body)).call(0, toHost(inputs))[0]).values,
              testing::ElementsAre(testing::IsNan()));
}

TEST_P(Gpu, ThreadsShareReductionsAndRows) {
  EXPECT_THAT(
      schedulesOf({{scrambled({7, 384}), scrambled({5003}, I64), scrambled({70, 1028}),
                    scrambled({300, 33}, Bool)}},
                  RESULTS(softmax(x[0], 1), normalize(x[0], {1}, 1e-5).value,
                          reduce(x[1], Reduction::Min, {0}), reduce(x[2], Reduction::Sum, {0}),
                          reduce(x[3], Reduction::Max, {0}))),
      AllOf(Contains(HasSubstr("row_wise")), Contains(HasSubstr("reducers=256")),
            Contains(AllOf(HasSubstr("lanes=4"), HasSubstr("interleaved")))));
}

TEST_P(Gpu, AWholeWorkgroupSharesTwoReductionsOfOneRow) {
  EXPECT_THAT(schedulesOf({{scrambled({2, 8192})}}, RESULTS(softmax(x[0], 1))),
              Contains(HasSubstr("reducers=256")));
}

TEST_P(Gpu, SharedReductionsTakeDynamicAndEmptySizes) {
  schedulesOf(
      {{scrambled({9, 131})}, {scrambled({1, 1})}, {scrambled({3, 0})}, {scrambled({0, 3})}},
      RESULTS(softmax(x[0], 1), reduce(x[0], Reduction::Sum, {0, 1}),
              reduce(x[0], Reduction::Sum, {0})));
}

int64_t mostWorkgroups(const runtime::Instance& instance) {
  const format::FunctionT& function = *instance.variant().functions[0];
  int64_t most = 0;
  for (const auto& dispatch : function.dispatches)
    most = std::max(most, function.registers[dispatch->tasks]);
  return most;
}

TEST_P(Gpu, LongSumsAreSplitAmongWorkgroups) {
  for (const auto& [inputs, body] : std::vector<std::pair<Arrays, FunctionBody>>{
           {{scrambled({100'003})}, RESULTS(reduce(x[0], Reduction::Sum, {0}))},
           {{scrambled({3000, 8}, I64)}, RESULTS(reduce(x[0], Reduction::Min, {0}))},
           {{scrambled({16, 2500}), scrambled({2500, 16})}, RESULTS(matmul(x[0], x[1]) + 1)}}) {
    schedulesOf({inputs}, body);
    EXPECT_GE(mostWorkgroups(load(buildProgram(inputs, body))), 6);
  }
  auto sized = [](int64_t length) { return Arrays{scrambled({length})}; };
  EXPECT_EQ(
      schedulesOf({sized(20'001), sized(1), sized(0)}, RESULTS(reduce(x[0], Reduction::Max, {0})))
          .size(),
      2);
}

TEST_P(Gpu, ThreadsShareASortAScanAndAScatter) {
  const Arrays inputs = {scrambled({3001}), scrambled({3001}, I64)};
  auto scatter = [](Builder& b, ArrayRef<Tensor> x) {
    return putAlongAxis(b.full({40}, F32, 1), map(x[1], abs), x[0], 0, OutOfRange::WrapOrFail,
                        [](Scalar old, Scalar update) { return update - old; });
  };
  for (const FunctionBody& body : std::vector<FunctionBody>{
           RESULTS(topK(x[0], 50, 0, true).second), RESULTS(topK(x[0], 3001, 0, false).second),
           RESULTS(cumulative(x[0], Reduction::Sum, 0, false, true)), RESULTS(scatter(b, x))})
    EXPECT_THAT(schedulesOf({inputs}, body), testing::SizeIs(testing::Gt(2)));
  auto sized = [](int64_t length) { return Arrays{scrambled({2, length})}; };
  schedulesOf(
      {sized(700), sized(33), sized(1), sized(0)},
      RESULTS(topK(x[0], x[0].dim(1), 1, true).second, cumulative(x[0], Reduction::Max, 1)));
}

TEST_P(Gpu, AttentionSkipsTheBlocksThatAreMasked) {
  // A masked value that was multiplied would make a NaN.
  Array values = scrambled({300, 8});
  values.values.back() = INFINITY;
  const Arrays inputs = {scrambled({16, 8}), scrambled({300, 8}), values};
  const FunctionBody body = RESULTS(attention(x[0] * 0.1, x[1], x[2], {.causalOffset = 100}));
  EXPECT_THAT(Array::from(load(buildProgram(inputs, body)).call(0, toHost(inputs))[0]).values,
              testing::Each(testing::Not(testing::IsNan())));
  Array window{{40, 300}, std::vector<double>(12'000), Bool};
  for (size_t row = 0; row < 40; ++row) std::fill_n(&window.values[row * 301 + 130], 9, 1);
  schedulesOf({{scrambled({40, 8}), scrambled({300, 8}), window}},
              RESULTS(attention(x[0] * 0.1, x[1], x[1], {.mask = x[2]})));
}

TEST_P(Gpu, WeightsStayAsSmallAsTheyAreStored) {
  constexpr int64_t kSide = 2048;
  auto codes = [](Builder& b, ElementType type, ElementType result) {
    const Tensor stored = weights(b, {kSide, kSide}, type),
                 scales = weights(b, {kSide / 32, kSide}, result);
    return dequantize(stored, spreadOver(stored, scales, 0, 32), {}, result);
  };
  auto expectBits = [&](double bits, ElementType rows, const FunctionBody& body) {
    const auto size =
        static_cast<double>(compile(buildProgram(
                                        {scrambled({3, kSide}, rows)},
                                        [&](Builder& b, ArrayRef<Tensor> x) {
                                          return body(b, assumeShape(x[0], {x[0].dim(0), kSide}));
                                        },
                                        true))
                                .size());
    EXPECT_LT(size, 1.3 * kSide * kSide * bits / 8) << bits << " bits";
  };
  expectBits(16, F16, RESULTS(matmul(x[0], weights(b, {kSide, kSide}, F16))));
  expectBits(16, F32, RESULTS(matmul(x[0], cast(weights(b, {kSide, kSide}, BF16), F32))));
  expectBits(9, F32, RESULTS(matmul(x[0], codes(b, I8, F32))));
  expectBits(4.5, F16, RESULTS(matmul(x[0], codes(b, I4, F16))));
}

TEST_P(Gpu, NarrowElementsLeaveTheirNeighboursAlone) {
  const Arrays inputs = {scrambled({33, 5}, I8), scrambled({64, 32}, F16)};
  const FunctionBody body =
      RESULTS(concat({x[0], x[0] * 3}, 1), cumulative(cast(x[0], I16), Reduction::Sum, 0),
              x[1] + x[1], cast(x[1], I4), cast(x[1], I64), cast(x[0], C64));
  EXPECT_THAT(schedulesOf({inputs}, body), Contains(HasSubstr("lanes=4")));
  // These replace bits that are set.
  schedulesOf({{inputs[0], scrambled({9, 3}, I8)}}, RESULTS(updateSlice(x[0], x[1], {2, 1})));
  options.checked = true;
  schedulesOf({{inputs[0]}}, RESULTS(concat({x[0], x[0] * 3}, 1)));
}

TEST_P(Gpu, AKernelMayHaveMoreTensorsThanTheTargetHasBuffers) {
  constexpr int kMany = 10;
  Arrays inputs;
  for (int i = 0; i < kMany; ++i) inputs.push_back(counting({5}, i, i % 2 == 0 ? F32 : I16));
  schedulesOf({inputs}, [&](Builder& b, ArrayRef<Tensor> x) {
    return b.generateAll({5}, [&](ArrayRef<Dim> at) {
      Scalars sums = {b.literal(F32, 0)};
      for (auto [i, each] : llvm::enumerate(x))
        sums.push_back(sums.back() +
                       cast(each(at), F32) * b.constant(counting({5}, i).toHost())(at));
      return sums;
    });
  });
}

TEST_P(Gpu, IndicesBeyond32BitsAreExact) {
  constexpr int64_t kLarge = 3'000'000'019;
  const FunctionBody body = [](Builder& b, ArrayRef<Tensor> x) {
    return b.generateAll(x[0].shape(), [&](ArrayRef<Dim> at) {
      return Scalars{x[0](mod(at[0] * kLarge, x[0].dim(0))),
                     b.index(floorDiv(at[0] * x[0].dim(0) * kLarge, 7) - kLarge) & 0xFFF,
                     b.index(x[0].dim(0) * -kLarge) >> 20};
    });
  };
  schedulesOf({{counting({100})}}, body);
  schedulesOf({{counting({100})}, {counting({7})}}, body);
}

TEST_P(Gpu, ALoopMayRunUpToAnIndexOfAnyLongAxis) {
  schedulesOf({{counting({5})}, {counting({2})}}, [](Builder& b, ArrayRef<Tensor> x) {
    const Tensor joined = concat({x[0], x[0], x[0]}, 0);
    return Tensors{b.generate(joined.shape(), [&](ArrayRef<Dim> at) {
      return b.loop(at[0] + 1, b.literal(F32, 0), [&](const Dim& i, ArrayRef<Scalar> sum) {
        return Scalars{sum[0] + joined(i)};
      })[0];
    })};
  });
}

TEST_P(Gpu, ABadIndexFailsTheCallAndNoLaterOne) {
  const Arrays good = {counting({4, 3}), fixed(integers({2}, {3, 0}))};
  runtime::Instance instance =
      load(buildProgram(good, RESULTS(take(x[0], x[1], 0, OutOfRange::WrapOrFail)), true));
  for (const Arrays& bad :
       {Arrays{good[0], integers({2}, {0, 0x1p32})}, Arrays{counting({0, 3}), good[1]}})
    EXPECT_THAT([&] { instance.call(0, toHost(bad)); },
                ThrowsMessage<Error>(HasSubstr("out of range")));
  EXPECT_EQ(Array::from(instance.call(0, toHost(good))[0]), (Array{{2, 3}, {9, 10, 11, 0, 1, 2}}));
}

TEST_P(Gpu, ALongLoopRunsToItsEndOrFailsTheCall) {
  try {
    auto alternate = [](ArrayRef<Scalar> before, ArrayRef<Scalar> next) {
      return Scalars{next[0] - before[0]};
    };
    schedulesOf({{scrambled({70'000})}}, RESULTS(scan(x[0], 0, false, alternate)[0]));
  } catch (const Error& error) {
    EXPECT_THAT(error.what(), HasSubstr("cut a loop short"));
  }
}

TEST_P(LargeKernels, RunsASmallConvolutionalNetwork) {
  schedulesOf({{scrambled({2, 17, 17, 3})}}, [](Builder& b, ArrayRef<Tensor> x) {
    const Window same{.padding = {1, 1}}, halving{.size = 3, .stride = 2, .padding = {1, 1}};
    auto layer = [&](Tensor in, int64_t groups) {
      const Tensor filter = weights(b, {3, 3, in.dim(3).value() / groups, 16}) / 8;
      return map(convolve(in, filter, {same, same}, groups) + weights(b, {16}),
                 [](Scalar y) { return maximum(y, 0); });
    };
    const Tensor pooled = pool(layer(x[0], 1), Reduction::Max, {{}, halving, halving, {}});
    const Tensor features = mean(layer(layer(pooled, 16), 1) + pooled, {1, 2});
    return Tensors{matmul(features, weights(b, {16, 10}))};
  });
}

TEST_P(LargeKernels, RunsASmallTransformerOfAnyLength) {
  auto tokens = [](int64_t length) { return Arrays{scrambled({length}, I64)}; };
  schedulesOf({tokens(37), tokens(1)}, [](Builder& b, ArrayRef<Tensor> x) {
    auto dense = [&](Tensor in, int64_t features) {
      return matmul(in, weights(b, {in.dim(1).value(), features}) / 16);
    };
    Tensor h = take(weights(b, {7, 64}), x[0], 0, OutOfRange::WrapOrFail);
    auto heads = [&](Tensor in) { return swapAxes(reshape(in, {h.dim(0), 2, 32}), 0, 1); };
    const Tensor mixed = attention(heads(dense(h, 64)), heads(h), heads(h), {.causalOffset = 0});
    h = normalize(h + reshape(swapAxes(mixed, 0, 1), h.shape()), {1}, 1e-5).value;
    return Tensors{h + dense(map(dense(h, 96), gelu), 64)};
  });
}

INSTANTIATE_TEST_SUITE_P(, LargeKernels, testing::Values("metal", "cuda"), kNameOfTarget);
INSTANTIATE_TEST_SUITE_P(, Gpu, testing::Values("vulkan", "webgpu", "metal", "cuda", "hip"),
                         kNameOfTarget);

}  // namespace
}  // namespace ingot

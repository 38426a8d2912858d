// Work that is left out or done another way for speed, at the edges where that could show.
#include <numeric>
#include <random>

#include "compiler/builder/contractions.h"
#include "compiler/builder/elementwise.h"
#include "compiler/builder/reductions.h"
#include "compiler/builder/sequences.h"
#include "compiler/lowering.h"
#include "runtime/instance.h"
#include "runtime/system.h"
#include "tests/compiler/small_programs.h"
#include "tests/compiler/steering.h"

namespace ingot {
namespace {

using enum ElementType;
using testing::Contains;
using testing::HasSubstr;
using testing::Not;

std::vector<std::string> schedulesOf(const Arrays& inputs, const FunctionBody& body,
                                     bool dynamic = false) {
  run(inputs, body);
  const auto module = runtime::Module::load(
      runtime::join(compileProgram(buildProgram(inputs, body, dynamic), forProcessor("znver3"))),
      "module");
  std::vector<std::string> schedules;
  for (const auto& kernel : module->metadata().variants[0]->kernels)
    schedules.push_back(kernel->schedule);
  return schedules;
}

constexpr int64_t kTokens = 300;

/// Adds `low` to the scores of later keys, and of those over 70 before.
Array windowMask(double low) {
  Array mask{{kTokens, kTokens}, {}};
  for (int64_t query = 0; query < kTokens; ++query)
    for (int64_t key = 0; key < kTokens; ++key)
      mask.values.push_back(key > query || key < query - 70 ? low : 0);
  return mask;
}

Tensors maskedAttention(Builder&, ArrayRef<Tensor> x) {
  return {matmul(softmax(matmul(x[0], swapAxes(x[1], 0, 1)) * 0.01 + x[3], -1), x[2])};
}

Arrays attentionInputs(const Array& mask) {
  return {scrambled({kTokens, 3}), scrambled({kTokens, 3}), scrambled({kTokens, 2}), mask};
}

TEST(HiddenKeys, AreLeftOutOfAnyMask) {
  for (const double low : {-1e4, -3e38, double{-INFINITY}})
    run(attentionInputs(windowMask(low)), maskedAttention);
}

TEST(HiddenKeys, MayLieAtEitherEndOfARowOrAtNeither) {
  Array mask = scrambled({kTokens, kTokens});
  // Each 100 queries hide their first keys, their last, or some in the middle.
  for (int64_t query = 0; query < kTokens; ++query)
    std::fill_n(mask.values.begin() + query * kTokens + query / 100 * 100, 100, -INFINITY);
  run(attentionInputs(mask), maskedAttention);
}

TEST(HiddenKeys, StillCountInARowThatSeesNoKey) {
  Array mask = windowMask(-3e38);
  std::fill_n(mask.values.begin(), kTokens, -3e38);
  Arrays inputs = attentionInputs(mask);
  inputs[2] = counting({kTokens, 2});
  // All of its scores round to one value, so it takes the mean of 0, 2, 4, ...
  EXPECT_NEAR(run(inputs, maskedAttention)[0].values[0], kTokens - 1, 1e-3);
}

TEST(HiddenKeys, StillSpreadTheirNaNs) {
  for (const size_t operand : {1, 2}) {
    Arrays inputs = attentionInputs(windowMask(-INFINITY));
    inputs[operand].values.back() = NAN;
    EXPECT_THAT(run(inputs, maskedAttention)[0].values[1], testing::IsNan());
  }
}

TEST(HiddenKeys, AreNotSoughtAmongNoKeys) {
  const Arrays some = attentionInputs(windowMask(-INFINITY));
  CompileOptions options;
  options.checked = true;
  options.adjustTarget = ignoreCosts;
  const Bytes file =
      runtime::join(compileProgram(buildProgram(some, maskedAttention, true), options));
  const std::vector none = {some[0].toHost(), scrambled({0, 3}).toHost(),
                            scrambled({0, 2}).toHost(), scrambled({kTokens, 0}).toHost()};
  runtime::Instance instance(runtime::Module::load(file, "module"), {"cpu", 1});
  EXPECT_EQ(Array::from(instance.call(0, none)[0]),
            (Array{{kTokens, 2}, std::vector<double>(2 * kTokens)}));
}

TEST(PaddedTaps, AreLeftOutOnlyBesideFiniteWeights) {
  Array filter = scrambled({3, 3, 16, 16});
  const Window wide{.dilation = 6, .padding = {6, 6}};
  const FunctionBody body = RESULTS(convolve(x[0], b.constant(filter.toHost()), {wide, wide}));
  const Arrays inputs = {scrambled({1, 9, 9, 16})};
  EXPECT_THAT(schedulesOf(inputs, body), Contains(HasSubstr("skip_padding")));
  EXPECT_THAT(schedulesOf(inputs, body, true), Contains(HasSubstr("skip_padding")));
  filter.values[0] = INFINITY;
  EXPECT_THAT(schedulesOf(inputs, body), Not(Contains(HasSubstr("skip_padding"))));
  EXPECT_THAT(run(inputs, body)[0].values[0], testing::IsNan());
}

TEST(Dots, AreTiledForFewRowsAndForFewFeatures) {
  for (const int64_t depth : {64, 75, 2500})
    EXPECT_THAT(schedulesOf({scrambled({5, depth}), scrambled({23, depth})},
                            RESULTS(matmul(x[0], swapAxes(x[1], 0, 1)))),
                Contains(HasSubstr("dots=")));
  const Window same{.padding = {1, 1}};
  EXPECT_THAT(schedulesOf({scrambled({1, 7, 6, 36})},
                          RESULTS(convolve(x[0], b.constant(scrambled({3, 3, 36, 3}).toHost()),
                                           {same, same}))),
              Contains(HasSubstr("dots=")));
}

TEST(PlanarImages, AreFilteredWithNoTransposition) {
  const Window same{.padding = {1, 1}};
  for (const int64_t features : {1, 3, 20}) {
    const Array filter = scrambled({3, 3, 2, features});
    const FunctionBody body = RESULTS(moveAxis(
        convolve(moveAxis(x[0], 1, -1), b.constant(filter.toHost()), {same, same}), -1, 1));
    // The padded copy, and the sums.
    EXPECT_THAT(schedulesOf({scrambled({1, 2, 5, 61})}, body), testing::SizeIs(2)) << features;
  }
}

TEST(ReductionLoops, AreOneOnlyForAxesThatAreNeighbours) {
  const Arrays image = {scrambled({3, 14, 15})};
  const FunctionBody whole = RESULTS(reduce(x[0], Reduction::Sum, {1, 2})),
                     cropped = RESULTS(reduce(slice(x[0], 2, 0, 14), Reduction::Sum, {1, 2}));
  // Axis 0 is the result's, and the others are loops.
  EXPECT_THAT(schedulesOf(image, whole), Contains(HasSubstr("vectorize=1,")));
  EXPECT_THAT(schedulesOf(image, cropped), Contains(HasSubstr("vectorize=2,")));
}

TEST(TransposedConvolution, ByPhasesAddsEachInputAtItsStride) {
  // [1, 2] spread by 2, each times [1, 10, 100].
  const Arrays inputs = {{{1, 2, 1}, {1, 2}}, {{3, 1, 1}, {1, 10, 100}, F32, true}};
  EXPECT_EQ(run(inputs, RESULTS(convolveTransposed(x[0], x[1], Window{.stride = 2}, 1))),
            (Arrays{{{1, 5, 1}, {1, 10, 102, 20, 200}}}));
}

/// Line length and k, for each algorithm: the first, insertion in a short list and a long one, a
/// heap with a bound and without, and then a network for narrow keys, and counting or a radix sort
/// for others.
class TopK : public testing::TestWithParam<std::pair<int64_t, int64_t>> {};
INSTANTIATE_TEST_SUITE_P(Algorithms, TopK,
                         testing::Values(std::pair(70, 1), std::pair(70, 4), std::pair(520, 32),
                                         std::pair(1200, 12), std::pair(700, 40), std::pair(40, 33),
                                         std::pair(333, 300), std::pair(4100, 4000)));

TEST_P(TopK, PutsNaNAboveAllAndEqualsInTheirOrder) {
  constexpr int64_t kLines = 9;
  const auto [length, k] = GetParam();
  for (const ElementType type : {F32, F64, U32})
    for (const bool largest : {false, true}) {
      const std::vector<double> kinds =
          type == U32 ? std::vector<double>{0, 7, 4e9, 0xFFFFFFFF, 256, 1, 65536}
                      : std::vector<double>{NAN, -0.0, 0, INFINITY, -INFINITY, 1e-40, -2};
      Array lines{{kLines, length}, {}, type};
      Array expected{{kLines, k}, {}, I64};
      for (int64_t line = 0; line < kLines; ++line) {
        // The first lines have one kind of value, or two.
        for (int64_t i = 0; i < length; ++i)
          lines.values.push_back(kinds[(i * i + i / 3) % std::min<int64_t>(line + 1, 7)]);
        const double* values = &lines.values[line * length];
        std::vector<int64_t> order(length);
        std::iota(order.begin(), order.end(), 0);
        auto isBelow = [&](int64_t a, int64_t b) {
          return values[a] < values[b] || (std::isnan(values[b]) && !std::isnan(values[a]));
        };
        llvm::sort(order, [&](int64_t a, int64_t b) {
          return isBelow(a, b) || isBelow(b, a) ? isBelow(a, b) != largest : a < b;
        });
        expected.values.insert(expected.values.end(), order.begin(), order.begin() + k);
      }
      EXPECT_EQ(run({lines}, RESULTS(topK(x[0], k, 1, largest).second)), Arrays{expected})
          << nameOf(type);
    }
}

TEST_P(TopK, OrdersDistinctKeysAlongAnyAxis) {
  const auto [length, k] = GetParam();
  Array lines = counting({length, 9});
  std::ranges::shuffle(lines.values, std::minstd_rand());
  run({lines},
      RESULTS(topK(x[0], k, 0, true).second, topK(swapAxes(x[0], 0, 1), k, 1, false).second));
}

}  // namespace
}  // namespace ingot

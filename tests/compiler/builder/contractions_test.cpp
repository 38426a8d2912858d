#include "compiler/builder/contractions.h"

#include "compiler/builder/elementwise.h"
#include "tests/compiler/small_programs.h"

namespace ingot {
namespace {

Array fixed(Array array) { return array.fixed = true, array; }

TEST(Matmul, TreatsVectorsAndBatchesAsNumPyDoes) {
  EXPECT_EQ(run({counting({2, 1, 3}), counting({3, 2}), counting({3}, 1)},
                RESULTS(matmul(x[0], x[1]), matmul(x[2], x[1]), matmul(x[2], x[2]))),
            (Arrays{{{2, 1, 2}, {10, 13, 28, 40}}, {{2}, {16, 22}}, {{}, {14}}}));
}

TEST(Matmul, WidensIntegersOrWrapsThem) {
  EXPECT_EQ(run({{{2}, {100, -3}, ElementType::I8}},
                RESULTS(matmul(x[0], x[0], ElementType::I32), matmul(x[0], x[0]))),
            (Arrays{{{}, {10009}, ElementType::I32}, {{}, {25}, ElementType::I8}}));
}

TEST(Einsum, TakesDiagonalsAndImplicitResults) {
  EXPECT_EQ(run({counting({2, 2}, 1)}, RESULTS(einsum("ii", x), einsum("ji", x),
                                               einsum("i...,i->...", {x[0], einsum("ii->i", x)}))),
            (Arrays{{{}, {5}}, {{2, 2}, {1, 3, 2, 4}}, {{2}, {13, 18}}}));
}

TEST(Convolve, StridesDilatesAndPads) {
  const Window window{.stride = 2, .dilation = 2, .padding = {1, 1}};
  EXPECT_EQ(run({counting({1, 5, 1}, 1), fixed({{2, 1, 1}, {1, 10}})},
                RESULTS(convolve(x[0], x[1], window))),
            (Arrays{{{1, 3, 1}, {20, 42, 4}}}));
}

TEST(Convolve, KeepsGroupsApart) {
  EXPECT_EQ(run({counting({1, 1, 4}, 1), fixed(counting({1, 2, 4}))},
                RESULTS(convolve(x[0], x[1], Window(), 2))),
            (Arrays{{{1, 1, 4}, {8, 11, 30, 37}}}));
}

TEST(ConvolveTransposed, SpreadsEachInputOverItsWindow) {
  const Window window{.stride = 2}, cropped{.stride = 2, .padding = {1, 0}};
  EXPECT_EQ(
      run({{{1, 2, 1}, {1, 10}}, fixed(counting({3, 1, 1}, 1)), fixed(counting({4, 1, 1}, 1))},
          RESULTS(convolveTransposed(x[0], x[1], window), convolveTransposed(x[0], x[2], cropped))),
      (Arrays{{{1, 5, 1}, {1, 2, 13, 20, 30}}, {{1, 5, 1}, {2, 13, 24, 30, 40}}}));
}

TEST(ConvolveTransposed, InPhasesKeepsGroupsAndFeaturesApart) {
  constexpr int64_t kLength = 5, kChannels = 18, kSize = 8, kStride = 4;
  const Array input = scrambled({1, kLength, kChannels});
  for (const auto& [groups, width] : {std::pair{1, 3}, {1, 17}, {2, 9}, {18, 1}})
    for (const int64_t crop : {1, 2}) {
      const Array filter = fixed(scrambled({kSize, kChannels, width}));
      const int64_t features = int64_t{groups} * width,
                    length = (kLength - 1) * kStride + kSize - 2 * crop;
      Array expected{{1, length, features}, std::vector<double>(length * features)};
      for (int64_t i = 0; i < kLength * kChannels; ++i)
        for (int64_t j = 0; j < kSize * width; ++j) {
          const int64_t channel = i % kChannels, tap = j / width, feature = j % width;
          const int64_t place = i / kChannels * kStride + tap - crop;
          if (place < 0 || place >= length) continue;
          expected.values[place * features + channel * groups / kChannels * width + feature] +=
              input.values[i] * filter.values[(tap * kChannels + channel) * width + feature];
        }
      const Window window{.stride = kStride, .padding = {crop, crop}};
      const int64_t count = groups;
      EXPECT_EQ(run({input, filter}, RESULTS(convolveTransposed(x[0], x[1], window, count)))[0],
                expected);
    }
}

TEST(ConvolveTransposed, OfAnImageIsThatOfItsRowsAndThenOfItsColumns) {
  const Window rows{.stride = 2, .padding = {1, 0}}, columns{.stride = 3, .padding = {2, 1}};
  const FunctionBody body = [&](Builder&, ArrayRef<Tensor> x) {
    const Tensor both = broadcastTo(x[1], {4, 6, 5, 2}) * broadcastTo(x[2], {4, 6, 5, 2});
    return Tensors{
        convolveTransposed(x[0], both, {rows, columns}),
        convolveTransposed(convolveTransposed(x[0], x[1], {rows, {}}), x[2], {{}, columns})};
  };
  const Arrays results = run({fixed(scrambled({2, 3, 4, 5})), fixed(scrambled({4, 1, 5, 1})),
                              fixed(scrambled({1, 6, 1, 2}))},
                             body);
  EXPECT_EQ(results[0], results[1]);
}

TEST(ConvolveTransposed, WithFewFeaturesGivesSomeOfMany) {
  const Window rows{.stride = 2, .padding = {1, -2}}, columns{.stride = 3, .padding = {2, 1}};
  for (const auto& sizes : {std::pair{1, 2}, {3, 4}, {3, 6}}) {
    const int64_t few = sizes.first, taps = sizes.second;
    const FunctionBody body = [&](Builder&, ArrayRef<Tensor> x) {
      return Tensors{convolveTransposed(x[0], slice(x[1], 3, 0, few), {rows, columns}),
                     slice(convolveTransposed(x[0], x[1], {rows, columns}), 3, 0, few)};
    };
    const Arrays results =
        run({scrambled({2, 3, 11, 48}), fixed(scrambled({5, taps, 48, 16}))}, body);
    EXPECT_EQ(results[0], results[1]) << few << " features, " << taps << " taps";
  }
}

TEST(ConvolveTransposed, AnInfiniteWeightReachesOnlyItsOwnResults) {
  const Window window{.stride = 2};
  const Array three{{3, 1, 1}, {1, INFINITY, 3}}, four{{4, 1, 1}, {-INFINITY, 2, 3, 4}};
  const Arrays results =
      run({{{1, 2, 1}, {1, 10}}, fixed(three), fixed(four)},
          RESULTS(convolveTransposed(x[0], x[1], window), convolveTransposed(x[0], x[2], window)));
  EXPECT_THAT(results[0].values, testing::ElementsAre(1, INFINITY, 13, INFINITY, 30));
  EXPECT_THAT(results[1].values, testing::ElementsAre(-INFINITY, 2, -INFINITY, 24, 30, 40));
}

TEST(Attention, AveragesWhatEachQueryMaySee) {
  // The scores are 0 and log 3 for each query, so the weights are 1/4 and 3/4.
  const Array queries{{3, 1}, {1, 1, 1}}, keys{{2, 1}, {0, std::log(3)}}, values{{2, 1}, {4, 8}};
  EXPECT_EQ(
      run({queries, keys, values}, RESULTS(attention(x[0], x[1], x[2], {.causalOffset = -1}))),
      (Arrays{{{3, 1}, {0, 4, 7}}}));
}

}  // namespace
}  // namespace ingot

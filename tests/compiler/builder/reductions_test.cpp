#include "compiler/builder/reductions.h"

#include "compiler/builder/norms.h"
#include "tests/compiler/small_programs.h"

namespace ingot {
namespace {

using enum Reduction;

TEST(Reduce, FoldsAnyAxes) {
  EXPECT_EQ(
      run({counting({2, 2, 2}, 1)}, RESULTS(reduce(x[0], Sum, {0, 2}),
                                            reduce(x[0], Product, 1, true), mean(x[0], {0, 1, 2}))),
      (Arrays{{{2}, {14, 22}}, {{2, 1, 2}, {3, 8, 35, 48}}, {{}, {4.5}}}));
}

TEST(Reduce, PropagatesNaNAndGivesTheIdentityOfNothing) {
  EXPECT_EQ(run({{{3}, {1, NAN, 2}}, counting({0})},
                RESULTS(reduce(x[0], Max, 0), reduce(x[1], Max, 0), reduce(x[1], Sum, 0))),
            (Arrays{{{}, {NAN}}, {{}, {-INFINITY}}, {{}, {0}}}));
}

TEST(ArgReduce, BreaksTiesEitherWay) {
  EXPECT_EQ(run({{{4}, {1, 5, 5, 0}}},
                RESULTS(argReduce(x[0], Max, 0).second, argReduce(x[0], Max, 0, false, true).second,
                        argReduce(x[0], Min, 0).second)),
            (Arrays{integers({}, {1}), integers({}, {2}), integers({}, {3})}));
}

TEST(ArgReduce, TellsSubnormalsApartAndFindsTheFirstNaN) {
  Array lines{{3, 20}, std::vector<double>(60, -0.0)};
  lines.values[9] = 0;
  lines.values[20 + 4] = -0x1p-149, lines.values[20 + 17] = 0x1p-149;
  lines.values[40 + 2] = INFINITY, lines.values[40 + 11] = lines.values[40 + 18] = NAN;
  EXPECT_EQ(run({lines}, RESULTS(argReduce(x[0], Max, 1).second, argReduce(x[0], Min, 1).second)),
            (Arrays{integers({3}, {0, 17, 11}), integers({3}, {0, 4, 11})}));
}

TEST(Pool, IgnoresPadding) {
  const Window window{.size = 3, .stride = 2, .padding = {1, 1}};
  EXPECT_EQ(run({counting({5}, -5)}, RESULTS(pool(x[0], Max, window), pool(x[0], Sum, window))),
            (Arrays{{{3}, {-4, -2, -1}}, {{3}, {-9, -9, -3}}}));
}

TEST(Pool, FoldsOverlappingWindowsAsAWhole) {
  const Window rows{.size = 7, .stride = 2, .padding = {3, 1}},
      columns{.size = 4, .dilation = 2, .padding = {0, 5}};
  for (const Reduction kind : {Max, Sum}) {
    const FunctionBody body = [&](Builder& b, ArrayRef<Tensor> x) {
      const Tensor none = b.full({}, x[0].type(), kind == Max ? -INFINITY : 0);
      return Tensors{pool(x[0], kind, {rows, {}, columns}),
                     reduce(windows(x[0], {rows, {}, columns}, none), kind, {3, 4, 5})};
    };
    const Arrays results = run({counting({13, 2, 19}, -300, ElementType::F16)}, body);
    EXPECT_EQ(results[0], results[1]);
  }
}

TEST(Softmax, SurvivesLargeInputs) {
  EXPECT_EQ(run({{{3}, {1000, 1000, -INFINITY}}}, RESULTS(softmax(x[0], 0), logSoftmax(x[0], 0))),
            (Arrays{{{3}, {0.5, 0.5, 0}}, {{3}, {-std::log(2), -std::log(2), -INFINITY}}}));
}

TEST(Deviations, HaveAStandardDeviationAtAnyScale) {
  for (const double scale : {0x1p-120, 1.0, 0x1p120})
    EXPECT_EQ(run({{{3}, {5 * scale, 7 * scale, 9 * scale}}},
                  RESULTS(deviationsOf(x[0], 0).standardDeviation(1))),
              (Arrays{{{1}, {2 * scale}}}));
}

TEST(Normalize, CentresOrNot) {
  EXPECT_EQ(run({{{2}, {1, 7}}},
                RESULTS(normalize(x[0], 0, 7).value, normalize(x[0], 0, 0, false).value)),
            (Arrays{{{2}, {-0.75, 0.75}}, {{2}, {0.2, 1.4}}}));
}

}  // namespace
}  // namespace ingot

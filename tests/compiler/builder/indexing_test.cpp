#include "compiler/builder/indexing.h"

#include "tests/compiler/small_programs.h"

namespace ingot {
namespace {

using testing::HasSubstr;
using enum OutOfRange;

Array coordinates(std::vector<int64_t> shape, std::vector<double> values) {
  return {std::move(shape), std::move(values), ElementType::I32, true};
}

Scalar add(Scalar a, Scalar b) { return a + b; }

TEST(Take, PutsTheAxesOfTheIndicesInPlaceOfOne) {
  EXPECT_EQ(run({counting({2, 3}), integers({2, 2}, {2, 0, -1, -2})},
                RESULTS(take(x[0], x[1], 1, WrapOrFail), take(x[0], x[1], 0, Clamp))),
            (Arrays{{{2, 2, 2}, {2, 0, 2, 1, 5, 3, 5, 4}},
                    {{2, 2, 3}, {3, 4, 5, 0, 1, 2, 0, 1, 2, 0, 1, 2}}}));
}

TEST(Take, ReadsAConstantIndexFromTheEnd) {
  EXPECT_EQ(
      run({counting({2, 3})}, RESULTS(take(x[0], b.full({}, ElementType::I64, -1), 1, WrapOrFail))),
      (Arrays{{{2}, {2, 5}}}));
}

TEST(Take, FailsOutOfRange) {
  auto failure = [](double index, OutOfRange rule) {
    return failureOf({counting({3}), integers({1}, {index})}, RESULTS(take(x[0], x[1], 0, rule)));
  };
  EXPECT_THAT(failure(3, WrapOrFail), HasSubstr("index 3 is out of range"));
  EXPECT_THAT(failure(-4, WrapOrFail), HasSubstr("index -4 is out of range"));
  EXPECT_THAT(failure(-1, Fail), HasSubstr("index -1 is out of range"));
}

TEST(Take, ClampsAHugeUnsignedIndexToTheEnd) {
  EXPECT_EQ(
      run({counting({3}), {{1}, {1e19}, ElementType::U64}}, RESULTS(take(x[0], x[1], 0, Clamp))),
      (Arrays{{{1}, {2}}}));
}

TEST(TakeAlongAxis, ChoosesForEachElement) {
  EXPECT_EQ(run({counting({3, 3}, 1), integers({2, 3}, {1, 2, 0, 2, 0, 0})},
                RESULTS(takeAlongAxis(x[0], x[1], 0, Fail))),
            (Arrays{{{2, 3}, {4, 8, 3, 7, 2, 3}}}));
}

TEST(GatherSlices, SharesBatchAxes) {
  EXPECT_EQ(run({counting({2, 2, 2}), coordinates({2, 1}, {1, 0})},
                RESULTS(gatherSlices(x[0], x[1], 1, Fail), gatherSlices(x[0], x[1], 0, Fail))),
            (Arrays{{{2, 2}, {2, 3, 4, 5}}, {{2, 2, 2}, {4, 5, 6, 7, 0, 1, 2, 3}}}));
}

TEST(PutAlongAxis, AppliesRepeatedIndicesInOrder) {
  EXPECT_EQ(run({counting({1, 4}), integers({1, 3}, {1, 1, -1}), counting({1, 3}, 10)},
                RESULTS(putAlongAxis(x[0], x[1], x[2], 1, WrapOrFail),
                        putAlongAxis(x[0], x[1], x[2], 1, WrapOrFail, add), x[0])),
            (Arrays{{{1, 4}, {0, 11, 2, 12}}, {{1, 4}, {0, 22, 2, 15}}, counting({1, 4})}));
}

TEST(ScatterSlices, MergesWholeRows) {
  EXPECT_EQ(run({counting({3, 2}), coordinates({3, 1}, {2, 0, 2}), counting({3, 2}, 10)},
                RESULTS(scatterSlices(x[0], x[1], x[2], Fail, add))),
            (Arrays{{{3, 2}, {12, 14, 2, 3, 28, 31}}}));
}

TEST(UpdateSlice, WritesWithSteps) {
  EXPECT_EQ(run({counting({2, 5}), counting({1, 2}, 20)},
                RESULTS(updateSlice(x[0], x[1], {1, 4}, {1, -3}))),
            (Arrays{{{2, 5}, {0, 1, 2, 3, 4, 5, 21, 7, 8, 20}}}));
  EXPECT_THAT(failureOf({counting({3}), counting({2})}, RESULTS(updateSlice(x[0], x[1], {2}))),
              HasSubstr("index 3 is outside"));
}

TEST(DynamicSlice, ClampsItsStartSoThatItFits) {
  EXPECT_EQ(run({counting({5}), counting({2}, 20), integers({}, {4}), integers({}, {-7})},
                RESULTS(dynamicSlice(x[0], x[2], {3}), dynamicUpdateSlice(x[0], x[1], x[3]))),
            (Arrays{{{3}, {2, 3, 4}}, {{5}, {20, 21, 2, 3, 4}}}));
}

TEST(NonZero, FindsThemInFullEmptyAndPartialBlocks) {
  Array data{{3, 700}, {}}, places = integers({0, 2}, {});
  for (int i = 0; i < 2100; ++i) {
    const bool counts = i < 600 || (i > 1600 && i % 7 == 6);
    data.values.push_back(counts ? 1 : 0);
    if (!counts) continue;
    const auto [row, column] = std::div(i, 700);
    places.values.insert(places.values.end(), {double(row), double(column)});
    ++places.shape[0];
  }
  EXPECT_EQ(run({data}, RESULTS(nonZero(x[0]))), Arrays{places});
}

TEST(NonZero, ListsCoordinatesInOrder) {
  EXPECT_EQ(run({{{2, 2}, {0, NAN, -3, -0.0}}, {{}, {1}}, {{2}, {0, 0}}},
                RESULTS(nonZero(x[0]), nonZero(x[1]), nonZero(x[2]))),
            (Arrays{integers({2, 2}, {0, 1, 1, 0}), integers({1, 0}, {}), integers({0, 1}, {})}));
}

}  // namespace
}  // namespace ingot

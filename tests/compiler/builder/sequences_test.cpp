#include "compiler/builder/sequences.h"

#include <complex>
#include <numbers>

#include "tests/compiler/small_programs.h"

namespace ingot {
namespace {

TEST(Cumulative, RunsEitherWayAndMayLeaveOutItsOwnElement) {
  EXPECT_EQ(run({counting({2, 3}, 1)}, RESULTS(cumulative(x[0], Reduction::Sum, 1),
                                               cumulative(x[0], Reduction::Sum, 1, true, true),
                                               cumulative(x[0], Reduction::Product, 0, true))),
            (Arrays{{{2, 3}, {1, 3, 6, 4, 9, 15}},
                    {{2, 3}, {5, 3, 0, 11, 6, 0}},
                    {{2, 3}, {1, 1, 1, 1, 2, 3}}}));
}

TEST(Cumulative, AccumulatesHalvesInF32) {
  EXPECT_EQ(
      run({{{3}, {2048, 1, 1}, ElementType::F16}}, RESULTS(cumulative(x[0], Reduction::Sum, 0))),
      (Arrays{{{3}, {2048, 2048, 2050}, ElementType::F16}}));
}

TEST(Scan, FoldsInOrder) {
  auto digits = [](ArrayRef<Scalar> a, ArrayRef<Scalar> b) { return Scalars{a[0] * 10 + b[0]}; };
  EXPECT_EQ(run({counting({3}, 1), counting({2, 0})},
                RESULTS(scan(x[0], 0, false, digits)[0], scan(x[0], 0, true, digits)[0],
                        scan(x[1], 1, false, digits)[0])),
            (Arrays{{{3}, {1, 12, 123}}, {{3}, {321, 32, 3}}, counting({2, 0})}));
}

TEST(Sort, IsStableAtEveryLength) {
  for (int64_t length : {0, 1, 2, 3, 8, 37}) {
    const Array keys = scrambled({length});
    Array order = counting({length});
    std::ranges::sort(order.values, {}, [&](double i) { return std::pair(keys.values[i], i); });
    auto less = [](ArrayRef<Scalar> a, ArrayRef<Scalar> b) { return a[0] < b[0]; };
    EXPECT_EQ(run({keys, counting({length})}, RESULTS(sort(x, 0, less)[1]))[0], order);
  }
}

TEST(TopK, TakesNaNAsLargestAndTheFirstOfEquals) {
  const Arrays results = run({{{5, 1}, {2, NAN, 7, 2, -1}}}, [](Builder&, ArrayRef<Tensor> x) {
    const auto [values, places] = topK(x[0], 3, 0, true);
    return Tensors{values, places, topK(x[0], 5, 0, false).second, topK(x[0], 1, 0, true).second};
  });
  EXPECT_EQ(results, (Arrays{{{3, 1}, {NAN, 7, 2}},
                             integers({3, 1}, {1, 2, 0}),
                             integers({5, 1}, {4, 0, 3, 2, 1}),
                             integers({1, 1}, {1})}));
}

Array byDefinition(const Array& x) {
  Array result{x.shape, {}, x.type};
  const int64_t n = x.shape[0];
  for (int64_t k = 0; k < n; ++k) {
    std::complex<double> sum;
    for (int64_t j = 0; j < n; ++j)
      sum += std::complex(x.values[2 * j], x.values[2 * j + 1]) *
             std::polar(1.0, -2 * std::numbers::pi * j * k / n);
    result.values.insert(result.values.end(), {sum.real(), sum.imag()});
  }
  return result;
}

TEST(Fourier, MatchesItsDefinitionAndInverts) {
  for (int64_t length : {1, 7, 13, 34, 64, 67, 360, 512}) {
    const Array signal = scrambled({length, 1}, ElementType::C64);
    EXPECT_EQ(
        run({signal}, RESULTS(fourier(x[0], 0, false), fourier(fourier(x[0], 0, false), 0, true))),
        (Arrays{byDefinition(signal), signal}));
  }
}

TEST(RealFourier, OfLongLinesMatchesItsDefinition) {
  for (const int64_t length : {64, 66, 67, 262, 400}) {
    const Array signal = scrambled({length, 1});
    Array widened{signal.shape, {}, ElementType::C64};
    for (const double value : signal.values)
      widened.values.insert(widened.values.end(), {value, 0});
    Array half = byDefinition(widened);
    half.shape[0] = length / 2 + 1;
    half.values.resize(2 * half.shape[0]);
    EXPECT_EQ(run({signal}, RESULTS(realFourier(x[0], 0))), Arrays{half}) << length;
  }
}

TEST(RealFourier, KeepsHalfAndInvertsForOddAndEvenLengths) {
  EXPECT_EQ(
      run({counting({4}, 1), scrambled({2, 5})},
          RESULTS(realFourier(x[0], 0), inverseRealFourier(realFourier(x[0], 0), 0, 4),
                  inverseRealFourier(realFourier(x[1], 1), 1, 5))),
      (Arrays{
          {{3}, {10, 0, -2, 2, -2, 0}, ElementType::C64}, counting({4}, 1), scrambled({2, 5})}));
}

}  // namespace
}  // namespace ingot

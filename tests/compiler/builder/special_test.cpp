#include "compiler/builder/special.h"

#include "compiler/builder/elementwise.h"
#include "tests/compiler/small_programs.h"

namespace ingot {
namespace {

TEST(NormalQuantile, ReachesFarIntoTheTail) {
  const Array probabilities{{5}, {1e-300, 1e-30, 1e-8, 0.5, 0.9}, ElementType::F64};
  const Array quantiles = run({probabilities}, RESULTS(map(x[0], normalQuantile)))[0];
  for (auto [p, z] : llvm::zip(probabilities.values, quantiles.values))
    EXPECT_NEAR(std::erfc(-z / std::sqrt(2.0)) / 2 / p, 1, 1e-11) << p;
}

TEST(GammaFunctions, AreRightJustBelowZero) {
  EXPECT_EQ(
      run({{{1}, {-0.0}}, {{1}, {-1e-17}}},
          RESULTS(map(x[0], digamma), map(x[1], [](Scalar q) { return zeta(q.like(2), q); }))),
      (Arrays{{{1}, {INFINITY}}, {{1}, {1e34}}}));
}

}  // namespace
}  // namespace ingot

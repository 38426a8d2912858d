// A module that an early compiler made from data/version1.mlir must keep working.
#if defined(__x86_64__) && !defined(_WIN32)

#include <cmath>
#include <random>
#include <thread>

#include <ingot/ingot.hpp>

#include "tests/runtime/expect_error.h"

namespace {

class Version1 : public testing::Test {
 protected:
  template <typename Element>
  static ingot_tensor scalar(const Element& value) {
    return ingot::view(std::span(&value, 1), {});
  }

  int64_t accumulate(int64_t index) {
    return instance.call(module.findFunction("accumulate"), {scalar(index)})[0]
        .elements<int64_t>()[0];
  }

  /// Each row (a, 0, 1) becomes (a + 7, -a).
  void checkAffine(int64_t rows) {
    std::vector<float> x;
    std::vector<float> expected;
    for (int64_t row = 0; row < rows; ++row) {
      const auto a = static_cast<float>(row + rows);
      x.insert(x.end(), {a, 0, 1});
      expected.insert(expected.end(), {a + 7, -a});
    }
    const auto results = instance.call(0, {ingot::view(x, std::vector<int64_t>{rows, 3})});
    ASSERT_EQ(results[0].shape()[0], rows);
    ASSERT_TRUE(std::ranges::equal(results[0].elements<float>(), expected));
  }

  ingot::Module module{"tests/runtime/data/version1.ingot"};
  ingot::Instance instance{module, {.threads = 2}};
};

TEST_F(Version1, TakesAnyNumberOfRows) {
  for (int64_t rows : {0, 1, 7, 20'001}) checkAffine(rows);
}

TEST_F(Version1, ServesEightThreadsWithChangingShapes) {
  std::vector<std::jthread> threads(8);
  for (size_t seed = 0; seed < threads.size(); ++seed)
    threads[seed] = std::jthread([this, seed] {
      std::mt19937 random(seed);
      for (int i = 0; i < 1250; ++i) checkAffine(random() % 200);
    });
}

TEST_F(Version1, KeepsItsStateThroughAFailedCall) {
  EXPECT_EQ(accumulate(2), 50);
  EXPECT_ERROR(accumulate(3), "version1.mlir:21:14: slice: index 3 is outside");
  EXPECT_EQ(accumulate(0), 60);
}

TEST_F(Version1, Loops) {
  const auto results =
      instance.call(module.findFunction("repeat_sine"), {scalar(1.0), scalar(int64_t{3})});
  EXPECT_NEAR(results[0].elements<double>()[0], std::sin(std::sin(std::sin(1.0))), 1e-14);
}

}  // namespace

#endif

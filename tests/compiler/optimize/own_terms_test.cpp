// With no flags, each element of a contraction answers to its own terms, whatever method is chosen
// and whatever its neighbours are.
#include <random>

#include "compiler/builder/contractions.h"
#include "compiler/builder/elementwise.h"
#include "compiler/builder/quantize.h"
#include "compiler/builder/reductions.h"
#include "compiler/codegen/cpu/schedule.h"
#include "compiler/lowering.h"
#include "runtime/instance.h"
#include "runtime/system.h"
#include "tests/compiler/small_programs.h"
#include "tests/compiler/steering.h"

namespace ingot {
namespace {

using enum ElementType;

Array normal(std::vector<int64_t> shape, unsigned seed) {
  Array array = counting(std::move(shape));
  std::mt19937 random(seed);
  std::normal_distribution<float> distribution;
  for (double& value : array.values) value = distribution(random);
  return array;
}

Array changed(Array array, function_ref<double(size_t, double)> change) {
  for (auto [i, value] : llvm::enumerate(array.values))
    value = static_cast<float>(change(i, value));
  return array;
}

Array sizesOf(const Array& array) {
  return changed(array, [](size_t, double x) { return std::abs(x); });
}

/// A contraction of an input with fixed weights, compiled once.
class Layer {
 public:
  using Product = std::function<Tensor(Tensor input, Tensor weights)>;

  /// `stored` makes the same weights in another way.
  Layer(const Array& input, const Array& weights, Product product, const CompileOptions& options,
        const std::function<Tensor(Builder&)>& stored = nullptr)
      : weights_(weights), product_(std::move(product)) {
    const FunctionBody body =
        RESULTS(product_(x[0], stored ? stored(b) : b.constant(weights.toHost())));
    instance_.emplace(runtime::Module::load(
        runtime::join(compileProgram(buildProgram({input}, body), options)), "module"));
  }

  size_t steps() const {
    return cpu::Schedule::parse(instance_->variant().kernels.back()->schedule).stages.size();
  }
  std::vector<double> operator()(const Array& input) {
    return Array::from(instance_->call(0, {{input.toHost()}})[0]).values;
  }
  std::vector<double> expected(const Array& input) const { return inDouble(input, weights_); }

  /// The largest error of an element, in units of 2^-24 times the sum of its terms' sizes. It is
  /// infinite where a NaN, an infinity or a sum of zeros differs.
  double worstError(const Array& input) {
    double worst = 0;
    for (auto [actual, right, terms] :
         llvm::zip((*this)(input), expected(input), inDouble(sizesOf(input), sizesOf(weights_)))) {
      if (actual == right || (std::isnan(actual) && std::isnan(right))) continue;
      const double error = std::abs(actual - right) / terms * 0x1p24;
      worst = std::isfinite(error) ? std::max(worst, error) : INFINITY;
    }
    return worst;
  }

 private:
  std::vector<double> inDouble(Array input, Array weights) const {
    input.type = weights.type = F64;
    const ir::Program program = buildProgram({input, weights}, RESULTS(product_(x[0], x[1])));
    return Array::from(interpret(program, {{input.toHost(), weights.toHost()}})[0]).values;
  }

  Array weights_;
  Product product_;
  std::optional<runtime::Instance> instance_;
};

constexpr int64_t kChannels = 64, kSide = 7, kFeatures = 24, kTerms = 9 * kChannels;

Array picture() { return normal({1, kSide, kSide, kChannels}, 1); }
Array filter() { return normal({3, 3, kChannels, kFeatures}, 2); }
size_t pixelOf(size_t i) { return i / kChannels; }
size_t tapOf(size_t i) { return i / (kChannels * kFeatures); }

/// By Winograd's method.
Layer convolution(const Array& weights, Precision precision = Precision::Model) {
  auto product = [](Tensor x, Tensor w) {
    const Window window{.padding = {1, 1}};
    return convolve(x, w, {window, window});
  };
  return {picture(), weights, product, {.precision = precision, .adjustTarget = ignoreCosts}};
}

TEST(OwnTerms, AConvolutionKeepsNaNsInfinitiesAndOutliersToTheirWindows) {
  Layer layer = convolution(filter());
  ASSERT_EQ(layer.steps(), 4);
  EXPECT_LT(layer.worstError(picture()), 4);
  for (const double odd : std::array<double, 6>{NAN, INFINITY, -INFINITY, 1e6, 1e20, 3e37})
    for (const size_t pixel : {0, 10, 24, 48})
      EXPECT_LT(
          layer.worstError(changed(
              picture(), [&](size_t i, double x) { return i == pixel * kChannels + 5 ? odd : x; })),
          kTerms)
          << odd << " at " << pixel;
}

TEST(OwnTerms, SoDoesEachGroupOfOne) {
  auto product = [](Tensor x, Tensor w) {
    const Window window{.padding = {1, 1}};
    return convolve(x, w, {window, window}, 3);
  };
  const Array image = normal({1, kSide, kSide, 3 * kChannels}, 1);
  Layer layer(image, filter(), product, {.adjustTarget = ignoreCosts});
  ASSERT_EQ(layer.steps(), 4);
  EXPECT_LT(layer.worstError(image), 4);
  for (const double odd : std::array<double, 3>{NAN, INFINITY, 1e20})
    for (const size_t group : {0, 1, 2}) {
      const size_t place = (3 * 24 + group) * kChannels + 5;
      EXPECT_LT(layer.worstError(
                    changed(image, [&](size_t i, double x) { return i == place ? odd : x; })),
                kTerms);
    }
}

TEST(OwnTerms, SoDoesOneInThreeDimensions) {
  auto product = [](Tensor x, Tensor w) {
    const Window window{.padding = {1, 1}};
    return convolve(x, w, {window, window, window});
  };
  const Array volume = normal({1, 4, 5, 6, 24}, 1);
  Layer layer(volume, normal({3, 3, 3, 24, kFeatures}, 2), product, {.adjustTarget = ignoreCosts});
  ASSERT_EQ(layer.steps(), 4);
  EXPECT_LT(layer.worstError(volume), 4);
  for (const double odd : std::array<double, 3>{NAN, INFINITY, 1e20})
    EXPECT_LT(
        layer.worstError(changed(volume, [&](size_t i, double x) { return i == 1001 ? odd : x; })),
        27 * 24);
}

TEST(OwnTerms, AConvolutionIsRightForHugeTinyAndSilentInputs) {
  Layer layer = convolution(filter());
  for (const double scale : {0.0, 1e-30, 1e-20, 1e18, 1e36})
    EXPECT_LT(layer.worstError(changed(
                  picture(), [&](size_t i, double x) { return pixelOf(i) < 25 ? x * scale : x; })),
              16)
        << scale;
}

TEST(OwnTerms, AConvolutionDoesNotSeeWhatMeetsWeightsOfZero) {
  // The worst case for the guard: all else is flat, and one channel has the large weights.
  const Array weights = changed(filter(), [](size_t i, double w) {
    const bool isFirstChannel = i / kFeatures % kChannels == 0;
    return (isFirstChannel ? (tapOf(i) == 4 ? 0 : 30) : 1) * (0.7 + 0.01 * w);
  });
  Layer layer = convolution(weights);
  for (int step = 0; step < 27; ++step) {
    const double outlier = 3.3 * std::pow(2.1, step);
    const Array input = changed(picture(), [&](size_t i, double x) {
      return i % kChannels != 0 ? 1 + 0.01 * x : pixelOf(i) == 24 ? outlier : 0;
    });
    EXPECT_LT(layer.worstError(input), 4 * kTerms) << outlier;
  }

  // A causal filter, and a loud future.
  Layer causal =
      convolution(changed(filter(), [](size_t i, double w) { return tapOf(i) > 4 ? 0 : w; }));
  EXPECT_LT(causal.worstError(changed(
                picture(), [](size_t i, double x) { return pixelOf(i) > 24 ? 1e7 * x : x; })),
            16);
}

TEST(OwnTerms, AConvolutionOfSmallWholeNumbersIsExact) {
  const Array mask = changed(picture(), [](size_t, double x) { return x > -1 ? 4097 : 0; });
  Layer layer = convolution(changed(filter(), [](size_t, double w) { return w > 0 ? 7 : 6; }));
  EXPECT_EQ(layer(mask), layer.expected(mask));
}

TEST(OwnTerms, OrdinaryTilesAreNotSummedTwice) {
  // The two methods round differently, which shows which one gave an element.
  Layer layer = convolution(filter());
  const Array tiny = changed(picture(), [](size_t, double x) { return std::ldexp(x, -80); });
  size_t same = 0;
  const std::vector<double> ordinary = layer(picture());
  for (auto [quick, direct] : llvm::zip(ordinary, layer(tiny)))
    same += quick == std::ldexp(direct, 80);
  EXPECT_LT(same, ordinary.size() / 3);
}

TEST(OwnTerms, FastPrecisionHasNoGuard) {
  Layer layer = convolution(filter(), Precision::Fast);
  EXPECT_EQ(layer.steps(), 3);
  EXPECT_LT(layer.worstError(picture()), 32);
}

TEST(OwnTerms, NarrowWeightsAreRightForAnyActivation) {
  constexpr int64_t kDepth = 128, kColumns = 40, kBlock = 32;
  const Array scales = changed(normal({kDepth / kBlock, kColumns}, 3),
                               [](size_t, double x) { return 0.0001 + 0.001 * std::abs(x); });
  for (const auto [type, zeroType] :
       {std::pair(U2, U2), std::pair(U4, U4), std::pair(U4, F32), std::pair(U8, U8)}) {
    const double codeCount = 1 << bitWidth(type), zero = codeCount / 2;
    // The weights of the first term are all zero.
    Array codes = changed(normal({kDepth, kColumns}, 4), [&](size_t i, double x) {
      return i < kColumns ? zero : std::floor(std::fmod(std::abs(x) * 1000, codeCount));
    });
    const Array weights = changed(codes, [&](size_t i, double code) {
      return (code - zero) * scales.values[i / kColumns / kBlock * kColumns + i % kColumns];
    });
    codes.type = type;
    auto stored = [&](Builder& b) {
      const Tensor all = b.constant(codes.toHost());
      return dequantize(cast(all, F32), spreadOver(all, b.constant(scales.toHost()), 0, kBlock),
                        b.full({}, zeroType, zero), F32);
    };
    for (const int64_t rows : {1, 7}) {
      const Array input = normal({rows, kDepth}, 5);
      auto product = [](Tensor x, Tensor w) { return matmul(x, w); };
      Layer layer(input, weights, product, {}, stored);
      for (const double odd : std::array<double, 4>{1e8, 3e38, -INFINITY, NAN})
        for (const size_t place : {0, 37})
          EXPECT_LT(layer.worstError(
                        changed(input, [&](size_t i, double x) { return i == place ? odd : x; })),
                    kDepth)
              << nameOf(type) << ": " << odd << " at " << place;
      EXPECT_LT(layer.worstError(changed(input, [](size_t, double x) { return x * 1e-35; })), 16);
      // That flag rounds each block of what the weights multiply to 127 steps of its largest.
      const Array onSteps = changed(input, [&](size_t i, double x) {
        return (i % kBlock == 3 ? 127 : std::clamp(std::round(x * 30), -127.0, 127.0)) / 32;
      });
      Layer fast(input, weights, product, {.precision = Precision::Fast}, stored);
      EXPECT_LT(fast.worstError(onSteps), 16);
    }
  }
}

TEST(OwnTerms, WrittenOutLogSoftmaxKeepsANearlyCertainClass) {
  const Array input{{2, 2}, {0, -30, 5, 5}};
  auto results = [&](const std::function<Tensor(Tensor)>& base) {
    auto body = [&](Builder&, ArrayRef<Tensor> x) {
      return Tensors{map(reduce(map(x[0] - base(x[0]), exp), Reduction::Sum, 1, true), log)};
    };
    return Array::from(compileAndRun(buildProgram({input}, body, true), {{input.toHost()}})[0])
        .values;
  };
  const auto ofRows = results([](Tensor x) { return reduce(x, Reduction::Max, 1, true); });
  EXPECT_FLOAT_EQ(ofRows[0], std::exp(-30.0));
  EXPECT_FLOAT_EQ(ofRows[1], std::log(2.0));
  // No weight of this row is 1, so its sum must stay as it is.
  const auto ofAll = results([](Tensor x) { return reduce(x, Reduction::Max, 0, true) + 20; });
  EXPECT_FLOAT_EQ(ofAll[0], -25);
}

}  // namespace
}  // namespace ingot

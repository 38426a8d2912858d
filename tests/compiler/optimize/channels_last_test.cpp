// Ops that a model writes for images with their channels first, after a convolution has put the
// channels last.
#include "compiler/builder/contractions.h"
#include "compiler/builder/elementwise.h"
#include "compiler/builder/norms.h"
#include "compiler/builder/reductions.h"
#include "compiler/builder/resample.h"
#include "compiler/builder/sequences.h"
#include "tests/compiler/small_programs.h"
#include "tests/compiler/steering.h"

namespace ingot {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

constexpr int64_t kChannels = 48;

/// The schedules and texts of all kernels, with AVX2, where `layer` stands between two pointwise
/// convolutions. The test also fails unless the CPU has the right results.
std::string kernelsAround(const std::function<Tensor(Tensor)>& layer, bool dynamic = false) {
  const FunctionBody body = [&](Builder& b, ArrayRef<Tensor> x) {
    auto mix = [&](Tensor image) {
      const Array weights = scrambled({1, 1, image.dim(-1).value(), kChannels});
      return convolve(image, b.constant(weights.toHost()), {Window(), Window()});
    };
    const Tensor image = assumeShape(x[0], with(x[0].shape(), 3, 4));
    return Tensors{mix(moveAxis(layer(moveAxis(mix(image), -1, 1)), 1, -1))};
  };
  const Arrays inputs = {scrambled({2, 6, 10, 4})};
  run(inputs, body);
  return dumpOf(buildProgram(inputs, body, dynamic), forProcessor("haswell"), ".txt");
}

auto dividesByASymbol() { return ContainsRegex(R"(/\(?([0-9]+\*)?s[0-9])"); }

Tensor groupNorm(Tensor x, int64_t groups) {
  const Tensor rows = reshape(x, {x.dim(0), groups, kChannels / groups * x.dim(2) * x.dim(3)});
  return reshape(normalize(rows, 2, 1e-5).value, x.shape());
}

TEST(ChannelsLast, AGroupNormSumsEachChannelAndThenItsGroups) {
  for (const int64_t groups : {4, 16}) {
    const std::string kernels = kernelsAround([&](Tensor x) { return groupNorm(x, groups); });
    EXPECT_THAT(kernels, ContainsRegex("domain .2, 48.\n([b%][^\n]*\n)*%[^\n]* loop [^\n]* < 60\n"))
        << groups;
  }
}

TEST(ChannelsLast, AGroupNormOfDynamicSizesDividesByNone) {
  for (const int64_t groups : {1, 16})
    EXPECT_THAT(kernelsAround([&](Tensor x) { return groupNorm(x, groups); }, true),
                Not(dividesByASymbol()));
}

TEST(ChannelsLast, AReshapeToFixedSizesDividesByNoDynamicOne) {
  auto maxout = [](Tensor x) { return reduce(reshape(x, {2, 24, 2, 6, 10}), Reduction::Max, 2); };
  EXPECT_THAT(kernelsAround(maxout, true), Not(dividesByASymbol()));
}

TEST(ChannelsLast, AScanKeepsThemLast) {
  for (const int64_t axis : {2, 3}) {
    const std::string kernels =
        kernelsAround([&](Tensor x) { return cumulative(x, Reduction::Sum, axis, false, true); });
    EXPECT_THAT(kernels, Not(HasSubstr("60*i"))) << "A channel's pixels lie side by side.";
  }
}

TEST(ChannelsLast, AResizeKeepsThemLast) {
  const std::string kernels = kernelsAround([](Tensor x) {
    return resize(x, {{2, 13}, {3, 27}}, {.interpolation = Interpolation::Linear});
  });
  EXPECT_THAT(kernels, HasSubstr("domain [26, 27, 48]"));
  EXPECT_THAT(kernels, Not(HasSubstr("share_indices")));
}

}  // namespace
}  // namespace ingot

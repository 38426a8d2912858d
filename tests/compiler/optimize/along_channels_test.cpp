// Images that are read along their channels, though they arrive with those first.
#include "compiler/builder/contractions.h"
#include "compiler/builder/elementwise.h"
#include "compiler/builder/reductions.h"
#include "compiler/builder/resample.h"
#include "compiler/lowering.h"
#include "runtime/instance.h"
#include "runtime/system.h"
#include "tests/compiler/small_programs.h"

namespace ingot {
namespace {

using testing::Contains;
using testing::HasSubstr;
using testing::Not;

const auto kTransposes = Contains(HasSubstr("transpose"));

/// The test also fails unless the results are the reference's.
std::vector<std::string> kernelsOf(const Arrays& inputs, const FunctionBody& body, bool dynamic) {
  run(inputs, body);
  const Bytes module = runtime::join(compileProgram(buildProgram(inputs, body, dynamic), {}));
  const runtime::Instance instance(runtime::Module::load(module, "module"));
  std::vector<std::string> names;
  for (const auto& kernel : instance.variant().kernels) names.push_back(kernel->name);
  return names;
}

Tensor withChannels(Tensor x, int64_t channels) {
  return assumeShape(x, with(x.shape(), 1, channels));
}

TEST(AlongChannels, AnImageIsSampledIfItHasManyAndIsReadOften) {
  for (const Outside outside : {Outside::Zeros, Outside::Reflection}) {
    const FunctionBody body = RESULTS(gridSample(x[0], x[1] * 0.15, {.outside = outside}));
    auto kernels = [&](int64_t channels, int64_t points) {
      return kernelsOf({scrambled({2, channels, 9, 11}), scrambled({2, points, 7, 2})}, body,
                       false);
    };
    EXPECT_THAT(kernels(35, 10), kTransposes);
    EXPECT_THAT(kernels(3, 10), Not(kTransposes));
    EXPECT_THAT(kernels(35, 1), Not(kTransposes));
  }
}

TEST(AlongChannels, APoolWithPaddingHasRowsOfDynamicLength) {
  auto kernels = [](int64_t padding, bool dynamic) {
    const Window window{.size = 3, .stride = 2, .padding = {padding, padding}};
    return kernelsOf(
        {scrambled({2, 35, 6, 9})},
        RESULTS(pool(withChannels(x[0], 35), Reduction::Max, {Window{}, Window{}, window, window})),
        dynamic);
  };
  EXPECT_THAT(kernels(1, true), kTransposes);
  EXPECT_THAT(kernels(0, true), Not(kTransposes));
}

TEST(AlongChannels, ADepthwiseConvolutionHasRowsOfDynamicLength) {
  const Window same{.padding = {1, 1}};
  const FunctionBody body =
      RESULTS(moveAxis(convolve(moveAxis(withChannels(x[0], 32), 1, -1),
                                b.constant(scrambled({3, 3, 1, 32}).toHost()), {same, same}, 32),
                       -1, 1));
  EXPECT_THAT(kernelsOf({scrambled({1, 32, 5, 7})}, body, true), kTransposes);
}

}  // namespace
}  // namespace ingot

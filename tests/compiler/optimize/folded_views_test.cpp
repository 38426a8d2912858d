// Views that are folded into each other, or into a contraction, keep their padding.
#include "compiler/builder/contractions.h"
#include "compiler/builder/quantize.h"
#include "compiler/builder/views.h"
#include "tests/compiler/small_programs.h"

namespace ingot {
namespace {

using enum ElementType;

Tensor padded(Tensor x, Padding edges, double fill) {
  return pad(x, edges, x.builder().full({}, F32, fill));
}

TEST(FoldedViews, TwoPadsKeepTheirOwnFills) {
  EXPECT_EQ(run({counting({2}, 1)}, RESULTS(padded(padded(x[0], {1, 0}, 7), {1, 1}, 9))),
            (Arrays{{{5}, {9, 7, 1, 2, 9}}}));
}

TEST(FoldedViews, PaddingMayTakeThePlaceOfWhatWasCropped) {
  EXPECT_EQ(run({counting({4}, 1)}, RESULTS(padded(slice(x[0], 0, 0, 3), {0, 1}, 9))),
            (Arrays{{{4}, {1, 2, 3, 9}}}));
}

TEST(FoldedViews, AConvolutionPadsACroppedPictureWithZeros) {
  const FunctionBody body = [](Builder& b, ArrayRef<Tensor> x) {
    const Window window{.padding = {1, 1}};
    return Tensors{convolve(slice(x[0], 2, 1, 7), b.constant(scrambled({3, 3, 3, 16}).toHost()),
                            {window, window})};
  };
  EXPECT_EQ(run({counting({1, 6, 9, 3}, 1)}, body)[0].shape, (std::vector<int64_t>{1, 6, 7, 16}));
}

TEST(FoldedViews, PaddingIsZeroWhenTheZeroPointIsKnownOnlyInTheCall) {
  const FunctionBody body = [](Builder& b, ArrayRef<Tensor> x) {
    const Array ones{{3, 3, 8, 16}, std::vector<double>(size_t{9} * 8 * 16, 1), I8};
    const Tensor one = b.full({}, F32, 1);
    const Window window{.padding = {1, 1}};
    return Tensors{convolve(dequantize(x[0], one, x[1], F32),
                            dequantize(b.constant(ones.toHost()), one, {}, F32), {window, window})};
  };
  // Each window has four pixels of the picture.
  const Array picture{{1, 2, 2, 8}, std::vector<double>(32, 101), U8};
  EXPECT_THAT(run({picture, {{}, {100}, U8}}, body)[0].values, testing::Each(4 * 8));
}

}  // namespace
}  // namespace ingot

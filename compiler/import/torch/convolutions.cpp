// Convolutions of any rank, plain and transposed, and their gradients.
#include "compiler/builder/contractions.h"
#include "compiler/builder/elementwise.h"
#include "compiler/builder/reductions.h"
#include "compiler/import/torch/onnx_operator.h"
#include "compiler/import/torch/op_table.h"

namespace ingot::torch_import {
namespace {

/// Where an op has each of its settings.
struct Layout {
  size_t stride, padding, dilation, groups;
  std::optional<size_t> outputPadding = {};
};

std::vector<Window> windowsOf(Call& call, Tensor filter, const Layout& at) {
  const ArrayRef<Dim> sizes = filter.shape().drop_front(2);
  const Shape strides = call.dimsPerAxis(at.stride, sizes.size());
  const Shape dilations = call.dimsPerAxis(at.dilation, sizes.size());
  const bool isNamed = !call.isList(at.padding) && !call.isNumber(at.padding);
  const bool keepsSize = isNamed && call.choice(at.padding, {"valid", "same"}) == 1;
  const Shape edges = isNamed ? Shape(sizes.size()) : call.dimsPerAxis(at.padding, sizes.size());
  const Shape extra =
      at.outputPadding ? call.dimsPerAxis(*at.outputPadding, sizes.size(), 0) : Shape(sizes.size());
  std::vector<Window> windows;
  for (size_t i = 0; i < sizes.size(); ++i) {
    const Dim overhang = (sizes[i] - 1) * dilations[i];
    const Padding same{floorDiv(overhang, 2), ceilDiv(overhang, 2)};
    windows.push_back({sizes[i], strides[i], dilations[i],
                       keepsSize ? same : Padding{edges[i], edges[i] - extra[i]}});
  }
  return windows;
}

/// In PyTorch's layouts: x is [batch, channels, spatial...], and the filter is [features, channels
/// / groups, spatial...], or when transposed [channels, features / groups, spatial...].
Tensor slide(Tensor x, Tensor filter, ArrayRef<Window> windows, int64_t groups, bool isTransposed) {
  x = moveAxis(x, 1, -1);
  filter = moveAxis(moveAxis(filter, isTransposed ? 0 : 1, -1), 0, -1);
  return moveAxis(isTransposed ? convolveTransposed(x, filter, windows, groups)
                               : convolve(x, filter, windows, groups),
                  -1, 1);
}

/// The first arguments are the input, which may lack the batch axis, the filter and the bias.
Tensor convolution(Call& call, const Layout& at) {
  const Tensor filter = cast(call.tensorOfRank(1, 3, kMaxRank), call.workType());
  const Tensor x = cast(call.tensorOfRank(0, filter.rank() - 1, filter.rank()), call.workType());
  const bool isBatched = x.rank() == filter.rank();
  Tensor y = slide(isBatched ? x : unsqueeze(x, 0), filter, windowsOf(call, filter, at),
                   call.integer(at.groups), at.outputPadding.has_value());
  if (call.given(2)) y = y + perChannel(assumeShape(call.widened(2), y.dim(1)), y.rank());
  return isBatched ? y : squeeze(y, 0);
}

/// The general ops have (stride, padding, dilation, transposed, output padding, groups) in a row.
Layout generalLayout(Call& call, size_t first) {
  return {first, first + 1, first + 2, first + 5,
          call.flag(first + 3) ? std::optional(first + 4) : std::nullopt};
}

/// Of a plain convolution from `x`, given the gradient of its result.
Tensor filterGradient(Tensor x, Tensor gradient, std::vector<Window> sliding, int64_t groups) {
  const int64_t spatial = x.rank() - 2;
  sliding.insert(sliding.begin(), 3, Window());
  // [batch, group, channel, positions..., window...]
  Tensor patches = squeeze(windows(inGroups(x, groups), sliding, x.builder().full({}, x.type(), 0)),
                           axisRange(3 + spatial, 6 + spatial));
  for (int64_t i = 0; i < spatial; ++i) patches = slice(patches, 3 + i, 0, gradient.dim(2 + i));
  const int64_t feature = patches.rank();
  Axes gradientLabels = axisRange(0, 3 + spatial), resultLabels{1, feature, 2};
  gradientLabels[2] = feature;
  resultLabels.append(axisRange(3 + spatial, patches.rank()));
  return flatten(einsum(patches, axisRange(0, patches.rank()), inGroups(gradient, groups),
                        gradientLabels, resultLabels),
                 0, 2);
}

Values convolutionGradients(Call& call) {
  auto widened = [](Tensor x) { return cast(x, computeType(x.type())); };
  const Tensor filter = widened(call.tensorOfRank(2, 3, kMaxRank));
  const Tensor gradient = widened(call.tensorOfRank(0, filter.rank(), filter.rank()));
  const Tensor x = widened(call.tensorOfRank(1, filter.rank(), filter.rank()));
  const Layout at = generalLayout(call, 4);
  const bool isTransposed = at.outputPadding.has_value();
  const int64_t groups = call.integer(at.groups);
  std::vector<Window> windows = windowsOf(call, filter, at);
  // The windows end with the last one that a plain convolution uses.
  if (!isTransposed)
    for (auto [window, length, positions] :
         llvm::zip(windows, x.shape().drop_front(2), gradient.shape().drop_front(2)))
      window.padding.high = (positions - 1) * window.stride + (window.size - 1) * window.dilation +
                            1 - window.padding.low - length;
  Axes others = axisRange(0, x.rank());
  others.erase(others.begin() + 1);
  return {slide(gradient, filter, windows, groups, !isTransposed),
          isTransposed ? filterGradient(gradient, x, windows, groups)
                       : filterGradient(x, gradient, windows, groups),
          reduce(gradient, Reduction::Sum, others)};
}

Tensor deformableConvolution(Call& call) {
  auto pair = [&](size_t first) {
    return std::vector{call.integer(first), call.integer(first + 1)};
  };
  return applyOnnx(
      "DeformConv",
      {call.tensor(0), call.tensor(1), call.tensor(2), call.tensor(4),
       call.flag(13) ? call.tensor(3) : Tensor()},
      {{"strides", pair(5)},
       {"pads", std::vector{call.integer(7), call.integer(8), call.integer(7), call.integer(8)}},
       {"dilations", pair(9)},
       {"group", call.integer(11)},
       {"offset_group", call.integer(12)}})[0];
}

}  // namespace

Ops convolutionOps() {
  return {
      {"conv1d conv2d conv3d conv1d.padding conv2d.padding conv3d.padding",
       [](Call& c) { return convolution(c, {3, 4, 5, 6}); }},
      {"conv_transpose1d conv_transpose2d.input conv_transpose3d.input",
       [](Call& c) { return convolution(c, {3, 4, 7, 6, 5}); }},
      {"convolution _convolution _convolution.deprecated",
       [](Call& c) { return convolution(c, generalLayout(c, 3)); }},
      {"convolution_backward", convolutionGradients},
      {"torchvision::deform_conv2d", deformableConvolution},
  };
}

}  // namespace ingot::torch_import

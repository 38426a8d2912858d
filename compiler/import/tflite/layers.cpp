// Convolutions, matmuls, pooling and resizing. Images have their channels last.
#include "compiler/builder/contractions.h"
#include "compiler/builder/reductions.h"
#include "compiler/builder/resample.h"
#include "compiler/import/tflite/fixed_point.h"
#include "compiler/import/tflite/op_table.h"

namespace ingot::tflite {
namespace {

using enum schema::Code;
using schema::Options;

struct Product {
  size_t input, weights, bias;
  schema::Activation activation;
};

/// Of a quantized model it takes the integers. Where only the weights are quantized, the
/// activations stay floats.
Tensor sumOfProducts(const Operator& op, const Product& parts,
                     function_ref<Tensor(Tensor, Tensor)> multiply) {
  const Declared &input = op.typeOf(parts.input), &weights = op.typeOf(parts.weights);
  if (!op.isOnBytes(0) || !input.isQuantized() || !weights.isQuantized() ||
      bitWidth(input.type) > 8 || bitWidth(weights.type) > 8) {
    const Tensor sums = multiply(op.real(parts.input), op.real(parts.weights));
    return activated(op.has(parts.bias) ? sums + op.real(parts.bias) : sums, parts.activation);
  }
  Tensor sums =
      multiply(input.centred(op.stored(parts.input)), weights.centred(op.stored(parts.weights)));
  if (op.has(parts.bias)) sums = sums + cast(op.stored(parts.bias), I32);
  std::vector<Multiplier> factors;
  for (const double scale : weights.scales)
    factors.emplace_back(input.scale() * scale / op.result().scale());
  return fromSteps(rescale(sums, factors), op.result(), parts.activation);
}

/// With `Same`, there is a window for each stride that starts in the axis.
Window windowOver(const Dim& length, const Dim& size, int64_t stride, int64_t dilation,
                  schema::Padding padding) {
  if (stride < 1 || dilation < 1) fail("its strides and dilations must be positive");
  Window window = {size, stride, dilation};
  if (padding == schema::Padding::Valid) return window;
  const Dim excess =
      max((ceilDiv(length, stride) - 1) * stride + (size - 1) * dilation + 1 - length, 0);
  window.padding = {floorDiv(excess, 2), ceilDiv(excess, 2)};
  return window;
}

/// `filter` is [height, width, channels in a group, features].
Tensor convolve2d(Tensor x, Tensor filter, const auto& options) {
  const int64_t channels = x.dim(3).constant().value_or(0),
                own = filter.dim(2).constant().value_or(0);
  if (own == 0 || channels == 0) fail("the number of channels must be static, and not 0");
  return convolve(x, filter,
                  {windowOver(x.dim(1), filter.dim(0), options.stride_h(), options.dilation_h(),
                              options.padding()),
                   windowOver(x.dim(2), filter.dim(1), options.stride_w(), options.dilation_w(),
                              options.padding())},
                  channels / own);
}

Tensor convolution(const Operator& op) {
  const auto& options = op.options<schema::Convolution>(Options::Conv2D);
  return sumOfProducts(op, {0, 1, 2, options.activation()}, [&](Tensor x, Tensor w) {
    return convolve2d(x, moveAxis(w, 0, -1), options);
  });
}

Tensor depthwise(const Operator& op) {
  const auto& options = op.options<schema::Depthwise>(Options::Depthwise);
  return sumOfProducts(op, {0, 1, 2, options.activation()}, [&](Tensor x, Tensor w) {
    return convolve2d(x, moveAxis(w, 0, 2), options);
  });
}

Tensor convolution3d(const Operator& op) {
  const auto& options = op.options<schema::Convolution3D>(Options::Convolution3D);
  return sumOfProducts(op, {0, 1, 2, options.activation()}, [&](Tensor x, Tensor w) {
    auto window = [&](int64_t axis, int64_t stride, int64_t dilation) {
      return windowOver(x.dim(axis + 1), w.dim(axis), stride, dilation, options.padding());
    };
    return convolve(x, w,
                    {window(0, options.stride_d(), options.dilation_d()),
                     window(1, options.stride_h(), options.dilation_h()),
                     window(2, options.stride_w(), options.dilation_w())});
  });
}

Tensor transposedConvolution(const Operator& op) {
  const auto& options = op.options<schema::Transposed>(Options::Transposed);
  const Shape shape = op.dims(0);
  if (shape.size() != 4) fail("its first input must have four sizes");
  return sumOfProducts(op, {2, 1, 3, options.activation()}, [&](Tensor x, Tensor w) {
    auto window = [&](int64_t axis, int64_t stride) {
      Window own = windowOver(shape[axis], w.dim(axis), stride, 1, options.padding());
      own.padding.high = (x.dim(axis) - 1) * stride + w.dim(axis) - shape[axis] - own.padding.low;
      return own;
    };
    return convolveTransposed(x, moveAxis(w, 0, -1),
                              {window(1, options.stride_h()), window(2, options.stride_w())});
  });
}

Tensor dense(const Operator& op) {
  const auto& options = op.options<schema::Dense>(Options::Dense);
  if (options.weights_format() != 0) fail("shuffled weights are not supported");
  const Dim depth = op.stored(1, 2).dim(1);
  return sumOfProducts(op, {0, 1, 2, options.activation()}, [&](Tensor x, Tensor w) {
    return matmul(options.keeps_rank() ? x : reshape(x, {-1, depth}), swapAxes(w, 0, 1));
  });
}

Tensor batchedProduct(const Operator& op) {
  const auto& turns = op.options<schema::Flags>(Options::BatchMatMul);
  return sumOfProducts(op, {0, 1, 2, {}}, [&](Tensor a, Tensor b) {
    return matmul(turns.first() ? swapAxes(a, -1, -2) : a,
                  turns.second() ? swapAxes(b, -1, -2) : b);
  });
}

template <schema::Code kKind>
Tensor pooling(const Operator& op) {
  const auto& options = op.options<schema::Pool>(Options::Pool);
  const bool isQuantized = op.result().isQuantized();
  Tensor x = (op.stored(0, 4), op.moved(0));
  const std::array windows = {
      Window(), windowOver(x.dim(1), options.size_h(), options.stride_h(), 1, options.padding()),
      windowOver(x.dim(2), options.size_w(), options.stride_w(), 1, options.padding()), Window()};
  auto average = [&](Tensor reals) {
    const Tensor ones = op.builder.full({1, x.dim(1), x.dim(2), 1}, F32, 1);
    return pool(reals, Reduction::Sum, windows) / pool(ones, Reduction::Sum, windows);
  };
  if (kKind == L2_POOL_2D)
    return activated(map(average(op.real(0) * op.real(0)), sqrt), options.activation());
  x = kKind == MAX_POOL_2D ? pool(x, Reduction::Max, windows) : average(cast(x, F32));
  if (!isQuantized) return activated(x, options.activation());
  return fromSteps(cast(map(x, roundAway), I32) - op.result().zeroPoint(), op.result(),
                   options.activation());
}

Tensor resized(const Operator& op, Tensor x, const ResizeOptions& options) {
  const Shape sizes = op.dims(1);
  if (sizes.size() != 2 || x.rank() != 4) fail("it takes images and two sizes");
  return resize(x, {{1, sizes[0]}, {2, sizes[1]}}, options);
}

Tensor resizeBilinear(const Operator& op) {
  const auto& options = op.options<schema::Bilinear>(Options::Bilinear);
  using enum Alignment;
  return resized(op, op.real(0),
                 {Interpolation::Linear, options.aligns_corners() ? Corners
                                         : options.half_pixel()   ? HalfPixel
                                                                  : Origin});
}

Tensor resizeNearest(const Operator& op) {
  const auto& options = op.options<schema::Flags>(Options::Nearest);
  using enum Alignment;
  return resized(op, op.moved(0),
                 {Interpolation::Nearest,
                  options.first()    ? Corners
                  : options.second() ? PixelCentre
                                     : Origin,
                  options.first() ? NearestPixel::HalfUp : NearestPixel::Floor});
}

}  // namespace

Ops layerOps() {
  return {
      {AVERAGE_POOL_2D, pooling<AVERAGE_POOL_2D>},
      {BATCH_MATMUL, batchedProduct},
      {CONV_2D, convolution},
      {CONV_3D, convolution3d},
      {DEPTHWISE_CONV_2D, depthwise},
      {FULLY_CONNECTED, dense},
      {L2_POOL_2D, pooling<L2_POOL_2D>},
      {MAX_POOL_2D, pooling<MAX_POOL_2D>},
      {RESIZE_BILINEAR, resizeBilinear},
      {RESIZE_NEAREST_NEIGHBOR, resizeNearest},
      {TRANSPOSE_CONV, transposedConvolution},
  };
}

}  // namespace ingot::tflite

// Pools over the last one to three axes, with fixed and with adaptive windows, and their inverses.
#include "compiler/builder/contractions.h"
#include "compiler/builder/elementwise.h"
#include "compiler/builder/indexing.h"
#include "compiler/builder/reductions.h"
#include "compiler/import/torch/onnx_operator.h"
#include "compiler/import/torch/op_table.h"

namespace ingot::torch_import {
namespace {

using enum ElementType;

/// The 2 of `max_pool2d`.
size_t spatialRank(Call& call) {
  const llvm::StringRef name = opName(call.node.op());
  return name[name.find_first_of("123")] - '0';
}

/// An argument with channels and the spatial axes, and perhaps a batch axis.
Tensor images(Call& call, size_t index) {
  const auto spatial = static_cast<int64_t>(spatialRank(call));
  return call.tensorOfRank(index, spatial + 1, spatial + 2);
}

Axes spatialAxes(Call& call, Tensor x) {
  return axisRange(x.rank() - static_cast<int64_t>(spatialRank(call)), x.rank());
}

/// The arguments from `first` on are the sizes, the strides (by default the sizes) and the padding.
std::vector<Window> windowsOf(Call& call, size_t first) {
  const size_t count = spatialRank(call);
  const Shape sizes = call.dimsPerAxis(first, count), edges = call.dimsPerAxis(first + 2, count, 0);
  const Shape strides = call.dims(first + 1).empty() ? sizes : call.dimsPerAxis(first + 1, count);
  std::vector<Window> windows;
  for (size_t i = 0; i < count; ++i)
    windows.push_back({sizes[i], strides[i], 1, {edges[i], edges[i]}});
  return windows;
}

/// Such a window may have a dynamic size.
bool coversWholeImage(Call& call) {
  const std::vector<Window> windows = windowsOf(call, 1);
  return llvm::equal(windows, images(call, 0).shape().take_back(windows.size()),
                     [](const Window& window, const Dim& length) {
                       return window.size == length && window.padding.low == 0;
                     });
}

Tensors poolAsOnnx(Call& call, const char* op, Tensor x, OnnxAttributes attributes,
                   size_t outputs) {
  std::vector<int64_t> sizes, strides, edges;
  for (const Window& window : windowsOf(call, 1)) {
    sizes.push_back(window.size.value());
    strides.push_back(window.stride.value());
    edges.push_back(window.padding.low.value());
  }
  llvm::append_range(edges, std::vector(edges));
  attributes.insert({{"kernel_shape", sizes}, {"strides", strides}, {"pads", edges}});
  const bool isBatched = x.shape().size() == sizes.size() + 2;
  Tensors results = applyOnnx(op, isBatched ? x : unsqueeze(x, 0), std::move(attributes), outputs);
  for (Tensor& result : results) result = isBatched ? result : squeeze(result, 0);
  return results;
}

Values maxPool(Call& call) {
  const Tensor x = images(call, 0);
  const Shape dilations = call.dimsPerAxis(4, spatialRank(call), 1);
  if (call.node.resultCount() == 1 && coversWholeImage(call) && product(dilations) == 1)
    return reduce(x, Reduction::Max, spatialAxes(call, x), true);
  Tensors results =
      poolAsOnnx(call, "MaxPool", x,
                 {{"dilations", onnxIntegers(dilations)}, {"ceil_mode", call.integer(5, 0)}},
                 std::max<size_t>(call.node.resultCount(), 1));
  // ONNX counts positions through the whole tensor, and PyTorch within each image.
  if (results.size() > 1)
    results[1] = map(results[1], [&](Scalar position) {
      return position % call.builder.index(product(x.shape().take_back(dilations.size())));
    });
  return results;
}

/// The part [start, end) of an axis that one window covers, and the count that its sum is divided
/// by.
struct Span {
  Dim start, end, count;
};
/// From the number of a spatial axis and a position in the pooled image.
using Spans = function_ref<Span(size_t, const Dim&)>;

/// The arguments from `first` on are those of `windowsOf`, the rounding, and whether padding
/// counts.
Span fixedSpan(Call& call, size_t first, Tensor x, size_t axis, const Dim& position) {
  const std::vector<Window> windows = windowsOf(call, first);
  const Window& window = windows[axis];
  const Dim length = x.shape().take_back(windows.size())[axis];
  const Dim start = position * window.stride - window.padding.low;
  const Dim end = min(start + window.size, length + window.padding.high);
  const Span span{max(start, 0), min(end, length), end - start};
  return {span.start, span.end, call.flag(first + 4, true) ? span.count : span.end - span.start};
}

Span adaptiveSpan(const Dim& length, const Dim& pooled, const Dim& position) {
  const Dim start = floorDiv(position * length, pooled);
  const Dim end = ceilDiv((position + 1) * length, pooled);
  return {start, end, end - start};
}

Tensor averagePool(Call& call) {
  const Tensor x = images(call, 0);
  if (!call.given(6) && isFloat(x.type()) && coversWholeImage(call))
    return mean(x, spatialAxes(call, x), true);
  const Tensor y = poolAsOnnx(
      call, "AveragePool", cast(x, isFloat(x.type()) ? call.workType() : F64),
      {{"ceil_mode", call.integer(4, 0)}, {"count_include_pad", call.integer(5, 1)}}, 1)[0];
  if (!call.given(6)) return cast(y, x.type());
  return call.builder.generate(y.shape(), [&](ArrayRef<Dim> at) {
    Dim count = 1;
    for (auto [axis, position] : llvm::enumerate(at.take_back(spatialRank(call))))
      count *= fixedSpan(call, 1, x, axis, position).count;
    auto number = [&](const Dim& dim) { return cast(call.builder.index(dim), F64); };
    return cast(cast(y(at), F64) * number(count) / number(call.dim(6)), x.type());
  });
}

/// Folds each adaptive window. `step` takes the values so far, an element's indices and its
/// window's size.
Tensors foldAdaptive(Call& call, function_ref<Scalars()> start,
                     function_ref<Scalars(ArrayRef<Scalar>, ArrayRef<Dim>, const Dim&)> step) {
  const Tensor x = images(call, 0);
  const Shape pooled = call.dimsPerAxis(1, spatialRank(call));
  const size_t leading = x.shape().size() - pooled.size();
  Shape shape(x.shape().take_front(leading));
  shape.append(pooled);
  return call.builder.generateAll(shape, [&](ArrayRef<Dim> at) {
    Indices corner(at.take_front(leading));
    Shape extents;
    for (size_t axis = leading; axis < shape.size(); ++axis) {
      const Span span = adaptiveSpan(x.shape()[axis], shape[axis], at[axis]);
      corner.push_back(span.start);
      extents.push_back(span.count);
    }
    return call.builder.loops(extents, start(), [&](ArrayRef<Dim> within, ArrayRef<Scalar> soFar) {
      Indices element = corner;
      for (auto [index, offset] : llvm::zip(llvm::drop_begin(element, leading), within))
        index += offset;
      return step(soFar, element, product(extents));
    });
  });
}

Tensor adaptiveAveragePool(Call& call) {
  const Tensor x = cast(images(call, 0), call.workType());
  const Shape pooled = call.dimsPerAxis(1, spatialRank(call));
  // Where the windows tile the image this is a plain mean.
  Shape tiled(x.shape().drop_back(pooled.size()));
  Axes within;
  for (auto [length, count] : llvm::zip(x.shape().take_back(pooled.size()), pooled)) {
    tiled.append({count, floorDiv(length, count)});
    within.push_back(std::ssize(tiled) - 1);
  }
  if (product(pooled) == 1) return mean(x, spatialAxes(call, x), true);
  if (product(tiled) == x.count() && x.count() != 0) return mean(reshape(x, tiled), within);
  return foldAdaptive(
      call, [&] { return Scalars{call.builder.literal(x.type(), 0)}; },
      [&](ArrayRef<Scalar> sum, ArrayRef<Dim> at, const Dim& count) {
        return Scalars{sum[0] + x(at) / cast(call.builder.index(count), x.type())};
      })[0];
}

Values adaptiveMaxPool(Call& call) {
  const Tensor x = images(call, 0);
  const size_t spatial = spatialRank(call);
  return foldAdaptive(
      call, [&] { return Scalars{call.builder.literal(x.type(), 0), call.builder.index(-1)}; },
      [&](ArrayRef<Scalar> best, ArrayRef<Dim> at, const Dim&) {
        const Scalar wins = (best[1] < 0) | (x(at) > best[0]) | isNaN(x(at));
        const Scalar position =
            call.builder.index(linearize(at.take_back(spatial), x.shape().take_back(spatial)));
        return Scalars{select(wins, x(at), best[0]), select(wins, position, best[1])};
      });
}

/// Puts the first argument's elements at their positions in images of the given size.
Tensor scatterIntoImages(Call& call, Tensor positions, ArrayRef<Dim> sizes, Merge merge) {
  const Tensor values = images(call, 0);
  const int64_t leading = values.rank() - std::ssize(sizes);
  Shape shape(values.shape().take_front(leading));
  llvm::append_range(shape, sizes);
  auto rows = [&](Tensor x) { return flatten(x, leading, values.rank()); };
  return reshape(putAlongAxis(rows(call.builder.full(shape, values.type(), 0)),
                              rows(assumeShape(positions, values.shape())), rows(values), -1,
                              OutOfRange::Fail, merge),
                 shape);
}

Tensor maxPoolGradient(Call& call) {
  return scatterIntoImages(call, call.tensor(call.node.size() - 1),
                           images(call, 1).shape().take_back(spatialRank(call)),
                           [](Scalar a, Scalar b) { return a + b; });
}

/// The windows along an axis that may cover an element: up to `most`, which end with `last`.
struct Cover {
  Dim last, most;
};
/// From the number of a spatial axis and a position in the image.
using Covers = function_ref<Cover(size_t, const Dim&)>;

/// One axis after another, each element sums its shares of the windows that cover it.
Tensor spreadGradient(Call& call, Spans spans, Covers covers) {
  Builder& builder = call.builder;
  Tensor gradient = cast(images(call, 0), call.workType());
  for (auto [number, axis] : llvm::enumerate(spatialAxes(call, gradient))) {
    const Dim pooled = gradient.dim(axis);
    const Tensor shares = builder.generate(gradient.shape(), [&](ArrayRef<Dim> at) {
      return gradient(at) / cast(builder.index(spans(number, at[axis]).count), gradient.type());
    });
    Shape domain = with(gradient.shape(), axis, images(call, 1).dim(axis));
    domain.push_back(covers(number, 0).most);
    Indices at = axesOf(domain);
    const Dim element = at[axis], window = covers(number, element).last - at.pop_back_val();
    at[axis] = window;
    const Indices guards = {window, pooled - 1 - window, spans(number, window).end - 1 - element};
    gradient = reduce(builder.view(shares, domain, at, guards), Reduction::Sum, shares.rank());
  }
  return gradient;
}

Tensor averagePoolGradient(Call& call) {
  const Tensor gradient = spreadGradient(
      call,
      [&](size_t axis, const Dim& position) {
        const Span span = fixedSpan(call, 2, images(call, 1), axis, position);
        return Span{span.start, span.end, call.given(7) ? 1 : span.count};
      },
      [&](size_t axis, const Dim& element) {
        const Window window = windowsOf(call, 2)[axis];
        return Cover{floorDiv(element + window.padding.low, window.stride),
                     ceilDiv(window.size, window.stride)};
      });
  return call.given(7) ? gradient / call.widened(7) : gradient;
}

Tensor adaptiveAveragePoolGradient(Call& call) {
  auto size = [&](size_t argument, size_t axis) {
    return images(call, argument).shape().take_back(spatialRank(call))[axis];
  };
  return spreadGradient(
      call,
      [&](size_t axis, const Dim& position) {
        return adaptiveSpan(size(1, axis), size(0, axis), position);
      },
      [&](size_t axis, const Dim& element) {
        const Dim length = size(1, axis), pooled = size(0, axis);
        return Cover{ceilDiv((element + 1) * pooled, length) - 1, ceilDiv(pooled, length) + 1};
      });
}

}  // namespace

Ops poolingOps() {
  return {
      {"max_pool1d max_pool2d max_pool3d max_pool1d_with_indices max_pool2d_with_indices "
       "max_pool3d_with_indices",
       maxPool},
      {"avg_pool1d avg_pool2d avg_pool3d", averagePool},
      {"adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d _adaptive_avg_pool2d "
       "_adaptive_avg_pool3d",
       adaptiveAveragePool},
      {"adaptive_max_pool1d adaptive_max_pool2d adaptive_max_pool3d", adaptiveMaxPool},
      {"max_unpool2d max_unpool3d",
       [](Call& c) {
         return scatterIntoImages(c, c.tensor(1), c.dimsPerAxis(2, spatialRank(c)), nullptr);
       }},
      {"max_pool2d_with_indices_backward max_pool3d_with_indices_backward "
       "adaptive_max_pool2d_backward "
       "adaptive_max_pool3d_backward",
       maxPoolGradient},
      {"avg_pool2d_backward avg_pool3d_backward", averagePoolGradient},
      {"_adaptive_avg_pool2d_backward _adaptive_avg_pool3d_backward", adaptiveAveragePoolGradient},
  };
}

}  // namespace ingot::torch_import

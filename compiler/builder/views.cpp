#include "compiler/builder/views.h"

#include "compiler/builder/broadcasting.h"
#include "compiler/builder/elementwise.h"
#include "compiler/builder/evaluate.h"

namespace ingot {
namespace {

/// `x` with one axis resized, whose element i is at index(i).
Tensor remapAxis(Tensor x, int64_t axis, const Dim& size, function_ref<Dim(const Dim&)> index) {
  Shape shape(x.shape());
  shape[axis] = size;
  Indices indices = axesOf(shape);
  indices[axis] = index(indices[axis]);
  return x.builder().view(x, shape, indices);
}

void requireOneForEachAxis(Tensor x, size_t count, std::string_view what) {
  if (count != x.shape().size())
    fail("there are {} {} for a tensor of rank {}", count, what, x.rank());
}

Dim paddedSize(const Dim& length, const Padding& padding) {
  const Dim gaps = padding.interior == 0 ? 0 : max(length - 1, 0) * padding.interior;
  return padding.low + length + gaps + padding.high;
}

/// The bits of a one-element tensor, if a view can hold them.
std::optional<uint64_t> fillBits(Tensor fill) {
  const std::optional<HostTensor> known = constantValue(fill);
  if (!known) return std::nullopt;
  std::array<uint64_t, 2> words = {};
  std::memcpy(words.data(), known->bytes.data(), byteSize(fill.type()));
  if (!isComplex(fill.type()))
    return words[0] & llvm::maskTrailingOnes<uint64_t>(bitWidth(fill.type()));
  return words[0] == 0 && words[1] == 0 ? std::optional<uint64_t>(0) : std::nullopt;
}

}  // namespace

int64_t normalizeAxis(int64_t axis, int64_t rank) {
  if (axis < -rank || axis >= rank) fail("axis {} is out of range for rank {}", axis, rank);
  return axis < 0 ? axis + rank : axis;
}

Axes normalizeAxes(ArrayRef<int64_t> axes, int64_t rank) {
  Axes result;
  for (const int64_t given : axes) {
    const int64_t axis = normalizeAxis(given, rank);
    if (llvm::is_contained(result, axis)) fail("axis {} is given twice", axis);
    result.push_back(axis);
  }
  return result;
}

Axes axisRange(int64_t first, int64_t end) {
  return Axes(llvm::to_vector(llvm::seq(first, std::max(first, end))));
}

Tensor assumeShape(Tensor x, ArrayRef<Dim> shape, std::string_view what) {
  if (shape.size() != x.shape().size())
    fail("{}: {} and {} must have one rank", what, toString(x.shape()), toString(shape));
  for (auto [size, wanted] : llvm::zip(x.shape(), shape))
    x.builder().requireEqual(size, wanted, what);
  return x.builder().view(x, shape, axesOf(shape));
}

Tensor reshape(Tensor x, ArrayRef<Dim> shape) {
  Builder& builder = x.builder();
  Shape sizes(shape);
  if (llvm::count(sizes, -1) > 1) fail("only one size of a reshape can be -1");
  if (Dim* open = llvm::find(sizes, -1); open != sizes.end()) {
    *open = 1;
    const Dim rest = product(sizes);
    if (rest == 0) fail("the size for -1 is not decided when another size is 0");
    *open = floorDiv(x.count(), rest);
  }
  builder.tensorType(x.type(), sizes);
  builder.requireEqual(x.count(), product(sizes), "the element counts before and after a reshape");
  if (x.count() == 0 || product(sizes) == 0) return builder.full(sizes, x.type(), 0);

  // Runs of axes with equal products are mapped separately, which keeps the indices simple.
  const Indices axes = axesOf(sizes);
  const ArrayRef<Dim> from = x.shape(), to = sizes;
  Indices indices;
  for (size_t i = 0, j = 0; i < from.size();) {
    size_t m = from.size() - i, n = to.size() - j;
    for (size_t p = m; p >= 1; --p)
      for (size_t q = 0; q <= n; ++q)
        if (product(from.slice(i, p)) == product(to.slice(j, q))) m = p, n = q;
    if (i + m == from.size()) n = to.size() - j;
    llvm::append_range(indices, delinearize(linearize(ArrayRef(axes).slice(j, n), to.slice(j, n)),
                                            from.slice(i, m)));
    i += m, j += n;
  }
  return builder.view(x, sizes, indices);
}

Tensor flatten(Tensor x, int64_t first, int64_t end) {
  if (first < 0 || first > end || end > x.rank())
    fail("axes {} to {} are out of range for rank {}", first, end, x.rank());
  Shape shape(x.shape().take_front(first));
  shape.push_back(product(x.shape().slice(first, end - first)));
  llvm::append_range(shape, x.shape().drop_front(end));
  return reshape(x, shape);
}

Tensor squeeze(Tensor x, ArrayRef<int64_t> axes) {
  const Axes dropped = normalizeAxes(axes, x.rank());
  Shape shape;
  Indices indices(x.rank());
  for (auto [i, size] : llvm::enumerate(x.shape())) {
    if (llvm::is_contained(dropped, i)) {
      x.builder().requireEqual(size, 1, "the size of an axis that is squeezed");
    } else {
      indices[i] = Dim::axis(shape.size(), size);
      shape.push_back(size);
    }
  }
  return x.builder().view(x, shape, indices);
}

Tensor unsqueeze(Tensor x, ArrayRef<int64_t> axes) {
  Shape shape(x.rank() + axes.size(), 1);
  const Axes added = normalizeAxes(axes, static_cast<int64_t>(shape.size()));
  Indices indices;
  for (auto [i, size] : llvm::enumerate(shape)) {
    if (llvm::is_contained(added, i)) continue;
    size = x.shape()[indices.size()];
    indices.push_back(Dim::axis(i, size));
  }
  return x.builder().view(x, shape, indices);
}

Tensor transpose(Tensor x, ArrayRef<int64_t> permutation) {
  requireOneForEachAxis(x, permutation.size(), "entries in the permutation");
  Shape shape;
  Indices indices(x.rank());
  for (const int64_t axis : normalizeAxes(permutation, x.rank())) {
    indices[axis] = Dim::axis(shape.size(), x.dim(axis));
    shape.push_back(x.dim(axis));
  }
  return x.builder().view(x, shape, indices);
}

Tensor moveAxis(Tensor x, int64_t from, int64_t to) {
  Axes order = axisRange(0, x.rank());
  order.erase(order.begin() + x.axis(from));
  order.insert(order.begin() + x.axis(to), x.axis(from));
  return transpose(x, order);
}

Tensor swapAxes(Tensor x, int64_t a, int64_t b) {
  Axes order = axisRange(0, x.rank());
  std::swap(order[x.axis(a)], order[x.axis(b)]);
  return transpose(x, order);
}

Tensor broadcastAlong(Tensor x, ArrayRef<Dim> shape, ArrayRef<int64_t> axes) {
  Builder& builder = x.builder();
  requireOneForEachAxis(x, axes.size(), "axes to broadcast along");
  Indices indices;
  for (auto [size, axis] :
       llvm::zip(x.shape(), normalizeAxes(axes, static_cast<int64_t>(shape.size())))) {
    indices.push_back(broadcastIndex(builder, size, shape[axis], Dim::axis(axis, shape[axis])));
  }
  return builder.view(x, shape, indices);
}

Tensor broadcastTo(Tensor x, ArrayRef<Dim> shape) {
  const auto rank = static_cast<int64_t>(shape.size());
  if (rank < x.rank()) fail("{} cannot be broadcast to {}", toString(x.shape()), toString(shape));
  return broadcastAlong(x, shape, axisRange(rank - x.rank(), rank));
}

Tensor slice(Tensor x, int64_t axis, const Dim& start, const Dim& size, const Dim& step) {
  const Dim length = x.builder().abbreviate(size);
  return remapAxis(x, x.axis(axis), length, [&](const Dim& i) {
    const Dim index = start + i * step;
    x.builder().requireInRange(index, x.dim(axis), length, "slice");
    return index;
  });
}

Tensor sliceClamped(Tensor x, int64_t axis, const Dim& start, const Dim& end, const Dim& step) {
  x.builder().require(max(step, -step) - 1, "the step of a slice cannot be 0");
  const Dim length = x.dim(axis), backwards = lessThan(step, 0), direction = 1 - 2 * backwards;
  auto tame = [](const Dim& dim) { return min(max(dim, -2 * kMaxSize), 2 * kMaxSize); };
  auto position = [&](const Dim& given) {
    const Dim tamed = given.isConstant() ? tame(given) : given;
    return tamed + length * lessThan(tamed, 0);
  };
  auto resolve = [&](const Dim& given) {
    return min(max(position(given), -backwards), length - backwards);
  };
  const Dim first = resolve(start), stride = tame(step);
  // Going forwards, a start beyond the end or an end before the start need not be clamped.
  const Dim span = backwards == 0 ? min(position(end), length) - max(position(start), 0)
                                  : (resolve(end) - first) * direction;
  const Dim size = x.builder().abbreviate(max(ceilDiv(span, max(stride * direction, 1)), 0));
  return remapAxis(x, x.axis(axis), size, [&](const Dim& i) { return first + i * stride; });
}

Tensor reverse(Tensor x, ArrayRef<int64_t> axes) {
  Indices indices = axesOf(x.shape());
  for (const int64_t axis : normalizeAxes(axes, x.rank()))
    indices[axis] = x.dim(axis) - 1 - indices[axis];
  return x.builder().view(x, x.shape(), indices);
}

Tensor tile(Tensor x, ArrayRef<Dim> repeats) {
  requireOneForEachAxis(x, repeats.size(), "repeat counts");
  Shape shape;
  Indices indices;
  for (auto [size, count] : llvm::zip(x.shape(), repeats)) {
    indices.push_back(mod(Dim::axis(shape.size(), size * count), size));
    shape.push_back(size * count);
  }
  return x.builder().view(x, shape, indices);
}

Tensor concat(ArrayRef<Tensor> pieces, int64_t axis) {
  if (pieces.empty()) fail("there is nothing to concatenate");
  const Tensor first = pieces[0];
  Builder& builder = first.builder();
  axis = first.axis(axis);
  Shape shape(first.shape());
  for (const Tensor& piece : pieces.drop_front()) {
    if (piece.type() != first.type() || piece.rank() != first.rank())
      fail("{} {} and {} {} cannot be concatenated", toString(first.shape()), nameOf(first.type()),
           toString(piece.shape()), nameOf(piece.type()));
    for (auto [i, size] : llvm::enumerate(shape))
      size = i == axis ? builder.abbreviate(size + piece.dim(axis))
                       : builder.requireEqual(size, piece.shape()[i], "sizes of joined tensors");
  }
  llvm::SmallVector<mlir::Value> values;
  for (const Tensor& piece : pieces) {
    Shape own = shape;
    own[axis] = piece.dim(axis);
    if (own[axis] != 0) values.push_back(builder.view(piece, own, axesOf(own)).value());
  }
  if (values.empty()) return builder.full(shape, first.type(), 0);
  if (values.size() == 1) return {builder, values[0]};
  const ir::TensorType type = builder.tensorType(first.type(), shape);
  return {builder,
          ir::ConcatOp::create(builder.tensorOps(), builder.location(), type, values, axis)};
}

Tensor stack(ArrayRef<Tensor> pieces, int64_t axis) {
  return concat(llvm::map_to_vector(pieces, [&](Tensor x) { return unsqueeze(x, axis); }), axis);
}

Tensor pad(Tensor x, ArrayRef<Padding> padding, Tensor fill) {
  Builder& builder = x.builder();
  requireOneForEachAxis(x, padding.size(), "paddings");
  fill = reshape(fill, {});
  if (fill.type() != x.type())
    fail("a tensor of {} cannot be padded with {}", nameOf(x.type()), nameOf(fill.type()));
  Shape shape;
  Indices indices, guards;
  for (auto [length, edges] : llvm::zip(x.shape(), padding)) {
    builder.require(edges.interior, "interior padding cannot be negative, but is {}",
                    edges.interior);
    const Dim size = builder.abbreviate(paddedSize(length, edges)), step = edges.interior + 1;
    const Dim position = Dim::axis(shape.size(), size) - edges.low;
    shape.push_back(size);
    indices.push_back(floorDiv(position, step));
    guards.append({position, length * step - 1 - position, -mod(position, step)});
  }
  if (x.count() == 0) return broadcastTo(fill, shape);
  if (const std::optional<uint64_t> bits = fillBits(fill))
    return builder.view(x, shape, indices, guards, *bits);
  const Tensor everywhere = builder.full(x.shape(), ElementType::Bool, 1);
  return where(builder.view(everywhere, shape, indices, guards),
               builder.view(x, shape, indices, guards), fill);
}

Tensor pad(Tensor x, ArrayRef<Padding> padding, Border border) {
  requireOneForEachAxis(x, padding.size(), "paddings");
  for (auto [axis, edges] : llvm::enumerate(padding)) {
    if (edges.low == 0 && edges.high == 0) continue;
    const Dim length = x.shape()[axis], low = edges.low,
              size = x.builder().abbreviate(low + length + edges.high);
    x.builder().require(max(length - 1, -size), "an empty axis has no elements to pad with");
    x = remapAxis(x, static_cast<int64_t>(axis), size, [&](const Dim& i) {
      if (border == Border::Edge) return min(max(i - low, 0), length - 1);
      if (border == Border::Wrap) return mod(i - low, length);
      const Dim period = max(2 * length - 2, 1), phase = mod(i - low, period);
      return min(phase, period - phase);
    });
  }
  return x;
}

Dim Window::positions(const Dim& length) const {
  return max(floorDiv(paddedSize(length, padding) - (size - 1) * dilation - 1, stride) + 1, 0);
}

Tensor windows(Tensor x, ArrayRef<Window> windows, Tensor fill) {
  requireOneForEachAxis(x, windows.size(), "windows");
  Shape shape;
  for (auto [window, length] : llvm::zip(windows, x.shape())) {
    x.builder().require(min(min(window.stride, window.dilation), window.size) - 1,
                        "a window's size, stride and dilation must be positive, but are {}, {}, {}",
                        {window.size, window.stride, window.dilation});
    shape.push_back(window.positions(length));
  }
  for (const Window& window : windows) shape.push_back(window.size);
  if (product(shape) == 0) return broadcastTo(reshape(fill, {}), shape);
  const Indices axes = axesOf(shape);
  Indices indices;
  for (auto [i, window] : llvm::enumerate(windows))
    indices.push_back(axes[i] * window.stride + axes[windows.size() + i] * window.dilation);
  const auto padding = llvm::map_to_vector(windows, [](const Window& w) { return w.padding; });
  return x.builder().view(pad(x, padding, fill), shape, indices);
}

}  // namespace ingot

// Pools over windows and over whole images, and their inverses.
#include "compiler/builder/indexing.h"
#include "compiler/builder/norms.h"
#include "compiler/builder/reductions.h"
#include "compiler/import/onnx/op_table.h"
#include "compiler/import/onnx/sliding_window.h"

namespace ingot::onnx {
namespace {

using enum Reduction;

Shape kernelShape(Node& node, Tensor x) {
  if (!node.has("kernel_shape")) fail("the attribute `kernel_shape` is missing");
  return listAttribute(node, "kernel_shape", spatialShape(x).size(), 1);
}

struct PoolWindows {
  /// One for each axis of the input.
  std::vector<Window> windows;
  /// The padding that the node asks for, to which `ceil_mode` may add.
  std::vector<Padding> padding;
};

PoolWindows poolWindows(Node& node, Tensor x) {
  PoolWindows result{slidingWindows(node, x, kernelShape(node, x))};
  result.windows.insert(result.windows.begin(), 2, {});
  bool roundsUp = node.flag("ceil_mode");
  for (auto [window, length] : llvm::zip(result.windows, x.shape())) {
    result.padding.push_back(window.padding);
    if (!roundsUp || window.stride == 1) continue;
    // The last window must start before the padding at the end.
    Dim front = window.padding.low + length;
    Dim last = min(ceilDiv(front + window.padding.high - spanOf(window), window.stride),
                   floorDiv(front - 1, window.stride));
    window.padding.high = last * window.stride + spanOf(window) - front;
  }
  return result;
}

Values averagePool(Node& node) {
  Tensor x = widen(floats(node.input(0)));
  auto [windows, padding] = poolWindows(node, x);
  Tensor sums = pool(x, Sum, windows);

  bool countsPadding = node.flag("count_include_pad");
  Shape counted = {1, 1};
  Shape sizes;
  bool whole = true;
  for (size_t axis = 2; axis < windows.size(); ++axis) {
    Padding& outside = windows[axis].padding;
    counted.push_back(x.dim(axis));
    if (countsPadding) {
      counted.back() += padding[axis].low + padding[axis].high;
      outside = {0, outside.high - padding[axis].high};
    }
    whole = whole && outside.low == 0 && provablyNonNegative(-outside.high);
    sizes.push_back(windows[axis].size);
  }
  Tensor counts = whole ? node.builder.full({}, x.type(), product(sizes).value())
                        : pool(node.builder.full(counted, x.type(), 1), Sum, windows);
  return cast(sums / counts, node.input(0).type());
}

Values maxPool(Node& node) {
  Builder& builder = node.builder;
  Tensor x = node.input(0);
  std::vector<Window> sliding = poolWindows(node, x).windows;
  bool columnMajor = node.flag("storage_order");
  Tensor largest = pool(x, Max, sliding);
  if (!node.wants(1)) return largest;

  // All images share their positions, which are as wide as a float where that holds them.
  Shape image(x.shape().drop_front(2));
  const ElementType type = rangeOf(product(image)).high <= INT32_MAX ? I32 : I64;
  Tensor positions = builder.generate(image, [&](ArrayRef<Dim> at) {
    const Dim position = columnMajor
                             ? linearize(Indices(llvm::reverse(at)), Shape(llvm::reverse(image)))
                             : linearize(at, image);
    return cast(builder.index(position), type);
  });
  positions = broadcastTo(positions, x.shape());
  Tensor none = builder.full({}, type, -1);
  Tensor zero = builder.full({}, x.type(), 0);
  auto keepFirstLargest = [](ArrayRef<Scalar> best, ArrayRef<Scalar> next) -> Scalars {
    Scalar wins = (next[1] >= 0) & ((best[1] < 0) | (next[0] > best[0]) | isNaN(next[0]));
    return {select(wins, next[0], best[0]), select(wins, next[1], best[1])};
  };
  Tensor best = reduce({windows(x, sliding, zero), windows(positions, sliding, none)}, {zero, none},
                       axisRange(x.rank(), 2 * x.rank()), keepFirstLargest)[1];
  return {largest, builder.generate(best.shape(), [&](ArrayRef<Dim> at) {
            const Dim first = (at[0] * x.dim(1) + at[1]) * product(image);
            return select(best(at) < 0, -1, cast(best(at), I64) + builder.index(first));
          })};
}

Tensor lpNorm(Node& node, Tensor x, ArrayRef<int64_t> axes, bool keep) {
  auto order = static_cast<double>(node.integer("p", 2));
  return cast(vectorNorm(widen(floats(x)), order, axes, keep), x.type());
}

Values lpPool(Node& node) {
  Tensor x = node.input(0);
  Tensor all = windows(x, poolWindows(node, x).windows, node.builder.full({}, x.type(), 0));
  return lpNorm(node, all, axisRange(x.rank(), all.rank()), false);
}

Axes spatialAxes(Tensor x) { return axisRange(2, 2 + std::ssize(spatialShape(x))); }

Values globalLpPool(Node& node) {
  return lpNorm(node, node.input(0), spatialAxes(node.input(0)), true);
}

Values globalAveragePool(Node& node) {
  return mean(node.input(0), spatialAxes(node.input(0)), true);
}

Values globalMaxPool(Node& node) {
  return reduce(node.input(0), Max, spatialAxes(node.input(0)), true);
}

Values maxUnpool(Node& node) {
  Tensor x = node.input(0);
  Shape shape(x.shape().take_front(2));
  for (auto [window, length] :
       llvm::zip(explicitWindows(node, kernelShape(node, x)), spatialShape(x)))
    shape.push_back((length - 1) * window.stride + window.size - window.padding.low -
                    window.padding.high);
  if (node.optionalInput(2)) shape = toDims(assumeShape(node.input(2), {x.rank()}), {0, kMaxSize});
  Tensor indices = reshape(assumeShape(node.input(1), x.shape()), {x.count()});
  Tensor zeros = node.builder.full({product(shape)}, x.type(), 0);
  return reshape(putAlongAxis(zeros, indices, reshape(x, {x.count()}), 0, OutOfRange::Fail), shape);
}

/// Each pixel gathers from the blocks that cover it.
Values columnsToImage(Node& node) {
  Builder& builder = node.builder;
  Tensor x = node.input(0, 3);
  Shape image = toDims(node.input(1, 1), {0, kMaxSize});
  Shape block = toDims(assumeShape(node.input(2, 1), {std::ssize(image)}), {1, kMaxSize});
  std::vector<Window> sliding = explicitWindows(node, block);
  Shape blocks;
  for (auto [window, length] : llvm::zip(sliding, image))
    blocks.push_back(window.positions(length));
  Dim channels = floorDiv(x.dim(1), product(block));
  x = assumeShape(x, {x.dim(0), channels * product(block), product(blocks)},
                  "the counts of blocks");

  Shape shape = {x.dim(0), channels};
  shape.append(image);
  shape.append(block);
  Indices at = axesOf(shape);
  ArrayRef<Dim> inBlock = ArrayRef(at).take_back(block.size());
  Indices whichBlock;
  Indices guards;
  for (auto [axis, window] : llvm::enumerate(sliding)) {
    Dim start = at[2 + axis] + window.padding.low - inBlock[axis] * window.dilation;
    whichBlock.push_back(floorDiv(start, window.stride));
    guards.append({start, blocks[axis] - 1 - whichBlock.back(), -mod(start, window.stride)});
  }
  Indices source = {at[0], at[1] * product(block) + linearize(inBlock, block),
                    linearize(whichBlock, blocks)};
  return reduce(builder.view(x, shape, source, guards), Sum,
                axisRange(2 + std::ssize(image), std::ssize(shape)));
}

}  // namespace

Ops poolingOps() {
  return {
      {"AveragePool", 1, averagePool},
      {"Col2Im", 3, columnsToImage},
      {"GlobalAveragePool", 1, globalAveragePool},
      {"GlobalLpPool", 1, globalLpPool},
      {"GlobalMaxPool", 1, globalMaxPool},
      {"LpPool", 1, lpPool},
      {"MaxPool", 1, maxPool},
      {"MaxUnpool", 3, maxUnpool},
  };
}

}  // namespace ingot::onnx

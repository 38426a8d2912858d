// Ops that move or make elements.
#include <numeric>

#include "compiler/builder/indexing.h"
#include "compiler/import/tflite/fixed_point.h"
#include "compiler/import/tflite/op_table.h"

namespace ingot::tflite {
namespace {

using enum schema::Code;
using schema::Options;

Tensors allMoved(const Operator& op) {
  return llvm::map_to_vector<2>(llvm::seq(op.inputs.size()), [&](size_t i) { return op.moved(i); });
}

Tensor zeroOf(const Operator& op) { return op.result().fromReal(op.builder.full({}, F32, 0)); }

Axes axesIn(const Operator& op, Options kind) {
  return llvm::to_vector_of<int64_t, 4>(listOf(op.options<schema::List>(kind).values()));
}

Tensor reshapeTo(const Operator& op) {
  if (op.has(1) && op.stored(1).rank() == 1) return reshape(op.moved(0), op.dims(1));
  const Axes sizes = axesIn(op, Options::Reshape);
  // Early converters wrote [0] for a scalar.
  return reshape(op.moved(0), sizes == Axes{0} ? Shape() : Shape(sizes.begin(), sizes.end()));
}

Tensor squeezeAxes(const Operator& op) {
  const Tensor x = op.moved(0);
  Axes axes = axesIn(op, Options::Squeeze);
  if (!axes.empty()) return squeeze(x, axes);
  for (const auto [axis, size] : llvm::enumerate(x.shape()))
    if (size == 1)
      axes.push_back(static_cast<int64_t>(axis));
    else
      op.builder.require(-equalTo(size, 1), "a dynamic size of 1 would change a tensor's rank");
  return squeeze(x, axes);
}

Tensor concatenate(const Operator& op) {
  const auto& options = op.options<schema::Concatenation>(Options::Concatenation);
  const Tensor joined = concat(allMoved(op), options.axis());
  return options.activation() == schema::Activation::None
             ? joined
             : activated(op.result().toReal(joined), options.activation());
}

Tensors cut(Tensor x, int64_t axis, ArrayRef<Dim> sizes) {
  Tensors pieces;
  Dim start = 0;
  for (const Dim& size : sizes)
    pieces.push_back(slice(x, axis, std::exchange(start, start + size), size));
  x.builder().requireEqual(start, x.dim(axis), "the sum of the pieces and the size of the axis");
  return pieces;
}

Tensors splitEvenly(const Operator& op) {
  const int64_t axis = op.constant(0), count = std::ssize(op.resultTypes);
  return cut(op.moved(1), axis, Shape(count, floorDiv(op.stored(1).dim(axis), count)));
}

Tensors splitBySizes(const Operator& op) {
  const int64_t axis = op.constant(2);
  Shape sizes = op.dims(1);
  if (Dim* rest = llvm::find(sizes, -1); rest != sizes.end())
    *rest = op.stored(0).dim(axis) - std::accumulate(sizes.begin(), sizes.end(), Dim(1));
  return cut(op.moved(0), axis, sizes);
}

Tensors unpack(const Operator& op) {
  const int64_t axis = op.options<schema::Integers>(Options::Unpack).second();
  return llvm::map_to_vector<2>(cut(op.moved(0), axis, Shape(op.resultTypes.size(), 1)),
                                [&](Tensor piece) { return squeeze(piece, {axis}); });
}

Shape listFor(const Operator& op, size_t index, int64_t length) {
  Shape values = op.dims(index);
  if (std::ssize(values) != length) fail("input {} must have {} values", index, length);
  return values;
}

Tensor sliceBySizes(const Operator& op) {
  Tensor x = op.moved(0);
  const Shape starts = listFor(op, 1, x.rank()), sizes = listFor(op, 2, x.rank());
  // A size of -1 reaches to the end.
  for (int64_t axis = 0; axis < x.rank(); ++axis)
    x = slice(x, axis, starts[axis],
              sizes[axis] + equalTo(sizes[axis], -1) * (x.dim(axis) - starts[axis] + 1));
  return x;
}

Tensor sliceAsNumPy(const Operator& op) {
  const auto& masks = op.options<schema::StridedSlice>(Options::StridedSlice);
  Tensor x = op.moved(0);
  const Axes steps = op.constants(3);
  const int64_t count = std::ssize(steps);
  if (count > 32) fail("it has too many indices");
  const Shape starts = listFor(op, 1, count), ends = listFor(op, 2, count);
  int64_t axis = 0;
  for (int64_t i = 0; i < count; ++i) {
    auto isSet = [&](int64_t mask, int64_t bit) { return (mask >> bit & 1) != 0; };
    if (isSet(masks.ellipsis_mask(), i)) {
      axis = x.rank() - llvm::count_if(llvm::seq(i + 1, count), [&](int64_t later) {
               return !isSet(masks.new_axis_mask(), later);
             });
    } else if (isSet(masks.new_axis_mask(), i)) {
      x = unsqueeze(x, {axis++});
    } else if (isSet(masks.shrink_mask(), i)) {
      const Dim start = isSet(masks.begin_mask(), i) ? 0 : starts[i];
      x = squeeze(slice(x, axis, start + lessThan(start, 0) * x.dim(axis), 1), {axis});
    } else {
      const int64_t first = steps[i] > 0 ? INT64_MIN : INT64_MAX;
      const Dim end = masks.end_is_offset() ? starts[i] + ends[i] : ends[i];
      x = sliceClamped(x, axis++, isSet(masks.begin_mask(), i) ? first : starts[i],
                       isSet(masks.end_mask(), i) ? ~first : end, steps[i]);
    }
  }
  return x;
}

/// For the axes from `first` on. The others get none.
std::vector<Padding> paddingIn(const Operator& op, size_t index, int64_t first, int64_t count) {
  const Shape edges = listFor(op, index, 2 * count);
  std::vector<Padding> padding(op.stored(0).rank());
  if (first + count > std::ssize(padding)) fail("it has more blocks than its input has axes");
  for (int64_t i = 0; i < count; ++i) padding[first + i] = {edges[2 * i], edges[2 * i + 1]};
  return padding;
}

Tensor padWithValue(const Operator& op) {
  return pad(op.moved(0), paddingIn(op, 1, 0, op.stored(0).rank()),
             op.has(2) ? op.moved(2) : zeroOf(op));
}

Tensor padWithMirror(const Operator& op) {
  Tensor x = op.moved(0);
  const std::vector<Padding> padding = paddingIn(op, 1, 0, x.rank());
  if (!op.options<schema::Flag>(Options::MirrorPad).value())
    return pad(x, padding, Border::Reflect);
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const Tensor mirror = reverse(x, {axis});
    const Padding& own = padding[axis];
    x = concat(
        {slice(mirror, axis, x.dim(axis) - own.low, own.low), x, slice(mirror, axis, 0, own.high)},
        axis);
  }
  return x;
}

Shape blocksOf(const Operator& op) {
  const Axes blocks = op.constants(1);
  if (!llvm::all_of(blocks, [](int64_t size) { return size > 0; })) fail("a block is empty");
  return {blocks.begin(), blocks.end()};
}

Tensor spaceToBatch(const Operator& op) {
  const Shape blocks = blocksOf(op);
  const int64_t count = std::ssize(blocks);
  Tensor x = pad(op.moved(0), paddingIn(op, 2, 1, count), zeroOf(op));
  // From the last block to the first, each becomes the outermost part of the batch.
  for (int64_t axis = count; axis > 0; --axis) {
    const Dim block = blocks[axis - 1];
    x = reshape(x, join({x.shape().take_front(axis),
                         {floorDiv(x.dim(axis), block), block},
                         x.shape().drop_front(axis + 1)}));
    x = flatten(moveAxis(x, axis + 1, 0), 0, 2);
  }
  return x;
}

Tensor batchToSpace(const Operator& op) {
  const Shape blocks = blocksOf(op);
  std::vector<Padding> crops = paddingIn(op, 2, 1, std::ssize(blocks));
  Tensor x = op.moved(0);
  for (int64_t axis = 1; axis <= std::ssize(blocks); ++axis) {
    const Dim block = blocks[axis - 1];
    x = reshape(x, join({{block, floorDiv(x.dim(0), block)}, x.shape().drop_front()}));
    x = flatten(moveAxis(x, 0, axis + 1), axis, axis + 2);
    x = slice(x, axis, crops[axis].low, x.dim(axis) - crops[axis].low - crops[axis].high);
  }
  return x;
}

template <Options kKind>
Tensor shuffleDepth(const Operator& op) {
  const int64_t block = op.options<schema::Integer>(kKind).value();
  if (block < 1) fail("its block is empty");
  const ArrayRef<Dim> s = op.stored(0, 4).shape();
  if (kKind == Options::DepthToSpace) {
    const Dim depth = floorDiv(s[3], block * block);
    const Tensor apart = reshape(op.moved(0), {s[0], s[1], s[2], block, block, depth});
    return reshape(swapAxes(apart, 2, 3), {s[0], s[1] * block, s[2] * block, depth});
  }
  const Dim height = floorDiv(s[1], block), width = floorDiv(s[2], block);
  const Tensor apart = reshape(op.moved(0), {s[0], height, block, width, block, s[3]});
  return reshape(swapAxes(apart, 2, 3), {s[0], height, width, s[3] * block * block});
}

Tensor gather(const Operator& op) {
  const auto& options = op.options<schema::Integers>(Options::Gather);
  const Tensor x = op.result().isQuantized() ? op.moved(0) : op.real(0), indices = op.stored(1);
  const int64_t axis = x.axis(options.first());
  const int64_t shared =
      options.second() < 0 ? options.second() + indices.rank() : options.second();
  if (shared == 0) return take(x, indices, axis, OutOfRange::Fail);
  if (shared < 0 || shared > std::min(axis, indices.rank())) fail("it has too many batch axes");
  const Tensor rows =
      gatherSlices(moveAxis(x, axis, shared), unsqueeze(indices, {-1}), shared, OutOfRange::Fail);
  Axes order = axisRange(0, rows.rank());
  std::rotate(order.begin() + shared, order.begin() + indices.rank(),
              order.begin() + indices.rank() + axis - shared);
  return transpose(rows, order);
}

Tensor scatterIntoZeros(const Operator& op) {
  return scatterSlices(op.builder.full(op.dims(2), op.real(1).type(), 0), op.stored(0), op.real(1),
                       OutOfRange::Fail, [](Scalar sum, Scalar update) { return sum + update; });
}

Tensor updateSliceAt(const Operator& op) {
  const Tensors starts = cut(op.stored(2, 1), 0, Shape(op.stored(0).rank(), 1));
  return dynamicUpdateSlice(op.moved(0), op.moved(1), starts);
}

Tensor oneHot(const Operator& op) {
  const Tensor indices = unsqueeze(op.stored(0), {-1});
  const Tensor classes = op.builder.iota({toDim(op.stored(1))}, 0, indices.type());
  return moveAxis(where(map(indices, classes, eq), op.moved(2), op.moved(3)), -1,
                  op.options<schema::Integer>(Options::OneHot).value());
}

Tensor range(const Operator& op) {
  const Tensor start = op.stored(0, 0), step = op.stored(2, 0);
  const Dim count = isInteger(start.type())
                        ? -floorDiv(toDim(start) - toDim(op.stored(1, 0)), toDim(step))
                        : toDim(cast(map((op.stored(1, 0) - start) / step, ceil), I64));
  return start + op.builder.iota({max(count, 0)}, 0, start.type()) * step;
}

Tensor broadcastShapes(const Operator& op) {
  auto ones = [&](size_t index) { return op.builder.full(op.dims(index), Bool, 0); };
  return op.builder.fromDims(broadcastShape({ones(0), ones(1)}));
}

}  // namespace

Ops layoutOps() {
  using Given = const Operator&;
  return {
      {BATCH_TO_SPACE_ND, batchToSpace},
      {BITCAST, [](Given op) { return bitcast(op.stored(0), op.result().type); }},
      {BROADCAST_ARGS, broadcastShapes},
      {BROADCAST_TO, [](Given op) { return broadcastTo(op.moved(0), op.dims(1)); }},
      {CONCATENATION, concatenate},
      {DEPTH_TO_SPACE, shuffleDepth<Options::DepthToSpace>},
      {DYNAMIC_UPDATE_SLICE, updateSliceAt},
      {EMBEDDING_LOOKUP,
       [](Given op) { return take(op.real(1), op.stored(0), 0, OutOfRange::Fail); }},
      {EXPAND_DIMS, [](Given op) { return unsqueeze(op.moved(0), {op.constant(1)}); }},
      {FILL, [](Given op) { return broadcastTo(op.moved(1), op.dims(0)); }},
      {GATHER, gather},
      {GATHER_ND,
       [](Given op) { return gatherSlices(op.moved(0), op.stored(1), 0, OutOfRange::Fail); }},
      {MIRROR_PAD, padWithMirror},
      {ONE_HOT, oneHot},
      {PACK,
       [](Given op) {
         return stack(allMoved(op), op.options<schema::Integers>(Options::Pack).second());
       }},
      {PAD, padWithValue},
      {PADV2, padWithValue},
      {RANGE, range},
      {RANK, [](Given op) { return op.builder.fromDim(op.stored(0).rank()); }},
      {RESHAPE, reshapeTo},
      {REVERSE_V2, [](Given op) { return reverse(op.moved(0), op.constants(1)); }},
      {SCATTER_ND, scatterIntoZeros},
      {SHAPE, [](Given op) { return op.builder.fromDims(op.stored(0).shape()); }},
      {SLICE, sliceBySizes},
      {SPACE_TO_BATCH_ND, spaceToBatch},
      {SPACE_TO_DEPTH, shuffleDepth<Options::SpaceToDepth>},
      {SPLIT, splitEvenly},
      {SPLIT_V, splitBySizes},
      {SQUEEZE, squeezeAxes},
      {STRIDED_SLICE, sliceAsNumPy},
      {TILE, [](Given op) { return tile(op.moved(0), op.dims(1)); }},
      {TRANSPOSE, [](Given op) { return transpose(op.moved(0), op.constants(1)); }},
      {UNPACK, unpack},
      {WHERE, [](Given op) { return nonZero(op.stored(0)); }},
      {ZEROS_LIKE, [](Given op) { return broadcastTo(zeroOf(op), op.stored(0).shape()); }},
  };
}

}  // namespace ingot::tflite

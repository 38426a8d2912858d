// StableHLO's gather, scatter and their simpler kin. A read that is out of range is moved until it
// fits, and a write is dropped.
#include "compiler/builder/indexing.h"

#include "compiler/builder/elementwise.h"
#include "compiler/import/stablehlo/rules.h"

namespace ingot::mlir_import::stablehlo {
namespace {

/// What gather and scatter call the fields of their dimension numbers.
struct FieldNames {
  const char *numbers, *window, *collapsed, *operandBatch, *indexBatch, *indexed;
};
constexpr FieldNames kGatherFields{"dimension_numbers",           "offset_dims",
                                   "collapsed_slice_dims",        "operand_batching_dims",
                                   "start_indices_batching_dims", "start_index_map"};
constexpr FieldNames kScatterFields{
    "scatter_dimension_numbers",     "update_window_dims",
    "inserted_window_dims",          "input_batching_dims",
    "scatter_indices_batching_dims", "scatter_dims_to_operand_dims"};

Shape pick(ArrayRef<Dim> dims, ArrayRef<int64_t> axes) {
  Shape picked;
  for (const int64_t axis : axes) picked.push_back(dims[axis]);
  return picked;
}

/// A window of an operand for each position of a tensor of index vectors. The result of a gather
/// and the updates of a scatter hold all the windows, with both kinds of axes interleaved.
class Slices {
 public:
  Slices(const Node& node, const FieldNames& names, Tensor operand, Tensor indices) {
    const Attributes numbers = node.fields(names.numbers);
    const int64_t vectorAxis = numbers.integer("index_vector_dim", 0);
    checkAxes(vectorAxis, indices.rank() + 1, "index_vector_dim");
    batchPositions = axesNamed(numbers, names.indexBatch, indices.rank());
    for (int64_t& axis : batchPositions) {
      if (axis == vectorAxis) fail("'{}' must not include index_vector_dim", names.indexBatch);
      if (axis > vectorAxis) --axis;
    }
    vectors_ = vectorAxis == indices.rank() ? unsqueeze(indices, vectorAxis)
                                            : moveAxis(indices, vectorAxis, -1);

    batchAxes = axesNamed(numbers, names.operandBatch, operand.rank());
    indexedAxes = axesNamed(numbers, names.indexed, operand.rank());
    checkAxes(joined({indexedAxes, batchAxes}), operand.rank(), names.indexed);
    const Axes dropped = joined({numbers.integers(names.collapsed, Axes()), batchAxes});
    keptAxes = otherAxes(operand.rank(), checkAxes(dropped, operand.rank(), names.collapsed));

    const int64_t rank = std::ssize(keptAxes) + std::ssize(positions());
    windowAxes = axesNamed(numbers, names.window, rank);
    if (windowAxes.size() != keptAxes.size() || !llvm::is_sorted(windowAxes))
      fail("'{}' must list {} axes, in order", names.window, keptAxes.size());
    positionAxes = otherAxes(rank, windowAxes);

    Builder& builder = operand.builder();
    builder.requireEqual(vectors_.dim(-1), std::ssize(indexedAxes),
                         fmt::format("the lengths of an index vector and of '{}'", names.indexed));
    if (batchAxes.size() != batchPositions.size())
      fail("'{}' and '{}' must be equally long", names.operandBatch, names.indexBatch);
    for (const auto [axis, position] : llvm::zip(batchAxes, batchPositions))
      builder.requireEqual(operand.dim(axis), vectors_.dim(position), "the batch sizes");
  }

  ArrayRef<Dim> positions() const { return vectors_.shape().drop_back(); }

  /// Joins sizes or indices of the two kinds of axes.
  Shape interleave(ArrayRef<Dim> position, ArrayRef<Dim> window) const {
    Shape all(position.size() + window.size());
    for (const auto [axis, dim] : llvm::zip(positionAxes, position)) all[axis] = dim;
    for (const auto [axis, dim] : llvm::zip(windowAxes, window)) all[axis] = dim;
    return all;
  }

  /// In a body: the index vector at a position.
  Scalars starts(ArrayRef<Dim> position) const {
    Scalars vector;
    Indices at(position);
    for (at.push_back(0); vector.size() < indexedAxes.size(); at.back() += 1)
      vector.push_back(vectors_(at));
    return vector;
  }

  /// Where an element of a window lies in the operand.
  Indices locate(ArrayRef<Dim> position, ArrayRef<Dim> starts, ArrayRef<Dim> offsets,
                 int64_t rank) const {
    Indices at(rank);
    for (const auto [axis, offset] : llvm::zip(keptAxes, offsets)) at[axis] = offset;
    for (const auto [axis, start] : llvm::zip(indexedAxes, starts)) at[axis] += start;
    for (const auto [axis, batch] : llvm::zip(batchAxes, batchPositions))
      at[axis] = position[batch];
    return at;
  }

  /// Of the operand: those that a window has, that index vectors move along, and that are shared
  /// with `batchPositions` of the positions.
  Axes keptAxes, indexedAxes, batchAxes, batchPositions;
  /// Of the tensor of all windows.
  Axes windowAxes, positionAxes;

 private:
  Tensor vectors_;
};

void requireWindowsFit(Tensor operand, ArrayRef<int64_t> axes, ArrayRef<Dim> sizes) {
  for (const auto [axis, size] : llvm::zip(axes, sizes))
    operand.builder().require(operand.dim(axis) - size,
                              "a slice of size {} does not fit an axis of size {}",
                              {size, operand.dim(axis)});
}

Values gatherOf(const Node& node, Shape sizes) {
  const Tensor operand = node.tensor(0);
  const Slices slices(node, kGatherFields, operand, indexOperand(node, 1));
  Builder& builder = node.builder();
  requireWindowsFit(operand, axisRange(0, operand.rank()), sizes);
  const Shape shape = slices.interleave(slices.positions(), pick(sizes, slices.keptAxes));
  for (const int64_t axis : otherAxes(operand.rank(), slices.keptAxes)) {
    builder.require(1 - sizes[axis], "a collapsed axis has the slice size {}", sizes[axis]);
    builder.require(sizes[axis] - min(product(shape), 1),
                    "elements cannot be gathered from a slice of size {}", sizes[axis]);
  }
  if (product(shape) == 0) return builder.full(shape, operand.type(), 0);

  return builder.generate(shape, [&](ArrayRef<Dim> at) {
    const Indices position = pick(at, slices.positionAxes);
    Indices starts;
    for (const auto [axis, start] : llvm::zip(slices.indexedAxes, slices.starts(position)))
      starts.push_back(toIndex(start, operand.dim(axis) - sizes[axis] + 1, OutOfRange::Clamp));
    return operand(slices.locate(position, starts, pick(at, slices.windowAxes), operand.rank()));
  });
}

Values gather(Node& node) {
  node.expectOperands(2);
  return gatherOf(node, sizesNamed(node, "slice_sizes", node.tensor(0).rank()));
}

Values dynamicGather(Node& node) {
  node.expectOperands(3);
  return gatherOf(node, sizesIn(node, 2, node.tensor(0).rank()));
}

/// As in XLA, a window that does not fit is dropped whole: JAX's `mode="drop"` relies on that.
Tensors scatterWindows(const Node& node, const Slices& slices, ArrayRef<Tensor> inputs,
                       ArrayRef<Tensor> updates) {
  Builder& builder = node.builder();
  const ArrayRef<Dim> shape = updates[0].shape();
  Shape room(inputs[0].shape());
  for (const auto [axis, size] : llvm::zip(slices.keptAxes, pick(shape, slices.windowAxes)))
    room[axis] += 1 - size;
  // Windows may overlap along the axes that they move on. Along the others, and in different
  // batches, updates are sure to be apart.
  Axes parallel;
  for (const int64_t position : slices.batchPositions)
    parallel.push_back(slices.positionAxes[position]);
  for (const auto [axis, own] : llvm::zip(slices.keptAxes, slices.windowAxes))
    if (!llvm::is_contained(slices.indexedAxes, axis)) parallel.push_back(own);
  Axes serial;
  for (const int64_t axis : joined({slices.positionAxes, slices.windowAxes}))
    if (!llvm::is_contained(parallel, axis)) serial.push_back(axis);
  auto pointAt = [&](ArrayRef<Dim> first, ArrayRef<Dim> second) {
    Indices at(shape.size());
    for (const auto [axis, index] : llvm::zip(joined({parallel, serial}), join({first, second})))
      at[axis] = index;
    return at;
  };

  const Shape limits = pick(room, slices.indexedAxes);
  auto place = [&](ArrayRef<Dim> first, ArrayRef<Dim> second, ArrayRef<Dim> starts) {
    const Indices at = pointAt(first, second);
    return slices.locate(pick(at, slices.positionAxes), starts, pick(at, slices.windowAxes),
                         inputs[0].rank());
  };
  auto update = [&](ArrayRef<Dim> first, ArrayRef<Dim> second) {
    const Indices at = pointAt(first, second);
    Update one{
        slices.starts(pick(at, slices.positionAxes)), {}, builder.literal(ElementType::Bool, 1)};
    for (const auto [start, limit] : llvm::zip(one.coordinates, limits)) {
      start = cast(start, ElementType::I64);
      one.condition = one.condition & (start >= 0) & (start < builder.index(limit));
    }
    for (const Tensor& source : updates) one.values.push_back(source(at));
    return one;
  };
  return ingot::scatter(inputs, {pick(shape, parallel), pick(shape, serial), limits, place}, update,
                        [&](ArrayRef<Scalar> old, ArrayRef<Scalar> values) {
                          return runCombiner(node, node.region(), old, values);
                        });
}

Values scatter(Node& node) {
  if (node.size() % 2 == 0) fail("it needs inputs, indices, and an update for each input");
  const size_t count = node.size() / 2;
  Tensors inputs = sameShape(node.tensors(0, count));
  Tensors updates = sameShape(node.tensors(count + 1));
  const Slices slices(node, kScatterFields, inputs[0], indexOperand(node, count));
  const size_t rank = slices.windowAxes.size() + slices.positionAxes.size();
  if (updates[0].shape().size() != rank)
    fail("its updates must have rank {}, not {}", rank, updates[0].rank());
  const Shape window = pick(updates[0].shape(), slices.windowAxes);
  requireWindowsFit(inputs[0], slices.keptAxes, window);
  for (const auto [input, update] : llvm::zip(inputs, updates)) {
    requireSameType(input.type(), update.type());
    update = assumeShape(update, slices.interleave(slices.positions(), window),
                         "the sizes of the updates and the indices");
  }
  inputs = promoteFor(node, node.region(), inputs);
  updates = promoteFor(node, node.region(), updates);
  if (inputs[0].count() == 0 || updates[0].count() == 0) return inputs;
  Builder& builder = node.builder();
  const Axes fixed = otherAxes(inputs[0].rank(), joined({slices.keptAxes, slices.indexedAxes}));
  for (const int64_t axis : fixed)
    builder.requireInRange(0, inputs[0].dim(axis), updates[0].shape(), "an inserted axis");
  return scatterWindows(node, slices, inputs, updates);
}

/// One start for each axis of the first operand, from operand `first` on.
Tensors startOperands(const Node& node, size_t first) {
  node.expectOperands(first + node.tensor(0).rank());
  Tensors starts;
  for (size_t index = first; index < node.size(); ++index) {
    starts.push_back(indexOperand(node, index));
    if (starts.back().rank() != 0) fail("its start indices must have rank 0");
  }
  return starts;
}

Values sliceAt(Node& node) {
  const Tensor x = node.tensor(0);
  return dynamicSlice(x, startOperands(node, 1), sizesNamed(node, "slice_sizes", x.rank()));
}

Values updateSliceAt(Node& node) {
  requireSameType(node.tensor(0).type(), node.tensor(1).type());
  return dynamicUpdateSlice(node.tensor(0), node.tensor(1), startOperands(node, 2));
}

Values indexSelect(Node& node) {
  node.expectOperands(2);
  const Tensor x = node.tensor(0);
  const Tensor indices = indexOperand(node, 1);
  const int64_t axis = x.axis(node.integer("dim"));
  int64_t batch = node.integer("batch_dims");
  if (batch < 0) batch += indices.rank();
  if (batch < 0 || batch > std::min(axis, indices.rank())) fail("'batch_dims' is out of range");
  for (int64_t shared = 0; shared < batch; ++shared)
    node.builder().requireEqual(x.dim(shared), indices.dim(shared), "the batch sizes");

  const ArrayRef<Dim> inserted = indices.shape().drop_front(batch);
  Shape shape(x.shape().take_front(axis));
  llvm::append_range(shape, inserted);
  llvm::append_range(shape, x.shape().drop_front(axis + 1));
  return node.builder().generate(shape, [&](ArrayRef<Dim> at) {
    Indices position(at.take_front(batch));
    llvm::append_range(position, at.slice(axis, inserted.size()));
    Indices source(at.take_front(axis));
    source.push_back(toIndex(indices(position), x.dim(axis), OutOfRange::Fail));
    llvm::append_range(source, at.drop_front(axis + inserted.size()));
    return x(source);
  });
}

}  // namespace

OpRules indexingOps() {
  return {
      {"dynamic_gather", dynamicGather},
      {"dynamic_slice", sliceAt, "%* sizes = $slice_sizes <attrs> : <signature>"},
      {"dynamic_update_slice", updateSliceAt},
      {"gather", gather},
      {"scatter", scatter},
      {"torch_index_select", indexSelect},
  };
}

}  // namespace ingot::mlir_import::stablehlo

#include "compiler/builder/indexing.h"

#include "compiler/builder/elementwise.h"
#include "compiler/builder/evaluate.h"
#include "compiler/builder/sequences.h"

namespace ingot {
namespace {

void checkIndexType(Tensor indices) {
  if (!isInteger(indices.type()))
    fail("indices must be integers, but these are {}", nameOf(indices.type()));
}

void checkSameType(Tensor x, Tensor updates) {
  if (x.type() != updates.type())
    fail("updates of type {} cannot be written to a tensor of {}", nameOf(updates.type()),
         nameOf(x.type()));
}

/// On every axis but `except`.
void requireNoLarger(Tensor indices, Tensor x, std::string_view what, int64_t except = -1) {
  if (indices.rank() != x.rank())
    fail("the indices have rank {}, but the {} rank {}", indices.rank(), what, x.rank());
  for (int64_t axis = 0; axis < x.rank(); ++axis)
    if (axis != except)
      x.builder().require(
          x.dim(axis) - indices.dim(axis),
          fmt::format("on axis {} the indices have size {{}}, but the {} only {{}}", axis, what),
          {indices.dim(axis), x.dim(axis)});
}

/// How many coordinates each index has, of the `available` axes.
size_t coordinateCount(Tensor indices, int64_t available) {
  checkIndexType(indices);
  if (indices.rank() == 0) fail("the indices need an axis for their coordinates");
  const int64_t count = indices.dim(-1).value();
  if (count > available)
    fail("each index has {} coordinates, but there are only {} axes", count, available);
  return count;
}

Indices coordinatesAt(Tensor indices, ArrayRef<Dim> place, ArrayRef<Dim> sizes, OutOfRange rule) {
  Indices coordinates;
  for (auto [i, size] : llvm::enumerate(sizes))
    coordinates.push_back(toIndex(indices(join({place, Dim(i)})), size, rule));
  return coordinates;
}

bool wraps(OutOfRange rule) {
  return rule == OutOfRange::WrapOrFail || rule == OutOfRange::WrapOrClamp;
}
bool clamps(OutOfRange rule) {
  return rule == OutOfRange::Clamp || rule == OutOfRange::WrapOrClamp;
}

/// What `toIndex` gives for a tensor of one element, when that needs no check at run time.
std::optional<Dim> knownIndex(Tensor index, const Dim& size, OutOfRange rule) {
  const std::optional<Shape> known = index.count() == 1 ? knownDims(index) : std::nullopt;
  if (!known) return std::nullopt;
  Dim value = known->front();
  if (isUnsigned(index.type()) && !provablyNonNegative(value)) return std::nullopt;
  if (wraps(rule) && provablyLess(value, 0)) value += size;
  // An index of unknown sign may yet wrap, and clamping it would hide that.
  if (rule == OutOfRange::WrapOrClamp && !provablyNonNegative(value)) return std::nullopt;
  if (clamps(rule)) value = max(min(value, size - 1), 0);
  return value;
}

/// The start of a slice along one axis: known now, or read in the body.
class SliceStart {
 public:
  SliceStart(Tensor start, const Dim& length, const Dim& size)
      : start_(start), positions_(length - size + 1) {
    checkIndexType(start);
    start.builder().require(length - size, "a slice of size {} does not fit in {}", {size, length});
    known_ = positions_ == 1 ? Dim(0) : knownIndex(start, positions_, OutOfRange::Clamp);
    if (!known_) start_ = reshape(start, {});
  }

  bool isKnown() const { return known_.has_value(); }
  Dim get() const { return known_ ? *known_ : toIndex(start_({}), positions_, OutOfRange::Clamp); }

 private:
  Tensor start_;
  Dim positions_;
  std::optional<Dim> known_;
};

std::vector<SliceStart> sliceStarts(Tensor x, ArrayRef<Tensor> starts, ArrayRef<Dim> sizes) {
  if (starts.size() != x.shape().size() || sizes.size() != x.shape().size())
    fail("a slice of a tensor of rank {} has {} starts and {} sizes", x.rank(), starts.size(),
         sizes.size());
  std::vector<SliceStart> all;
  for (auto [start, length, size] : llvm::zip(starts, x.shape(), sizes))
    all.emplace_back(start, length, size);
  return all;
}

Indices shifted(ArrayRef<Dim> indices, ArrayRef<SliceStart> starts) {
  Indices result;
  for (auto [index, start] : llvm::zip(indices, starts)) result.push_back(start.get() + index);
  return result;
}

}  // namespace

Dim toIndex(Scalar value, const Dim& size, OutOfRange rule) {
  return value.builder().checkedIndex(toCoordinate(value, size, rule), size);
}

Scalar toCoordinate(Scalar value, const Dim& size, OutOfRange rule) {
  Builder& builder = value.builder();
  if (value.type() == ElementType::U64) value = minimum(value, std::numeric_limits<int64_t>::max());
  // Vectors of 64-bit integers are slow to compare.
  if (value.type() == ElementType::I32 && rule == OutOfRange::Clamp) {
    const Scalar last = cast(builder.index(min(size - 1, INT32_MAX)), ElementType::I32);
    return cast(maximum(minimum(value, last), 0), ElementType::I64);
  }
  Scalar index = cast(value, ElementType::I64);
  if (wraps(rule) && isSigned(value.type())) {
    const Scalar wrapped = index + builder.index(size);
    // An index that is too low stays as it is, for the error message.
    index = select((index < 0) & (wrapped >= 0), wrapped, index);
  }
  return clamps(rule) ? maximum(minimum(index, builder.index(size - 1)), 0) : index;
}

Tensor take(Tensor x, Tensor indices, int64_t axis, OutOfRange rule) {
  checkIndexType(indices);
  axis = x.axis(axis);
  Builder& builder = x.builder();
  const Dim size = x.dim(axis);
  const Shape shape =
      join({x.shape().take_front(axis), indices.shape(), x.shape().drop_front(axis + 1)});
  auto source = [&](ArrayRef<Dim> at, const Dim& index) {
    return join({at.take_front(axis), index, at.drop_front(axis + indices.rank())});
  };
  if (const std::optional<Dim> index = knownIndex(indices, size, rule)) {
    const Dim inRange = min(*index, size - 1 - *index);
    // Only a dynamic size is left to check. Any other failure waits until it is reached.
    if (provablyNonNegative(inRange) ||
        (!size.isConstant() && indices.rank() == 0 && knownDims(indices)->front().isConstant())) {
      builder.require(inRange, "the index {} is out of range for an axis of size {}",
                      {*index, size});
      return builder.view(x, shape, source(axesOf(shape), *index));
    }
  }
  return builder.generate(shape, [&](ArrayRef<Dim> at) {
    return x(source(at, toIndex(indices(at.slice(axis, indices.rank())), size, rule)));
  });
}

Tensor takeAlongAxis(Tensor x, Tensor indices, int64_t axis, OutOfRange rule) {
  checkIndexType(indices);
  axis = x.axis(axis);
  requireNoLarger(indices, x, "data", axis);
  return x.builder().generate(indices.shape(), [&](ArrayRef<Dim> at) {
    Indices source(at);
    source[axis] = toIndex(indices(at), x.dim(axis), rule);
    return x(source);
  });
}

Tensor gatherSlices(Tensor x, Tensor indices, int64_t batchAxes, OutOfRange rule) {
  if (batchAxes < 0 || batchAxes >= std::max<int64_t>(indices.rank(), 1))
    fail("indices of rank {} cannot have {} batch axes", indices.rank(), batchAxes);
  const size_t count = coordinateCount(indices, x.rank() - batchAxes);
  for (int64_t axis = 0; axis < batchAxes; ++axis)
    x.builder().requireEqual(x.dim(axis), indices.dim(axis), "the batch sizes");
  const ArrayRef<Dim> places = indices.shape().drop_back();
  const Shape shape = join({places, x.shape().drop_front(batchAxes + count)});
  return x.builder().generate(shape, [&](ArrayRef<Dim> at) {
    const Indices coordinates = coordinatesAt(indices, at.take_front(places.size()),
                                              x.shape().slice(batchAxes, count), rule);
    return x(join({at.take_front(batchAxes), coordinates, at.drop_front(places.size())}));
  });
}

Tensors scatter(ArrayRef<Tensor> targets, const ScatterMap& map,
                function_ref<Update(ArrayRef<Dim>, ArrayRef<Dim>)> update, Combiner combine) {
  Builder& builder = targets[0].builder();
  const Shape domain = join({map.parallel, map.serial});
  const Indices axes = axesOf(join({domain, map.limits}));
  const ArrayRef<Dim> parallel = ArrayRef(axes).take_front(map.parallel.size()),
                      serial = ArrayRef(axes).slice(parallel.size(), map.serial.size());
  mlir::Region updates, combiner;
  builder.scalarRegion(updates, {}, [&](ArrayRef<Scalar>) {
    const Update one = update(parallel, serial);
    Scalars all = {one.condition ? one.condition : builder.literal(ElementType::Bool, 1)};
    for (const Scalar& coordinate : one.coordinates)
      all.push_back(cast(coordinate, ElementType::I64));
    all.append(one.values);
    return all;
  });
  fillCombiner(combiner, targets, combine);
  const auto values = valuesOf(targets);
  auto op = ir::ScatterOp::create(
      builder.tensorOps(), builder.location(), mlir::ValueRange(values).getTypes(), values, domain,
      parallel.size(), map.limits,
      map.place(parallel, serial, ArrayRef(axes).drop_front(domain.size())));
  op.getUpdate().takeBody(updates);
  op.getCombiner().takeBody(combiner);
  return builder.resultsOf(op);
}

Tensor scatter(Tensor target, const ScatterMap& map,
               function_ref<Update(ArrayRef<Dim>, ArrayRef<Dim>)> update, Merge merge) {
  return scatter(ArrayRef(target), map, update, [&](ArrayRef<Scalar> old, ArrayRef<Scalar> values) {
    return Scalars{merge ? merge(old[0], values[0]) : values[0]};
  })[0];
}

Tensor putAlongAxis(Tensor x, Tensor indices, Tensor updates, int64_t axis, OutOfRange rule,
                    Merge merge) {
  checkIndexType(indices);
  checkSameType(x, updates);
  axis = x.axis(axis);
  requireNoLarger(indices, x, "data", axis);
  requireNoLarger(indices, updates, "updates");
  auto inLine = [&](ArrayRef<Dim> line, ArrayRef<Dim> index) {
    return join({line.take_front(axis), index, line.drop_front(axis)});
  };
  auto place = [&](ArrayRef<Dim> line, ArrayRef<Dim>, ArrayRef<Dim> to) {
    return inLine(line, to);
  };
  auto update = [&](ArrayRef<Dim> line, ArrayRef<Dim> i) {
    return Update{{toCoordinate(indices(inLine(line, i)), x.dim(axis), rule)},
                  {updates(inLine(line, i))}};
  };
  const Shape lines =
      join({indices.shape().take_front(axis), indices.shape().drop_front(axis + 1)});
  return scatter(x, {lines, {indices.dim(axis)}, {x.dim(axis)}, place}, update, merge);
}

Tensor scatterSlices(Tensor x, Tensor indices, Tensor updates, OutOfRange rule, Merge merge) {
  checkSameType(x, updates);
  const size_t count = coordinateCount(indices, x.rank());
  const ArrayRef<Dim> places = indices.shape().drop_back(), slice = x.shape().drop_front(count);
  updates = assumeShape(updates, join({places, slice}), "the sizes of the updates");
  const Shape limits(x.shape().take_front(count));
  auto place = [](ArrayRef<Dim> within, ArrayRef<Dim>, ArrayRef<Dim> to) {
    return join({to, within});
  };
  auto update = [&](ArrayRef<Dim> within, ArrayRef<Dim> which) {
    Update one{.values = {updates(join({which, within}))}};
    for (auto [i, size] : llvm::enumerate(limits))
      one.coordinates.push_back(toCoordinate(indices(join({which, Dim(i)})), size, rule));
    return one;
  };
  // Two indices may be equal, so only the elements of a slice are independent.
  return scatter(x, {Shape(slice), Shape(places), limits, place}, update, merge);
}

Tensor updateSlice(Tensor x, Tensor update, ArrayRef<Dim> starts, ArrayRef<Dim> steps) {
  checkSameType(x, update);
  const size_t rank = x.shape().size();
  if (update.rank() != x.rank() || starts.size() != rank ||
      (!steps.empty() && steps.size() != rank))
    fail("an update of rank {} with {} starts does not fit a tensor of rank {}", update.rank(),
         starts.size(), rank);
  Builder& builder = x.builder();
  const Indices axes = axesOf(update.shape());
  Indices target;
  for (size_t axis = 0; axis < rank; ++axis) {
    const Dim step = steps.empty() ? 1 : steps[axis];
    builder.require(max(max(step, -step) - 1, 1 - update.shape()[axis]),
                    "a slice that is written to cannot have a step of 0");
    target.push_back(starts[axis] + axes[axis] * step);
    builder.requireInRange(target.back(), x.shape()[axis], update.shape(), "the updated slice");
  }
  if (update.count() == 0) return x;
  if (update.shape() == x.shape() && target == axes) return update;
  return builder.nest(x, update.shape(), [&](ArrayRef<Tensor> results, ArrayRef<Dim> at) {
    results[0].store(target, update(at));
  })[0];
}

Tensor dynamicSlice(Tensor x, ArrayRef<Tensor> starts, ArrayRef<Dim> sizes) {
  const std::vector<SliceStart> corner = sliceStarts(x, starts, sizes);
  if (llvm::all_of(corner, std::mem_fn(&SliceStart::isKnown)))
    return x.builder().view(x, sizes, shifted(axesOf(sizes), corner));
  return x.builder().generate(sizes, [&](ArrayRef<Dim> at) { return x(shifted(at, corner)); });
}

Tensor dynamicUpdateSlice(Tensor x, Tensor update, ArrayRef<Tensor> starts) {
  checkSameType(x, update);
  const std::vector<SliceStart> corner = sliceStarts(x, starts, update.shape());
  if (update.shape() == x.shape()) return update;
  return x.builder().nest(x, update.shape(), [&](ArrayRef<Tensor> results, ArrayRef<Dim> at) {
    results[0].store(shifted(at, corner), update(at));
  })[0];
}

/// Blocks of elements count theirs, and then each fills its own part of the result.
Tensor nonZero(Tensor x) {
  using enum ElementType;
  constexpr int64_t kBlock = 512;
  Builder& builder = x.builder();
  const Dim size = x.count(), blocks = ceilDiv(size, kBlock);
  const Tensor mask = reshape(map(x, [](Scalar value) { return ne(value, 0); }), size);
  const Tensor padded = pad(mask, {{0, blocks * kBlock - size}}, builder.full({}, Bool, 0));
  const Tensor counts =
      cast(reduce(cast(reshape(padded, {blocks, kBlock}), I32), Reduction::Sum, {1}), I64);
  const Tensor ends = cumulative(counts, Reduction::Sum, 0);
  const Dim count =
      toDim(reduce(counts, Reduction::Sum, {0}), {0, std::min(rangeOf(size).high, kMaxSize)});
  // With no branch: each position is written, and is overwritten by the next unless it counts.
  auto fill = [&](ArrayRef<Tensor> out, ArrayRef<Dim> block) {
    const Scalar end = ends(block);
    builder.repeatWhile(
        {end - counts(block), builder.index(block[0] * kBlock)},
        [&](ArrayRef<Scalar> now) { return now[0] < end; },
        [&](ArrayRef<Scalar> now) {
          out[0].store({builder.checkedIndex(now[0], count)}, now[1]);
          const Scalar counted = cast(mask({builder.checkedIndex(now[1], size)}), I64);
          return Scalars{now[0] + counted, now[1] + 1};
        });
  };
  const Tensor positions = builder.nest(builder.empty(count, I64), blocks, fill)[0];
  if (x.rank() == 1) return unsqueeze(positions, {1});
  auto split = [&](ArrayRef<Tensor> out, ArrayRef<Dim> row) {
    const Dim position = builder.checkedIndex(positions(row), size);
    for (auto [axis, index] : llvm::enumerate(delinearize(position, x.shape())))
      out[0].store({row[0], Dim(axis)}, builder.index(index));
  };
  return builder.nest(builder.empty({count, x.rank()}, I64), count, split)[0];
}

}  // namespace ingot

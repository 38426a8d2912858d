// Gathers and scatters, and ops whose result's size depends on the data.
#include "compiler/builder/indexing.h"

#include "compiler/builder/sequences.h"
#include "compiler/import/onnx/op_table.h"

namespace ingot::onnx {
namespace {

using enum OutOfRange;

Values gather(Node& node) {
  return take(node.input(0), node.input(1), node.integer("axis", 0), WrapOrFail);
}

Values gatherElements(Node& node) {
  return takeAlongAxis(node.input(0), node.input(1), node.integer("axis", 0), WrapOrFail);
}

Values gatherNd(Node& node) {
  return gatherSlices(node.input(0), node.input(1), node.integer("batch_dims", 0), WrapOrFail);
}

Values extractFeatures(Node& node) {
  Tensor x = node.input(0);
  return take(x.rank() == 1 ? unsqueeze(x, {0}) : x, reshape(node.input(1), {-1}), -1, Fail);
}

Tensor scatter(Node& node, function_ref<Tensor(Tensor, Tensor, Merge)> put) {
  Tensor x = node.input(0);
  Tensor updates = node.input(2);
  // After "none" they are in the order of Reduction.
  size_t word = node.choice("reduction", {"none", "add", "mul", "min", "max", "mean"});
  if (word == 0) return put(x, updates, nullptr);
  bool averages = word == 5;
  auto kind = averages ? Reduction::Sum : static_cast<Reduction>(word - 1);
  auto merge = [&](Scalar old, Scalar update) { return combine(kind, old, update); };
  if (!averages) return put(x, updates, merge);

  ElementType wide = isFloat(x.type()) ? F64 : integerType(64, isSigned(x.type()));
  Tensor sums = put(cast(x, wide), cast(updates, wide), merge);
  Tensor counts = put(node.builder.full(x.shape(), wide, 1),
                      node.builder.full(updates.shape(), wide, 1), merge);
  return cast(isFloat(wide) ? sums / counts : map(sums, counts, floorDivide), x.type());
}

Values scatterElements(Node& node) {
  int64_t axis = node.integer("axis", 0);
  return scatter(node, [&](Tensor x, Tensor updates, Merge merge) {
    return putAlongAxis(x, node.input(1), updates, axis, WrapOrFail, merge);
  });
}

Values scatterNd(Node& node) {
  return scatter(node, [&](Tensor x, Tensor updates, Merge merge) {
    return scatterSlices(x, node.input(1), updates, WrapOrFail, merge);
  });
}

Values tensorScatter(Node& node) {
  Builder& builder = node.builder;
  Tensor cache = node.input(0);
  Tensor update = node.input(1, cache.rank());
  int64_t axis = cache.axis(node.integer("axis", -2));
  if (axis == 0) fail("the axis must not be the batch's");
  Tensor positions = builder.iota(update.shape(), axis, I64);
  if (node.optionalInput(2))
    positions = positions + broadcastAlong(cast(node.input(2, 1), I64), update.shape(), {0});
  if (node.choice("mode", {"linear", "circular"}) == 1)
    positions = map(positions, builder.fromDim(cache.dim(axis)), floorModulo);
  return putAlongAxis(cache, positions, update, axis, Fail);
}

Values reverseSequence(Node& node) {
  Tensor x = node.input(0);
  int64_t time = x.axis(node.integer("time_axis", 0));
  int64_t batch = x.axis(node.integer("batch_axis", 1));
  Tensor lengths = broadcastAlong(cast(node.input(1, 1), I64), x.shape(), {batch});
  Tensor sources =
      map(node.builder.iota(x.shape(), time, I64), lengths,
          [](Scalar at, Scalar length) { return select(at < length, length - 1 - at, at); });
  return takeAlongAxis(x, sources, time, Fail);
}

Tensor truePositions(Tensor flags) { return squeeze(nonZero(flags), {1}); }

Values nonZeros(Node& node) { return transpose(nonZero(node.input(0)), {1, 0}); }

/// The input and its axis. With no axis the op works on all elements.
std::pair<Tensor, int64_t> inputAlongAxis(Node& node) {
  Tensor x = node.input(0);
  if (node.has("axis")) return {x, x.axis(node.integer("axis"))};
  return {reshape(x, {x.count()}), 0};
}

Values compress(Node& node) {
  auto [x, axis] = inputAlongAxis(node);
  return take(x, truePositions(node.input(1, 1)), axis, Fail);
}

/// In a body: -1, 0 or 1 as row `a` sorts before, with or after row `b`. NaN goes last.
Scalar compareRows(Tensor rows, Scalar a, Scalar b) {
  Builder& builder = rows.builder();
  Dim left = builder.checkedIndex(a, rows.dim(0));
  Dim right = builder.checkedIndex(b, rows.dim(0));
  auto before = [](Scalar x, Scalar y) { return cast((x < y) | (isNaN(y) & ~isNaN(x)), I32); };
  auto step = [&](const Dim& column, ArrayRef<Scalar> order) -> Scalars {
    Scalar x = rows({left, column});
    Scalar y = rows({right, column});
    return {select(eq(order[0], 0), before(y, x) - before(x, y), order[0])};
  };
  return builder.loop(rows.dim(1), {builder.literal(I32, 0)}, step)[0];
}

Tensor inversePermutation(Tensor order) {
  Tensor positions = order.builder().iota(order.shape(), 0, I64);
  return putAlongAxis(positions, order, positions, 0, Fail);
}

Values unique(Node& node) {
  Builder& builder = node.builder;
  auto [x, axis] = inputAlongAxis(node);
  Tensor rows = moveAxis(x, axis, 0);
  Dim count = rows.dim(0);
  rows = reshape(rows, {count, product(rows.shape().drop_front())});

  auto precedes = [&](ArrayRef<Scalar> a, ArrayRef<Scalar> b) {
    return compareRows(rows, a[0], b[0]) < 0;
  };
  Tensor order = rows.dim(1) == 1 && !isComplex(x.type())
                     ? topK(squeeze(rows, {1}), count, 0, false).second
                     : sort({builder.iota({count}, 0, I64)}, 0, precedes)[0];
  Tensor opensRun = builder.generate({count}, [&](ArrayRef<Dim> at) {
    return eq(builder.index(at[0]), 0) |
           ne(compareRows(rows, order(at), order({max(at[0] - 1, 0)})), 0);
  });
  Tensor starts = truePositions(opensRun);
  Tensor firsts = take(order, starts, 0, Fail);
  Tensor runs = cumulative(cast(opensRun, I64), Reduction::Sum, 0) - 1;
  Tensor inverse = putAlongAxis(runs, order, runs, 0, Fail);
  Tensor counts =
      slice(concat({starts, builder.fromDims({count})}, 0), 0, 1, starts.dim(0)) - starts;

  if (!node.flag("sorted", true)) {
    Tensor byFirst;
    std::tie(firsts, byFirst) = topK(firsts, firsts.dim(0), 0, false);
    counts = take(counts, byFirst, 0, Fail);
    inverse = take(inversePermutation(byFirst), inverse, 0, Fail);
  }
  return {take(x, firsts, axis, Fail), firsts, inverse, counts};
}

}  // namespace

Ops indexingOps() {
  return {
      {"Compress", 2, compress},
      {"Gather", 2, gather},
      {"GatherElements", 2, gatherElements},
      {"GatherND", 2, gatherNd},
      {"NonZero", 1, nonZeros},
      {"ReverseSequence", 2, reverseSequence},
      {"Scatter", 3, scatterElements},
      {"ScatterElements", 3, scatterElements},
      {"ScatterND", 3, scatterNd},
      {"TensorScatter", 3, tensorScatter},
      {"Unique", 1, unique},
      {"ai.onnx.ml.ArrayFeatureExtractor", 2, extractFeatures},
  };
}

}  // namespace ingot::onnx

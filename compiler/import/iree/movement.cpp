// The ops of `iree_linalg_ext` that move elements to or from computed positions.
#include "compiler/builder/elementwise.h"
#include "compiler/builder/indexing.h"
#include "compiler/import/iree/linalg_ext.h"
#include "compiler/import/linalg/indices.h"

namespace ingot::mlir_import {
namespace {

using enum ElementType;

/// How a gather or a scatter pairs slices of `whole` with the batch of them in `slices`.
class SliceMap {
 public:
  SliceMap(const Node& node, size_t inputs, Tensor whole, Tensor slices)
      : whole_(whole), indices_(node.tensor(1)), axes_(node.integers("dimension_map")) {
    auto depth = static_cast<int64_t>(axes_.size());
    int64_t batchRank = slices.rank() - (whole.rank() - depth);
    if (!std::ranges::is_permutation(axes_, axisRange(0, depth)) || depth > whole.rank() ||
        batchRank < 0)
      fail("attribute 'dimension_map' does not fit the operands' ranks");
    if (whole.type() != slices.type()) fail("its element types differ");
    batch = slices.shape().take_front(batchRank);
    slice = slices.shape().drop_front(batchRank);
    for (auto [size, room] : llvm::zip(slice, whole.shape().drop_front(depth)))
      node.builder().require(room - size, "a slice of {} does not fit in an axis of {}",
                             {size, room});
    Shape indexShape(batch);
    indexShape.push_back(depth);
    if (indices_.rank() == batchRank) indices_ = unsqueeze(indices_, -1);
    indices_ = assumeShape(indices_, indexShape, "the indices' sizes");
    if (inputs == 3) mask_ = assumeShape(cast(node.tensor(2), Bool), batch, "the mask's sizes");
  }

  /// Of one slice of the batch, along the first axes of the whole.
  Scalars coordinates(ArrayRef<Dim> which) const {
    Scalars all(axes_.size());
    Indices at(which);
    at.emplace_back();
    for (int64_t axis : axes_) {
      all[axis] = indices_(at);
      at.back() += 1;
    }
    return all;
  }

  ArrayRef<Dim> limits() const { return whole_.shape().take_front(axes_.size()); }
  /// Null if there is no mask. An index that is masked out may be out of range.
  Scalar isKept(ArrayRef<Dim> which) const { return mask_ ? mask_(which) : Scalar(); }

  ArrayRef<Dim> batch, slice;

 private:
  Tensor whole_, indices_, mask_;
  Axes axes_;
};

Values gather(Node& node) {
  size_t inputs = countInputs(node, 2, 3, 1);
  Tensor source = node.tensor(0), output = node.tensor(inputs);
  SliceMap map(node, inputs, source, output);
  Builder& builder = node.builder();
  return builder.generateAll(output.shape(), [&](ArrayRef<Dim> at) {
    const ArrayRef<Dim> which = at.take_front(map.batch.size());
    auto read = [&] {
      Indices position;
      for (auto [coordinate, limit] : llvm::zip(map.coordinates(which), map.limits()))
        position.push_back(builder.checkedIndex(coordinate, limit));
      return Scalars{source(join({position, at.drop_front(which.size())}))};
    };
    const Scalar isKept = map.isKept(which);
    return isKept ? builder.branch(isKept, read, [&] { return Scalars{output(at)}; }) : read();
  });
}

Values scatter(Node& node) {
  size_t inputs = countInputs(node, 2, 3, 1);
  Tensor updates = node.tensor(0), original = node.tensor(inputs);
  SliceMap map(node, inputs, original, updates);
  auto place = [](ArrayRef<Dim> within, ArrayRef<Dim>, ArrayRef<Dim> to) {
    return join({to, within});
  };
  auto update = [&](ArrayRef<Dim> within, ArrayRef<Dim> which) {
    return Update{map.coordinates(which), {updates(join({which, within}))}, map.isKept(which)};
  };
  auto merge = [&](Scalar old, Scalar value) {
    return applyRegion(node, {value, old}, original.type());
  };
  return ingot::scatter(original, {Shape(map.slice), Shape(map.batch), Shape(map.limits()), place},
                        update, Merge(merge));
}

/// What the region yields at `at`: a position in `target`, and one more value of `type`.
Scalars mapped(const Node& node, ArrayRef<Dim> at, Tensor target, ElementType type) {
  Scalars yielded = node.translator().runScalars(node.region(), Values(at));
  if (yielded.size() != target.rank() + 1 || yielded.back().type() != type)
    fail("its region must yield {} indices and one {}", target.rank(), nameOf(type));
  return yielded;
}

Indices checkedPosition(ArrayRef<Scalar> indices, Tensor target) {
  Indices position;
  for (auto [index, size] : llvm::zip(indices, target.shape()))
    position.push_back(target.builder().checkedIndex(index, size));
  return position;
}

Values mapLoad(Node& node) {
  Builder& builder = node.builder();
  Tensor source = node.tensor(0);
  return builder.generateAll(node.tensor(1).shape(), [&](ArrayRef<Dim> at) {
    Scalars yielded = mapped(node, at, source, source.type());
    Scalar inside = builder.literal(Bool, 1);
    for (auto [index, size] : llvm::zip(yielded, source.shape()))
      inside = inside & (index >= 0) & (index < builder.index(size));
    return builder.branch(
        inside, [&] { return Scalars{source(checkedPosition(yielded, source))}; },
        [&] { return Scalars{yielded.back()}; });
  });
}

Values mapStore(Node& node) {
  Builder& builder = node.builder();
  Tensor input = node.tensor(0), output = node.tensor(1);
  if (input.type() != output.type()) fail("its element types differ");
  return builder.nest(output, input.shape(), [&](ArrayRef<Tensor> results, ArrayRef<Dim> at) {
    Scalars yielded = mapped(node, at, output, Bool);
    auto store = [&] {
      results[0].store(checkedPosition(yielded, output), input(at));
      return Scalars();
    };
    builder.branch(yielded.back(), store, [] { return Scalars(); });
  });
}

}  // namespace

OpRules movementOps() {
  const char* mapping = "<attrs> % into % <region> : <type> into <type> (? -> <result> ?)";
  return {{"gather", gather},
          {"scatter", scatter},
          {"map_load", mapLoad, mapping},
          {"map_gather", mapLoad, mapping},
          {"map_store", mapStore, mapping},
          {"map_scatter", mapStore, mapping}};
}

}  // namespace ingot::mlir_import

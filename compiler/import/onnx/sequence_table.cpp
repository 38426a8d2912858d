#include "compiler/import/onnx/sequence_table.h"

#include "compiler/builder/elementwise.h"
#include "compiler/builder/evaluate.h"
#include "compiler/builder/indexing.h"
#include "compiler/builder/sequences.h"

namespace ingot::onnx {
namespace {

using enum ElementType;

Shape stridesOf(ArrayRef<Dim> shape) {
  Shape strides;
  for (size_t axis = 0; axis < shape.size(); ++axis)
    strides.push_back(product(shape.drop_front(axis + 1)));
  return strides;
}

Tensor rowFor(Tensor x, const Dim& offset, SequenceKind kind) {
  if (x.type() != kind.type || x.rank() != kind.rank)
    fail("in a sequence that is only known at run time, all tensors need one type and rank");
  return unsqueeze(x.builder().fromDims(join({{offset}, x.shape(), stridesOf(x.shape())})), {0});
}

/// In a body: an element of the tensor in a row.
Scalar elementOf(const SequenceTable& table, const Dim& row, ArrayRef<Scalar> coordinates) {
  Scalar position = table.rows({row, 0});
  for (const auto [axis, coordinate] : llvm::enumerate(coordinates))
    position = position + coordinate * table.rows({row, 1 + table.rank + int64_t(axis)});
  return table.elements(position.builder().checkedIndex(position, table.elements.dim(0)));
}

Scalars coordinatesOf(Builder& builder, ArrayRef<Dim> at) {
  return llvm::map_to_vector<2>(at, [&](const Dim& index) { return builder.index(index); });
}

}  // namespace

SequenceTable SequenceTable::of(Builder& builder, ArrayRef<Tensor> tensors, SequenceKind kind) {
  Tensors elements = {builder.full({0}, kind.type, 0)};
  Tensors rows = {builder.full({0, 1 + 2 * kind.rank}, I64, 0)};
  Dim offset = 0;
  for (const Tensor& x : tensors) {
    rows.push_back(rowFor(x, offset, kind));
    elements.push_back(reshape(x, {x.count()}));
    offset = builder.abbreviate(offset + x.count());
  }
  return {concat(elements, 0), concat(rows, 0), kind.rank};
}

SequenceTable SequenceTable::split(Tensor x, int64_t axis, Tensor lengths, bool keepAxis) {
  Builder& builder = x.builder();
  const Shape strides = stridesOf(x.shape());
  auto column = [&](const Dim& same) {
    return broadcastTo(builder.fromDim(same), lengths.shape());
  };
  Tensors columns = {cumulative(lengths, Reduction::Sum, 0, true) * builder.fromDim(strides[axis])};
  for (const bool areSizes : {true, false})
    for (int64_t i = 0; i < x.rank(); ++i)
      if (i != axis || keepAxis)
        columns.push_back(!areSizes ? column(strides[i]) : i == axis ? lengths : column(x.dim(i)));
  return {reshape(x, {x.count()}), stack(columns, 1), x.rank() - (keepAxis ? 0 : 1)};
}

Tensor SequenceTable::at(Tensor position) const {
  Builder& builder = rows.builder();
  SequenceTable one = *this;
  one.rows = take(rows, unsqueeze(position, {0}), 0, OutOfRange::WrapOrFail);
  return builder.generate(
      toDims(slice(one.rows, 1, 1, rank), {0, kMaxSize}),
      [&](ArrayRef<Dim> at) { return elementOf(one, 0, coordinatesOf(builder, at)); });
}

SequenceTable SequenceTable::inserted(Tensor x, const Dim& position) const {
  const Tensors pieces = {slice(rows, 0, 0, position), rowFor(x, elements.dim(0), kind()),
                          slice(rows, 0, position, length() - position)};
  return {concat({elements, reshape(x, {x.count()})}, 0), concat(pieces, 0), rank};
}

SequenceTable SequenceTable::erased(const Dim& position) const {
  const Tensor after = slice(rows, 0, position + 1, length() - position - 1);
  return {elements, concat({slice(rows, 0, 0, position), after}, 0), rank};
}

Tensor SequenceTable::joined(int64_t axis, bool isNewAxis) const {
  Builder& builder = rows.builder();
  axis = normalizeAxis(axis, rank + (isNewAxis ? 1 : 0));
  builder.require(length() - 1, "an empty sequence cannot be joined");
  const Tensor sizes = slice(rows, 1, 1, rank);
  Shape shape = toDims(slice(sizes, 0, 0, 1), {0, kMaxSize});
  const Tensor differences = builder.generate(sizes.shape(), [&](ArrayRef<Dim> at) {
    return ne(sizes(at), sizes({0, at[1]})) & ne(builder.index(at[1]), isNewAxis ? -1 : axis);
  });
  builder.require(-toDim(reduce(differences, Reduction::Max, {0, 1}), {0, 1}),
                  "the tensors of the sequence differ in shape");
  if (isNewAxis) {
    shape.insert(shape.begin() + axis, length());
    return builder.generate(shape, [&](ArrayRef<Dim> at) {
      return elementOf(
          *this, at[axis],
          coordinatesOf(builder, join({at.take_front(axis), at.drop_front(axis + 1)})));
    });
  }

  // A position along the axis belongs to the tensor that follows all which end at it or before.
  const Tensor lengths = squeeze(slice(sizes, 1, axis, 1), {1});
  const Tensor ends = cumulative(lengths, Reduction::Sum, 0), starts = ends - lengths;
  shape[axis] = toDim(slice(ends, 0, length() - 1, 1), {0, kMaxSize});
  const Tensor marks = putAlongAxis(builder.full({shape[axis] + 1}, I64, 0), ends,
                                    builder.full(ends.shape(), I64, 1), 0, OutOfRange::Fail,
                                    [](Scalar count, Scalar one) { return count + one; });
  const Tensor owners = cumulative(marks, Reduction::Sum, 0);
  return builder.generate(shape, [&](ArrayRef<Dim> at) {
    const Dim owner = builder.checkedIndex(owners(at[axis]), length());
    Scalars coordinates = coordinatesOf(builder, at);
    coordinates[axis] = coordinates[axis] - starts(owner);
    return elementOf(*this, owner, coordinates);
  });
}

}  // namespace ingot::onnx

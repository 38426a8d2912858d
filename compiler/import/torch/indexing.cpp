// Reading and writing at positions that tensors give: subscripts, gathers, scatters and embeddings.
#include "compiler/builder/indexing.h"

#include "compiler/builder/broadcasting.h"
#include "compiler/builder/elementwise.h"
#include "compiler/builder/sequences.h"
#include "compiler/import/torch/op_table.h"

namespace ingot::torch_import {
namespace {

using enum ElementType;

Scalar add(Scalar a, Scalar b) { return a + b; }
bool isMask(Tensor index) { return index.type() == Bool || index.type() == U8; }

/// x[i, :, j] and its kin, with NumPy's rules. The indices broadcast to one block of axes, which
/// replaces the indexed axes if those are neighbours, and otherwise comes first.
class Subscript {
 public:
  Subscript(Call& call, Tensor x, ArrayRef<Tensor> given) : x_(x) {
    int64_t axis = 0;
    for (const Tensor index : given) {
      if (!index) {
        ++axis;
      } else if (!isMask(index)) {
        append(axis++, index);
      } else {
        const Tensor coordinates = nonZero(index);
        for (int64_t i = 0; i < index.rank(); ++i, ++axis) {
          append(axis, squeeze(slice(coordinates, 1, i, 1), 1));
          call.builder.requireEqual(index.dim(i), x.dim(axis),
                                    "the sizes of a mask and its tensor");
        }
      }
    }
    if (axes_.empty()) fail("it needs an index with at least one axis");
    block_ = broadcastShape(call.aligned(indices_));
    for (Tensor& index : indices_) index = call.broadcast(index, block_);
    for (axis = 0; axis < x.rank(); ++axis)
      if (!llvm::is_contained(axes_, axis)) rest_.push_back(x.dim(axis));
    if (axes_.back() - axes_.front() + 1 == std::ssize(axes_)) blockStart_ = axes_.front();
  }

  Shape shape() const { return merge(rest_, block_); }

  Tensor read(OutOfRange rule) const {
    return x_.builder().generate(shape(), [&](ArrayRef<Dim> at) {
      Indices rest(at.take_front(blockStart_));
      llvm::append_range(rest, at.drop_front(blockStart_ + block_.size()));
      Indices coordinates;
      for (auto [axis, index] : llvm::zip(axes_, indices_))
        coordinates.push_back(
            toIndex(index(at.slice(blockStart_, block_.size())), x_.dim(axis), rule));
      return x_(position(rest, coordinates));
    });
  }

  Tensor write(Call& call, Tensor values, OutOfRange rule, Merge combine) const {
    while (values.shape().size() > shape().size()) values = squeeze(values, 0);
    values = call.broadcast(cast(values, x_.type()), shape());
    Shape limits;
    for (const int64_t axis : axes_) limits.push_back(x_.dim(axis));
    auto place = [&](ArrayRef<Dim> rest, ArrayRef<Dim>, ArrayRef<Dim> coordinates) {
      return position(rest, coordinates);
    };
    auto update = [&](ArrayRef<Dim> rest, ArrayRef<Dim> inBlock) {
      Update one{.values = {values(merge(rest, inBlock))}};
      for (auto [index, size] : llvm::zip(indices_, limits))
        one.coordinates.push_back(toCoordinate(index(inBlock), size, rule));
      return one;
    };
    return scatter(x_, {rest_, block_, limits, place}, update, combine);
  }

 private:
  void append(int64_t axis, Tensor index) {
    if (axis >= x_.rank()) fail("there are too many indices for a tensor of rank {}", x_.rank());
    if (!isInteger(index.type())) fail("an index must be of integers or bools");
    axes_.push_back(axis);
    indices_.push_back(index);
  }

  Indices merge(ArrayRef<Dim> rest, ArrayRef<Dim> block) const {
    Indices all(rest);
    all.insert(all.begin() + blockStart_, block.begin(), block.end());
    return all;
  }

  Indices position(ArrayRef<Dim> rest, ArrayRef<Dim> coordinates) const {
    Indices at(rest);
    for (auto [axis, index] : llvm::zip(axes_, coordinates)) at.insert(at.begin() + axis, index);
    return at;
  }

  Tensor x_;
  Axes axes_;
  Tensors indices_;
  Shape block_, rest_;
  size_t blockStart_ = 0;
};

Tensor writeSubscript(Call& call) {
  const Tensor x = call.tensor(0), values = call.tensor(2, x.type());
  const Tensors indices = call.optionalTensors(1);
  const bool accumulates = call.flag(3);
  // x[mask] = number needs no list of positions, whose length would depend on the data.
  if (indices.size() == 1 && indices[0] && indices[0].type() == Bool && values.count() == 1) {
    const Tensor mask = broadcastAlong(indices[0], x.shape(), axisRange(0, indices[0].rank()));
    return where(mask, accumulates ? x + reshape(values, {}) : reshape(values, {}), x);
  }
  return Subscript(call, x, indices)
      .write(call, values, OutOfRange::WrapOrFail, accumulates ? Merge(add) : nullptr);
}

/// For the arguments (x, mask, indices, the value where the mask is false).
Tensor readSubscriptWhere(Call& call) {
  const Tensor x = call.tensor(0), fill = call.tensor(3, x.type());
  const Subscript subscript(call, x, call.optionalTensors(2));
  if (x.count() == 0) return broadcastTo(fill, subscript.shape());
  return where(call.broadcast(call.tensor(1, Bool), subscript.shape()),
               subscript.read(OutOfRange::WrapOrClamp), fill);
}

/// For the arguments (x, mask, indices, values).
Tensor addToSubscriptWhere(Call& call) {
  const Tensor x = call.tensor(0);
  if (x.count() == 0) return x;
  const Tensors both = call.aligned({call.tensor(1, Bool), call.tensor(3, x.type())});
  return Subscript(call, x, call.optionalTensors(2))
      .write(call, where(both[0], both[1], 0), OutOfRange::WrapOrClamp, add);
}

/// Writes to x[:, ..., indices], for the arguments (x, axis, indices).
Tensor writeAlongAxis(Call& call, Tensor x, Tensor values, OutOfRange rule, Merge combine) {
  Tensors indices(atLeastVector(x).axis(call.integer(1)));
  indices.push_back(asVector(call.tensor(2)));
  return withRankOf(x,
                    Subscript(call, atLeastVector(x), indices).write(call, values, rule, combine));
}

Tensor writeSlices(Call& call, Tensor x, Tensor values, Merge combine) {
  return writeAlongAxis(call, x, values, OutOfRange::Fail, combine);
}

/// The same for single elements, as `scatter` does.
Tensor writeElements(Call& call, Tensor x, Tensor values, Merge combine) {
  const Tensor indices = atLeastVector(call.tensor(2));
  if (indices.count() == 0) return x;
  values = cast(values.rank() == 0 ? broadcastTo(values, indices.shape()) : values, x.type());
  return withRankOf(x, putAlongAxis(atLeastVector(x), indices, values, call.integer(1),
                                    OutOfRange::Fail, combine));
}

/// For the arguments (x, axis, indices, values, reduction, whether x takes part).
Tensor writeAndReduce(Call& call, Tensor (*write)(Call&, Tensor, Tensor, Merge)) {
  constexpr std::array kKinds{Reduction::Sum,     Reduction::Sum, Reduction::Product,
                              Reduction::Product, Reduction::Min, Reduction::Max,
                              Reduction::Sum};
  const size_t choice = call.choice(4, {"sum", "add", "prod", "multiply", "amin", "amax", "mean"});
  const Reduction kind = kKinds[choice];
  const bool includesSelf = call.flag(5, true);
  Builder& builder = call.builder;
  Tensor x = call.tensor(0);
  const Tensor values = call.tensor(3);
  if (!includesSelf)
    x = write(call, x,
              builder.generate(values.shape(),
                               [&](ArrayRef<Dim>) { return identityOf(builder, kind, x.type()); }),
              nullptr);
  x = write(call, x, values, [&](Scalar a, Scalar b) { return combine(kind, a, b); });
  if (choice + 1 != kKinds.size()) return x;
  const Tensor counts = write(call, builder.full(x.shape(), I64, static_cast<int>(includesSelf)),
                              builder.full(values.shape(), I64, 1), add);
  return map(x, counts, [](Scalar sum, Scalar count) {
    count = cast(maximum(count, 1), sum.type());
    return isInteger(sum.type()) ? floorDivide(sum, count) : sum / count;
  });
}

Tensor gather(Call& call) {
  const Tensor indices = call.tensor(2);
  if (indices.count() == 0) return call.builder.full(indices.shape(), call.resultType(), 0);
  return withRankOf(indices, takeAlongAxis(atLeastVector(call.tensor(0)), atLeastVector(indices),
                                           call.integer(1), OutOfRange::Fail));
}

Tensor gatherWithBroadcasting(Call& call) {
  const Tensor x = call.tensor(0), indices = call.tensor(1);
  if (!call.given(2)) return take(asVector(x), asVector(indices), 0, OutOfRange::WrapOrFail);
  if (x.rank() != indices.rank()) fail("the tensor and the indices must have one rank");
  const int64_t axis = x.axis(call.integer(2));
  Shape source(x.shape()), result(indices.shape());
  for (int64_t i = 0; i < x.rank(); ++i)
    if (i != axis) source[i] = result[i] = broadcastSize(call.builder, source[i], result[i]);
  return takeAlongAxis(broadcastTo(x, source), broadcastTo(indices, result), axis,
                       OutOfRange::WrapOrFail);
}

Tensor selectSlices(Call& call) {
  const Tensor x = call.tensor(0);
  return withRankOf(
      x, take(atLeastVector(x), asVector(call.tensor(2)), call.integer(1), OutOfRange::Fail));
}

Tensor putFlat(Call& call) {
  const Tensor x = call.tensor(0);
  return reshape(putAlongAxis(asVector(x), asVector(call.tensor(1)), asVector(call.tensor(2)), 0,
                              OutOfRange::WrapOrFail, call.flag(3) ? Merge(add) : nullptr),
                 x.shape());
}

/// The first two arguments, broadcast together.
Tensors tensorAndMask(Call& call) {
  const Tensors both = call.aligned({call.tensor(0), call.tensor(1, Bool)});
  const Shape shape = broadcastShape(both);
  return {broadcastTo(both[0], shape), broadcastTo(both[1], shape)};
}

Tensor selectMasked(Call& call) {
  const Tensors both = tensorAndMask(call);
  return Subscript(call, asVector(both[0]), asVector(both[1])).read(OutOfRange::Fail);
}

Tensor scatterMasked(Call& call) {
  const Tensors both = tensorAndMask(call);
  const Tensor mask = asVector(both[1]), x = asVector(both[0]);
  // The element in front is for where the mask is false.
  const Tensor source = concat({call.builder.full({1}, x.type(), 0), asVector(call.tensor(2))}, 0);
  const Tensor positions = where(mask, cumulative(cast(mask, I64), Reduction::Sum, 0), 0);
  return reshape(where(mask, take(source, positions, 0, OutOfRange::Fail), x), both[0].shape());
}

Values nonZeroByAxis(Call& call) {
  const Tensor coordinates = nonZero(atLeastVector(call.tensor(0)));
  std::vector<Value> columns;
  for (int64_t axis = 0; axis < coordinates.dim(1).value(); ++axis)
    columns.emplace_back(squeeze(slice(coordinates, 1, axis, 1), 1));
  return Value::list(std::move(columns));
}

Tensor firstNonZeros(Call& call) {
  const Tensor found = nonZero(call.tensor(0));
  return pad(found, {{0, call.dim(1) - found.dim(0)}, {}}, call.tensor(2, found.type()));
}

Tensor embeddingGradient(Call& call) {
  const Tensor indices = asVector(call.tensor(1));
  Tensor rows = reshape(call.widened(0), {indices.count(), call.tensor(0).dim(-1)});
  if (call.flag(4)) {
    const Tensor counts =
        putAlongAxis(call.builder.full({call.dim(2)}, rows.type(), 0), indices,
                     call.builder.full(indices.shape(), rows.type(), 1), 0, OutOfRange::Fail, add);
    rows = rows / unsqueeze(take(counts, indices, 0, OutOfRange::Fail), 1);
  }
  const Tensor column = unsqueeze(indices, 1);
  rows = where(map(column, call.tensor(3, column.type()), ne), rows, 0);
  return scatterSlices(call.builder.full({call.dim(2), rows.dim(1)}, rows.type(), 0), column, rows,
                       OutOfRange::Fail, add);
}

Values embeddingBags(Call& call) {
  Builder& builder = call.builder;
  call.refuseUseOfResultsFrom(1);
  const Tensor table = cast(call.tensorOfRank(0, 2, 2), call.workType());
  const Tensor indices = cast(call.tensorOfRank(1, 1, 1), I64);
  Tensor bounds = cast(call.tensorOfRank(2, 1, 1), I64);
  if (!call.flag(7)) bounds = concat({bounds, builder.fromDims(indices.shape())}, 0);
  enum class Mode : uint8_t { Sum, Mean, Max };
  const auto mode = static_cast<Mode>(std::clamp<int64_t>(call.integer(4), 0, 2));
  const Tensor weights = call.given(6) ? assumeShape(call.widened(6), indices.shape()) : Tensor();
  const int64_t padding = call.integer(8, -1);
  const Reduction kind = mode == Mode::Max ? Reduction::Max : Reduction::Sum;

  Values results = builder.generate({bounds.dim(0) - 1, table.dim(1)}, [&](ArrayRef<Dim> at) {
    const Scalar start = bounds(at[0]);
    const Dim length = builder.checkedIndex(bounds(at[0] + 1) - start, indices.dim(0) + 1);
    const Scalars total = builder.loop(
        length, {identityOf(builder, kind, table.type()), builder.literal(table.type(), 0)},
        [&](const Dim& step, ArrayRef<Scalar> soFar) -> Scalars {
          const Dim position = builder.checkedIndex(start + builder.index(step), indices.dim(0));
          const Scalar row = indices(position), counts = ne(row, padding);
          Scalar value = table({builder.checkedIndex(row, table.dim(0)), at[1]});
          if (weights) value = value * weights(position);
          return {select(counts, combine(kind, soFar[0], value), soFar[0]),
                  select(counts, soFar[1] + 1, soFar[1])};
        });
    return select(total[1] > 0, mode == Mode::Mean ? total[0] / total[1] : total[0], 0);
  });
  results.resize(std::max<size_t>(call.node.resultCount(), 1));
  return results;
}

}  // namespace

Ops indexingOps() {
  return {
      {"index.Tensor index.Tensor_hacked_twin _unsafe_index.Tensor",
       [](Call& c) {
         return Subscript(c, c.tensor(0), c.optionalTensors(1)).read(OutOfRange::WrapOrFail);
       }},
      {"index_put index_put.hacked_twin _index_put_impl _unsafe_index_put "
       "_unsafe_index_put.hacked_twin",
       writeSubscript},
      {"_unsafe_masked_index", readSubscriptWhere},
      {"_unsafe_masked_index_put_accumulate", addToSubscriptWhere},
      {"index_select", selectSlices},
      {"index_copy", [](Call& c) { return writeSlices(c, c.tensor(0), c.tensor(3), nullptr); }},
      {"index_add",
       [](Call& c) {
         const Tensor x = c.tensor(0);
         return writeSlices(c, x, c.tensor(3) * c.tensor(4, x.type()), add);
       }},
      {"index_fill.int_Scalar index_fill.int_Tensor",
       [](Call& c) {
         return writeAlongAxis(c, c.tensor(0), c.tensor(3), OutOfRange::WrapOrFail, nullptr);
       }},
      {"index_reduce", [](Call& c) { return writeAndReduce(c, writeSlices); }},

      {"gather", gather},
      {"take_along_dim", gatherWithBroadcasting},
      {"take",
       [](Call& c) { return take(asVector(c.tensor(0)), c.tensor(1), 0, OutOfRange::WrapOrFail); }},
      {"put", putFlat},
      {"scatter.src scatter.value",
       [](Call& c) { return writeElements(c, c.tensor(0), c.tensor(3), nullptr); }},
      {"scatter_add scatter.reduce scatter.value_reduce scatter_reduce.two",
       [](Call& c) { return writeAndReduce(c, writeElements); }},

      {"masked_select", selectMasked},
      {"masked_scatter", scatterMasked},
      {"nonzero argwhere", [](Call& c) { return nonZero(c.tensor(0)); }},
      {"nonzero_numpy where", nonZeroByAxis},
      {"nonzero_static", firstNonZeros},

      {"embedding", [](Call& c) { return take(c.tensor(0), c.tensor(1), 0, OutOfRange::Fail); }},
      {"embedding_dense_backward", embeddingGradient},
      {"embedding_bag embedding_bag.padding_idx _embedding_bag _embedding_bag_forward_only",
       embeddingBags},
  };
}

}  // namespace ingot::torch_import

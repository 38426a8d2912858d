// Sorting by any comparison.
#include "compiler/builder/sequences.h"
#include "compiler/optimize/decompose/decompose.h"

namespace ingot {
namespace {

/// A bottom-up merge sort of the indices along one line.
class MergeSort {
 public:
  MergeSort(ArrayRef<Tensor> inputs, int64_t axis, Precedes precedes, ArrayRef<Dim> line)
      : builder_(inputs[0].builder()),
        inputs_(inputs),
        axis_(axis),
        length_(inputs[0].dim(axis)),
        precedes_(precedes),
        line_(line) {}

  void run(Tensor order, Tensor scratch) const {
    forEach(builder_, length_, [&](const Dim& i) { order.store(at(i), builder_.index(i)); });
    builder_.repeatWhile(
        builder_.index(1), [&](ArrayRef<Scalar> run) { return run[0] < builder_.index(length_); },
        [&](ArrayRef<Scalar> run) {
          mergePairs(order, scratch, run[0]);
          forEach(builder_, length_, [&](const Dim& i) { order.store(at(i), scratch(at(i))); });
          return Scalars{run[0] * 2};
        });
  }

 private:
  Indices at(const Dim& i) const { return with(line_, axis_, i); }
  /// A position past the end, whose element is never chosen, reads the last one.
  Indices at(Scalar position) const {
    return at(builder_.checkedIndex(minimum(position, builder_.index(length_ - 1)), length_));
  }

  /// `run` is a power of two: the length of the stretches that are in order.
  void mergePairs(Tensor from, Tensor to, Scalar run) const {
    const Scalar length = builder_.index(length_);
    builder_.loop(length_, {run, run}, [&](const Dim& i, ArrayRef<Scalar> next) {
      const Scalar position = builder_.index(i), start = position & (run * -2);
      const Scalar middle = minimum(start + run, length), end = minimum(middle + run, length);
      const Scalar fresh = eq(position, start);
      const Scalar left = select(fresh, start, next[0]), right = select(fresh, middle, next[1]);
      const Scalar first = from(at(left)), second = from(at(right));
      const Scalars earlier = elementsOf(inputs_, at(first));
      const Scalars later = elementsOf(inputs_, at(second));
      const Scalar takeRight = (right < end) & ((left >= middle) | precedes_(later, earlier));
      to.store(at(i), select(takeRight, second, first));
      return Scalars{select(takeRight, left, left + 1), select(takeRight, right + 1, right)};
    });
  }

  Builder& builder_;
  ArrayRef<Tensor> inputs_;
  int64_t axis_;
  Dim length_;
  Precedes precedes_;
  ArrayRef<Dim> line_;
};

/// The indices along `axis` that put `inputs` in order.
Tensor sortedOrder(ArrayRef<Tensor> inputs, int64_t axis, Precedes precedes) {
  const Tensor x = inputs[0];
  Builder& builder = x.builder();
  const Tensors room = {builder.empty(x.shape(), ElementType::I64),
                        builder.empty(x.shape(), ElementType::I64)};
  return builder.nest(room, linesOf(x, axis), [&](ArrayRef<Tensor> results, ArrayRef<Dim> line) {
    MergeSort(inputs, axis, precedes, with(line, axis, 0)).run(results[0], results[1]);
  })[0];
}

}  // namespace

Tensors decompose(Builder& builder, ir::SortOp op) {
  auto precedes = [&](ArrayRef<Scalar> first, ArrayRef<Scalar> second) {
    Scalars both(first);
    llvm::append_range(both, second);
    return builder.inlineRegion(op.getPrecedes(), {}, both)[0];
  };
  return {sortedOrder(tensorsOf(builder, op.getInputs()), op.getAxis(), precedes)};
}

}  // namespace ingot

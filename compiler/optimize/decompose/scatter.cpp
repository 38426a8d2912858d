// A scatter applies its updates in order. Where that leaves too few threads, the updates are sorted
// by the element that they go to, and each element's are applied in order by a thread of their own.
#include "compiler/ir/rewriting.h"
#include "compiler/optimize/access.h"
#include "compiler/optimize/decompose/decompose.h"

namespace ingot {
namespace {

using enum ElementType;

/// Whether a scalar of a body may be different along `axis`.
bool movesAlong(mlir::Value value, const Dim& axis, llvm::DenseSet<mlir::Value>& seen) {
  mlir::Operation* op = value.getDefiningOp();
  if (!seen.insert(value).second) return false;
  if (!op || op->getNumRegions() > 0 || !op->getBlock()->getOps<ir::LetOp>().empty()) return true;
  if (auto load = mlir::dyn_cast<ir::LoadOp>(op))
    return Access::of(load).resolved().dependsOn(axis);
  if (auto index = mlir::dyn_cast<ir::IndexOp>(op)) return index.getValue().dependsOn(axis);
  return llvm::any_of(op->getOperands(),
                      [&](mlir::Value input) { return movesAlong(input, axis, seen); });
}

class Scatterer {
 public:
  Scatterer(Builder& builder, ir::ScatterOp op)
      : builder_(builder),
        op_(op),
        targets_(tensorsOf(builder, op.getTargets())),
        parallel_(op.getDomain().take_front(op.getParallelAxes())),
        serial_(op.getDomain().drop_front(op.getParallelAxes())) {}

  bool isWorthSorting(const Costs& costs) const {
    return ir::estimateCount(parallel_) < costs.busyThreads &&
           ir::estimateCount(serial_) >= costs.updatesToSort;
  }

  Tensors inOrder() {
    return builder_.nest(targets_, parallel_, [&](ArrayRef<Tensor> results, ArrayRef<Dim> outer) {
      builder_.loops(serial_, {}, [&](ArrayRef<Dim> inner, ArrayRef<Scalar>) {
        return update(results, join({outer, inner}));
      });
    });
  }

  Tensors bySorting() {
    const Dim count = product(serial_);
    const size_t last = parallel_.size();
    // Lines whose updates collide alike share one sort.
    Shape lines;
    for (const Dim& size : parallel_)
      lines.push_back(collidesAlike(lines.size()) ? min(size, 1) : size);
    const Tensor keys = builder_.generate(join({lines, count}), [&](ArrayRef<Dim> at) {
      auto position = [&](ArrayRef<Dim> indices, ArrayRef<Scalar>) {
        return Scalars{builder_.index(linearize(indices, targets_[0].shape()))};
      };
      return ifWritten(pointOf(at.drop_back(), at.back()), position, builder_.index(-1))[0];
    });
    keys.value().getDefiningOp<ir::MapOp>().setRole(ir::MapRole::Packing);
    const Tensor order = mergeRanks(builder_, keys.shape(), last, count, I64, keys);

    return builder_.nest(
        targets_, join({count, parallel_}), [&](ArrayRef<Tensor> results, ArrayRef<Dim> at) {
          Indices line(at.drop_front());
          for (auto [index, own, size] : llvm::zip(line, lines, parallel_))
            if (own != size) index = 0;
          auto updateAt = [&](const Dim& rank) {
            return builder_.checkedIndex(order(join({line, rank})), count);
          };
          auto keyAt = [&](const Dim& rank) { return keys(join({line, updateAt(rank)})); };
          const Scalar key = keyAt(at[0]), end = builder_.index(count);
          const Scalar isFirst =
              (key > -1) & ((builder_.index(at[0]) < 1) | ne(keyAt(max(at[0] - 1, 0)), key));
          auto step = [&](ArrayRef<Scalar> state) {
            const Dim rank = builder_.checkedIndex(state[0], count);
            update(results, pointOf(at.drop_front(), updateAt(rank)));
            return Scalars{state[0] + 1,
                           (state[0] + 1 < end) & eq(keyAt(min(rank + 1, count - 1)), key)};
          };
          builder_.repeatWhile(
              {builder_.index(at[0]), isFirst}, [](ArrayRef<Scalar> state) { return state[1]; },
              step);
        });
  }

 private:
  Indices pointOf(ArrayRef<Dim> outer, const Dim& number) const {
    return join({outer, delinearize(number, serial_)});
  }

  /// Whether moving along a parallel axis moves all updates by the same distance.
  bool collidesAlike(size_t i) {
    const Dim axis = Dim::axis(i, parallel_[i]);
    if (axis == 0) return true;
    const std::optional<Dim> stride =
        strideOf(linearize(op_.getIndices(), targets_[0].shape()), axis);
    llvm::DenseSet<mlir::Value> seen;
    return stride && !stride->varies() &&
           llvm::none_of(ir::yieldedBy(op_.getUpdate()).drop_back(targets_.size()),
                         [&](mlir::Value value) { return movesAlong(value, axis, seen); });
  }

  /// `write` takes the indices of the element that the point goes to, and its values.
  Scalars ifWritten(Indices at, function_ref<Scalars(ArrayRef<Dim>, ArrayRef<Scalar>)> write,
                    ArrayRef<Scalar> otherwise) {
    const Scalars yielded = builder_.inlineRegion(op_.getUpdate(), at);
    auto then = [&] {
      for (auto [coordinate, limit] : llvm::zip(ArrayRef(yielded).drop_front(), op_.getLimits()))
        at.push_back(builder_.checkedIndex(coordinate, limit));
      return write(compose(op_.getIndices(), at), ArrayRef(yielded).take_back(targets_.size()));
    };
    if (yielded[0].literal() == 1) return then();
    return builder_.branch(yielded[0], then, [&] { return Scalars(otherwise); });
  }

  Scalars update(ArrayRef<Tensor> results, Indices at) {
    auto write = [&](ArrayRef<Dim> indices, ArrayRef<Scalar> values) {
      Scalars operands = elementsOf(results, indices);
      llvm::append_range(operands, values);
      for (auto [result, element] :
           llvm::zip(results, builder_.inlineRegion(op_.getCombiner(), {}, operands)))
        result.store(indices, element);
      return Scalars();
    };
    return ifWritten(std::move(at), write, {});
  }

  Builder& builder_;
  ir::ScatterOp op_;
  const Tensors targets_;
  const ArrayRef<Dim> parallel_, serial_;
};

}  // namespace

Tensors decompose(Builder& builder, ir::ScatterOp op, const Costs& costs) {
  Scatterer scatterer(builder, op);
  return scatterer.isWorthSorting(costs) ? scatterer.bySorting() : scatterer.inOrder();
}

}  // namespace ingot

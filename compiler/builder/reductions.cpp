#include "compiler/builder/reductions.h"

#include "compiler/builder/elementwise.h"

namespace ingot {
namespace {

/// A shape that is parted into the axes that stay and those that are folded.
struct Partition {
  Partition(ArrayRef<Dim> shape, ArrayRef<int64_t> axes)
      : axes(normalizeAxes(axes, static_cast<int64_t>(shape.size()))) {
    for (auto [i, size] : llvm::enumerate(shape))
      (llvm::is_contained(this->axes, i) ? folded : kept).push_back(size);
  }

  Indices join(ArrayRef<Dim> outer, ArrayRef<Dim> inner) const {
    Indices all;
    for (size_t i = 0, rank = kept.size() + folded.size(); i < rank; ++i)
      all.push_back((llvm::is_contained(axes, i) ? inner : outer).consume_front());
    return all;
  }

  Axes axes;
  Shape kept, folded;
};

/// Sum or Product, when `combine` is just that.
std::optional<Reduction> plainArithmetic(Builder& builder, ElementType type, Combiner combine) {
  mlir::Region scratch;
  const mlir::OpBuilder::InsertionGuard guard(builder.scalarOps());
  mlir::Block* block = builder.scalarOps().createBlock(&scratch);
  auto argument = [&] {
    return Scalar(builder,
                  block->addArgument(ir::ScalarType::get(builder.scalarOps().getContext(), type),
                                     builder.location()));
  };
  const Scalar a = argument(), b = argument();
  auto converted = [](mlir::Value value) {
    auto op = value.getDefiningOp<ir::ApplyOp>();
    return op && op.getPrimitive() == Primitive::Convert ? op.getInputs()[0] : value;
  };
  const Scalars results = combine(a, b);
  if (results.size() != 1) return std::nullopt;
  auto op = converted(results[0].value()).getDefiningOp<ir::ApplyOp>();
  if (!op || op.getInputs().size() != 2) return std::nullopt;
  const mlir::Value x = converted(op.getInputs()[0]), y = converted(op.getInputs()[1]);
  if (x == y || x.getDefiningOp() || y.getDefiningOp()) return std::nullopt;
  if (op.getPrimitive() == Primitive::Add) return Reduction::Sum;
  return op.getPrimitive() == Primitive::Mul ? std::optional(Reduction::Product) : std::nullopt;
}

Tensor identityTensor(Builder& builder, Reduction kind, ElementType type) {
  return builder.generate({}, [&](ArrayRef<Dim>) { return identityOf(builder, kind, type); });
}

Tensor widen(Tensor x) { return cast(x, computeType(x.type())); }

/// No type holds the sum, so the quotients and the remainders of the terms are summed apart.
Tensor meanOfWideIntegers(Tensor x, const Dim& count, ArrayRef<int64_t> axes, bool keepAxes) {
  const Tensor divisor = cast(x.builder().fromDim(count), x.type());
  return map(reduce(x / divisor, Reduction::Sum, axes, keepAxes),
             reduce(map(x, divisor, operator%), Reduction::Sum, axes, keepAxes), divisor,
             [](Scalar quotients, Scalar remainders, Scalar n) {
               const Scalar below = quotients + floorDivide(remainders, n);
               return select((below < 0) & ne(remainders % n, 0), below + 1, below);
             });
}

}  // namespace

void fillCombiner(mlir::Region& region, ArrayRef<Tensor> operands, Combiner combine) {
  const size_t count = operands.size();
  const Scalars results =
      operands[0].builder().scalarRegion(region, typesOf(operands, 2), [&](ArrayRef<Scalar> both) {
        return combine(both.take_front(count), both.drop_front(count));
      });
  if (results.size() != count)
    fail("combining {} operands cannot give {} values", count, results.size());
  for (auto [result, operand] : llvm::zip(results, operands))
    if (result.type() != operand.type())
      fail("{} cannot be stored in a tensor of {}", nameOf(result.type()), nameOf(operand.type()));
}

Tensors reduce(ArrayRef<Tensor> inputs, ArrayRef<Tensor> inits, ArrayRef<int64_t> axes,
               Combiner combiner) {
  if (inputs.empty() || inputs.size() != inits.size())
    fail("a reduction has {} inputs and {} initial values", inputs.size(), inits.size());
  Builder& builder = inputs[0].builder();
  const ElementType type = inits[0].type();
  if (inputs.size() == 1 && isNarrowFloat(type) && inputs[0].type() == type)
    if (const std::optional<Reduction> kind = plainArithmetic(builder, type, combiner)) {
      auto wide = [&](ArrayRef<Scalar> a, ArrayRef<Scalar> b) {
        return Scalars{combine(*kind, a[0], b[0])};
      };
      return {cast(reduce(widen(inputs[0]), widen(inits[0]), axes, wide)[0], type)};
    }

  const Partition parts(inputs[0].shape(), axes);
  return builder.generateAll(parts.kept, [&](ArrayRef<Dim> outer) {
    const auto starts = llvm::map_to_vector(inits, [&](Tensor init) {
      return init.rank() == 0 ? init({}) : assumeShape(init, parts.kept)(outer);
    });
    return builder.loops(parts.folded, starts, [&](ArrayRef<Dim> inner, ArrayRef<Scalar> sofar) {
      const Indices at = parts.join(outer, inner);
      return combiner(sofar, llvm::map_to_vector(inputs, [&](Tensor x) {
                        return assumeShape(x, inputs[0].shape())(at);
                      }));
    });
  });
}

Scalar identityOf(Builder& builder, Reduction kind, ElementType type) {
  if (kind == Reduction::Min) return builder.literalBits(type, highestBits(type));
  if (kind == Reduction::Max) return builder.literalBits(type, lowestBits(type));
  return builder.literal(type, kind == Reduction::Sum ? 0 : 1);
}

Scalar combine(Reduction kind, Scalar a, Scalar b) {
  if (kind == Reduction::Min) return minimum(a, b);
  if (kind == Reduction::Max) return maximum(a, b);
  return kind == Reduction::Sum ? a + b : a * b;
}

Tensor reduce(Tensor x, Reduction kind, ArrayRef<int64_t> axes, bool keepAxes) {
  if (axes.empty()) return x;
  if (x.type() == ElementType::F16 || x.type() == ElementType::BF16)
    return cast(reduce(widen(x), kind, axes, keepAxes), x.type());
  const Tensor result = reduce(x, identityTensor(x.builder(), kind, x.type()), axes,
                               [&](ArrayRef<Scalar> a, ArrayRef<Scalar> b) {
                                 return Scalars{combine(kind, a[0], b[0])};
                               })[0];
  return keepAxes ? unsqueeze(result, axes) : result;
}

Tensor mean(Tensor x, ArrayRef<int64_t> axes, bool keepAxes) {
  const Dim count = product(Partition(x.shape(), axes).folded);
  if (isInteger(x.type()) && bitWidth(x.type()) == 64)
    return meanOfWideIntegers(x, count, axes, keepAxes);
  const Tensor wide = isInteger(x.type()) ? cast(x, ElementType::I64) : widen(x);
  return map(reduce(wide, Reduction::Sum, axes, keepAxes), [&](Scalar total) {
    return cast(total / cast(x.builder().index(count), total.type()), x.type());
  });
}

std::pair<Tensor, Tensor> argReduce(Tensor x, Reduction kind, int64_t axis, bool keepAxis,
                                    bool last) {
  Builder& builder = x.builder();
  axis = x.axis(axis);
  if (isComplex(x.type())) fail("complex numbers have no order");
  const Dim length = x.dim(axis), found = min(length, 1);
  // For `top_k` a NaN is the largest, and here it wins either way.
  const bool negates = kind == Reduction::Min && isFloat(x.type());
  Tensor candidates = negates ? map(widen(x), [](Scalar e) { return -e; }) : x;
  if (last) candidates = reverse(candidates, axis);
  const ir::TensorType type = builder.tensorType(ElementType::I64, with(x.shape(), axis, found));
  Tensor best(builder,
              ir::TopKOp::create(builder.tensorOps(), builder.location(), type, candidates.value(),
                                 axis, negates || kind == Reduction::Max));
  if (last) best = map(best, [&](Scalar i) { return builder.index(length - 1) - i; });
  // An empty axis gives index 0.
  const Shape shape = with(x.shape(), axis, 1);
  if (found != 1) best = builder.view(best, shape, axesOf(shape), found - 1);
  return {reduce(x, kind, axis, keepAxis), keepAxis ? best : squeeze(best, axis)};
}

Tensor pool(Tensor x, Reduction kind, ArrayRef<Window> sliding) {
  // Windows that overlap much are folded along one axis at a time, which neighbours then share.
  // Three additions are too little to pay for the stored result.
  constexpr int64_t kOverlap = 3;
  auto isShared = [&](size_t axis) {
    const Window& window = sliding[axis];
    return provablyNonNegative(window.size - kOverlap * window.stride) &&
           (kind != Reduction::Sum || window.size != kOverlap) &&
           !provablyLess(window.positions(x.shape()[axis]), kOverlap);
  };
  if (const auto axes = llvm::filter_to_vector(llvm::seq(sliding.size()), isShared);
      axes.size() > 1) {
    llvm::SmallVector<Window> first(sliding.size()), others(sliding);
    std::swap(first[axes[0]], others[axes[0]]);
    return cast(pool(pool(widen(x), kind, first), kind, others), x.type());
  }
  const Tensor all = windows(x, sliding, identityTensor(x.builder(), kind, x.type()));
  return reduce(all, kind, axisRange(x.rank(), all.rank()));
}

Scalar softmaxBase(Scalar largest, ir::ZeroedRows zeroed) {
  return zeroed == ir::ZeroedRows::Masked ? select(eq(largest, -INFINITY), 0, largest) : largest;
}

Scalar softmaxWeight(Scalar difference) { return exp(-abs(difference)); }

Scalar softmaxShare(Scalar total, ir::ZeroedRows zeroed) {
  return zeroed == ir::ZeroedRows::Masked ? select(eq(total, 0), 0, 1 / total) : 1 / total;
}

Scalar softmaxResult(Scalar weight, Scalar share, ir::ZeroedRows zeroed) {
  return zeroed == ir::ZeroedRows::All ? select(isNaN(share), 0, weight * share) : weight * share;
}

Tensor softmax(Tensor x, int64_t axis, ir::ZeroedRows zeroed) {
  const Tensor wide = widen(x);
  Tensor base = reduce(wide, Reduction::Max, axis, true);
  if (zeroed != ir::ZeroedRows::None)
    base = map(base, [&](Scalar largest) { return softmaxBase(largest, zeroed); });
  const Tensor weights = map(wide - base, softmaxWeight);
  const Tensor shares = map(reduce(weights, Reduction::Sum, axis, true),
                            [&](Scalar total) { return softmaxShare(total, zeroed); });
  auto result = [&](Scalar weight, Scalar share) { return softmaxResult(weight, share, zeroed); };
  return cast(map(weights, shares, result), x.type());
}

Tensor logOfWeights(Tensor x, Tensor largest, int64_t axis, bool keepAxis) {
  // The largest weight stays out of the sum, where it would round tiny ones away.
  const Tensor others = map(x, largest, [](Scalar e, Scalar most) {
    return select(eq(e - most, 0), 0, softmaxWeight(e - most));
  });
  const Tensor peaks =
      map(x, largest, [](Scalar e, Scalar most) { return cast(eq(e, most), e.type()); });
  const Tensor logs = map(reduce(others, Reduction::Sum, axis, keepAxis) +
                              (reduce(peaks, Reduction::Sum, axis, keepAxis) - 1),
                          log1p);
  // Those of short lines are stored, so that they are computed in vectors.
  constexpr double kShortLine = 64;
  if (estimate(x.dim(axis)) <= kShortLine)
    logs.value().getDefiningOp<ir::MapOp>().setRole(ir::MapRole::Packing);
  return logs;
}

Tensor logSoftmax(Tensor x, int64_t axis) {
  const Tensor wide = widen(x), largest = reduce(wide, Reduction::Max, axis, true);
  return cast(wide - largest - logOfWeights(wide, largest, axis, true), x.type());
}

Tensor logSumExp(Tensor x, ArrayRef<int64_t> axes) {
  const Tensor wide = widen(x);
  const Tensor base = map(reduce(wide, Reduction::Max, axes, true),
                          [](Scalar largest) { return select(isFinite(largest), largest, 0); });
  return cast(map(reduce(map(wide - base, exp), Reduction::Sum, axes, true), log) + base, x.type());
}

}  // namespace ingot

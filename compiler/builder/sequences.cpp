#include "compiler/builder/sequences.h"

#include <numbers>

#include "compiler/builder/elementwise.h"

namespace ingot {
namespace {

Tensors withOneShape(ArrayRef<Tensor> inputs) {
  if (inputs.empty()) fail("there must be at least one input");
  return llvm::map_to_vector<2>(
      inputs, [&](Tensor x) { return assumeShape(x, inputs[0].shape(), "the inputs' sizes"); });
}

Tensor inOrder(Tensor x, Tensor order, int64_t axis) {
  return x.builder().generate(order.shape(), [&](ArrayRef<Dim> at) {
    return x(with(at, axis, x.builder().checkedIndex(order(at), x.dim(axis))));
  });
}

/// Along the last axis, of an even length. Pairs of reals are taken for complex numbers, whose
/// transform holds those of the even and of the odd elements.
Tensor realFourierByPairs(Tensor x, ElementType type) {
  Builder& builder = x.builder();
  const Dim length = x.dim(-1), half = floorDiv(length, 2);
  const size_t last = x.rank() - 1;
  const Tensor pairs = builder.generate(with(x.shape(), last, half), [&](ArrayRef<Dim> at) {
    const Scalar even = x(with(at, last, 2 * at[last]));
    return makeComplex(even, x(with(at, last, 2 * at[last] + 1)));
  });
  const Tensor z = fourier(pairs, -1, false);
  const Tensor turns = builder.generate(half - 1, [&](ArrayRef<Dim> at) {
    return cast(rootOfUnity(builder, at[0] + 1, length, false), type);
  });
  const Tensor inner = builder.generate(with(x.shape(), last, half - 1), [&](ArrayRef<Dim> at) {
    const Scalar own = z(with(at, last, at[last] + 1));
    const Scalar mirrored = z(with(at, last, half - 1 - at[last])), turn = turns({at[last]});
    const Scalar a = real(own) * 0.5, b = imag(own) * 0.5;
    const Scalar c = real(mirrored) * 0.5, d = imag(mirrored) * 0.5;
    const Scalar first = mulAdd(b + d, real(turn), mulAdd(a - c, imag(turn), a + c));
    return makeComplex(first, mulAdd(b + d, imag(turn), mulAdd(c - a, real(turn), b - d)));
  });
  auto end = [&](double sign) {
    return map(slice(z, -1, 0, 1),
               [&](Scalar sums) { return cast(real(sums) + imag(sums) * sign, type); });
  };
  return concat({end(1), inner, end(-1)}, -1);
}

}  // namespace

Tensors scan(ArrayRef<Tensor> inputs, int64_t axis, bool reverse, Combiner combine) {
  Tensors sources = withOneShape(inputs);
  axis = sources[0].axis(axis);
  if (const Dim length = sources[0].dim(axis); length == 0 || length == 1) return sources;
  Builder& builder = sources[0].builder();
  mlir::Region combiner;
  fillCombiner(combiner, sources, combine);
  const auto values = valuesOf(sources);
  auto op = ir::ScanOp::create(builder.tensorOps(), builder.location(),
                               mlir::ValueRange(values).getTypes(), values, axis, reverse);
  op.getCombiner().takeBody(combiner);
  return builder.resultsOf(op);
}

Tensor cumulative(Tensor x, Reduction kind, int64_t axis, bool exclusive, bool reverse) {
  axis = x.axis(axis);
  Builder& builder = x.builder();
  if (exclusive) {
    std::vector<Padding> shift(x.rank());
    shift[axis] = reverse ? Padding{-1, 1} : Padding{1, -1};
    x = pad(x, shift, builder.generate({}, [&](ArrayRef<Dim>) {
      return identityOf(builder, kind, x.type());
    }));
  }
  auto step = [&](ArrayRef<Scalar> before, ArrayRef<Scalar> next) {
    return Scalars{combine(kind, before[0], next[0])};
  };
  return cast(scan(cast(x, computeType(x.type())), axis, reverse, step)[0], x.type());
}

Tensors sort(ArrayRef<Tensor> inputs, int64_t axis, Precedes precedes) {
  const Tensors sources = withOneShape(inputs);
  axis = sources[0].axis(axis);
  Builder& builder = sources[0].builder();
  mlir::Region comparison;
  builder.scalarRegion(comparison, typesOf(sources, 2), [&](ArrayRef<Scalar> both) {
    return Scalars{precedes(both.take_front(sources.size()), both.drop_front(sources.size()))};
  });
  auto op = ir::SortOp::create(builder.tensorOps(), builder.location(),
                               builder.tensorType(ElementType::I64, sources[0].shape()),
                               valuesOf(sources), axis);
  op.getPrecedes().takeBody(comparison);
  return llvm::map_to_vector<2>(sources, [&](Tensor x) { return inOrder(x, {builder, op}, axis); });
}

std::pair<Tensor, Tensor> topK(Tensor x, const Dim& k, int64_t axis, bool largest) {
  axis = x.axis(axis);
  if (isComplex(x.type())) fail("complex numbers have no order");
  Builder& builder = x.builder();
  builder.require(min(k, x.dim(axis) - k), "cannot take the top {} of {} elements",
                  {k, x.dim(axis)});
  const ir::TensorType type = builder.tensorType(ElementType::I64, with(x.shape(), axis, k));
  const Tensor indices(builder, ir::TopKOp::create(builder.tensorOps(), builder.location(), type,
                                                   x.value(), axis, largest));
  return {inOrder(x, indices, axis), indices};
}

Scalar rootOfUnity(Builder& builder, const Dim& steps, const Dim& period, bool inverse) {
  const Scalar quarter = builder.index(period), whole = quarter * 4;
  auto cosine = [&](int64_t quartersLater) {
    const Scalar quarters =
        (builder.index(mod(steps, period)) * 4 + quarter * quartersLater) % whole;
    const Scalar beforeZero = quarter - minimum(quarters, whole - quarters);
    return sin(cast(beforeZero, ElementType::F64) / cast(quarter, ElementType::F64) *
               (std::numbers::pi / 2));
  };
  const Scalar first = cosine(0);
  return makeComplex(first, cosine(inverse ? 3 : 1));
}

Tensor fourier(Tensor x, int64_t axis, bool inverse) {
  if (!isComplex(x.type()))
    fail("this Fourier transform takes complex numbers, but was given {}", nameOf(x.type()));
  if (x.dim(axis) == 1 || x.count() == 0) return x;
  Builder& builder = x.builder();
  const mlir::Value lines = moveAxis(x, axis, -1).value();
  auto op =
      ir::FftOp::create(builder.tensorOps(), builder.location(), lines.getType(), lines, inverse);
  const Tensor sums = moveAxis({builder, op}, -1, axis);
  if (!inverse) return sums;
  return map(sums, [&](Scalar sum) {
    const Scalar length = cast(builder.index(x.dim(axis)), realType(x.type()));
    return makeComplex(real(sum) / length, imag(sum) / length);
  });
}

Tensor realFourier(Tensor x, int64_t axis) {
  if (!isFloat(x.type()))
    fail("this Fourier transform takes floats, but was given {}", nameOf(x.type()));
  const Dim length = x.dim(axis);
  const ElementType type = x.type() == ElementType::F64 ? ElementType::C128 : ElementType::C64;
  // Shorter lines gain less than the last step costs.
  constexpr int64_t kShortestByPairs = 64;
  if (length.isConstant() && length.value() >= kShortestByPairs && length.value() % 2 == 0)
    return moveAxis(realFourierByPairs(moveAxis(cast(x, realType(type)), axis, -1), type), -1,
                    axis);
  return slice(fourier(cast(x, type), axis, false), axis, 0, min(floorDiv(length, 2) + 1, length));
}

Tensor inverseRealFourier(Tensor x, int64_t axis, const Dim& length) {
  axis = x.axis(axis);
  Builder& builder = x.builder();
  // The upper half mirrors the lower. Values that `x` lacks are zero.
  const Shape shape = with(x.shape(), axis, length);
  const Indices axes = axesOf(shape);
  const Dim mirrored = min(axes[axis], length - axes[axis]);
  const Tensor both =
      builder.view(x, shape, with(axes, axis, mirrored), x.dim(axis) - 1 - mirrored);
  const Tensor spectrum = builder.generate(shape, [&](ArrayRef<Dim> at) {
    const Scalar value = both(at);
    return select(builder.index(2 * at[axis]) > builder.index(length), conj(value), value);
  });
  return map(fourier(spectrum, axis, true), [](Scalar value) { return real(value); });
}

}  // namespace ingot

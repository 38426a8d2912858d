#include "compiler/builder/elementwise.h"

#include "compiler/builder/broadcasting.h"
#include "compiler/builder/views.h"

namespace ingot {
namespace {

std::pair<Tensor, Tensor> unify(TensorOperand a, TensorOperand b) {
  auto like = [](Tensor other, Number number) {
    return other.builder().full({}, other.type(), number);
  };
  return {a.value ? a.value : like(b.value, a.number), b.value ? b.value : like(a.value, b.number)};
}

Tensor binary(TensorOperand a, TensorOperand b, Scalar (*function)(ScalarOperand, ScalarOperand)) {
  const auto [x, y] = unify(a, b);
  return map(x, y, [&](Scalar p, Scalar q) { return function(p, q); });
}

ElementType unsignedLike(ElementType type) { return integerType(bitWidth(type), false); }

}  // namespace

Shape broadcastShape(ArrayRef<Tensor> tensors) {
  Shape shape;
  for (const Tensor& tensor : tensors) {
    while (shape.size() < tensor.shape().size()) shape.insert(shape.begin(), 1);
    for (auto [size, own] : llvm::zip(llvm::reverse(shape), llvm::reverse(tensor.shape())))
      size = broadcastSize(tensor.builder(), size, own);
  }
  return shape;
}

Tensor mapAll(ArrayRef<Tensor> inputs, function_ref<Scalar(ArrayRef<Scalar>)> function) {
  const Shape shape = broadcastShape(inputs);
  return inputs[0].builder().generate(shape, [&](ArrayRef<Dim> at) {
    return function(
        llvm::map_to_vector(inputs, [&](Tensor x) { return broadcastTo(x, shape)(at); }));
  });
}

Tensor map(Tensor x, function_ref<Scalar(Scalar)> function) {
  return mapAll(x, [&](ArrayRef<Scalar> e) { return function(e[0]); });
}

Tensor map(Tensor x, Tensor y, function_ref<Scalar(Scalar, Scalar)> function) {
  return mapAll({x, y}, [&](ArrayRef<Scalar> e) { return function(e[0], e[1]); });
}

Tensor map(Tensor x, Tensor y, Tensor z, function_ref<Scalar(Scalar, Scalar, Scalar)> function) {
  return mapAll({x, y, z}, [&](ArrayRef<Scalar> e) { return function(e[0], e[1], e[2]); });
}

Tensor cast(Tensor x, ElementType type) {
  return x.type() == type ? x : map(x, [&](Scalar e) { return cast(e, type); });
}

Tensor bitcast(Tensor x, ElementType type) {
  if (x.type() == type) return x;
  Builder& builder = x.builder();
  const int64_t from = bitWidth(x.type()), to = bitWidth(type);
  if (isComplex(x.type())) {
    const Tensor parts =
        bitcast(stack({map(x, real), map(x, imag)}, -1), to == from ? ElementType::U64 : type);
    if (to == from) return bitcast(parts, type);
    return parts.rank() > x.rank() + 1 ? flatten(parts, x.rank(), parts.rank()) : parts;
  }
  if (isComplex(type)) {
    if (from < to / 2) {
      Shape shape(x.shape().drop_back(x.rank() > 0 ? 1 : 0));
      shape.append({2, to / 2 / from});
      x = reshape(x, shape);
    }
    const Tensor parts = bitcast(x, realType(type));
    builder.requireEqual(parts.dim(-1), 2, "the last size and the parts of a complex number");
    auto part = [&](int64_t i) { return squeeze(slice(parts, -1, i, 1), -1); };
    return map(part(0), part(1), makeComplex);
  }
  if (from == to) return map(x, [&](Scalar e) { return bitcast(e, type); });

  auto bitsOf = [](Scalar e) { return bitcast(e, unsignedLike(e.type())); };
  Shape shape(x.shape());
  if (from > to) {
    shape.push_back(from / to);
    return builder.generate(shape, [&](ArrayRef<Dim> at) {
      const Scalar whole = bitsOf(x(at.drop_back()));
      const Scalar shifted = whole >> cast(builder.index(at.back() * to), whole.type());
      return bitcast(cast(to == 1 ? shifted & 1 : shifted, unsignedLike(type)), type);
    });
  }
  builder.requireEqual(x.dim(-1), to / from, "the last size and the ratio of the types' widths");
  shape.pop_back();
  return builder.generate(shape, [&](ArrayRef<Dim> at) {
    Scalar whole = builder.literal(unsignedLike(type), 0);
    for (int64_t i = 0; i < to / from; ++i) {
      Indices source(at);
      source.push_back(i);
      whole = whole | (cast(bitsOf(x(source)), whole.type()) << (i * from));
    }
    return bitcast(whole, type);
  });
}

Tensor operator+(TensorOperand a, TensorOperand b) { return binary(a, b, operator+); }
Tensor operator-(TensorOperand a, TensorOperand b) { return binary(a, b, operator-); }
Tensor operator*(TensorOperand a, TensorOperand b) { return binary(a, b, operator*); }
Tensor operator/(TensorOperand a, TensorOperand b) { return binary(a, b, operator/); }

Tensor where(Tensor condition, TensorOperand a, TensorOperand b) {
  const auto [x, y] = unify(a, b);
  return map(condition, x, y, [](Scalar c, Scalar p, Scalar q) { return select(c, p, q); });
}

}  // namespace ingot

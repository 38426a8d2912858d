// Fourier transforms, and the windows and filter banks used with them. Here a last axis of size 2
// holds a complex number, and one of size 1 a real number.
#include <numbers>

#include "compiler/builder/sequences.h"
#include "compiler/import/onnx/axis_list.h"
#include "compiler/import/onnx/op_table.h"

namespace ingot::onnx {
namespace {

Tensor toComplex(Tensor x) {
  x = widen(floats(x));
  auto part = [&](int64_t index) { return squeeze(slice(x, -1, index, 1), {-1}); };
  if (x.dim(-1) == 1)
    return map(part(0), [](Scalar value) { return makeComplex(value, value.like(0)); });
  x.builder().requireEqual(x.dim(-1), 2, "the last size and the parts of a complex number");
  return map(part(0), part(1), makeComplex);
}

Tensor fromComplex(Tensor x) {
  return x.builder().generate(join({x.shape(), {2}}), [&](ArrayRef<Dim> at) {
    const Scalar z = x(at.drop_back()), first = real(z), second = imag(z);
    return select(eq(x.builder().index(at.back()), 0), first, second);
  });
}

/// Pads with zeros, or crops.
Tensor withLength(Tensor x, int64_t axis, const Dim& length) {
  std::vector<Padding> padding(x.rank());
  padding[axis].high = length - x.dim(axis);
  return pad(x, padding, x.builder().full({}, x.type(), 0));
}

Tensor transform(Tensor x, int64_t axis, const Dim& length, bool inverse, bool oneSided) {
  Dim half = floorDiv(length, 2) + 1;
  if (inverse && oneSided)
    return unsqueeze(inverseRealFourier(toComplex(withLength(x, axis, half)), axis, length), {-1});
  if (oneSided && x.dim(-1) == 1)
    return fromComplex(realFourier(squeeze(floats(withLength(x, axis, length)), {-1}), axis));
  Tensor y = fourier(toComplex(withLength(x, axis, length)), axis, inverse);
  return fromComplex(oneSided ? slice(y, axis, 0, half) : y);
}

Values dft(Node& node) {
  Tensor x = node.input(0);
  Tensor given = node.operand(2, "axis");
  AxisList axis(node.builder, given ? given : node.builder.fromDim(node.opset < 20 ? 1 : -2),
                x.rank());
  node.builder.require(x.rank() - 2 - axis[0], "the last axis cannot be transformed");
  bool inverse = node.flag("inverse");
  bool oneSided = node.flag("onesided");

  ArrayRef<Dim> signal = x.shape().drop_back();
  Shape parts = axis.around(signal);
  Dim length = inverse && oneSided ? 2 * (parts[1] - 1) : parts[1];
  if (node.optionalInput(1)) length = toDim(node.scalarInput(1), {1, kMaxSize});
  Tensor y = transform(reshape(x, {parts[0], parts[1], parts[2], x.dim(-1)}), 1, length, inverse,
                       oneSided);
  Shape shape;
  for (auto [index, size] : llvm::enumerate(signal))
    shape.push_back(abbreviate(node.builder, axis.valueFor(index, {y.dim(1)}, size)));
  shape.push_back(y.dim(-1));
  return cast(reshape(y, shape), x.type());
}

Values stft(Node& node) {
  Tensor x = widen(node.input(0));
  if (x.rank() == 2) x = unsqueeze(x, {2});
  if (x.rank() != 3) fail("the signal must be [batch, samples, 1 or 2]");
  Tensor window = node.optionalInput(2);
  Dim length = window ? window.dim(0) : x.dim(1);
  if (node.optionalInput(3)) {
    Dim given = toDim(node.scalarInput(3), {1, kMaxSize});
    length = window
                 ? node.builder.requireEqual(given, length, "the frame's and the window's lengths")
                 : given;
  }
  Window frame{length, toDim(node.scalarInput(1), {1, kMaxSize})};
  Tensor frames = windows(x, {{}, frame, {}}, node.builder.full({}, x.type(), 0));
  frames = swapAxes(squeeze(frames, {3, 5}), 2, 3);
  bool oneSided = node.flag("onesided", true);
  if (window) frames = frames * reshape(widen(window), {length, 1});
  return cast(transform(frames, 2, length, false, oneSided), node.input(0).type());
}

/// The sum of terms[k] * cos(2 pi k n / period).
Tensor cosineWindow(Node& node, ArrayRef<double> terms) {
  Builder& builder = node.builder;
  Dim size = toDim(node.scalarInput(0), {0, kMaxSize});
  Dim period = node.flag("periodic", true) ? size : size - 1;
  ElementType type = node.type("output_datatype", F32);
  return builder.generate({size}, [&](ArrayRef<Dim> at) {
    Scalar angle =
        cast(builder.index(at[0]), F64) * (2 * std::numbers::pi) / cast(builder.index(period), F64);
    Scalar sum = angle.like(terms[0]);
    for (size_t k = 1; k < terms.size(); ++k) sum = sum + terms[k] * cos(angle * k);
    return cast(sum, type);
  });
}

Values hannWindow(Node& node) { return cosineWindow(node, {0.5, -0.5}); }
Values blackmanWindow(Node& node) { return cosineWindow(node, {0.42, -0.5, 0.08}); }

Values hammingWindow(Node& node) {
  if (node.opset < 29) return cosineWindow(node, {25.0 / 46, -21.0 / 46});
  return cosineWindow(node, {node.real("alpha", 0.54F), -node.real("beta", 0.46F)});
}

/// Triangles whose corners are evenly spaced in log(1 + hertz / 700), rounded down to whole bins.
Values melWeightMatrix(Node& node) {
  Builder& builder = node.builder;
  constexpr double kBreakHertz = 700;
  Dim bands = toDim(node.scalarInput(0), {0, kMaxSize});
  Dim length = toDim(node.scalarInput(1), {0, kMaxSize});
  ElementType type = node.type("output_datatype", F32);
  auto number = [&](size_t input) { return cast(node.scalarInput(input)({}), F64); };
  auto real = [&](const Dim& value) { return cast(builder.index(value), F64); };
  Tensor corners = builder.generate({bands + 2}, [&](ArrayRef<Dim> at) {
    Scalar low = log1p(number(3) / kBreakHertz);
    Scalar step = (log1p(number(4) / kBreakHertz) - low) / real(bands + 2);
    return floor(real(length + 1) * kBreakHertz * expm1(low + real(at[0]) * step) / number(2));
  });
  return builder.generate({floorDiv(length, 2) + 1, bands}, [&](ArrayRef<Dim> at) {
    Scalar bin = real(at[0]);
    Scalar peak = corners({at[1] + 1});
    Scalar foot = select(bin < peak, corners({at[1]}), corners({at[1] + 2}));
    Scalar height = select(eq(foot, peak), 0, maximum((bin - foot) / (peak - foot), 0));
    return cast(select(eq(bin, peak), 1, height), type);
  });
}

}  // namespace

Ops signalOps() {
  return {
      {"BlackmanWindow", 1, blackmanWindow},   {"DFT", 3, dft},
      {"HammingWindow", 1, hammingWindow},     {"HannWindow", 1, hannWindow},
      {"MelWeightMatrix", 5, melWeightMatrix}, {"STFT", 4, stft},
  };
}

}  // namespace ingot::onnx

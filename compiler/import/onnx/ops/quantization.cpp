// Ops on quantized tensors. Products are summed as integers; everything else is computed in floats.
#include "compiler/builder/contractions.h"
#include "compiler/builder/indexing.h"
#include "compiler/builder/quantize.h"
#include "compiler/builder/reductions.h"
#include "compiler/import/onnx/op_table.h"

namespace ingot::onnx {
namespace {

Values quantizeLinear(Node& node) {
  Tensor x = node.input(0);
  Tensor scale = node.input(1);
  Tensor zero = node.optionalInput(2);
  int64_t axis = node.integer("axis", 1);
  int64_t block = node.integer("block_size", 0);
  scale = cast(scale, node.type("precision", scale.type() == F8E8M0FNU ? F32 : scale.type()));
  return quantize(x, spreadOver(x, scale, axis, block), spreadOver(x, zero, axis, block),
                  node.type("output_dtype", zero ? zero.type() : U8), node.flag("saturate", true));
}

Values dequantizeLinear(Node& node) {
  Tensor x = node.input(0);
  int64_t axis = node.integer("axis", 1);
  int64_t block = node.integer("block_size", 0);
  return dequantize(x, spreadOver(x, node.input(1), axis, block),
                    spreadOver(x, node.optionalInput(2), axis, block),
                    node.type("output_dtype", node.input(1).type()));
}

struct Quantized {
  Tensor values, scale, zeroPoint;
};

/// The least and the greatest element. Long rows are read once for both.
std::pair<Tensor, Tensor> extremesOf(Tensor x) {
  constexpr double kLongRow = 256;
  using enum Reduction;
  Tensors both = {x, x};
  if (x.rank() > 1 && estimate(x.dim(-1)) >= kLongRow) {
    auto start = [&](Reduction kind) {
      return x.builder().generate(
          {}, [&](ArrayRef<Dim>) { return identityOf(x.builder(), kind, x.type()); });
    };
    both = reduce(both, {start(Min), start(Max)}, {-1}, [](ArrayRef<Scalar> a, ArrayRef<Scalar> b) {
      return Scalars{minimum(a[0], b[0]), maximum(a[1], b[1])};
    });
  }
  const Axes all = axisRange(0, both[0].rank());
  return {reduce(both[0], Min, all), reduce(both[1], Max, all)};
}

/// To u8, over a range that holds all elements and zero.
Quantized quantizeDynamically(Tensor x) {
  const auto [smallest, largest] = extremesOf(floats(x));
  Tensor low = map(smallest, [](Scalar value) { return minimum(value, 0); });
  Tensor scale = map(largest, low, [](Scalar high, Scalar least) {
    Scalar range = maximum(high, 0) - least;
    return select(eq(range, 0), 1, range / 255);
  });
  Tensor zero = quantize(0 - low, scale, {}, U8);
  return {quantize(x, scale, zero, U8), scale, zero};
}

Values dynamicQuantizeLinear(Node& node) {
  auto [values, scale, zero] = quantizeDynamically(node.input(0));
  return {values, scale, zero};
}

// ---- Products

/// The values, scale and zero point that are inputs `first` and on.
Quantized triple(Node& node, size_t first) {
  return {node.input(first), node.input(first + 1), node.optionalInput(first + 2)};
}

/// A vector of scales or zero points for the left operand has one for each row.
Tensor perRow(Tensor values) {
  return values && values.rank() == 1 ? unsqueeze(values, {1}) : values;
}

Tensor asScalarIfSingle(Tensor values) {
  return values && values.count() == 1 ? reshape(values, {}) : values;
}

Tensor integerProduct(const Quantized& a, const Quantized& b) {
  return matmul(subtractZeroPoint(a.values, perRow(asScalarIfSingle(a.zeroPoint))),
                subtractZeroPoint(b.values, asScalarIfSingle(b.zeroPoint)));
}

Tensor productScale(const Quantized& a, const Quantized& b) {
  return perRow(asScalarIfSingle(widen(a.scale))) * asScalarIfSingle(widen(b.scale));
}

/// Sums in units of `scale`, to the scale and zero point that are inputs `first` and on.
Tensor requantize(Node& node, Tensor sums, Tensor scale, size_t first) {
  Tensor zero = node.scalarInput(first + 1);
  return quantize(cast(sums, scale.type()) * (scale / widen(node.scalarInput(first))), {}, zero,
                  zero.type());
}

Values matMulInteger(Node& node) {
  return integerProduct({node.input(0), {}, node.optionalInput(2)},
                        {node.input(1), {}, node.optionalInput(3)});
}

Values qLinearMatMul(Node& node) {
  Quantized a = triple(node, 0);
  Quantized b = triple(node, 3);
  return requantize(node, integerProduct(a, b), productScale(a, b), 6);
}

Tensor floatProduct(const Quantized& a, const Quantized& b, Tensor bias) {
  Tensor y = dequantize(integerProduct(a, b), productScale(a, b), {}, b.scale.type());
  return bias ? y + bias : y;
}

Values matMulIntegerToFloat(Node& node) {
  return floatProduct({node.input(0), node.input(2), node.optionalInput(4)},
                      {node.input(1), node.input(3), node.optionalInput(5)}, node.optionalInput(6));
}

Values dynamicQuantizeMatMul(Node& node) {
  return floatProduct(quantizeDynamically(node.input(0)), triple(node, 1), node.optionalInput(4));
}

Values qGemm(Node& node) {
  Quantized a = triple(node, 0);
  Quantized b = triple(node, 3);
  if (node.flag("transA")) a.values = transpose(a.values, {1, 0});
  if (node.flag("transB")) b.values = transpose(b.values, {1, 0});
  Tensor sums = integerProduct(a, b);
  if (Tensor bias = node.optionalInput(6)) sums = sums + bias;
  Tensor scale = productScale(a, b) * node.real("alpha", 1);
  return node.optionalInput(7) ? requantize(node, sums, scale, 7)
                               : dequantize(sums, scale, {}, F32);
}

Tensor integerConvolution(Node& node, const Quantized& x, const Quantized& filter, Tensor bias) {
  return buildAs(
      "Conv", node,
      {subtractZeroPoint(x.values, spreadOver(x.values, x.zeroPoint, 1)),
       subtractZeroPoint(filter.values, spreadOver(filter.values, filter.zeroPoint, 0)), bias});
}

Values convInteger(Node& node) {
  return integerConvolution(node, {node.input(0), {}, node.optionalInput(2)},
                            {node.input(1), {}, node.optionalInput(3)}, {});
}

Values qLinearConv(Node& node) {
  Tensor sums = integerConvolution(node, triple(node, 0), triple(node, 3), node.optionalInput(8));
  Tensor scale =
      node.input(4).count() == 1 ? node.scalarInput(4) : perChannel(node.input(4, 1), sums);
  return requantize(node, sums, node.scalarInput(1) * scale, 6);
}

// ---- Weights of a few bits

/// The last axis of `bytes` as `count` numbers of `bits` bits, which fill each byte from the
/// bottom.
Tensor unpackBits(Tensor bytes, int64_t bits, const Dim& count) {
  if (bits != 2 && bits != 4 && bits != 8) fail("weights of {} bits are not supported", bits);
  if (bits < 8)
    bytes = flatten(bitcast(bytes, integerType(bits, false)), bytes.rank() - 1, bytes.rank() + 1);
  return slice(bytes, -1, 0, count);
}

/// Each `block` of the last axis, rounded to the multiples of a 127th of its largest element.
Tensor roundedToBytes(Tensor x, int64_t block) {
  Shape blocks(x.shape());
  blocks.back() = floorDiv(blocks.back(), block);
  blocks.push_back(block);
  Tensor step =
      reduce(map(reshape(x, blocks), [](Scalar e) { return abs(e); }), Reduction::Max, -1);
  step = spreadOver(x, step / INT8_MAX, -1, block);
  return dequantize(quantize(x, step, {}, I8), step, {}, x.type());
}

Values matMulNBits(Node& node) {
  node.refuseInputs({4});
  if (node.flag("weight_prepacked")) fail("weights that are packed for a GPU are not supported");
  int64_t bits = node.integer("bits", 4);
  int64_t block = node.integer("block_size");
  Dim features = node.integer("N");
  Dim depth = node.integer("K");
  Dim blocks = ceilDiv(depth, block);
  Tensor codes = unpackBits(reshape(node.input(1), {features, -1}), bits, depth);
  Tensor zero = node.optionalInput(3);
  if (zero) zero = reshape(zero, {features, -1});
  if (zero && zero.type() == U8) zero = unpackBits(zero, bits, blocks);
  zero = zero ? spreadOver(codes, zero, 1, block) : node.builder.full({}, F32, 1 << (bits - 1));

  Tensor x = widen(node.input(0));
  constexpr int64_t kAllowsBytes = 4;
  if (node.integer("accuracy_level", 0) == kAllowsBytes && bits <= 4 && mod(depth, block) == 0)
    x = roundedToBytes(x, block);
  Tensor scale = spreadOver(codes, reshape(node.input(2), {features, blocks}), 1, block);
  Tensor y = matmul(x, transpose(dequantize(cast(codes, F32), scale, zero, x.type()), {1, 0}));
  if (Tensor bias = node.optionalInput(5)) y = y + widen(bias);
  return cast(y, node.input(0).type());
}

Values gatherBlockQuantized(Node& node) {
  Tensor codes = node.input(0);
  Tensor scale = node.input(2, codes.rank());
  Tensor zero = node.optionalInput(3);
  int64_t bits = node.integer("bits", 4);
  if (codes.type() == U8) {
    codes = unpackBits(codes, bits, floorDiv(codes.dim(-1) * 8, bits));
    zero =
        zero ? unpackBits(zero, bits, scale.dim(-1)) : node.builder.full({}, I32, 1 << (bits - 1));
  }
  int64_t axis = node.integer("quantize_axis", 1);
  int64_t block = node.integer("block_size", 128);
  // Gathering first keeps the table in its few bits.
  auto gather = [&](Tensor x) {
    return x && x.rank() > 0
               ? take(x, node.input(1), node.integer("gather_axis", 0), OutOfRange::WrapOrFail)
               : x;
  };
  return dequantize(gather(codes), gather(spreadOver(codes, scale, axis, block)),
                    gather(spreadOver(codes, zero, axis, block)), scale.type());
}

// ---- Float ops between a dequantization and a quantization

Tensor realInput(Node& node, size_t first) {
  auto [values, scale, zero] = triple(node, first);
  return dequantize(values, asScalarIfSingle(scale), asScalarIfSingle(zero), F32);
}

/// With the scale and zero point that are inputs `first` and on, and the type of input `like`.
Tensor quantizedResult(Node& node, Tensor y, size_t first, size_t like = 0) {
  return quantize(y, node.scalarInput(first), asScalarIfSingle(node.optionalInput(first + 1)),
                  node.input(like).type());
}

/// The standard op that a QLinear op is named after.
std::string_view floatOp(const Node& node) {
  return llvm::StringRef(node.op).rsplit("QLinear").second;
}

Values qLinearUnary(Node& node) {
  node.opset = node.integer("opset", kNewestOpset);
  bool last = node.flag("channels_last");
  Tensor x = realInput(node, 0);
  Tensor y = buildAs(floatOp(node), node, last ? moveAxis(x, -1, 1) : x);
  return quantizedResult(node, last ? moveAxis(y, 1, -1) : y, 3);
}

Values qLinearBinary(Node& node) {
  return quantizedResult(node,
                         buildAs(floatOp(node), node, {realInput(node, 0), realInput(node, 3)}), 6);
}

Values qLinearWhere(Node& node) {
  return quantizedResult(node, where(node.input(0), realInput(node, 1), realInput(node, 4)), 7, 1);
}

Values qLinearConcat(Node& node) {
  Tensors pieces;
  for (size_t first = 2; first < node.inputs.size(); first += 3)
    pieces.push_back(realInput(node, first));
  return quantizedResult(node, concat(pieces, node.integer("axis")), 0, 2);
}

}  // namespace

Ops quantizationOps() {
  return {
      {"ConvInteger", 4, convInteger},
      {"DequantizeLinear", 3, dequantizeLinear},
      {"DynamicQuantizeLinear", 1, dynamicQuantizeLinear},
      {"MatMulInteger", 4, matMulInteger},
      {"QLinearConv", 9, qLinearConv},
      {"QLinearMatMul", 8, qLinearMatMul},
      {"QuantizeLinear", 3, quantizeLinear},
      {"com.microsoft.DequantizeLinear", 3, dequantizeLinear},
      {"com.microsoft.DynamicQuantizeMatMul", 5, dynamicQuantizeMatMul},
      {"com.microsoft.GatherBlockQuantized", 4, gatherBlockQuantized},
      {"com.microsoft.MatMulIntegerToFloat", 7, matMulIntegerToFloat},
      {"com.microsoft.MatMulNBits", 6, matMulNBits},
      {"com.microsoft.QGemm", 9, qGemm},
      {"com.microsoft.QLinearAdd", 8, qLinearBinary},
      {"com.microsoft.QLinearAveragePool", 5, qLinearUnary},
      {"com.microsoft.QLinearConcat", kVariadic, qLinearConcat},
      {"com.microsoft.QLinearGlobalAveragePool", 5, qLinearUnary},
      {"com.microsoft.QLinearLeakyRelu", 5, qLinearUnary},
      {"com.microsoft.QLinearMul", 8, qLinearBinary},
      {"com.microsoft.QLinearReduceMean", 5, qLinearUnary},
      {"com.microsoft.QLinearSigmoid", 5, qLinearUnary},
      {"com.microsoft.QLinearSoftmax", 5, qLinearUnary},
      {"com.microsoft.QLinearWhere", 9, qLinearWhere},
      {"com.microsoft.QuantizeLinear", 3, quantizeLinear},
  };
}

}  // namespace ingot::onnx

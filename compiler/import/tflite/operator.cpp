#include "compiler/import/tflite/operator.h"

#include "compiler/builder/quantize.h"

namespace ingot::tflite {
namespace {

Tensor scalesOf(const Declared& declared, Tensor x) {
  const Tensor all = x.builder().constant(
      {F32, {std::ssize(declared.scales)}, Bytes::holding(std::vector(declared.scales))});
  return declared.scales.size() == 1 ? reshape(all, {}) : spreadOver(x, all, declared.axis);
}

/// Null if all are zero.
Tensor zeroPointsOf(const Declared& declared, Tensor x, ElementType type) {
  const std::vector<int64_t>& points = declared.zeroPoints;
  if (llvm::all_of(points, [](int64_t point) { return point == 0; })) return {};
  if (llvm::all_equal(points)) return x.builder().full({}, type, points[0]);
  return spreadOver(x, cast(x.builder().integers(points), type), declared.axis);
}

}  // namespace

double Declared::scale() const {
  if (scales.size() != 1) fail("an activation must have one scale");
  return scales[0];
}

int64_t Declared::zeroPoint() const { return scale(), zeroPoints[0]; }

Tensor Declared::centred(Tensor stored) const {
  return subtractZeroPoint(stored, zeroPointsOf(*this, stored, type));
}

Tensor Declared::toReal(Tensor stored) const {
  if (!isQuantized()) return cast(stored, computeType(stored.type()));
  if (bitWidth(type) > 32) return cast(stored, F32) * scalesOf(*this, stored);
  return dequantize(stored, scalesOf(*this, stored), zeroPointsOf(*this, stored, type), F32);
}

Tensor Declared::fromReal(Tensor real) const {
  if (!isQuantized()) return cast(real, type);
  Tensor steps = map(cast(real, F32) / scalesOf(*this, real), roundAway);
  if (const Tensor zero = zeroPointsOf(*this, real, F32)) steps = steps + zero;
  return quantize(steps, {}, {}, type);
}

Tensor Operator::stored(size_t index) const {
  if (!has(index)) fail("input {} is missing", index);
  return inputs[index];
}

Tensor Operator::stored(size_t index, int64_t rank) const {
  if (stored(index).rank() != rank) fail("input {} must have rank {}", index, rank);
  return inputs[index];
}

Tensor Operator::moved(size_t index) const {
  const bool converts =
      result().isQuantized() && typeOf(index).isQuantized() && typeOf(index) != result();
  return converts ? result().fromReal(real(index)) : stored(index);
}

Axes Operator::constants(size_t index) const {
  if (!isInteger(stored(index).type())) fail("input {} must hold integers", index);
  const auto values = constantIntegers(stored(index));
  if (!values) fail("input {} must be a constant", index);
  return {values->begin(), values->end()};
}

int64_t Operator::constant(size_t index) const {
  const Axes values = constants(index);
  if (values.size() != 1) fail("input {} must have one element", index);
  return values[0];
}

bool Operator::isOnBytes(size_t count) const {
  auto fits = [](const Declared& each) { return each.isQuantized() && bitWidth(each.type) <= 8; };
  return fits(result()) &&
         llvm::all_of(llvm::seq(count), [&](size_t index) { return fits(typeOf(index)); });
}

const void* Operator::emptyTable() {
  static const flatbuffers::DetachedBuffer kEmpty = [] {
    flatbuffers::FlatBufferBuilder writer;
    writer.Finish(schema::CreateOpaque(writer));
    return writer.Release();
  }();
  return flatbuffers::GetRoot<schema::Opaque>(kEmpty.data());
}

}  // namespace ingot::tflite

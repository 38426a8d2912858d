#include "compiler/optimize/value_range.h"

#include "compiler/ir/rewriting.h"

namespace ingot {
namespace {

constexpr int kMaxDepth = 12;
/// A constant is looked through until its elements are found to span more than this.
constexpr int64_t kWideSpan = 192;

/// Types wider than 32 bits count as unbounded.
Interval rangeOfType(ElementType type) {
  if (isFloat(type) || isComplex(type) || bitWidth(type) > 32) return {};
  return {static_cast<int64_t>(decode(lowestBits(type), type)),
          static_cast<int64_t>(decode(highestBits(type), type))};
}

Interval including(Interval range, uint64_t bits, ElementType type) {
  const auto value = static_cast<int64_t>(decode(bits, type));
  return {std::min(range.low, value), std::max(range.high, value)};
}

constexpr Interval kEmpty = {INT64_MAX, INT64_MIN};

template <typename T>
std::optional<Interval> scan(const Bytes& data) {
  Interval range = kEmpty;
  for (size_t at = 0; at < data.size(); at += sizeof(T)) {
    T value;
    std::memcpy(&value, data.data() + at, sizeof(T));
    if (value >= range.low && value <= range.high) continue;
    range = {std::min<int64_t>(range.low, value), std::max<int64_t>(range.high, value)};
    if (range.high - range.low > kWideSpan) return std::nullopt;
  }
  return range;
}

Interval rangeOfData(const Bytes& data, ElementType type) {
  std::optional<Interval> range;
  if (type == ElementType::I8) range = scan<int8_t>(data);
  if (type == ElementType::U8) range = scan<uint8_t>(data);
  if (type == ElementType::I32) range = scan<int32_t>(data);
  return range && data.size() > 0 ? *range : rangeOfType(type);
}

Interval rangeOfScalar(mlir::Value value, int depth);

Interval rangeOfAccess(const Access& access, int depth) {
  const ElementType type = ir::elementOf(access.source);
  Interval range = rangeOfType(type);
  if (depth > kMaxDepth || range.high == Interval().high) return range;
  if (auto constant = access.source.getDefiningOp<ir::ConstantOp>())
    range = rangeOfData(constant.getBytes(), type);
  if (auto view = access.source.getDefiningOp<ir::ViewOp>())
    range = rangeOfAccess(Access::of(view), depth + 1);
  if (auto map = access.source.getDefiningOp<ir::MapOp>(); map && map.getNumResults() == 1)
    range = rangeOfScalar(ir::yieldedBy(map.getBody())[0], depth + 1);
  return access.guards.empty() ? range : including(range, access.fill, type);
}

Interval rangeOfScalar(mlir::Value value, int depth) {
  using enum Primitive;
  const ElementType type = ir::elementOf(value);
  const Interval whole = rangeOfType(type);
  if (depth > kMaxDepth || whole.high == Interval().high) return whole;
  if (auto load = value.getDefiningOp<ir::LoadOp>()) return rangeOfAccess(Access::of(load), depth);
  if (auto literal = value.getDefiningOp<ir::LiteralOp>())
    return including(kEmpty, literal.getBits(), type);
  if (auto op = value.getDefiningOp<ir::DequantizeOp>()) {
    const Interval code = rangeOfScalar(op.getCode(), depth + 1),
                   zero = rangeOfScalar(op.getZero(), depth + 1);
    const Interval range{code.low - zero.high, code.high - zero.low};
    return fits(range, type) ? range : whole;
  }
  auto op = value.getDefiningOp<ir::ApplyOp>();
  if (!op || !isInteger(type) ||
      !llvm::is_contained({Convert, Add, Sub, And, ShiftRight}, op.getPrimitive()))
    return whole;
  Interval range = rangeOfScalar(op.getInputs()[0], depth + 1);
  if (op.getPrimitive() != Convert) {
    const Interval other = rangeOfScalar(op.getInputs()[1], depth + 1);
    if (op.getPrimitive() == Add) range = {range.low + other.low, range.high + other.high};
    if (op.getPrimitive() == Sub) range = {range.low - other.high, range.high - other.low};
    if (op.getPrimitive() == And) range = other.low >= 0 ? Interval{0, other.high} : whole;
    if (op.getPrimitive() == ShiftRight)
      range = other.low == other.high && other.low >= 0 && other.low < 32
                  ? Interval{range.low >> other.low, range.high >> other.low}
                  : whole;
  }
  // Otherwise it may wrap.
  return fits(range, type) ? range : whole;
}

}  // namespace

Interval rangeOfElements(const Access& access) { return rangeOfAccess(access, 0); }

bool fits(Interval range, ElementType type) {
  const Interval whole = rangeOfType(type);
  return range.low >= whole.low && range.high <= whole.high;
}

}  // namespace ingot

// Finds (codes - zero) * scale, where any but the codes may be missing.
#include "compiler/ir/rewriting.h"
#include "compiler/optimize/encoding.h"
#include "compiler/optimize/raise/raise.h"
#include "compiler/optimize/value_range.h"

namespace ingot {
namespace {

using enum ElementType;

/// A tensor with its value, but for the type.
std::optional<Access> leafOf(Builder& builder, const Expression& element) {
  if (const auto x = element.operandsOf(Primitive::Convert);
      !x.empty() && widens(x[0].type(), element.type()))
    if (std::optional<Access> narrow = leafOf(builder, x[0])) return narrow;
  if (auto literal = element.scalar.getDefiningOp<ir::LiteralOp>())
    return Access{
        builder.full({}, element.type(), decode(literal.getBits(), element.type())).value()};
  return element.asLoad();
}

bool isWithin(Interval range, int64_t limit) { return range.low >= -limit && range.high <= limit; }

std::optional<Encoding> asCodes(const Access& access) {
  const ElementType type = ir::elementOf(access.source);
  if (type == F16 || type == BF16) return Encoding{access};
  const Interval range = rangeOfElements(access);
  if (!isInteger(type) || range.low < (range.high > INT8_MAX ? 0 : INT8_MIN) ||
      range.high > UINT8_MAX)
    return std::nullopt;
  return Encoding{access, range};
}

/// Without a scale.
std::optional<Encoding> asDifference(Builder& builder, Expression element) {
  if (const auto x = element.operandsOf(Primitive::Convert);
      !x.empty() && x[0].type() == I32 && element.type() == F32)
    element = x[0];
  const auto terms = element.operandsOf(Primitive::Sub);
  const std::optional<Access> codes = leafOf(builder, terms.empty() ? element : terms[0]);
  std::optional<Encoding> result = codes ? asCodes(*codes) : std::nullopt;
  if (!result || terms.empty()) return result;
  result->zero = leafOf(builder, terms[1]);
  if (!result->zero) return std::nullopt;
  const Interval range = rangeOfElements(*result->zero);
  if (element.type() == I32 && !isWithin(range, UINT16_MAX)) return std::nullopt;
  if (isWithin(range, 0)) result->zero.reset();
  return result;
}

std::optional<Encoding> asScaled(Builder& builder, const Expression& element) {
  const auto factors = element.operandsOf(Primitive::Mul);
  if (factors.empty() || element.type() != F32) return asDifference(builder, element);
  for (const size_t side : {0, 1})
    if (auto result = asDifference(builder, factors[side]); result && result->hasIntegers())
      if ((result->scale = leafOf(builder, factors[1 - side]))) return result;
  return std::nullopt;
}

}  // namespace

void raiseEncoding(Builder& builder, mlir::Value operand) {
  const ArrayRef<Dim> shape = ir::shapeOf(operand);
  const ElementType type = ir::elementOf(operand);
  const std::optional<Expression> element = Expression::of({operand, axesOf(shape)});
  if (!element || (type != F32 && type != I32)) return;
  builder.tensorOps().setInsertionPoint(operand.getDefiningOp());
  builder.setLocation(operand.getLoc());
  const std::optional<Encoding> found = asScaled(builder, *element);
  if (!found) return;
  const Tensor raised = builder.generate(shape, [&](ArrayRef<Dim>) {
    auto part = [&](const std::optional<Access>& access, int otherwise) {
      return (access ? access->load(builder) : builder.literal(type, otherwise)).value();
    };
    const mlir::Value code = part(found->codes, 0), zero = part(found->zero, 0),
                      scale = part(found->scale, 1);
    return Scalar(builder, ir::DequantizeOp::create(builder.scalarOps(), builder.location(),
                                                    builder.scalarType(type), code, zero, scale));
  });
  operand.replaceAllUsesWith(raised.value());
  if (found->hasIntegers()) return;
  // A model in 16 bits rounds its weights after it has dequantized them.
  if (auto map = found->codes.source.getDefiningOp<ir::MapOp>();
      map && ir::loadsOf(map).size() == 1)
    if (const mlir::Value wide = Access::of(ir::loadsOf(map)[0]).resolved().source;
        ir::elementOf(wide) == F32)
      raiseEncoding(builder, wide);
}

}  // namespace ingot

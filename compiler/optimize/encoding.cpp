#include "compiler/optimize/encoding.h"

#include "compiler/ir/rewriting.h"
#include "compiler/optimize/value_range.h"

namespace ingot {
namespace {

using enum ElementType;

/// The op that gives the elements of `access`, if its map does nothing else but load.
template <typename Op>
Op soleOpOf(const Access& access) {
  auto map = access.source.getDefiningOp<ir::MapOp>();
  if (!map || map.getNumResults() != 1 || !map.getBody().getOps<ir::LetOp>().empty()) return {};
  return ir::yieldedBy(map.getBody())[0].getDefiningOp<Op>();
}

/// What `value` loads, at the indices of `outer`.
std::optional<Access> loadedBy(mlir::Value value, const Access& outer) {
  auto load = value.getDefiningOp<ir::LoadOp>();
  if (!load) return std::nullopt;
  return Access::of(load).at(outer.indices).resolved();
}

}  // namespace

llvm::SmallVector<Access*, 3> Encoding::parts(bool withCodes) {
  llvm::SmallVector<Access*, 3> all;
  if (withCodes) all.push_back(&codes);
  for (std::optional<Access>* part : {&zero, &scale})
    if (*part) all.push_back(&**part);
  return all;
}

std::optional<Encoding> encodingOf(const Access& operand) {
  auto op = soleOpOf<ir::DequantizeOp>(operand);
  if (!op || (!operand.guards.empty() && operand.fill != 0)) return std::nullopt;
  Encoding result{loadedBy(op.getCode(), operand).value(),
                  {},
                  loadedBy(op.getZero(), operand),
                  loadedBy(op.getScale(), operand)};
  for (const Access* part : result.parts())
    if (!part->guards.empty()) return std::nullopt;
  result.range = rangeOfElements(result.codes);
  if (result.hasIntegers() && !fits(result.range, I8) && !fits(result.range, U8))
    return std::nullopt;
  if (operand.guards.empty()) return result;
  for (const Access* part : result.parts(false))
    if (!part->isInRange()) return std::nullopt;
  result.codes.guards = operand.guards;
  return result;
}

std::optional<Encoding> encodingBeforeRounding(const Access& operand) {
  auto op = soleOpOf<ir::ApplyOp>(operand);
  if (!op || op.getPrimitive() != Primitive::Convert || !operand.guards.empty())
    return std::nullopt;
  const std::optional<Access> wide = loadedBy(op.getInputs()[0], operand);
  return wide ? encodingOf(*wide) : std::nullopt;
}

Scalar dequantized(Scalar code, Scalar zero, Scalar scale, ElementType type) {
  if (zero) {
    const ElementType exact = isInteger(code.type()) && isInteger(zero.type()) ? I32 : type;
    code = cast(code, exact) - cast(zero, exact);
  }
  return scale ? cast(code, type) * cast(scale, type) : cast(code, type);
}

void expand(Builder& builder, ir::DequantizeOp op) {
  builder.scalarOps().setInsertionPoint(op);
  builder.setLocation(op.getLoc());
  auto loaded = [&](mlir::Value value) {
    return value.getDefiningOp<ir::LiteralOp>() ? Scalar() : Scalar(builder, value);
  };
  op.replaceAllUsesWith(dequantized({builder, op.getCode()}, loaded(op.getZero()),
                                    loaded(op.getScale()), ir::elementOf(op))
                            .value());
  op.erase();
}

bool widens(ElementType from, ElementType to) {
  if (isInteger(from)) return bitWidth(from) <= 16 && (to == I32 || to == F32);
  return (from == F16 || from == BF16) && to == F32;
}

Access beforeWidening(const Access& access) {
  std::optional<Access> narrow;
  if (auto op = soleOpOf<ir::ApplyOp>(access); op && op.getPrimitive() == Primitive::Convert)
    narrow = loadedBy(op.getInputs()[0], access);
  if (auto op = soleOpOf<ir::DequantizeOp>(access);
      op && !loadedBy(op.getZero(), access) && !loadedBy(op.getScale(), access))
    narrow = loadedBy(op.getCode(), access);
  if (!narrow || !narrow->guards.empty()) return access;
  const ElementType from = ir::elementOf(narrow->source), to = ir::elementOf(access.source);
  if (!widens(from, to)) return access;
  if (access.guards.empty()) return *narrow;
  const double fill = decode(access.fill, to);
  narrow->guards = access.guards;
  narrow->fill = encode(fill, from);
  return decode(narrow->fill, from) == fill ? *narrow : access;
}

}  // namespace ingot

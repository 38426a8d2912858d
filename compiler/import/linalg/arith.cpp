// The `arith` and `index` dialects. Arithmetic on indices stays symbolic where it can, so that
// sizes remain known and accesses affine.
#include <mlir/Dialect/Arith/IR/Arith.h>

#include "compiler/builder/evaluate.h"
#include "compiler/import/linalg/signless.h"
#include "compiler/import/mlir/front_ends.h"
#include "compiler/ir/size_cases.h"

namespace ingot::mlir_import {
namespace {

using enum ElementType;
using Function = Scalar (*)(ScalarOperand, ScalarOperand);
/// Gives nothing when the op's meaning differs from the Dims' for some possible operands.
using Symbolic = std::function<std::optional<Dim>(const Dim&, const Dim&)>;

/// Both operands as Dims, unless one is so large that it is meant to wrap, or stands for "all".
std::optional<std::pair<Dim, Dim>> symbolicOperands(Node& node, size_t first = 0) {
  Shape dims;
  for (size_t i = first; i < first + 2; ++i) {
    bool isHostIndex = node.op()->getOperand(i).getType().isIndex() && !node.translator().inBody();
    if (!isHostIndex && !node.value(i).as<Dim>()) return std::nullopt;
    dims.push_back(node.dim(i));
    if (dims.back().offset() > kMaxSize || dims.back().offset() < -kMaxSize) return std::nullopt;
  }
  return std::pair(dims[0], dims[1]);
}

bool fits(const Dim& value, ElementType type) {
  Interval range = rangeOf(value);
  if (type == Bool) return range.low >= 0 && range.high <= 1;
  return llvm::isIntN(bitWidth(type), range.low) && llvm::isIntN(bitWidth(type), range.high);
}

std::optional<Dim> trySymbolic(Node& node, const Symbolic& symbolic) {
  if (!symbolic || node.result().type == Bool) return std::nullopt;
  auto operands = symbolicOperands(node);
  if (!operands) return std::nullopt;
  try {
    std::optional<Dim> result = symbolic(operands->first, operands->second);
    const bool isExact = result && fits(*result, node.result().type) && fitsIn64Bits(*result);
    return isExact ? result : std::nullopt;
  } catch (const Error&) {
    // A Dim cannot wrap around, as the op does.
    return std::nullopt;
  }
}

Handler integer(Reading read, Function function, Symbolic symbolic = nullptr) {
  return [=](Node& node) -> Values {
    if (std::optional<Dim> result = trySymbolic(node, symbolic)) return *result;
    return node.elementwise(2, [&](ArrayRef<Scalar> x) {
      return wrapTo(function(read(x[0]), read(x[1])), x[0].type());
    });
  };
}

Symbolic always(Dim (*function)(const Dim&, const Dim&)) { return function; }

Symbolic ifNonNegative(Dim (*function)(const Dim&, const Dim&)) {
  return [function](const Dim& a, const Dim& b) {
    bool agrees = provablyNonNegative(a) && provablyNonNegative(b);
    return agrees ? std::optional(function(a, b)) : std::nullopt;
  };
}

Scalar ceilDivide(ScalarOperand a, ScalarOperand b) {
  return floorDivide(a, b) + cast(ne(a % b, 0), a.value.type());
}

struct IntegerOp {
  const char *inArith, *inIndex;
  Handler handler;
};

std::vector<IntegerOp> integerOps() {
  return {
      {"addi", "add", integer(asSigned, operator+, always(operator+))},
      {"subi", "sub", integer(asSigned, operator-, always(operator-))},
      {"muli", "mul", integer(asSigned, operator*, always(operator*))},
      {"divsi", "divs", integer(asSigned, operator/, ifNonNegative(floorDiv))},
      {"divui", "divu", integer(asUnsigned, operator/, ifNonNegative(floorDiv))},
      {"remsi", "rems", integer(asSigned, operator%, ifNonNegative(mod))},
      {"remui", "remu", integer(asUnsigned, operator%, ifNonNegative(mod))},
      {"floordivsi", "floordivs", integer(asSigned, floorDivide, always(floorDiv))},
      {"ceildivsi", "ceildivs", integer(asSigned, ceilDivide, ifNonNegative(ceilDiv))},
      {"ceildivui", "ceildivu", integer(asUnsigned, ceilDivide, ifNonNegative(ceilDiv))},
      {"maxsi", "maxs", integer(asSigned, maximum, always(max))},
      {"minsi", "mins", integer(asSigned, minimum, always(min))},
      {"maxui", "maxu", integer(asUnsigned, maximum, ifNonNegative(max))},
      {"minui", "minu", integer(asUnsigned, minimum, ifNonNegative(min))},
      {"andi", "and", binary(operator&)},
      {"ori", "or", binary(operator|)},
      {"xori", "xor", binary(operator^)},
      {"shli", "shl", integer(asSigned, [](auto a, auto b) { return a.value << b; })},
      {"shrsi", "shrs", integer(asSigned, [](auto a, auto b) { return a.value >> b; })},
      {"shrui", "shru", integer(asUnsigned, [](auto a, auto b) { return a.value >> b; })},
  };
}

/// `relation` is eq, ne, lt, le, gt or ge.
Scalar relate(llvm::StringRef relation, Scalar a, Scalar b) {
  if (relation == "eq") return eq(a, b);
  if (relation == "ne") return ne(a, b);
  if (relation.starts_with("g")) std::swap(a, b);
  return relation.ends_with("t") ? a < b : a <= b;
}

Dim relate(llvm::StringRef relation, Dim a, Dim b) {
  if (relation == "eq") return equalTo(a, b);
  if (relation == "ne") return 1 - equalTo(a, b);
  if (relation.starts_with("g")) std::swap(a, b);
  return relation.ends_with("t") ? lessThan(a, b) : 1 - lessThan(b, a);
}

Values compareIntegers(Node& node, llvm::StringRef predicate) {
  bool isUnsigned = predicate.consume_front("u");
  predicate.consume_front("s");
  bool ofBools = node.op()->getOperand(0).getType().isInteger(1);
  if (auto dims = ofBools ? std::nullopt : symbolicOperands(node)) {
    auto& [a, b] = *dims;
    if (!isUnsigned || (provablyNonNegative(a) && provablyNonNegative(b))) {
      Dim result = relate(predicate, a, b);
      if (!result.varies()) return result;
    }
  }
  Reading read = isUnsigned ? asUnsigned : asSigned;
  return node.elementwise(
      2, [&](ArrayRef<Scalar> x) { return relate(predicate, read(x[0]), read(x[1])); });
}

Scalar compareFloats(llvm::StringRef predicate, Scalar a, Scalar b) {
  if (predicate == "true" || predicate == "false")
    return a.builder().literal(Bool, predicate == "true");
  if (predicate == "uno") return isNaN(a) | isNaN(b);
  if (predicate == "ord") return ~(isNaN(a) | isNaN(b));
  if (predicate == "one") return (a < b) | (b < a);
  if (predicate == "ueq") return ~((a < b) | (b < a));
  if (predicate == "une" || predicate.starts_with("o")) return relate(predicate.drop_front(), a, b);
  // "Unordered or less" is "not at least", and so on.
  return predicate.ends_with("t") ? ~relate(predicate.starts_with("ul") ? "ge" : "le", a, b)
                                  : ~relate(predicate.starts_with("ul") ? "gt" : "lt", a, b);
}

/// PyTorch's lowering writes relu and clamp as a comparison with a constant, and a choice.
std::optional<Value> selectAsExtreme(Node& node) {
  using Predicate = mlir::arith::CmpFPredicate;
  auto comparison = node.op()->getOperand(0).getDefiningOp<mlir::arith::CmpFOp>();
  if (!comparison || !node.translator().inBody()) return std::nullopt;
  Predicate predicate = comparison.getPredicate();
  if ((predicate != Predicate::UGT && predicate != Predicate::ULT) ||
      !llvm::equal(comparison->getOperands(), node.op()->getOperands().drop_front()))
    return std::nullopt;
  Scalar bound = node.scalar(2);
  if (!bound.literal() || std::isnan(*bound.literal())) return std::nullopt;
  return predicate == Predicate::UGT ? maximum(node.scalar(1), bound)
                                     : minimum(node.scalar(1), bound);
}

Values choose(Node& node) {
  Value condition = node.value(0);
  if (const Dim* known = condition.as<Dim>()) {
    if (known->isConstant()) return node.value(known->value() != 0 ? 1 : 2);
    if (auto dims = symbolicOperands(node, 1))
      return dims->second + *known * (dims->first - dims->second);
  }
  if (std::optional<Value> extreme = selectAsExtreme(node)) return *extreme;
  if (node.result().plainScalar || !node.op()->getOperand(0).getType().isInteger(1) ||
      node.tensor(1).shape() == node.tensor(2).shape())
    return node.elementwise(3, [](ArrayRef<Scalar> x) { return select(x[0], x[1], x[2]); });
  return node.builder().ifElse(
      node.tensor(0), [&] { return node.tensors(1, 1); }, [&] { return node.tensors(2, 1); });
}

Values constant(Node& node) {
  mlir::Attribute value = node.attribute("value");
  if (mlir::isa<mlir::IntegerAttr>(value)) {
    ElementType type = node.result().type;
    int64_t number = node.integer("value");
    return Dim(type == Bool ? number : llvm::SignExtend64(number, bitWidth(type)));
  }
  if (!node.result().plainScalar) return node.translator().data(value);
  return node.translator().constant(value);
}

Handler resize(Reading read) {
  return [read](Node& node) -> Values {
    ElementType type = node.result().type;
    mlir::Type from = node.op()->getOperand(0).getType();
    Value operand = node.value(0);
    const Dim* dim = operand.as<Dim>();
    if (dim && !from.isInteger(1) && fits(*dim, type) &&
        (read == asSigned || provablyNonNegative(*dim)))
      return *dim;
    Value result =
        node.elementwise(1, [&](ArrayRef<Scalar> x) { return wrapTo(read(x[0]), type); });
    // Read once, so that all sizes made of it are known to be related.
    if (node.op()->getResult(0).getType().isIndex() && !node.translator().inBody())
      return node.translator().dim(result);
    return result;
  };
}

Handler convert(Scalar (*function)(Scalar, ElementType)) {
  return [function](Node& node) -> Values {
    auto rounding = mlir::dyn_cast_if_present<mlir::IntegerAttr>(node.find("roundingmode"));
    if (rounding && !rounding.getValue().isZero())
      fail("only rounding to nearest even is supported");
    return node.elementwise(1,
                            [&](ArrayRef<Scalar> x) { return function(x[0], node.result().type); });
  };
}

Scalar floatToUnsigned(Scalar x, ElementType type) {
  return wrapTo(cast(x, type == Bool ? U8 : integerType(bitWidth(type), false)), type);
}

/// The scale counts as a power of two.
Handler scaling(bool extend) {
  return [extend](Node& node) -> Values {
    return node.elementwise(2, [&](ArrayRef<Scalar> x) {
      ElementType type = node.result().type;
      Scalar scale = cast(cast(x[1], F8E8M0FNU), extend ? type : x[0].type());
      return extend ? cast(x[0], type) * scale : cast(x[0] / scale, type);
    });
  };
}

/// The upper half of the double-width product of unsigned integers.
Scalar highProduct(Scalar a, Scalar b) {
  unsigned half = bitWidth(a.type()) / 2;
  uint64_t mask = (uint64_t{1} << half) - 1;
  Scalar first = (a >> half) * (b & mask) + (((a & mask) * (b & mask)) >> half);
  Scalar second = (a & mask) * (b >> half) + (first & mask);
  return (a >> half) * (b >> half) + (first >> half) + (second >> half);
}

Handler multiplyExtended(Reading read) {
  return [read](Node& node) -> Values {
    Value high = node.elementwise(2, [&](ArrayRef<Scalar> x) {
      ElementType type = x[0].type();
      Scalar a = read(x[0]), b = read(x[1]);
      if (bitWidth(type) < 64) return wrapTo((cast(a, I64) * cast(b, I64)) >> bitWidth(type), type);
      Scalar product = cast(highProduct(asUnsigned(a), asUnsigned(b)), a.type());
      return wrapTo(product - select(a < 0, b, 0) - select(b < 0, a, 0), type);
    });
    return {binary(operator*)(node).front(), high};
  };
}

Values addExtended(Node& node) {
  Value carry = node.elementwise(2, [](ArrayRef<Scalar> x) {
    return asUnsigned(wrapTo(asUnsigned(x[0]) + asUnsigned(x[1]), x[0].type())) < asUnsigned(x[0]);
  });
  return {integer(asSigned, operator+)(node).front(), carry};
}

}  // namespace

FrontEnd arithFrontEnd() {
  OpRules ops = {
      {"constant", constant},
      {"select", choose},
      {"addf", binary(operator+)},
      {"subf", binary(operator-)},
      {"mulf", binary(operator*)},
      {"divf", binary(operator/)},
      {"remf", binary(operator%)},
      {"negf", unary(operator-)},
      {"maximumf", binary(maximum)},
      {"minimumf", binary(minimum)},
      {"maxnumf", binary(maximumNumber)},
      {"minnumf", binary(minimumNumber)},
      {"addui_extended", addExtended},
      {"mulsi_extended", multiplyExtended(asSigned)},
      {"mului_extended", multiplyExtended(asUnsigned)},
      {"cmpi",
       [](Node& node) {
         auto predicate = mlir::cast<mlir::arith::CmpIOp>(node.op()).getPredicate();
         return compareIntegers(node, mlir::arith::stringifyEnum(predicate));
       }},
      {"cmpf",
       [](Node& node) -> Values {
         auto predicate = mlir::cast<mlir::arith::CmpFOp>(node.op()).getPredicate();
         return node.elementwise(2, [&](ArrayRef<Scalar> x) {
           return compareFloats(mlir::arith::stringifyEnum(predicate), x[0], x[1]);
         });
       }},
      {"extsi", resize(asSigned)},
      {"extui", resize(asUnsigned)},
      {"trunci", resize(asSigned)},
      {"index_cast", resize(asSigned)},
      {"index_castui", resize(asUnsigned)},
      {"extf", convert(cast)},
      {"truncf", convert(cast)},
      {"bitcast", convert(bitcast)},
      {"fptosi", convert(cast)},
      {"fptoui", convert(floatToUnsigned)},
      {"sitofp", convert([](Scalar x, ElementType type) { return cast(asSigned(x), type); })},
      {"uitofp", convert([](Scalar x, ElementType type) { return cast(asUnsigned(x), type); })},
      {"scaling_extf", scaling(true)},
      {"scaling_truncf", scaling(false)},
  };
  for (const IntegerOp& op : integerOps()) ops.push_back({op.inArith, op.handler});
  return {std::move(ops)};
}

FrontEnd indexFrontEnd() {
  OpRules ops = {
      {"constant", constant},
      {"bool.constant", constant},
      {"sizeof", [](Node&) -> Values { return Dim(bitWidth(I64)); }},
      {"casts", resize(asSigned)},
      {"castu", resize(asUnsigned)},
      {"cmp", [](Node& node) { return compareIntegers(node, node.word("pred")); }},
  };
  for (const IntegerOp& op : integerOps()) ops.push_back({op.inIndex, op.handler});
  return {std::move(ops)};
}

}  // namespace ingot::mlir_import

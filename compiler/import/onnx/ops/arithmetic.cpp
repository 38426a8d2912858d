// Elementwise arithmetic, comparisons and logic.
#include "compiler/import/onnx/op_table.h"

namespace ingot::onnx {
namespace {

using Binary = Scalar (*)(ScalarOperand, ScalarOperand);

template <Scalar (*kFunction)(Scalar)>
Values unary(Node& node) {
  return map(node.input(0), kFunction);
}

Tensor combine(Tensor a, Tensor b, Binary function) {
  if (a.type() != b.type())
    fail("the inputs must have one type, but have {} and {}", nameOf(a.type()), nameOf(b.type()));
  return map(a, b, function);
}

template <Binary kFunction>
Values binary(Node& node) {
  return combine(node.input(0), node.input(1), kFunction);
}

template <Binary kFunction>
Values variadic(Node& node) {
  Tensor result = node.input(0);
  for (Tensor next : node.inputsFrom(1)) result = combine(result, next, kFunction);
  return result;
}

Scalar reciprocal(Scalar x) { return 1 / x; }

/// In f32 for narrow floats, so that it rounds once and its partial sums do not overflow.
Tensor wideSum(Node& node) {
  Tensor total = widen(node.input(0));
  for (Tensor next : node.inputsFrom(1)) total = combine(total, widen(next), operator+);
  return total;
}

Values sum(Node& node) { return cast(wideSum(node), node.input(0).type()); }
Values mean(Node& node) { return cast(wideSum(node) / node.inputs.size(), node.input(0).type()); }

Values modulo(Node& node) {
  return node.flag("fmod") ? binary<(operator%)>(node) : binary<floorModulo>(node);
}

Values bitShift(Node& node) {
  bool left = node.choice("direction", {"LEFT", "RIGHT"}) == 0;
  return map(node.input(0), node.input(1),
             [&](Scalar x, Scalar amount) { return left ? x << amount : x >> amount; });
}

Values power(Node& node) {
  Tensor base = node.input(0);
  Tensor exponent = node.input(1);
  ElementType type = computeType(base.type());
  if (!isFloat(type)) type = isFloat(exponent.type()) ? F64 : I64;
  return map(base, exponent,
             [&](Scalar x, Scalar y) { return cast(pow(cast(x, type), cast(y, type)), x.type()); });
}

Values isInf(Node& node) {
  bool negative = node.flag("detect_negative", true);
  bool positive = node.flag("detect_positive", true);
  return map(node.input(0), [&](Scalar x) {
    if (negative && positive) return isInfinite(x);
    return isInfinite(x) & select(x < 0, node.builder.literal(Bool, negative), positive);
  });
}

Values choose(Node& node) { return where(node.input(0), node.input(1), node.input(2)); }

Values biasAdd(Node& node) { return node.input(0) + node.input(1) + node.input(2); }

}  // namespace

Ops arithmeticOps() {
  return {
      {"Abs", 1, unary<abs>},
      {"Acos", 1, unary<acos>},
      {"Acosh", 1, unary<acosh>},
      {"Add", 2, binary<(operator+)>},
      {"And", 2, binary<(operator&)>},
      {"Asin", 1, unary<asin>},
      {"Asinh", 1, unary<asinh>},
      {"Atan", 1, unary<atan>},
      {"Atanh", 1, unary<atanh>},
      {"BitShift", 2, bitShift},
      {"BitwiseAnd", 2, binary<(operator&)>},
      {"BitwiseNot", 1, unary<(operator~)>},
      {"BitwiseOr", 2, binary<(operator|)>},
      {"BitwiseXor", 2, binary<(operator^)>},
      {"Ceil", 1, unary<ceil>},
      {"Cos", 1, unary<cos>},
      {"Cosh", 1, unary<cosh>},
      {"Div", 2, binary<(operator/)>},
      {"Equal", 2, binary<eq>},
      {"Erf", 1, unary<erf>},
      {"Exp", 1, unary<exp>},
      {"Expm1", 1, unary<expm1>},
      {"Floor", 1, unary<floor>},
      {"Greater", 2, binary<(operator>)>},
      {"GreaterOrEqual", 2, binary<(operator>=)>},
      {"IsInf", 1, isInf},
      {"IsNaN", 1, unary<isNaN>},
      {"Less", 2, binary<(operator<)>},
      {"LessOrEqual", 2, binary<(operator<=)>},
      {"Log", 1, unary<log>},
      {"Log1p", 1, unary<log1p>},
      {"Max", kVariadic, variadic<maximum>},
      {"Mean", kVariadic, mean},
      {"Min", kVariadic, variadic<minimum>},
      {"Mod", 2, modulo},
      {"Mul", 2, binary<(operator*)>},
      {"Neg", 1, unary<(operator-)>},
      {"Not", 1, unary<(operator~)>},
      {"Or", 2, binary<(operator|)>},
      {"Pow", 2, power},
      {"Reciprocal", 1, unary<reciprocal>},
      {"Round", 1, unary<roundEven>},
      {"Sign", 1, unary<sign>},
      {"Sin", 1, unary<sin>},
      {"Sinh", 1, unary<sinh>},
      {"Sqrt", 1, unary<sqrt>},
      {"Sub", 2, binary<(operator-)>},
      {"Sum", kVariadic, sum},
      {"Tan", 1, unary<tan>},
      {"Tanh", 1, unary<tanh>},
      {"Where", 3, choose},
      {"Xor", 2, binary<(operator^)>},
      {"com.microsoft.BiasAdd", 3, biasAdd},
  };
}

}  // namespace ingot::onnx

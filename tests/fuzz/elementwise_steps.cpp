// Random elementwise steps.
#include "compiler/builder/elementwise.h"
#include "tests/fuzz/generator.h"

namespace ingot::fuzz {
namespace {

/// A second operand, which may need broadcasting.
Value beside(Generator& g, const Value& x, ElementType type) {
  Shape shape(x.shape());
  if (g.dice.percent(50)) {
    for (Dim& size : shape)
      if (g.dice.percent(55)) size = 1;
    shape.erase(shape.begin(), shape.begin() + g.dice.between(0, x.rank()) / 2);
  }
  return g.partner(shape, type);
}

Values arithmeticStep(Generator& g) {
  Value x = g.operand();
  Value y = beside(g, x, x.type());
  if (g.dice.percent(30)) std::swap(x, y);
  if (g.dice.percent(35)) return {computed(x.tensor * y.tensor, x.bound * y.bound)};
  const bool adds = g.dice.percent(70) || x.type() == ElementType::Bool;
  return {computed(adds ? x.tensor + y.tensor : x.tensor - y.tensor, x.bound + y.bound)};
}

Values extremumStep(Generator& g) {
  const Value x = g.operand({isReal});
  if (g.dice.percent(50) && x.type() != ElementType::F8E8M0FNU)
    return {x.moved(map(x.tensor, [](Scalar a) { return maximum(a, 0); }))};
  const Value y = beside(g, x, x.type());
  const bool least = g.dice.percent(50);
  auto choose = [&](Scalar a, Scalar b) { return least ? minimum(a, b) : maximum(a, b); };
  return {mixed(map(x.tensor, y.tensor, choose), x, y)};
}

Scalar reciprocal(Scalar x) { return 1 / x; }

constexpr auto kFunctions = std::to_array<Scalar (*)(Scalar)>({
    tanh,
    sigmoid,
    erf,
    erfc,
    exp,
    expm1,
    log,
    log1p,
    sqrt,
    rsqrt,
    sin,
    cos,
    atan,
    gelu,
    geluTanh,
    asinh,
    [](Scalar x) { return x * sigmoid(x); },
    [](Scalar x) { return exp(-abs(x)); },
    [](Scalar x) { return log(abs(x) + 1); },
    [](Scalar x) { return sqrt(abs(x) + 1) - 1; },
    reciprocal,
    [](Scalar x) { return pow(abs(x) + 1, -0.3); },
    [](Scalar x) { return x / 3; },
    [](Scalar x) { return x * clamp(x / 6 + 0.5, 0, 1); },
});

Values functionStep(Generator& g) {
  const Value x = g.operand({isCommonFloat});
  const auto function = g.dice.oneOf(kFunctions);
  // If rounding can move its operand across the pole, any result at all is right.
  Generator::need(x.isExact() || function != reciprocal);
  const Tensor y = map(
      x.tensor, [&](Scalar a) { return cast(function(cast(a, computeType(a.type()))), a.type()); });
  return {approximated(y)};
}

using Binary = Scalar (*)(Scalar, Scalar);

constexpr auto kOnIntegers = std::to_array<Binary>({
    [](Scalar a, Scalar b) { return a / b; },
    [](Scalar a, Scalar b) { return a % b; },
    [](Scalar a, Scalar b) { return floorDivide(a, b); },
    [](Scalar a, Scalar b) { return floorModulo(a, b); },
    [](Scalar a, Scalar b) { return a & b; },
    [](Scalar a, Scalar b) { return a | b; },
    [](Scalar a, Scalar b) { return a ^ ~b; },
    [](Scalar a, Scalar b) { return a << b; },
    [](Scalar a, Scalar b) { return a >> b; },
    [](Scalar a, Scalar b) { return abs(a) - sign(b); },
    [](Scalar a, Scalar b) { return -a + popCount(b); },
    [](Scalar a, Scalar b) { return leadingZeros(a) + b; },
    [](Scalar a, Scalar b) { return pow(a, b); },
});

Values integerStep(Generator& g) {
  Value x = g.operand({isInteger});
  Value y = g.dice.percent(50) ? beside(g, x, x.type())
                               : g.fresh(x.shape(), x.type(), Contents::Extremes, 20);
  if (g.dice.percent(30)) std::swap(x, y);
  return {computed(map(x.tensor, y.tensor, g.dice.oneOf(kOnIntegers)), INFINITY)};
}

/// Each has one right answer for any floats.
constexpr auto kRoundings = std::to_array<Scalar (*)(Scalar)>({
    abs,
    sign,
    [](Scalar x) { return -x; },
    [](Scalar x) { return floor(x * 0.25); },
    [](Scalar x) { return ceil(x * 0.25); },
    [](Scalar x) { return trunc(x * 0.5); },
    [](Scalar x) { return roundEven(x * 0.5); },
    [](Scalar x) { return roundAway(x * 0.5); },
    [](Scalar x) { return x % 5; },
});

Values roundingStep(Generator& g) {
  const Value x = g.operand({.type = isFloat, .exact = true});
  return {x.moved(map(x.tensor, g.dice.oneOf(kRoundings)))};
}

constexpr auto kComparisons = std::to_array<Binary>({
    [](Scalar a, Scalar b) { return eq(a, b); },
    [](Scalar a, Scalar b) { return ne(a, b); },
    [](Scalar a, Scalar b) { return a < b; },
    [](Scalar a, Scalar b) { return a >= b; },
});

Values compareStep(Generator& g) {
  const Value x = g.operand({.exact = true}), y = beside(g, x, x.type());
  Generator::need(y.isExact());
  return {{map(x.tensor, y.tensor, g.dice.oneOf(kComparisons)), 1}};
}

Values whereStep(Generator& g) {
  const Value x = g.operand(), y = beside(g, x, x.type());
  return {mixed(where(beside(g, x, ElementType::Bool).tensor, x.tensor, y.tensor), x, y)};
}

Values castStep(Generator& g) {
  Value x = g.operand();
  const ElementType type = g.dice.percent(50)
                               ? g.type([](ElementType) { return true; })
                               : g.dice.oneOf(std::span(format::EnumValuesElementType()));
  if (!x.isExact()) return {approximated(cast(x.tensor, type))};
  if (isInteger(x.type()) && g.dice.percent(50)) x = tamed(x);
  const Tensor y = cast(x.tensor, type);
  if (!isFloat(realType(type))) return {computed(y, x.bound)};
  const bool fits = type != ElementType::F8E8M0FNU && x.bound <= largestFinite(realType(type));
  return {{y, fits ? x.bound * 1.5 : INFINITY}};
}

Values bitcastStep(Generator& g) {
  auto isWhole = [](ElementType type) { return isInteger(type) && bitWidth(type) >= 8; };
  const Value x = g.operand({isWhole});
  Generator::need(isStatic(x.shape().take_back()));
  return {computed(bitcast(x.tensor, g.type(isWhole)), INFINITY)};
}

Values positionStep(Generator& g) {
  const Value x = g.operand({.minRank = 1});
  const int64_t a = g.dice.below(x.rank()), b = g.dice.below(x.rank());
  if (g.dice.percent(50)) {
    const Tensor positions = g.builder.iota(x.shape(), a, x.type());
    return {computed(x.tensor + positions, x.bound + 1.5 * g.sizeOf(x.shape()[a]))};
  }
  Generator::need(x.type() != ElementType::F8E8M0FNU);
  const int64_t offset = g.dice.between(-2, 2);
  return {x.moved(g.builder.generate(x.shape(), [&](ArrayRef<Dim> at) {
    return select(g.builder.index(at[a] + offset) < g.builder.index(at[b] * 2), x.tensor(at), 0);
  }))};
}

Values twoResultsStep(Generator& g) {
  const Value x = g.operand({isReal}), y = g.partner(x.shape(), x.type());
  const Tensors both = g.builder.generateAll(x.shape(), [&](ArrayRef<Dim> at) {
    const Scalar a = x.tensor(at), b = y.tensor(at);
    return Scalars{a + b, maximum(a, b)};
  });
  return {computed(both[0], x.bound + y.bound), mixed(both[1], x, y)};
}

Values opaqueStep(Generator& g) {
  const Value x = g.operand();
  return {x.moved(g.builder.opaque(x.tensor))};
}

constexpr auto kSteps = std::to_array<Step>({
    {"arithmetic", 16, arithmeticStep},
    {"extremum", 5, extremumStep},
    {"function", 7, functionStep},
    {"integer", 3, integerStep},
    {"rounding", 2, roundingStep},
    {"compare", 2, compareStep},
    {"where", 2, whereStep},
    {"cast", 6, castStep},
    {"bitcast", 1, bitcastStep},
    {"position", 2, positionStep},
    {"two results", 1, twoResultsStep},
    {"opaque", 1, opaqueStep},
});

}  // namespace

ArrayRef<Step> elementwiseSteps() { return kSteps; }

}  // namespace ingot::fuzz

// Elementwise ops and reductions.
#include "compiler/builder/norms.h"
#include "compiler/builder/sequences.h"
#include "compiler/import/tflite/fixed_point.h"
#include "compiler/import/tflite/op_table.h"

namespace ingot::tflite {
namespace {

using enum schema::Code;
using schema::Options;

schema::Activation activationOf(const Operator& op, Options kind) {
  return op.options<schema::Activated>(kind).activation();
}

Tensor steps(const Operator& op, size_t index) {
  return op.typeOf(index).centred(op.stored(index));
}

template <Options kKind>
Tensor addOrSubtract(const Operator& op) {
  auto combine = [](Tensor a, Tensor b) { return kKind == Options::Add ? a + b : a - b; };
  if (!op.isOnBytes(2)) return activated(combine(op.real(0), op.real(1)), activationOf(op, kKind));
  // Both are brought to a common scale, with this many more steps.
  constexpr int64_t kRoom = 1 << 20;
  const double common = 2 * std::max(op.typeOf(0).scale(), op.typeOf(1).scale());
  auto term = [&](size_t i) {
    return rescale(steps(op, i) * kRoom, Multiplier(op.typeOf(i).scale() / common));
  };
  const Multiplier back(common / (kRoom * op.result().scale()));
  return fromSteps(rescale(combine(term(0), term(1)), back), op.result(), activationOf(op, kKind));
}

Tensor multiply(const Operator& op) {
  const schema::Activation activation = activationOf(op, Options::Mul);
  if (!op.isOnBytes(2)) return activated(op.real(0) * op.real(1), activation);
  const Multiplier factor(op.typeOf(0).scale() * op.typeOf(1).scale() / op.result().scale());
  return fromSteps(rescale(steps(op, 0) * steps(op, 1), factor), op.result(), activation);
}

Tensor requantize(const Operator& op) {
  if (!op.isOnBytes(1)) return op.real(0);
  return fromSteps(rescale(steps(op, 0), Multiplier(op.typeOf(0).scale() / op.result().scale())),
                   op.result());
}

Tensor addAll(const Operator& op) {
  Tensor sum = op.real(0);
  for (size_t index = 1; index < op.inputs.size(); ++index) sum = sum + op.real(index);
  return sum;
}

Scalar leaky(Scalar x, ScalarOperand slope) { return select(x < 0, x * slope, x); }

Tensor leakyRelu(const Operator& op) {
  const float slope = op.options<schema::Real>(Options::LeakyRelu).value();
  return map(op.real(0), [&](Scalar x) { return leaky(x, slope); });
}

/// In the older op, a vector of conditions chooses whole rows.
Tensor selectRows(const Operator& op) {
  Tensor condition = op.stored(0);
  if (condition.rank() == 1) condition = unsqueeze(condition, axisRange(1, op.stored(1).rank()));
  return where(condition, op.moved(1), op.moved(2));
}

Axes reducedAxes(const Operator& op) {
  std::set<int64_t> axes;
  for (const int64_t axis : op.stored(0).rank() > 0 ? op.constants(1) : Axes())
    axes.insert(op.stored(0).axis(axis));
  return {axes.begin(), axes.end()};
}

bool keepsAxes(const Operator& op) { return op.options<schema::Flag>(Options::Reduce).value(); }

template <Reduction kKind>
Tensor reduceAxes(const Operator& op) {
  return reduce(op.real(0), kKind, reducedAxes(op), keepsAxes(op));
}

Tensor average(const Operator& op) {
  const Axes axes = reducedAxes(op);
  Dim count = 1;
  for (const int64_t axis : axes) count *= op.stored(0).dim(axis);
  if (!op.isOnBytes(1) || count.constant().value_or(0) == 0)
    return mean(op.real(0), axes, keepsAxes(op));
  const Multiplier factor =
      Multiplier(op.typeOf(0).scale() / op.result().scale()).over(count.value());
  return fromSteps(rescale(reduce(steps(op, 0), Reduction::Sum, axes, keepsAxes(op)), factor),
                   op.result());
}

template <Reduction kKind>
Tensor positionOfExtreme(const Operator& op) {
  return argReduce(op.stored(0), kKind, op.constant(1)).second;
}

Tensor cumulativeSum(const Operator& op) {
  const auto& flags = op.options<schema::Flags>(Options::Cumsum);
  return cumulative(op.real(0), Reduction::Sum, op.constant(1), flags.first(), flags.second());
}

Tensors largest(const Operator& op) {
  const auto [values, positions] = topK(op.moved(0), toDim(op.stored(1)), -1, true);
  return {values, positions};
}

Tensor normalizeRows(const Operator& op) {
  constexpr double kLeastNorm = 1e-6;
  return activated(map(op.real(0), vectorNorm(op.real(0), 2, {-1}, true),
                       [](Scalar x, Scalar norm) { return x / maximum(norm, kLeastNorm); }),
                   activationOf(op, Options::L2Norm));
}

Tensor normalizeResponses(const Operator& op) {
  const auto& options = op.options<schema::ResponseNorm>(Options::ResponseNorm);
  const Tensor x = op.real(0);
  const int64_t radius = options.radius();
  std::vector<Window> windows(x.axis(-1));
  windows.push_back({.size = 2 * radius + 1, .padding = {radius, radius}});
  return map(x, pool(x * x, Reduction::Sum, windows), [&](Scalar each, Scalar squares) {
    return each * pow(options.bias() + options.alpha() * squares, -options.beta());
  });
}

}  // namespace

Ops arithmeticOps() {
  using Both = ScalarOperand;
  return {
      {ABS, abs}, {ADD, addOrSubtract<Options::Add>}, {ADD_N, addAll},
      {ARG_MAX, positionOfExtreme<Reduction::Max>}, {ARG_MIN, positionOfExtreme<Reduction::Min>},
      {ATAN2, atan2},
      {BITWISE_XOR, operator^ },
       {CAST, [](const Operator& op) { return cast(op.stored(0), op.result().type); }},
       {CEIL, ceil}, {COMPLEX_ABS, abs}, {COS, cos}, {CUMSUM, cumulativeSum},
       {DEQUANTIZE, [](const Operator& op) { return op.real(0); }},
       {DIV,
        [](const Operator& op) {
          return activated(op.real(0) / op.real(1), activationOf(op, Options::Div));
        }},
       {ELU, [](Scalar x) { return select(x < 0, expm1(x), x); }}, {EQUAL, eq}, {EXP, exp},
       {FLOOR, floor}, {FLOOR_DIV, floorDivide}, {FLOOR_MOD, floorModulo},
       {GELU,
        [](const Operator& op) {
          return map(op.real(0), op.options<schema::Flag>(Options::Gelu).value() ? geluTanh : gelu);
        }},
       {GREATER, operator> },
        {GREATER_EQUAL, operator>= },
         {HARD_SWISH, [](Scalar x) { return x * clamp(x + 3, 0, 6) / 6; }}, {IMAG, imag},
         {L2_NORMALIZATION, normalizeRows}, {LEAKY_RELU, leakyRelu},
         {LESS, operator<},
          {LESS_EQUAL, operator<= }, {LOCAL_RESPONSE_NORMALIZATION, normalizeResponses}, {LOG, log},
           {LOGICAL_AND, operator& },
            {LOGICAL_NOT, operator~},
             {
                 LOGICAL_OR,
                 operator| },
                 {LOGISTIC, sigmoid},
                 {LOG_SOFTMAX, [](const Operator& op) { return logSoftmax(op.real(0), -1); }},
                 {MAXIMUM, maximum},
                 {MEAN, average},
                 {MINIMUM, minimum},
                 {MUL, multiply},
                 {NEG, [](Scalar x) { return -x; }},
                 {NOT_EQUAL, ne},
                 {POW, pow},
                 {PRELU, [](Both x, Both slope) { return leaky(x.value, slope); }},
                 {QUANTIZE, requantize},
                 {REAL, real},
                 {REDUCE_ALL, reduceAxes<Reduction::Min>},
                 {REDUCE_ANY, reduceAxes<Reduction::Max>},
                 {REDUCE_MAX, reduceAxes<Reduction::Max>},
                 {REDUCE_MIN, reduceAxes<Reduction::Min>},
                 {REDUCE_PROD, reduceAxes<Reduction::Product>},
                 {RELU, [](Scalar x) { return maximum(x, 0); }},
                 {RELU6, [](Scalar x) { return clamp(x, 0, 6); }},
                 {RELU_0_TO_1, [](Scalar x) { return clamp(x, 0, 1); }},
                 {RELU_N1_TO_1, [](Scalar x) { return clamp(x, -1, 1); }},
                 {RIGHT_SHIFT, [](Both x, Both bits) { return x.value >> bits; }},
                 {ROUND, roundEven},
                 {RSQRT, rsqrt},
                 {SELECT, selectRows},
                 {SELECT_V2,
                  [](const Operator& op) { return where(op.stored(0), op.moved(1), op.moved(2)); }},
                 {SIGN, sign},
                 {SIN, sin},
                 {SOFTMAX,
                  [](const Operator& op) {
                    return softmax(op.real(0) * op.options<schema::Real>(Options::Softmax).value(),
                                   -1);
                  }},
                 {SQRT, sqrt},
                 {SQUARE, [](Scalar x) { return x * x; }},
                 {SQUARED_DIFFERENCE, [](Both a, Both b) { return (a - b) * (a - b); }},
                 {SUB, addOrSubtract<Options::Sub>},
                 {SUM, reduceAxes<Reduction::Sum>},
                 {TANH, tanh},
                 {TOPK_V2, largest},
            };
}

}  // namespace ingot::tflite

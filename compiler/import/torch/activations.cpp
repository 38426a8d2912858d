// The activation functions of `torch.nn`, dropout, and the gradients that have ops of their own.
#include <numbers>

#include "compiler/builder/elementwise.h"
#include "compiler/builder/random.h"
#include "compiler/builder/reductions.h"
#include "compiler/import/torch/op_table.h"

namespace ingot::torch_import {
namespace {

using Inputs = ArrayRef<Scalar>;

constexpr double kSeluAlpha = 1.6732632423543772848170429916717;
constexpr double kSeluScale = 1.0507009873554804934193349852946;

Scalar hardSigmoid(Scalar x) { return clamp(x + 3, 0, 6) / 6; }
Scalar leaky(Scalar x, Scalar slope) { return select(x > 0, x, x * slope); }

Tensor gaussianUnit(Call& call) {
  const bool approximate = call.choice(1, {"none", "tanh"}) == 1;
  return call.pointwise({0}, [&](Inputs x) { return approximate ? geluTanh(x[0]) : gelu(x[0]); });
}

Tensor gaussianUnitGradient(Call& call) {
  const bool approximate = call.choice(2, {"none", "tanh"}) == 1;
  const double normal = std::numbers::inv_sqrtpi / std::numbers::sqrt2;
  constexpr double kCubic = 0.044715;
  return call.pointwise({0, 1}, [&](Inputs given) {
    const Scalar x = given[1];
    if (!approximate)
      return given[0] * ((erf(x / std::numbers::sqrt2) + 1) / 2 + x * exp(x * x / -2) * normal);
    const Scalar t = tanh((x + x * x * x * kCubic) * (2 * normal));
    return given[0] * ((t + 1) / 2 + x * (1 - t * t) * (1 + x * x * (3 * kCubic)) * normal);
  });
}

Tensor parametricUnit(Call& call) {
  const Tensor x = call.tensor(0);
  return withRankOf(x, map(x, perChannel(call.tensor(1), x.rank()), leaky));
}

Tensor gatedUnit(Call& call) {
  const Tensor x = call.widened(0);
  const int64_t axis = call.integer(1);
  const Dim half = floorDiv(x.dim(axis), 2);
  call.builder.requireEqual(x.dim(axis), 2 * half, "the size to halve, and twice its half");
  return slice(x, axis, 0, half) * map(slice(x, axis, half, half), sigmoid);
}

Values logSigmoidWithBuffer(Call& call) {
  const Tensor x = call.tensor(0);
  return {call.pointwise({0}, [](Inputs y) { return -softplus(-y[0]); }),
          map(x, [](Scalar y) { return exp(-abs(y)); })};
}

template <ir::ZeroedRows Rows>
Tensor zeroing(Tensor x, int64_t axis) {
  return softmax(x, axis, Rows);
}

Tensor softmaxOf(Call& call, Tensor (*function)(Tensor, int64_t)) {
  const Tensor x = call.tensor(0, call.resultType());
  if (!isFloat(x.type())) fail("a softmax of {} is not supported", nameOf(x.type()));
  return withRankOf(x, function(atLeastVector(x), call.integer(1)));
}

Tensor softmaxGradient(Call& call, bool ofLogarithm) {
  const Tensor gradient = atLeastVector(call.widened(0)), y = atLeastVector(call.widened(1));
  const Tensor sum =
      reduce(ofLogarithm ? gradient : gradient * y, Reduction::Sum, call.integer(2), true);
  return withRankOf(call.tensor(0),
                    ofLogarithm ? gradient - map(y, exp) * sum : y * (gradient - sum));
}

Values dropoutWithMask(Call& call) {
  const Tensor x = call.tensor(0);
  const double chance = call.flag(2, true) ? call.real(1) : 0;
  if (chance == 0) return {x, call.builder.full(x.shape(), ElementType::Bool, 1)};
  const Tensor kept = map(randomUniform(call.builder, x.shape(), ElementType::F32, std::nullopt),
                          [&](Scalar draw) { return draw >= chance; });
  // As in eager mode, a NaN or an infinity that is dropped becomes NaN.
  const double scale = chance == 1 ? 0 : 1 / (1 - chance);
  return {call.widened(0) * cast(kept, call.workType()) * scale, kept};
}

Tensor dropoutForInference(Call& call) {
  call.refuseDropout(1, call.flag(2, true));
  return call.tensor(0);
}

}  // namespace

Ops activationOps() {
  using S = Scalar;
  return {
      {"relu", [](S x) { return maximum(x, 0); }},
      {"relu6", [](S x) { return clamp(x, 0, 6); }},
      {"hardtanh", [](S x, S low, S high) { return clamp(x, low, high); }},
      {"leaky_relu _prelu_kernel", leaky, UnroundedFrom{1}},
      {"prelu", parametricUnit},
      {"threshold", [](S x, S limit, S value) { return select(x <= limit, value, x); },
       UnroundedFrom{1}},
      {"elu",
       [](S x, S alpha, S scale, S inputScale) {
         return select(x > 0, x, expm1(x * inputScale) * alpha) * scale;
       },
       UnroundedFrom{1}},
      {"selu", [](S x) { return select(x > 0, x, expm1(x) * kSeluAlpha) * kSeluScale; }},
      {"celu", [](S x, S alpha) { return select(x > 0, x, expm1(x / alpha) * alpha); },
       UnroundedFrom{1}},
      {"gelu", gaussianUnit},
      {"glu", gatedUnit},
      {"sigmoid special_expit", sigmoid},
      {"silu", [](S x) { return x * sigmoid(x); }},
      {"mish", [](S x) { return mish(x); }},
      {"hardsigmoid", hardSigmoid},
      {"hardswish", [](S x) { return x * hardSigmoid(x); }},
      {"log_sigmoid", [](S x) { return -softplus(-x); }},
      {"log_sigmoid_forward", logSigmoidWithBuffer},
      {"softplus",
       [](S x, S beta, S limit) { return select(x * beta > limit, x, softplus(x * beta) / beta); },
       UnroundedFrom{1}},
      {"hardshrink", [](S x, S limit) { return select(abs(x) <= limit, 0, x); }},
      {"softshrink", [](S x, S limit) { return x - clamp(x, -limit, limit); }, UnroundedFrom{1}},

      {"softmax.int _softmax special_softmax",
       [](Call& call) { return softmaxOf(call, zeroing<ir::ZeroedRows::None>); }},
      {"log_softmax.int _log_softmax special_log_softmax",
       [](Call& call) { return softmaxOf(call, logSoftmax); }},
      {"_safe_softmax",
       [](Call& call) { return softmaxOf(call, zeroing<ir::ZeroedRows::Masked>); }},

      {"dropout", [](Call& call) -> Values { return dropoutWithMask(call)[0]; }},
      {"feature_dropout alpha_dropout feature_alpha_dropout", dropoutForInference},
      {"native_dropout", dropoutWithMask},

      {"threshold_backward", [](S g, S x, S limit) { return select(x <= limit, 0, g); },
       UnroundedFrom{2}},
      {"hardtanh_backward",
       [](S g, S x, S low, S high) { return select((x <= low) | (x >= high), 0, g); },
       UnroundedFrom{2}},
      {"leaky_relu_backward", [](S g, S x, S slope) { return select(x > 0, g, g * slope); },
       UnroundedFrom{2}},
      {"sigmoid_backward", [](S g, S y) { return g * conj((1 - y) * y); }},
      {"tanh_backward", [](S g, S y) { return g * conj(1 - y * y); }},
      {"silu_backward", [](S g, S x) { return g * sigmoid(x) * (1 + x * (1 - sigmoid(x))); }},
      {"gelu_backward", gaussianUnitGradient},
      {"native_dropout_backward", [](S g, S mask, S scale) { return g * mask * scale; },
       UnroundedFrom{2}},
      {"_softmax_backward_data", [](Call& call) { return softmaxGradient(call, false); }},
      {"_log_softmax_backward_data", [](Call& call) { return softmaxGradient(call, true); }},
  };
}

}  // namespace ingot::torch_import

// Activation functions, gated and plain.
#include "compiler/builder/reductions.h"
#include "compiler/import/onnx/op_table.h"

namespace ingot::onnx {
namespace {

Tensor activate(Tensor x, function_ref<Scalar(Scalar)> function) {
  return map(floats(x), [&](Scalar value) {
    return cast(function(cast(value, computeType(x.type()))), x.type());
  });
}

template <Scalar (*kFunction)(Scalar)>
Values plain(Node& node) {
  return activate(node.input(0), kFunction);
}

Scalar softsign(Scalar x) { return x / (abs(x) + 1); }
Scalar hardSwish(Scalar x) { return x * clamp(x * (1.0 / 6) + 0.5, 0, 1); }

Values relu(Node& node) {
  return map(node.input(0), [](Scalar x) { return maximum(x, 0); });
}

Values leakyRelu(Node& node) {
  double alpha = node.real("alpha", 0.01F);
  return activate(node.input(0), [&](Scalar x) { return select(x < 0, x * alpha, x); });
}

Values prelu(Node& node) {
  return map(node.input(0), node.input(1),
             [](Scalar x, Scalar slope) { return select(x < 0, x * slope, x); });
}

Values thresholdedRelu(Node& node) {
  double alpha = node.real("alpha", 1);
  return activate(node.input(0), [&](Scalar x) { return select(x > alpha, x, 0); });
}

Values binarizer(Node& node) {
  double threshold = node.real("threshold", 0);
  return map(node.input(0), [&](Scalar x) {
    return cast(cast(x, isFloat(x.type()) ? x.type() : F64) > threshold, x.type());
  });
}

Values elu(Node& node) {
  double alpha = node.real("alpha", 1);
  return activate(node.input(0), [&](Scalar x) { return select(x < 0, alpha * expm1(x), x); });
}

Values celu(Node& node) {
  double alpha = node.real("alpha", 1);
  return activate(node.input(0),
                  [&](Scalar x) { return select(x < 0, alpha * expm1(x / alpha), x); });
}

Values selu(Node& node) {
  double alpha = node.real("alpha", 1.6732632423543772F);
  double gamma = node.real("gamma", 1.0507009873554805F);
  return activate(node.input(0),
                  [&](Scalar x) { return gamma * select(x > 0, x, alpha * expm1(x)); });
}

Values hardSigmoid(Node& node) {
  double alpha = node.real("alpha", 0.2F);
  double beta = node.real("beta", 0.5);
  return activate(node.input(0), [&](Scalar x) { return clamp(x * alpha + beta, 0, 1); });
}

Values shrink(Node& node) {
  double bias = node.real("bias", 0);
  double limit = node.real("lambd", 0.5);
  return map(node.input(0), [&](Scalar given) {
    Scalar x = cast(given, isFloat(given.type()) ? computeType(given.type()) : F64);
    return cast(select(x < -limit, x + bias, select(x > limit, x - bias, 0)), given.type());
  });
}

Values clip(Node& node) {
  Tensor x = node.input(0);
  for (auto [index, name] : {std::pair(1, "min"), {2, "max"}})
    if (Tensor bound = node.operand(index, name))
      x = map(x, cast(reshape(bound, {}), x.type()), index == 1 ? maximum : minimum);
  return x;
}

Tensor geluOf(Node& node, Tensor x) {
  return activate(x, node.choice("approximate", {"none", "tanh"}) == 0 ? gelu : geluTanh);
}

Tensor swishOf(Node& node, Tensor x) {
  double alpha = node.real("alpha", 1);
  return activate(
      x, [&](Scalar value) { return value * sigmoid(alpha == 1 ? value : value * alpha); });
}

template <Tensor (*kFunction)(Node&, Tensor)>
Values ungated(Node& node) {
  return kFunction(node, node.input(0));
}

template <Tensor (*kFunction)(Node&, Tensor)>
Values gated(Node& node) {
  Tensor gate = node.input(0);
  Tensor value = assumeShape(node.input(1), gate.shape());
  return cast(kFunction(node, widen(gate)) * widen(value), gate.type());
}

template <Scalar (*kFunction)(Scalar)>
Values biased(Node& node) {
  Tensor x = widen(node.input(0));
  if (Tensor bias = node.optionalInput(1)) x = x + widen(bias);
  return cast(activate(x, kFunction), node.input(0).type());
}

Values quickGelu(Node& node) {
  node.attributes.try_emplace("alpha", double{1.702F});
  return swishOf(node, node.input(0));
}

Values biasSplitGelu(Node& node) {
  Tensor x = widen(node.input(0)) + widen(node.input(1));
  Dim half = floorDiv(x.dim(-1), 2);
  return cast(slice(x, -1, 0, half) * activate(slice(x, -1, half, half), gelu),
              node.input(0).type());
}

Tensor hardmax(Tensor x, int64_t axis) {
  Tensor positions = x.builder().iota(x.shape(), x.axis(axis), I64);
  return cast(map(positions, argReduce(x, Reduction::Max, axis, true).second, eq), x.type());
}

/// Before opset 13 these ops take `axis` and all later axes together.
template <Tensor (*kFunction)(Tensor, int64_t)>
Values alongAxis(Node& node) {
  Tensor x = floats(node.input(0));
  int64_t axis = x.axis(node.integer("axis", node.opset < 13 ? 1 : -1));
  if (node.opset >= 13 || axis == x.rank() - 1) return kFunction(x, axis);
  return reshape(kFunction(flatten(x, axis, x.rank()), axis), x.shape());
}

/// The op, then `Z` added to it, then an activation.
Tensor fused(Node& node, std::string_view op, ArrayRef<double> alphas, ArrayRef<double> betas) {
  Tensor y = buildAs(op, node, {node.input(0), node.input(1), node.optionalInput(2)});
  if (Tensor residual = node.optionalInput(3)) y = y + residual;
  return activationNamed(node.text("activation"), y, alphas, betas);
}

Values fusedConv(Node& node) {
  std::vector<double> parameters = node.reals("activation_params");
  return fused(node, "Conv", ArrayRef(parameters).take_front(1), ArrayRef(parameters).take_back(1));
}

Values fusedGemm(Node& node) {
  auto listed = [&](std::string_view name) {
    return node.has(name) ? std::vector{node.real(name)} : std::vector<double>();
  };
  return fused(node, "Gemm", listed("activation_alpha"),
               listed(node.has("activation_gamma") ? "activation_gamma" : "activation_beta"));
}

}  // namespace

Tensor activationNamed(std::string_view name, Tensor x, ArrayRef<double>& alphas,
                       ArrayRef<double>& betas) {
  auto next = [](ArrayRef<double>& list, double fallback) {
    return list.empty() ? fallback : list.consume_front();
  };
  std::string lower = llvm::StringRef(name).lower();
  if (lower == "affine") return x * next(alphas, 1) + next(betas, 0);
  if (lower == "scaledtanh") return map(x * next(betas, 1), tanh) * next(alphas, 1);

  struct Activation {
    llvm::StringRef op;
    std::string_view first, second;
  };
  static constexpr std::array<Activation, 12> kActivations = {{{"Clip", "min", "max"},
                                                               {"Elu", "alpha"},
                                                               {"HardSigmoid", "alpha", "beta"},
                                                               {"HardSwish"},
                                                               {"LeakyRelu", "alpha"},
                                                               {"Relu"},
                                                               {"Selu", "alpha", "gamma"},
                                                               {"Sigmoid"},
                                                               {"Softplus"},
                                                               {"Softsign"},
                                                               {"Tanh"},
                                                               {"ThresholdedRelu", "alpha"}}};
  for (const auto& [op, first, second] : kActivations) {
    if (!op.equals_insensitive(name)) continue;
    Node node(x.builder());
    if (!first.empty() && !alphas.empty()) node.attributes.emplace(first, alphas.consume_front());
    if (!second.empty() && !betas.empty()) node.attributes.emplace(second, betas.consume_front());
    return buildAs(op, node, x);
  }
  fail("the activation {} is not supported", name);
}

Ops activationOps() {
  return {
      {"Celu", 1, celu},
      {"Clip", 3, clip},
      {"Elu", 1, elu},
      {"GeGLU", 2, gated<geluOf>},
      {"Gelu", 1, ungated<geluOf>},
      {"HardSigmoid", 1, hardSigmoid},
      {"HardSwish", 1, plain<hardSwish>},
      {"Hardmax", 1, alongAxis<hardmax>},
      {"LeakyRelu", 1, leakyRelu},
      {"LogSoftmax", 1, alongAxis<logSoftmax>},
      {"Mish", 1, plain<mish>},
      {"PRelu", 2, prelu},
      {"Relu", 1, relu},
      {"Selu", 1, selu},
      {"Shrink", 1, shrink},
      {"Sigmoid", 1, plain<sigmoid>},
      {"Softmax", 1, alongAxis<[](Tensor x, int64_t axis) { return softmax(x, axis); }>},
      {"Softplus", 1, plain<softplus>},
      {"Softsign", 1, plain<softsign>},
      {"SwiGLU", 2, gated<swishOf>},
      {"Swish", 1, ungated<swishOf>},
      {"ThresholdedRelu", 1, thresholdedRelu},
      {"ai.onnx.ml.Binarizer", 1, binarizer},
      {"com.microsoft.BiasGelu", 2, biased<gelu>},
      {"com.microsoft.BiasSplitGelu", 2, biasSplitGelu},
      {"com.microsoft.FastGelu", 2, biased<geluTanh>},
      {"com.microsoft.FusedConv", 4, fusedConv},
      {"com.microsoft.FusedGemm", 3, fusedGemm},
      {"com.microsoft.Gelu", 1, plain<gelu>},
      {"com.microsoft.QuickGelu", 1, quickGelu},
  };
}

}  // namespace ingot::onnx

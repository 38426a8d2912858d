// Batch, instance, group, layer and RMS normalization, and the gradients of two of them.
#include "compiler/builder/elementwise.h"
#include "compiler/builder/norms.h"
#include "compiler/builder/reductions.h"
#include "compiler/import/torch/op_table.h"

namespace ingot::torch_import {
namespace {

/// A result beyond the first, in the type and, if that is static, the shape that the op declares.
/// PyTorch leaves statistics that it did not need empty.
Tensor statistic(Call& call, size_t index, Tensor x) {
  const mlir_import::Declared declared = call.node.result(index);
  const bool isEmpty =
      declared.sizes && declared.sizes->size() == 1 && declared.sizes->front() == 0;
  return isEmpty ? call.builder.full({0}, declared.type, 0) : cast(x, declared.type);
}

/// `y` with the statistics, for as many results as the op has.
Values withStatistics(Call& call, Tensor y, ArrayRef<Tensor> statistics) {
  Values results = y;
  for (const Tensor x : statistics)
    if (results.size() < call.node.resultCount())
      results.emplace_back(statistic(call, results.size(), x));
  return results;
}

Tensor channelValues(Call& call, size_t index, Tensor x) {
  return perChannel(assumeShape(call.tensor(index, x.type()), x.dim(1), "the numbers of channels"),
                    x.rank());
}

/// The arguments from `first` on are an optional scale and shift for each channel.
Tensor scaleChannels(Call& call, size_t first, Tensor y) {
  if (call.given(first)) y = y * channelValues(call, first, y);
  return call.given(first + 1) ? y + channelValues(call, first + 1, y) : y;
}

Tensor channelsInput(Call& call) {
  return cast(call.tensorOfRank(0, 2, kMaxRank), call.workType());
}

/// For the arguments (x, scale, shift, mean, variance). The mean is subtracted first, so that what
/// lies close to it keeps its digits.
Values withRunningStatistics(Call& call, double epsilon) {
  const Tensor x = channelsInput(call);
  const Tensor centre = channelValues(call, 3, x);
  const Tensor inverse = map(channelValues(call, 4, x) + epsilon, rsqrt);
  const Tensor scale = call.given(1) ? inverse * channelValues(call, 1, x) : inverse;
  const Tensor y = (x - centre) * scale;
  return withStatistics(call, call.given(2) ? y + channelValues(call, 2, x) : y,
                        {reshape(centre, x.dim(1)), reshape(inverse, x.dim(1))});
}

/// The functional ops also return the new running mean and variance, as their last two results.
Values withBatchStatistics(Call& call, size_t momentumAt) {
  const Tensor x = channelsInput(call);
  Axes others = axisRange(0, x.rank());
  others.erase(others.begin() + 1);
  const Deviations deviations = deviationsOf(x, others, call.real(momentumAt + 1));
  const Normalized normal = deviations.normalized();
  const Tensor centre = reshape(normal.mean, x.dim(1));
  Tensors statistics{centre, reshape(normal.inverseDeviation, x.dim(1))};
  if (opName(call.node.op()).ends_with("functional")) {
    const double momentum = call.real(momentumAt);
    const Tensor variance = reshape(deviations.variance(1), x.dim(1));
    if (call.node.resultCount() == 6) statistics.push_back(centre);
    statistics.push_back(call.widened(3) * (1 - momentum) + centre * momentum);
    statistics.push_back(call.widened(4) * (1 - momentum) + variance * momentum);
  }
  return withStatistics(call, scaleChannels(call, 1, normal.value), statistics);
}

/// For the arguments (x, scale, shift, mean, variance, training, momentum, epsilon).
Values batchNorm(Call& call) {
  return call.flag(5) ? withBatchStatistics(call, 6) : withRunningStatistics(call, call.real(7));
}

Values instanceNorm(Call& call) {
  if (!call.flag(5)) return withRunningStatistics(call, call.real(7));
  const Tensor x = channelsInput(call);
  return scaleChannels(call, 1, normalize(x, axisRange(2, x.rank()), call.real(7)).value);
}

Values groupNorm(Call& call, size_t scaleAt, size_t groupsAt, size_t epsilonAt) {
  const Tensor x = channelsInput(call);
  const Dim groups = call.dim(groupsAt);
  const Normalized normal =
      normalize(inGroups(x, groups), axisRange(2, x.rank() + 1), call.real(epsilonAt));
  return withStatistics(call, scaleChannels(call, scaleAt, reshape(normal.value, x.shape())),
                        {reshape(normal.mean, {x.dim(0), groups}),
                         reshape(normal.inverseDeviation, {x.dim(0), groups})});
}

/// The last axes of `x`, whose sizes an argument lists.
Axes normalizedAxes(Call& call, Tensor x, size_t index) {
  const Shape sizes = call.dims(index);
  if (sizes.size() > x.shape().size())
    fail("it has more sizes to normalize than the operand has axes");
  for (auto [size, own] : llvm::zip(sizes, x.shape().take_back(sizes.size())))
    call.builder.requireEqual(size, own, "the normalized sizes");
  return axisRange(x.rank() - std::ssize(sizes), x.rank());
}

Values layerNorm(Call& call) {
  const Tensor x = call.widened(0);
  auto [y, centre, inverse] = normalize(x, normalizedAxes(call, x, 1), call.real(4));
  if (call.given(2)) y = y * call.broadcast(call.widened(2), x.shape());
  if (call.given(3)) y = y + call.broadcast(call.widened(3), x.shape());
  return withStatistics(call, y, {centre, inverse});
}

Values rmsNorm(Call& call) {
  const Tensor x = call.widened(0);
  if (isComplex(x.type())) fail("complex numbers are not supported");
  const double epsilon = x.type() == ElementType::F64 ? std::numeric_limits<double>::epsilon()
                                                      : std::numeric_limits<float>::epsilon();
  auto [y, centre, inverse] =
      normalize(x, normalizedAxes(call, x, 1), call.real(3, epsilon), false);
  return withStatistics(call, call.given(2) ? y * call.broadcast(call.widened(2), x.shape()) : y,
                        inverse);
}

Values weightNorm(Call& call) {
  const Tensor direction = call.widened(0);
  Axes others = axisRange(0, direction.rank());
  llvm::erase(others, call.integer(2));
  const Tensor lengths = vectorNorm(direction, 2, others, true);
  return withStatistics(call, direction * (call.widened(1) / lengths), lengths);
}

// ---- Gradients

/// Of the input, given that of the normalized values.
Tensor inputGradient(Tensor gradient, Tensor normalized, Tensor inverse, ArrayRef<int64_t> axes) {
  return (gradient - mean(gradient, axes, true) -
          normalized * mean(gradient * normalized, axes, true)) *
         inverse;
}

Tensor asFloats(Call& call, size_t index) {
  return call.tensor(index, computeType(call.tensor(0).type()));
}

Values layerNormGradients(Call& call) {
  const Tensor gradient = asFloats(call, 0), inverse = asFloats(call, 4);
  const Tensor normalized = (asFloats(call, 1) - asFloats(call, 3)) * inverse;
  const Axes axes = normalizedAxes(call, normalized, 2);
  const Axes others = axisRange(0, normalized.rank() - std::ssize(axes));
  return {inputGradient(call.given(5) ? gradient * asFloats(call, 5) : gradient, normalized,
                        inverse, axes),
          reduce(gradient * normalized, Reduction::Sum, others),
          reduce(gradient, Reduction::Sum, others)};
}

Values groupNormGradients(Call& call) {
  const Tensor gradient = asFloats(call, 0);
  const Tensor x = inGroups(cast(call.tensorOfRank(1, 2, kMaxRank), gradient.type()), call.dim(8));
  const Axes axes = axisRange(2, x.rank());
  const Tensor inverse = unsqueeze(asFloats(call, 3), axes);
  const Tensor normalized = (x - unsqueeze(asFloats(call, 2), axes)) * inverse;
  const Tensor scaled = call.given(4) ? gradient * channelValues(call, 4, gradient) : gradient;
  Axes others = axisRange(0, gradient.rank());
  llvm::erase(others, 1);
  return {reshape(inputGradient(reshape(scaled, x.shape()), normalized, inverse, axes),
                  gradient.shape()),
          reduce(gradient * reshape(normalized, gradient.shape()), Reduction::Sum, others),
          reduce(gradient, Reduction::Sum, others)};
}

}  // namespace

Ops normalizationOps() {
  return {
      {"batch_norm native_batch_norm _native_batch_norm_legit _native_batch_norm_legit_functional",
       batchNorm},
      {"_native_batch_norm_legit_no_training",
       [](Call& c) { return withRunningStatistics(c, c.real(6)); }},
      {"_native_batch_norm_legit.no_stats", [](Call& c) { return withBatchStatistics(c, 4); }},
      {"_batch_norm_with_update_functional", [](Call& c) { return withBatchStatistics(c, 5); }},
      {"instance_norm", instanceNorm},
      {"group_norm", [](Call& c) { return groupNorm(c, 2, 1, 4); }},
      {"native_group_norm", [](Call& c) { return groupNorm(c, 1, 6, 7); }},
      {"layer_norm native_layer_norm", layerNorm},
      {"rms_norm _fused_rms_norm", rmsNorm},
      {"_weight_norm _weight_norm_interface", weightNorm},
      {"native_layer_norm_backward", layerNormGradients},
      {"native_group_norm_backward", groupNormGradients},
  };
}

}  // namespace ingot::torch_import

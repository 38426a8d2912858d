// Normalizations, and the fused ops that end in one.
#include "compiler/builder/indexing.h"
#include "compiler/builder/norms.h"
#include "compiler/builder/reductions.h"
#include "compiler/import/onnx/op_table.h"

namespace ingot::onnx {
namespace {

constexpr double kEpsilon = 1e-5F;
/// The default of the com.microsoft ops, which were made for BERT.
constexpr double kBertEpsilon = 1e-12F;

Tensor inputAs(Node& node, size_t index, Tensor like) {
  return cast(node.input(index), like.type());
}

Values batchNormalization(Node& node) {
  Tensor x = widen(floats(node.input(0)));
  if (x.rank() == 1) x = unsqueeze(x, {1});
  double epsilon = node.real("epsilon", kEpsilon);
  double momentum = node.real("momentum", 0.9F);
  node.ignore({"spatial"});  // The ranks of the inputs tell the same.
  Tensor centre = inputAs(node, 3, x);
  Tensor variance = inputAs(node, 4, x);
  Values results = {Tensor()};
  Tensor y;
  if (node.flag("training_mode")) {
    Axes others = axisRange(2, x.rank());
    others.insert(others.begin(), 0);
    Deviations batch = deviationsOf(x, others, epsilon);
    for (auto [running, current] : {std::pair(centre, batch.mean), {variance, batch.variance()}})
      results.emplace_back(cast(running * momentum + squeeze(current, others) * (1 - momentum),
                                node.input(3).type()));
    y = batch.normalized().value * perChannel(inputAs(node, 1, x), x);
  } else {
    Tensor scale = inputAs(node, 1, x) / map(variance + epsilon, sqrt);
    y = (x - perChannel(centre, x)) * perChannel(scale, x);
  }
  y = y + perChannel(inputAs(node, 2, x), x);
  results[0] = cast(reshape(y, node.input(0).shape()), node.input(0).type());
  return results;
}

Values instanceNormalization(Node& node) {
  Tensor x = floats(node.input(0));
  Tensor y = normalize(x, axisRange(2, x.rank()), node.real("epsilon", kEpsilon)).value;
  return cast(y * perChannel(inputAs(node, 1, y), y) + perChannel(inputAs(node, 2, y), y),
              x.type());
}

Tensor normalizeGroups(Node& node, Tensor x, int64_t groups, bool scalesGroups) {
  if (groups < 1) fail("the count of groups must be positive, but is {}", groups);
  Shape shape = {x.dim(0), groups, floorDiv(x.dim(1), groups)};
  llvm::append_range(shape, x.shape().drop_front(2));
  Tensor y = normalize(reshape(floats(x), shape), axisRange(2, x.rank() + 1),
                       node.real("epsilon", kEpsilon))
                 .value;
  if (!scalesGroups) y = reshape(y, x.shape());
  y = y * perChannel(inputAs(node, 1, y), y) + perChannel(inputAs(node, 2, y), y);
  return reshape(y, x.shape());
}

Values groupNormalization(Node& node) {
  node.ignore({"stash_type"});
  Tensor x = node.input(0);
  return cast(normalizeGroups(node, x, node.integer("num_groups"), node.opset < 21), x.type());
}

Values groupNorm(Node& node) {
  Tensor x = node.input(0);
  int64_t channels = node.flag("channels_last", true) ? -1 : 1;
  Tensor y = normalizeGroups(node, moveAxis(x, channels, 1), node.integer("groups"), false);
  if (node.flag("activation")) y = y * map(y, sigmoid);
  return cast(moveAxis(y, 1, channels), x.type());
}

/// Normalizes `axis` and all later axes. `value` is then scaled and shifted, and has the scale's
/// type.
Normalized normalizeLayer(Tensor x, int64_t axis, double epsilon, bool centre, Tensor scale,
                          Tensor shift) {
  Normalized result = normalize(floats(x), axisRange(x.axis(axis), x.rank()), epsilon, centre);
  auto fit = [&](Tensor given) { return broadcastTo(cast(given, result.value.type()), x.shape()); };
  Tensor y = result.value * fit(scale);
  result.value = cast(shift ? y + fit(shift) : y, scale.type());
  return result;
}

template <bool kCentre>
Values layerNormalization(Node& node) {
  ElementType stash = node.type("stash_type", F32);
  auto [y, centre, inverse] =
      normalizeLayer(node.input(0), node.integer("axis", -1), node.real("epsilon", kEpsilon),
                     kCentre, node.input(1), node.optionalInput(2));
  if (kCentre) return {y, cast(centre, stash), cast(inverse, stash)};
  return {y, cast(inverse, stash)};
}

template <bool kCentre>
Values skipLayerNormalization(Node& node) {
  Tensor x = node.input(0);
  Tensor sum = widen(x) + widen(node.input(1));
  if (Tensor bias = node.optionalInput(kCentre ? 4 : 3)) sum = sum + widen(bias);
  auto [y, centre, inverse] =
      normalizeLayer(sum, -1, node.real("epsilon", kBertEpsilon), kCentre, node.input(2),
                     kCentre ? node.optionalInput(3) : Tensor());
  if (!kCentre) centre = node.builder.full(inverse.shape(), F32, 0);
  return {y, cast(centre, F32), cast(inverse, F32), cast(sum, x.type())};
}

Values embedLayerNormalization(Node& node) {
  node.ignore({"mask_index_type"});
  Tensor words = node.input(0, 2);
  Tensor positions = node.optionalInput(8);
  if (!positions) positions = node.builder.iota(words.shape(), 1, I64);
  auto embed = [&](size_t table, Tensor ids) {
    return widen(take(node.input(table, 2), ids, 0, OutOfRange::Fail));
  };
  Tensor sum = embed(2, words) + embed(3, positions);
  if (node.optionalInput(1)) sum = sum + embed(4, node.input(1, 2));
  Tensor y = normalizeLayer(sum, -1, node.real("epsilon", kBertEpsilon), true, node.input(5),
                            node.optionalInput(6))
                 .value;
  Tensor lengths = node.builder.full({words.dim(0)}, I32, 0);
  if (node.optionalInput(7))
    lengths = reduce(map(node.input(7, 2), [](Scalar x) { return cast(eq(x, 1), I32); }),
                     Reduction::Sum, {1});
  return {y, lengths, cast(sum, y.type())};
}

Values meanVarianceNormalization(Node& node) {
  Tensor x = widen(floats(node.input(0)));
  Axes axes = node.has("axes") ? Axes(ArrayRef(node.integers("axes"))) : Axes{0, 2, 3};
  if (axes.empty()) axes = axisRange(0, x.rank());
  double epsilon = node.real("epsilon", 1e-9F);
  Deviations spread = deviationsOf(x, axes, epsilon * epsilon);
  Tensor divisor = map(spread.scaledVariance(), sqrt) + spread.scale * epsilon;
  return cast(spread.scaled / divisor, node.input(0).type());
}

Values lpNormalization(Node& node) {
  Tensor x = widen(floats(node.input(0)));
  int64_t power = node.integer("p", 2);
  if (power != 1 && power != 2) fail("the attribute `p` must be 1 or 2, but is {}", power);
  Axes axes = {node.integer("axis", -1)};
  x = x * scaleFor(x, axes);
  Tensor norm = reduce(power == 1 ? map(x, abs) : x * x, Reduction::Sum, axes, true);
  if (power == 2) norm = map(norm, sqrt);
  return cast(
      map(x, norm, [](Scalar value, Scalar by) { return select(eq(by, 0), 0, value / by); }),
      node.input(0).type());
}

Values localResponseNormalization(Node& node) {
  Tensor x = widen(floats(node.input(0)));
  int64_t size = node.integer("size");
  if (size < 1) fail("the size must be positive, but is {}", size);
  std::vector<Window> windows(x.rank());
  windows[x.axis(1)] = {.size = size, .padding = {(size - 1) / 2, size / 2}};
  double alpha = node.real("alpha", 1e-4F) / static_cast<double>(size);
  double beta = node.real("beta", 0.75);
  // Squaring each element in every window costs less than storing the squares.
  const Tensor near = ingot::windows(x, windows, node.builder.full({}, x.type(), 0));
  const Tensor squares = map(near, [](Scalar each) { return each * each; });
  Tensor energy = reduce(squares, Reduction::Sum, axisRange(x.rank(), near.rank())) * alpha +
                  node.real("bias", 1);
  return cast(x / map(energy, [&](Scalar value) { return pow(value, beta); }),
              node.input(0).type());
}

}  // namespace

Ops normalizationOps() {
  return {
      {"BatchNormalization", 5, batchNormalization},
      {"GroupNormalization", 3, groupNormalization},
      {"InstanceNormalization", 3, instanceNormalization},
      {"LRN", 1, localResponseNormalization},
      {"LayerNormalization", 3, layerNormalization<true>},
      {"LpNormalization", 1, lpNormalization},
      {"MeanVarianceNormalization", 1, meanVarianceNormalization},
      {"RMSNormalization", 2, layerNormalization<false>},
      // ONNX Runtime puts this one in the default domain.
      {"SimplifiedLayerNormalization", 2, layerNormalization<false>},
      {"com.microsoft.EmbedLayerNormalization", 9, embedLayerNormalization},
      {"com.microsoft.GroupNorm", 3, groupNorm},
      {"com.microsoft.SkipLayerNormalization", 5, skipLayerNormalization<true>},
      {"com.microsoft.SkipSimplifiedLayerNormalization", 4, skipLayerNormalization<false>},
  };
}

}  // namespace ingot::onnx

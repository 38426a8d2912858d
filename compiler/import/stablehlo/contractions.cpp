// StableHLO's dot products and convolutions, and the batch norms that follow them.
#include "compiler/builder/contractions.h"

#include <llvm/ADT/StringExtras.h>

#include "compiler/builder/elementwise.h"
#include "compiler/builder/norms.h"
#include "compiler/builder/reductions.h"
#include "compiler/import/stablehlo/quantized.h"
#include "compiler/import/stablehlo/rules.h"
#include "compiler/import/stablehlo/syntax.h"

namespace ingot::mlir_import::stablehlo {
namespace {

/// Axes of one operand of a dot product.
struct DotAxes {
  Axes batch, contracted;
};

Tensor dotOf(const Node& node, const DotAxes& left, const DotAxes& right) {
  const Tensor lhs = node.tensor(0);
  const Tensor rhs = node.tensor(1);
  const Axes lhsPaired = checkAxes(joined({left.batch, left.contracted}), lhs.rank(), "lhs");
  const Axes rhsPaired = checkAxes(joined({right.batch, right.contracted}), rhs.rank(), "rhs");
  if (left.batch.size() != right.batch.size() || lhsPaired.size() != rhsPaired.size())
    fail("both operands must have as many batching axes, and as many contracting ones");

  Axes rhsLabels = axisRange(lhs.rank(), lhs.rank() + rhs.rank());
  Axes resultLabels = joined({left.batch, otherAxes(lhs.rank(), lhsPaired)});
  for (const int64_t axis : otherAxes(rhs.rank(), rhsPaired))
    resultLabels.push_back(rhsLabels[axis]);
  for (const auto [mine, theirs] : llvm::zip(lhsPaired, rhsPaired)) {
    node.builder().requireEqual(lhs.dim(mine), rhs.dim(theirs), "the sizes of paired axes");
    rhsLabels[theirs] = mine;
  }
  return einsum(lhs, axisRange(0, lhs.rank()), rhs, rhsLabels, resultLabels, realResultType(node));
}

Values dotGeneral(Node& node) {
  node.expectOperands(2);
  const Attributes numbers = node.fields("dot_dimension_numbers");
  const auto axesOfSide = [&](std::string_view side) {
    return DotAxes{numbers.integers(fmt::format("{}_batching_dimensions", side), Axes()),
                   numbers.integers(fmt::format("{}_contracting_dimensions", side), Axes())};
  };
  return dotOf(node, axesOfSide("lhs"), axesOfSide("rhs"));
}

Values dot(Node& node) {
  node.expectOperands(2);
  return dotOf(node, {{}, {node.tensor(0).rank() - 1}}, {{}, {0}});
}

Values einsumOf(Node& node) {
  Tensors operands = node.tensors();
  for (Tensor& x : operands) x = cast(x, realResultType(node));
  return einsum(node.word("einsum_config"), operands);
}

/// For a convolution's input, filter and result: its axes in the order that `convolve` takes them.
using Layouts = std::array<Axes, 3>;

/// From `[b, 0, f]x[0, i, o]->[b, 0, f]`.
Layouts readLayouts(llvm::StringRef text, int64_t rank) {
  std::vector<std::string> spatial;
  for (int64_t axis = 0; axis < rank - 2; ++axis) spatial.push_back(std::to_string(axis));
  Layouts layouts;
  for (const auto [index, layout] : llvm::enumerate(layouts)) {
    const auto [list, rest] = text.split('[').second.split(']');
    text = rest;
    std::vector<llvm::StringRef> labels;
    for (const llvm::StringRef label : llvm::split(list, ',')) labels.push_back(label.trim());
    std::vector<std::string> order = spatial;
    order.insert(index == 1 ? order.end() : order.begin(), index == 1 ? "i" : "b");
    order.emplace_back(index == 1 ? "o" : "f");
    if (!std::ranges::is_permutation(labels, order, std::equal_to<llvm::StringRef>()))
      fail("the layout [{}] must be made of {}", list.str(), fmt::join(order, ", "));
    for (const std::string& label : order)
      layout.push_back(llvm::find(labels, label) - labels.begin());
  }
  return layouts;
}

Layouts layoutsOf(const Node& node, int64_t rank) {
  const auto given = node.attribute<mlir::OpaqueAttr>("dimension_numbers");
  llvm::StringRef text = given.getAttrData().split('<').second.ltrim();
  if (!text.consume_front("raw")) return readLayouts(text, rank);

  mlir::Builder attributes(given.getContext());
  const auto plain =
      mlir::OpaqueAttr::get(given.getDialectNamespace(), "conv<" + text.str(), given.getType());
  const Attributes fields = Attributes(attributes.getDictionaryAttr({{"dimension_numbers", plain}}))
                                .fields("dimension_numbers");
  const auto image = [&](const std::string& name) {
    return joined({fields.integer(name + "_batch_dimension", 0),
                   fields.integers(name + "_spatial_dimensions", Axes()),
                   fields.integer(name + "_feature_dimension", 0)});
  };
  return {image("input"),
          joined({fields.integers("kernel_spatial_dimensions", Axes()),
                  fields.integer("kernel_input_feature_dimension", 0),
                  fields.integer("kernel_output_feature_dimension", 0)}),
          image("output")};
}

/// Turns groups of the batch into groups of channels.
Tensor regroupBatch(Tensor input, int64_t groups) {
  input.builder().require(-mod(input.dim(0), groups), "a batch of {} does not split into {} groups",
                          {input.dim(0), groups});
  Shape shape = {groups, floorDiv(input.dim(0), groups)};
  llvm::append_range(shape, input.shape().drop_front());
  return flatten(moveAxis(reshape(input, shape), 0, -2), input.rank() - 1, input.rank() + 1);
}

Values convolution(Node& node) {
  const int64_t rank = node.tensor(0).rank();
  if (rank < 2) fail("its input must have a batch axis and a feature axis");
  const size_t spatial = rank - 2;
  const bool dynamic = node.op()->getName().stripDialect() == "dynamic_conv";
  node.expectOperands(dynamic ? 3 : 2);
  const Layouts layouts = layoutsOf(node, rank);
  for (const Axes& layout : layouts)
    if (std::ssize(checkAxes(layout, rank, "dimension_numbers")) != rank)
      fail("'dimension_numbers' must name all {} axes", rank);

  Tensor input = transpose(node.tensor(0), layouts[0]);
  Tensor filter = transpose(node.tensor(1), layouts[1]);
  for (const auto [axis, reversed] :
       llvm::enumerate(sizesNamed(node, "window_reversal", spatial, 0)))
    if (reversed != 0) filter = reverse(filter, static_cast<int64_t>(axis));

  const int64_t featureGroups = node.integer("feature_group_count");
  const int64_t batchGroups = node.integer("batch_group_count");
  if (std::min(featureGroups, batchGroups) != 1)
    fail("one group count must be 1, and the other positive");
  if (batchGroups > 1) input = regroupBatch(input, batchGroups);

  const std::vector<Window> all = makeWindows(
      node.builder(), filter.shape().take_front(spatial),
      sizesNamed(node, "window_strides", spatial, 1), sizesNamed(node, "lhs_dilation", spatial, 1),
      sizesNamed(node, "rhs_dilation", spatial, 1),
      dynamic ? sizesIn(node, 2, 2 * spatial) : sizesNamed(node, "padding", 2 * spatial, 0));
  Axes back(rank);
  for (int64_t axis = 0; axis < rank; ++axis) back[layouts[2][axis]] = axis;
  return transpose(convolve(input, filter, all, featureGroups * batchGroups, realResultType(node)),
                   back);
}

/// The first operand of a batch norm, and the others as they apply to it.
class BatchNorm {
 public:
  BatchNorm(const Node& node, size_t operands)
      : x(node.tensor(0)), epsilon(node.real("epsilon")), node_(node) {
    node.expectOperands(operands);
    if (!isFloat(x.type())) fail("it is not defined for {}", nameOf(x.type()));
    axis_ = axisNamed(node, "feature_index", x.rank());
    axes = otherAxes(x.rank(), axis_);
  }

  Tensor perFeature(size_t operand) const {
    return unsqueeze(assumeShape(node_.tensor(operand), x.dim(axis_), "the numbers of features"),
                     axes);
  }
  Tensor inverseDeviation(Tensor variance) const { return map(variance + epsilon, rsqrt); }

  Tensor x;
  double epsilon;
  Axes axes;  ///< All but the features'.

 private:
  const Node& node_;
  int64_t axis_;
};

Values batchNormInference(Node& node) {
  const BatchNorm norm(node, 5);
  const Tensor scale = norm.inverseDeviation(norm.perFeature(4)) * norm.perFeature(1);
  return (norm.x - norm.perFeature(3)) * scale + norm.perFeature(2);
}

Values batchNormTraining(Node& node) {
  const BatchNorm norm(node, 3);
  const Deviations batch = deviationsOf(norm.x, norm.axes, norm.epsilon);
  auto narrowed = [&](Tensor x) { return cast(x, norm.x.type()); };
  return {narrowed(batch.normalized().value) * norm.perFeature(1) + norm.perFeature(2),
          narrowed(squeeze(batch.mean, norm.axes)), narrowed(squeeze(batch.variance(), norm.axes))};
}

Values batchNormGradient(Node& node) {
  const BatchNorm norm(node, 5);
  const Tensor gradient = sameShape({norm.x, node.tensor(4)})[1];
  const Tensor inverse = norm.inverseDeviation(norm.perFeature(3));
  const Tensor normalized = (norm.x - norm.perFeature(2)) * inverse;
  const Tensor weighted = gradient * normalized;
  const Tensor projected =
      gradient - mean(gradient, norm.axes, true) - normalized * mean(weighted, norm.axes, true);
  return {projected * (norm.perFeature(1) * inverse), reduce(weighted, Reduction::Sum, norm.axes),
          reduce(gradient, Reduction::Sum, norm.axes)};
}

}  // namespace

OpRules contractionOps() {
  const char* const einsumSyntax = "%* config = $einsum_config:word <attrs> : <signature>";
  OpRules rules = {
      {"batch_norm_grad", batchNormGradient},
      {"batch_norm_inference", batchNormInference},
      {"batch_norm_training", batchNormTraining},
      {"convolution", convolution, parseConvolution},
      {"dot", dot, parseDot},
      {"dot_general", dotGeneral, parseDot},
      {"dynamic_conv", convolution, parseConvolution},
      {"einsum", einsumOf, einsumSyntax},
      {"unary_einsum", einsumOf, einsumSyntax},
  };
  for (OpRule& rule : rules) rule.handler = onRealValues(std::move(rule.handler));
  return rules;
}

}  // namespace ingot::mlir_import::stablehlo

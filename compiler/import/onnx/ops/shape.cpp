// Ops that rearrange or repeat all the elements of a tensor.
#include "compiler/builder/broadcasting.h"
#include "compiler/import/onnx/axis_list.h"
#include "compiler/import/onnx/op_table.h"
#include "compiler/import/onnx/rank_choices.h"
#include "compiler/ir/size_cases.h"

namespace ingot::onnx {
namespace {

Values identity(Node& node) {
  if (node.inputs.empty()) fail("input 0 is missing");
  return node.inputs;
}

/// `sizes` with the input's size in the place of each that is 0, now or at run time.
Shape copyZeros(Node& node, Tensor x, Shape sizes) {
  Shape exact = sizes;
  Dim ignored;
  for (auto [size, own, copy] : llvm::zip(sizes, x.shape(), exact)) {
    if (!mayEqualAlone(size, 0, own)) continue;
    const Dim copied = equalTo(size, 0) * own;
    copy += copied;
    // A formula such as batch * length is 0 only if the tensor is empty. To choose at run time for
    // that case would hide from every later op how its sizes are related.
    if (node.needsPlainSizes && size != 0 && !mayEqualAlone(size, 0, x.count()))
      ignored += copied;
    else
      size = copy = size == 0 ? own : abbreviate(node.builder, copy, {rangeOf(size).low, kMaxSize});
  }
  if (ignored == 0) return sizes;
  // Where the copies leave no size that is 0 or -1, the specification gives the op no result.
  const Dim smallest = std::accumulate(exact.begin(), exact.end(), Dim(1), ingot::min);
  node.builder.require(max(-ignored, smallest - 1),
                       "a computed size of 0 would copy another size of an empty tensor; set "
                       "`allowzero`, or compile for these sizes with --dim");
  return sizes;
}

/// A size of 0 copies the input's, and one of -1 is whatever is left.
Values reshapeTo(Node& node) {
  Builder& builder = node.builder;
  Tensor x = node.input(0);
  Shape given = toDims(node.input(1, 1), {-1, kMaxSize});
  auto mayBeOpen = [&](const Dim& size) {
    const bool isFormula = size.asAtom() == nullptr;
    return !size.isConstant() && !provablyNonNegative(size) && !(isFormula && node.needsPlainSizes);
  };
  const bool isOpenAtRunTime = llvm::any_of(given, mayBeOpen);
  if (!node.flag("allowzero")) given = copyZeros(node, x, given);
  if (!isOpenAtRunTime) return reshape(x, given);

  Shape shape;
  for (const Dim& size : given) {
    builder.require(size + 1, "a size must be -1 or more, but is {}", size);
    shape.push_back(abbreviate(builder, size + 2 * lessThan(size, 0)));
  }
  Dim rest = abbreviate(builder, floorDiv(x.count(), product(shape)));
  for (auto [size, mark] : llvm::zip(shape, given))
    size = abbreviate(builder, size + lessThan(mark, 0) * (rest - 1));
  return reshape(x, shape);
}

Values flattenAt(Node& node) {
  Tensor x = node.input(0);
  int64_t axis = node.integer("axis", 1);
  if (axis != x.rank()) axis = x.axis(axis);
  return reshape(x, {product(x.shape().take_front(axis)), product(x.shape().drop_front(axis))});
}

Values squeezeAxes(Node& node) {
  Tensor x = node.input(0);
  if (Tensor given = node.operand(1, "axes"); given && given.count() != 0) {
    AxisList axes(node.builder, given, x.rank());
    if (std::optional<Axes> known = axes.constants()) return squeeze(x, *known);
    return reshape(x, axes.removeFrom(x.shape()));
  }
  Axes ones;
  for (auto [axis, size] : llvm::enumerate(x.shape())) {
    const Dim isOne = equalTo(size, 1);
    if (isOne.isConstant() ? isOne == 1 : decideRank(node, cast(node.builder.fromDim(isOne), Bool)))
      ones.push_back(axis);
  }
  return squeeze(x, ones);
}

Values unsqueezeAxes(Node& node) {
  Tensor x = node.input(0);
  Tensor given = node.operand(1, "axes");
  if (!given) fail("the axes are missing");
  AxisList axes(node.builder, given, x.rank() + given.count().value());
  if (std::optional<Axes> known = axes.constants()) return unsqueeze(x, *known);
  return reshape(x, axes.insertInto(x.shape()));
}

Values permute(Node& node) {
  Tensor x = node.input(0);
  if (node.has("perm")) return transpose(x, node.integers("perm"));
  return transpose(x, Axes(llvm::reverse(axisRange(0, x.rank()))));
}

Values expand(Node& node) {
  Tensor x = node.input(0);
  Shape shape = toDims(node.input(1, 1), {0, kMaxSize});
  if (shape.size() < x.rank()) shape.insert(shape.begin(), x.rank() - shape.size(), 1);
  for (auto [size, own] : llvm::zip(llvm::reverse(shape), llvm::reverse(x.shape())))
    size = broadcastSize(node.builder, own, size);
  return broadcastTo(x, shape);
}

Values repeat(Node& node) {
  Tensor repeats = assumeShape(node.input(1, 1), {node.input(0).rank()}, "the counts of axes");
  return tile(node.input(0), toDims(repeats, {0, kMaxSize}));
}

Values concatenate(Node& node) { return concat(node.inputsFrom(0), node.integer("axis")); }

int64_t blockSize(Node& node) {
  int64_t size = node.integer("blocksize");
  if (size < 1) fail("the block size must be positive, but is {}", size);
  return size;
}

Values depthToSpace(Node& node) {
  Tensor x = node.input(0, 4);
  Dim block = blockSize(node);
  Dim channels = floorDiv(x.dim(1), block * block);
  Tensor blocks =
      node.choice("mode", {"DCR", "CRD"}) == 0
          ? transpose(reshape(x, {x.dim(0), block, block, channels, x.dim(2), x.dim(3)}),
                      {0, 3, 4, 1, 5, 2})
          : transpose(reshape(x, {x.dim(0), channels, block, block, x.dim(2), x.dim(3)}),
                      {0, 1, 4, 2, 5, 3});
  return reshape(blocks, {x.dim(0), channels, x.dim(2) * block, x.dim(3) * block});
}

Values spaceToDepth(Node& node) {
  Tensor x = node.input(0, 4);
  Dim block = blockSize(node);
  Dim height = floorDiv(x.dim(2), block);
  Dim width = floorDiv(x.dim(3), block);
  Tensor blocks = reshape(x, {x.dim(0), x.dim(1), height, block, width, block});
  blocks = node.choice("mode", {"DCR", "CRD"}) == 0 ? transpose(blocks, {0, 3, 5, 1, 2, 4})
                                                    : transpose(blocks, {0, 1, 3, 5, 2, 4});
  return flatten(blocks, 1, 4);
}

}  // namespace

Ops shapeOps() {
  return {
      {"Concat", kVariadic, concatenate},
      {"DepthToSpace", 1, depthToSpace},
      {"Expand", 2, expand},
      {"Flatten", 1, flattenAt},
      {"Identity", 1, identity},
      {"Reshape", 2, reshapeTo},
      {"SpaceToDepth", 1, spaceToDepth},
      {"Squeeze", 2, squeezeAxes},
      {"Tile", 2, repeat},
      {"Transpose", 1, permute},
      {"Unsqueeze", 2, unsqueezeAxes},
  };
}

}  // namespace ingot::onnx

// The `shape` dialect, with which TensorFlow and CHLO's own lowering compute dynamic sizes. A shape
// is a tensor of indices, and a constraint is checked where it is stated.
#include "compiler/builder/broadcasting.h"
#include "compiler/builder/elementwise.h"
#include "compiler/import/mlir/front_ends.h"

namespace ingot::mlir_import {
namespace {

Values shapeOf(Node& node) { return node.builder().fromDims(node.tensor(0).shape()); }

Values constantShape(Node& node) { return node.builder().integers(node.integers("shape")); }

Values fromExtents(Node& node) {
  Shape shape;
  for (size_t index = 0; index < node.size(); ++index) shape.push_back(node.dim(index));
  return node.builder().fromDims(shape);
}

Values getExtent(Node& node) {
  const Shape shape = node.dims(0);
  return shape[normalizeAxis(node.dim(1).value(), std::ssize(shape))];
}

Values broadcastShapes(Node& node) {
  Shape result;
  for (size_t index = 0; index < node.size(); ++index) {
    const Shape shape = node.dims(index);
    if (shape.size() > result.size())
      result.insert(result.begin(), shape.size() - result.size(), 1);
    for (const auto [size, other] : llvm::zip(llvm::reverse(result), llvm::reverse(shape)))
      size = broadcastSize(node.builder(), size, other);
  }
  return node.builder().fromDims(result);
}

Values requireBroadcastable(Node& node) {
  broadcastShapes(node);
  return Value();
}

Values requireEqualShapes(Node& node) {
  const Shape first = node.dims(0);
  for (size_t index = 1; index < node.size(); ++index) {
    const Shape shape = node.dims(index);
    if (shape.size() != first.size())
      fail("the shapes {} and {} must be equal", toString(first), toString(shape));
    for (const auto [a, b] : llvm::zip(first, shape)) node.builder().requireEqual(a, b, "sizes");
  }
  return Value();
}

Values requireTrue(Node& node) {
  node.builder().require(node.dim(0) - 1, node.word("msg"));
  return Value();
}

Values constantWitness(Node& node) {
  node.builder().require(node.flag("passing") ? 0 : -1, "a constraint on shapes does not hold");
  return Value();
}

Values assuming(Node& node) { return node.translator().run(node.region(), {}); }

}  // namespace

FrontEnd shapeFrontEnd() {
  FrontEnd frontEnd;
  frontEnd.ops = {
      {"any", [](Node& node) -> Values { return node.value(0); }},
      {"assuming", assuming},
      {"assuming_all", ignoreOp},
      {"assuming_yield", nullptr},
      {"broadcast", broadcastShapes},
      {"const_shape", constantShape},
      {"const_size", [](Node& node) -> Values { return Dim(node.integer("value")); }},
      {"const_witness", constantWitness},
      {"cstr_broadcastable", requireBroadcastable},
      {"cstr_eq", requireEqualShapes},
      {"cstr_require", requireTrue},
      {"dim", [](Node& node) -> Values { return node.tensor(0).dim(node.dim(1).value()); }},
      {"from_extent_tensor", forwardOperands},
      {"from_extents", fromExtents},
      {"get_extent", getExtent},
      {"index_to_size", forwardOperands},
      {"num_elements", [](Node& node) -> Values { return product(node.dims(0)); }},
      {"rank", [](Node& node) -> Values { return Dim(std::ssize(node.dims(0))); }},
      {"shape_of", shapeOf},
      {"size_to_index", forwardOperands},
      {"to_extent_tensor", forwardOperands},
  };
  return frontEnd;
}

}  // namespace ingot::mlir_import

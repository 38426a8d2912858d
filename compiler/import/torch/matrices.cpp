// Products of matrices and vectors, attention, and distances.
#include "compiler/builder/contractions.h"
#include "compiler/builder/elementwise.h"
#include "compiler/builder/indexing.h"
#include "compiler/builder/norms.h"
#include "compiler/builder/reductions.h"
#include "compiler/import/torch/op_table.h"

namespace ingot::torch_import {
namespace {

Tensor multiply(Call& call, Tensor lhs, Tensor rhs) {
  if (lhs.rank() < 3 || rhs.rank() < 3) return matmul(lhs, rhs, call.workType());
  const std::vector<Shape> shapes = call.batchedShapes({lhs, rhs}, 2);
  return matmul(call.renamed(lhs, shapes[0]), call.renamed(rhs, shapes[1]), call.workType());
}

Tensor multiplyOperands(Call& call, size_t first) {
  return multiply(call, call.tensor(first), call.tensor(first + 1));
}

/// beta * x + alpha * product, for the arguments (x, lhs, rhs, beta, alpha). A beta of zero hides
/// NaNs in x.
Tensor addProduct(Call& call, Tensor product) {
  if (call.real(4) != 1) product = product * call.widened(4);
  if (call.real(3) == 0) return product;
  const Tensor x = call.broadcast(call.widened(0), product.shape());
  return product + (call.real(3) == 1 ? x : x * call.widened(3));
}

Tensor outer(Call& call, size_t first) {
  return unsqueeze(call.widened(first), 1) * unsqueeze(call.widened(first + 1), 0);
}

Tensor linear(Call& call) {
  const Tensor weights = call.tensorOfRank(1, 1, 2);
  const Tensor product = multiply(call, call.tensor(0), swapAxes(weights, 0, -1));
  return call.given(2) ? product + call.broadcast(call.widened(2), product.shape()) : product;
}

Tensor bilinear(Call& call) {
  const Tensor product =
      einsum("...i,oij,...j->...o", {call.widened(0), call.widened(2), call.widened(1)});
  return call.given(3) ? product + call.widened(3) : product;
}

Tensor einsumOp(Call& call) {
  Tensors operands = call.tensors(1);
  for (Tensor& x : operands) x = cast(x, call.workType());
  return einsum(call.text(0), operands);
}

Tensor contractAxes(Call& call, ArrayRef<int64_t> lhsAxes, ArrayRef<int64_t> rhsAxes) {
  const Tensor lhs = call.tensor(0), rhs = call.tensor(1);
  if (lhsAxes.size() != rhsAxes.size()) fail("the lists of axes must have one length");
  const Axes lhsLabels = axisRange(0, lhs.rank());
  Axes rhsLabels = axisRange(lhs.rank(), lhs.rank() + rhs.rank());
  Axes kept = axisRange(0, lhs.rank() + rhs.rank());
  for (auto [left, right] : llvm::zip(lhsAxes, rhsAxes)) {
    llvm::erase(kept, lhs.axis(left));
    llvm::erase(kept, std::exchange(rhsLabels[rhs.axis(right)], lhs.axis(left)));
  }
  return einsum(lhs, lhsLabels, rhs, rhsLabels, kept, call.workType());
}

Tensor innerProduct(Call& call) {
  const bool hasScalar = call.tensor(0).rank() == 0 || call.tensor(1).rank() == 0;
  return hasScalar ? contractAxes(call, {}, {}) : contractAxes(call, -1, -1);
}

Tensor multiplyChain(Call& call) {
  Tensor product;
  for (const Tensor x : call.tensors(0)) product = product ? multiply(call, product, x) : x;
  return product;
}

Tensor kronecker(Call& call) {
  const Tensor lhs = call.widened(0), rhs = call.widened(1);
  Shape lhsShape, rhsShape, shape;
  for (int64_t axis = -std::max(lhs.rank(), rhs.rank()); axis < 0; ++axis) {
    const Dim outer = -axis <= lhs.rank() ? lhs.dim(axis) : 1;
    const Dim inner = -axis <= rhs.rank() ? rhs.dim(axis) : 1;
    lhsShape.append({outer, 1});
    rhsShape.append({1, inner});
    shape.push_back(outer * inner);
  }
  return reshape(reshape(lhs, lhsShape) * reshape(rhs, rhsShape), shape);
}

Tensor blockDiagonal(Call& call) {
  Tensors blocks = call.tensors(0);
  Dim width = 0, column = 0;
  for (Tensor& x : blocks) {
    x = cast(withRank(x, 2), call.resultType());
    width += x.dim(1);
  }
  for (Tensor& x : blocks) {
    const Dim before = std::exchange(column, column + x.dim(1));
    x = pad(x, {{}, {before, width - column}}, call.builder.full({}, x.type(), 0));
  }
  return concat(blocks, 0);
}

Tensor crossProduct(Call& call) {
  const Tensors both = call.aligned({call.widened(0), call.widened(1)});
  const int64_t axis =
      call.integer(2, llvm::find(both[0].shape(), Dim(3)) - both[0].shape().begin());
  auto turned = [&](Tensor x, int64_t by) {
    call.builder.requireEqual(x.dim(axis), 3, "the length of a vector, and 3");
    return rolled(x, axis, -by);
  };
  return turned(both[0], 1) * turned(both[1], 2) - turned(both[0], 2) * turned(both[1], 1);
}

// ---- Attention

/// The first three arguments are the query, the key and the value. The causal flag follows the
/// dropout. With `endsTogether` it lets the last query see the last key, and otherwise the first
/// the first.
Tensor attend(Call& call, std::optional<size_t> maskAt, size_t dropoutAt, size_t scaleAt,
              bool endsTogether = false) {
  call.refuseDropout(dropoutAt, true);
  Tensors inputs;
  const int64_t rank = std::max<int64_t>(call.tensor(0).rank(), 3);
  for (size_t index = 0; index < 3; ++index) {
    inputs.push_back(withRank(call.tensorOfRank(index, 2, rank), rank));
  }
  const std::vector<Shape> shapes = call.batchedShapes(inputs, 3);
  for (auto [x, shape] : llvm::zip(inputs, shapes)) x = call.broadcast(x, shape);

  AttentionOptions options;
  if (call.given(scaleAt)) options.scale = call.widened(scaleAt);
  if (call.flag(dropoutAt + 1))
    options.causalOffset = endsTogether ? inputs[1].dim(-2) - inputs[0].dim(-2) : 0;
  if (maskAt && call.given(*maskAt)) {
    Shape scores(inputs[0].shape());
    scores.back() = inputs[1].dim(-2);
    options.mask = call.renamed(call.tensor(*maskAt), scores);
  }
  const Tensor result = attention(inputs[0], inputs[1], inputs[2], options);
  return call.tensor(0).rank() == 2 ? squeeze(result, 0) : result;
}

/// PyTorch's fused kernels have so many results, of which the others are for the backward pass.
Values firstOf(size_t count, Call& call, Tensor result) {
  call.refuseUseOfResultsFrom(1);
  Values results;
  results.resize(count);
  results[0] = result;
  return results;
}

// ---- Distances

Tensor difference(Call& call) {
  const ElementType type = promote(call.commonType({0, 1}), call.workType());
  const Tensors both = call.aligned({call.tensor(0, type), call.tensor(1, type)});
  return both[0] - both[1];
}

Tensor distancesBetweenRows(Tensor a, Tensor b, double order) {
  const Tensor differences = unsqueeze(a, -2) - unsqueeze(b, -3);
  if (order != 0) return vectorNorm(differences, order, -1, false);
  // A NaN spoils the count, where a norm of order 0 would count it.
  return reduce(map(differences, [](Scalar d) { return minimum(ceil(abs(d)), 1); }), Reduction::Sum,
                {-1});
}

Tensor distancesWithinRows(Call& call) {
  const Tensor x = cast(call.tensorOfRank(0, 2, 2), call.workType());
  const Dim rows = x.dim(0), count = floorDiv(rows * (rows - 1), 2);
  const Tensor pairs = nonZero(call.builder.generate({rows, rows}, [&](ArrayRef<Dim> at) {
    return call.builder.index(at[0]) < call.builder.index(at[1]);
  }));
  return gatherSlices(distancesBetweenRows(x, x, call.real(1)), assumeShape(pairs, {count, 2}), 0,
                      OutOfRange::Fail);
}

Tensor cosineSimilarity(Call& call) {
  const Tensors both = call.aligned({call.widened(0), call.widened(1)});
  const Shape shape = broadcastShape(both);
  const int64_t axis = call.integer(2);
  auto unit = [&](Tensor x) {
    x = atLeastVector(broadcastTo(x, shape));
    return x / map(vectorNorm(x, 2, axis, true), call.widened(3), maximum);
  };
  return reduce(unit(both[0]) * unit(both[1]), Reduction::Sum, axis);
}

Tensor multiplyGroups(Call& call) {
  if (!call.given(2)) return multiplyOperands(call, 0);
  if (call.given(3)) fail("a bias is not supported");
  return groupedMatmul(call.tensor(0), call.tensor(1), call.tensor(2));
}

}  // namespace

Ops matrixOps() {
  return {
      {"matmul linalg_matmul mm bmm mv dot _int_mm",
       [](Call& c) { return multiplyOperands(c, 0); }},
      {"_grouped_mm transformers::grouped_mm_fallback", multiplyGroups},
      {"vdot", [](Call& c) { return multiply(c, map(c.tensor(0), conj), c.tensor(1)); }},
      {"addmm addmv baddbmm", [](Call& c) { return addProduct(c, multiplyOperands(c, 1)); }},
      {"addbmm",
       [](Call& c) { return addProduct(c, reduce(multiplyOperands(c, 1), Reduction::Sum, 0)); }},
      {"addr", [](Call& c) { return addProduct(c, outer(c, 1)); }},
      {"outer ger", [](Call& c) { return outer(c, 0); }},
      {"linear", linear},
      {"bilinear", bilinear},
      {"einsum", einsumOp},
      {"tensordot", [](Call& c) { return contractAxes(c, c.integers(2), c.integers(3)); }},
      {"inner", innerProduct},
      {"linalg_vecdot",
       [](Call& c) {
         return reduce(map(c.widened(0), conj) * c.widened(1), Reduction::Sum, c.integer(2));
       }},
      {"linalg_multi_dot chain_matmul", multiplyChain},
      {"block_diag", blockDiagonal},
      {"kron", kronecker},
      {"cross linalg_cross", crossProduct},

      {"scaled_dot_product_attention", [](Call& c) { return attend(c, 3, 4, 6); }},
      {"_scaled_dot_product_flash_attention_for_cpu",
       [](Call& c) { return firstOf(2, c, attend(c, 5, 3, 6)); }},
      {"_scaled_dot_product_flash_attention",
       [](Call& c) { return firstOf(9, c, attend(c, std::nullopt, 3, 6, true)); }},
      {"_scaled_dot_product_efficient_attention",
       [](Call& c) { return firstOf(4, c, attend(c, 3, 5, 7)); }},
      {"_scaled_dot_product_cudnn_attention",
       [](Call& c) { return firstOf(9, c, attend(c, 3, 5, 8)); }},

      {"dist",
       [](Call& c) {
         const Tensor x = difference(c);
         return vectorNorm(x, c.real(2), axisRange(0, x.rank()), false);
       }},
      {"pairwise_distance",
       [](Call& c) { return vectorNorm(difference(c) + c.real(3), c.real(2), -1, c.flag(4)); }},
      {"cdist _cdist_forward",
       [](Call& c) { return distancesBetweenRows(c.widened(0), c.widened(1), c.real(2)); }},
      {"pdist _pdist_forward", distancesWithinRows},
      {"cosine_similarity", cosineSimilarity},
  };
}

}  // namespace ingot::torch_import

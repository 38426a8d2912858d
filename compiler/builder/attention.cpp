// The attention op.
#include "compiler/builder/broadcasting.h"
#include "compiler/builder/contractions.h"
#include "compiler/builder/elementwise.h"

namespace ingot {
namespace {

/// `x` with each of its heads repeated for the query heads that share it.
Tensor shareHeads(Tensor x, Tensor query) {
  if (x.rank() < 3 || query.rank() < 3 || x.dim(-3) == query.dim(-3) || x.dim(-3) == 1) return x;
  const Dim heads = query.dim(-3), group = floorDiv(heads, x.dim(-3));
  x.builder().requireEqual(group * x.dim(-3), heads, "a multiple of the key heads, and the heads");
  Shape shape(x.shape());
  shape[x.axis(-3)] = heads;
  Indices indices = axesOf(shape);
  indices[x.axis(-3)] = floorDiv(indices[x.axis(-3)], group);
  return x.builder().view(x, shape, indices);
}

}  // namespace

Tensor attention(const AttentionOperands& operands, ArrayRef<Dim> guards, ir::ZeroedRows zeroed,
                 function_ref<Scalar(Scalar, ArrayRef<Dim>)> score) {
  const Tensor query = operands.query, key = operands.key, value = operands.value;
  Builder& builder = query.builder();
  Shape scores(query.shape()), shape(query.shape());
  scores.back() = key.dim(-2);
  shape.back() = value.dim(-1);
  if (product(scores) == 0 || product(shape) == 0) return builder.full(shape, query.type(), 0);
  mlir::Region body;
  builder.scalarRegion(body, query.type(), [&](ArrayRef<Scalar> product) {
    return Scalars{score(product[0], axesOf(scores))};
  });
  auto op = ir::AttentionOp::create(
      builder.tensorOps(), builder.location(), builder.tensorType(query.type(), shape),
      query.value(), key.value(), value.value(),
      llvm::filter_to_vector(guards, std::not_fn(provablyNonNegative)), zeroed,
      operands.weightType ? mlir::TypeAttr::get(builder.scalarType(*operands.weightType))
                          : nullptr);
  op.getScore().takeBody(body);
  return {builder, op};
}

Tensor attention(Tensor query, Tensor key, Tensor value, const AttentionOptions& options) {
  Builder& builder = query.builder();
  const ElementType type = computeType(query.type());
  if (!isFloat(type)) fail("attention takes floats, not {}", nameOf(type));
  if (std::min({query.rank(), key.rank(), value.rank()}) < 2)
    fail("the operands of attention must have at least two axes");
  const bool isNarrow = isSixteenBitFloat(query.type()) && value.type() == query.type();
  key = shareHeads(cast(key, type), query);
  value = shareHeads(cast(value, type), query);
  const Dim depth = builder.requireEqual(query.dim(-1), key.dim(-1), "the depths of attention");
  const Dim keys =
      builder.requireEqual(key.dim(-2), value.dim(-2), "the counts of keys and values");

  Shape batch;
  for (const Tensor& x : {query, key, value, options.mask}) {
    if (!x || x.rank() <= 2) continue;
    while (std::ssize(batch) < x.rank() - 2) batch.insert(batch.begin(), 1);
    for (auto [size, own] : llvm::zip(llvm::reverse(batch), llvm::reverse(x.shape().drop_back(2))))
      size = broadcastSize(builder, size, own);
  }
  auto batched = [&](const Dim& rows, const Dim& columns) {
    Shape shape = batch;
    shape.append({rows, columns});
    return shape;
  };
  auto fitted = [&](Tensor x, const Dim& rows, const Dim& columns) {
    return assumeShape(broadcastTo(x, batched(x.dim(-2), x.dim(-1))), batched(rows, columns));
  };
  const Shape scores = batched(query.dim(-2), keys);
  const Tensor mask = options.mask ? broadcastTo(options.mask, scores) : Tensor();
  const Tensor scale = options.scale ? cast(reshape(options.scale, {}), type)
                                     : map(cast(builder.fromDim(depth), type), rsqrt);
  const Indices axes = axesOf(scores);
  Indices guards;
  if (options.causalOffset)
    guards.push_back(axes[batch.size()] + *options.causalOffset - axes.back());

  auto score = [&](Scalar product, ArrayRef<Dim> at) {
    Scalar x = product * scale({});
    if (options.softCap > 0) x = tanh(x / options.softCap) * options.softCap;
    if (!mask) return x;
    return mask.type() == ElementType::Bool ? select(mask(at), x, -INFINITY)
                                            : x + cast(mask(at), type);
  };
  const AttentionOperands operands{fitted(cast(query, type), query.dim(-2), depth),
                                   fitted(key, keys, depth), fitted(value, keys, value.dim(-1)),
                                   isNarrow ? std::optional(query.type()) : std::nullopt};
  return cast(attention(operands, guards, ir::ZeroedRows::Masked, score), query.type());
}

}  // namespace ingot

// Ops that keep every element: reshapes, transposes, broadcasts, copies and changes of type.
#include "compiler/builder/elementwise.h"
#include "compiler/import/torch/op_table.h"

namespace ingot::torch_import {
namespace {

/// Merges the axes from `first` to `last` inclusive.
Tensor mergeAxes(Call& call) {
  const Tensor x = atLeastVector(call.tensor(0));
  const int64_t first = x.axis(call.integer(1)), last = x.axis(call.integer(2));
  if (first > last) fail("the first axis to merge, {}, comes after the last, {}", first, last);
  return flatten(x, first, last + 1);
}

Tensor splitAxis(Call& call, Shape sizes) {
  const Tensor x = call.tensor(0);
  const int64_t axis = x.axis(call.integer(1));
  if (auto* rest = llvm::find(sizes, Dim(-1)); rest != sizes.end())
    *rest = floorDiv(x.dim(axis), -product(sizes));
  Shape shape(x.shape().take_front(axis));
  llvm::append_range(shape, sizes);
  llvm::append_range(shape, x.shape().drop_front(axis + 1));
  return reshape(x, shape);
}

/// Goes by the sizes that the exporter saw: a dynamic size stays, even if it turns out to be 1.
Tensor dropUnitAxes(Call& call, std::optional<Axes> candidates) {
  const Tensor x = call.tensor(0);
  if (x.rank() == 0) return x;
  Axes axes = normalizeAxes(candidates.value_or(axisRange(0, x.rank())), x.rank());
  const auto after = call.node.result().sizes;
  if (!after || after->size() + axes.size() != x.shape().size()) {
    auto before = call.node.translator().declared(call.node.op()->getOperand(0).getType());
    llvm::erase_if(axes, [&](int64_t axis) {
      return before && before->sizes ? (*before->sizes)[axis] != 1 : x.dim(axis) != 1;
    });
  }
  return squeeze(x, axes);
}

Values forEachListed(Call& call, function_ref<Tensor(Tensor)> function) {
  std::vector<Value> results;
  for (const Tensor x : call.tensors(0)) results.emplace_back(function(x));
  return Value::list(std::move(results));
}

Tensor swapTwo(Call& call) {
  const Tensor x = call.tensor(0);
  return withRankOf(x, swapAxes(atLeastVector(x), call.integer(1), call.integer(2)));
}

Tensor reverseAxes(Call& call) {
  const Tensor x = call.tensor(0);
  return transpose(x, llvm::to_vector(llvm::reverse(axisRange(0, x.rank()))));
}

Tensor transposeMatrices(Tensor x) { return x.rank() == 0 ? x : swapAxes(x, -1, -2); }

Tensor moveAxes(Call& call) {
  const Tensor x = call.tensor(0);
  if (x.rank() == 0) return x;
  const Axes from = normalizeAxes(call.integers(1), x.rank());
  const Axes to = normalizeAxes(call.integers(2), x.rank());
  if (from.size() != to.size()) fail("the lists of axes must have one length");
  Axes permutation(x.rank(), -1);
  for (auto [source, target] : llvm::zip(from, to)) permutation[target] = source;
  for (int64_t axis = 0; axis < x.rank(); ++axis)
    if (!llvm::is_contained(from, axis)) *llvm::find(permutation, -1) = axis;
  return transpose(x, permutation);
}

Tensor expand(Call& call) {
  const Tensor x = call.tensor(0);
  Shape shape = call.dims(1);
  for (auto [size, own] : llvm::zip(llvm::reverse(shape), llvm::reverse(x.shape())))
    if (size == -1) size = own;
  return call.broadcast(x, shape);
}

Values broadcastTogether(Call& call) {
  const Shape shape = broadcastShape(call.aligned(call.tensors(0)));
  return forEachListed(call, [&](Tensor x) { return call.broadcast(x, shape); });
}

Values meshGrid(Call& call) {
  const Tensors vectors = call.tensors(0);
  Axes axes = axisRange(0, std::ssize(vectors));
  if (call.choice(1, {"ij", "xy"}) == 1 && axes.size() > 1) std::swap(axes[0], axes[1]);
  Shape shape;
  for (const int64_t axis : axes) shape.push_back(vectors[axis].count());
  const int64_t* axis = axes.begin();
  return forEachListed(call,
                       [&](Tensor x) { return broadcastAlong(atLeastVector(x), shape, *axis++); });
}

Tensor tileBy(Call& call) {
  Shape repeats = call.dims(1);
  const Tensor x = withRank(call.tensor(0), std::ssize(repeats));
  repeats.insert(repeats.begin(), x.shape().size() - repeats.size(), Dim(1));
  return tile(x, repeats);
}

Tensor asReal(Tensor x) { return stack({map(x, real), map(x, imag)}, -1); }

Tensor asComplex(Tensor x) {
  x.builder().requireEqual(x.dim(-1), 2, "the last size, and the number of parts");
  return squeeze(map(slice(x, -1, 0, 1), slice(x, -1, 1, 1), makeComplex), -1);
}

/// The last axis grows or shrinks by the ratio of the types' widths. A bool is a byte.
Tensor reinterpretBytes(Tensor x, ElementType type) {
  if (x.type() == ElementType::Bool) x = cast(x, ElementType::U8);
  if (type == ElementType::Bool) return cast(reinterpretBytes(x, ElementType::U8), type);
  const auto from = static_cast<int64_t>(byteSize(x.type()));
  const auto to = static_cast<int64_t>(byteSize(type));
  if (from == to) return bitcast(x, type);
  Shape shape(x.shape());
  const Dim length = x.dim(-1);
  if (from > to) return flatten(bitcast(x, type), x.rank() - 1, x.rank() + 1);
  shape.back() = floorDiv(length, to / from);
  shape.push_back(to / from);
  return bitcast(reshape(x, shape), type);
}

/// Whether PyTorch surely keeps a value in row-major order in memory of its own. Most ops pass on
/// the order of their operands.
bool isRowMajor(mlir::Value root) {
  llvm::SetVector<mlir::Value> sources;
  sources.insert(root);
  for (size_t i = 0; i < sources.size(); ++i) {
    mlir::Operation* op = sources[i].getDefiningOp();
    if (!op) continue;
    const llvm::StringRef name = opName(op).split('.').second.split('.').first;
    if (llvm::is_contained({"mm", "bmm", "addmm", "linear", "view_copy", "arange"}, name)) continue;
    if (!llvm::is_contained({"view", "reshape", "_unsafe_view", "unsqueeze", "squeeze", "add",
                             "sub", "mul", "div", "relu", "tanh", "sigmoid", "mean", "sum",
                             "constant_pad_nd", "convolution", "conv2d", "literal", "to_vtensor"},
                            name))
      return false;
    for (const mlir::Value operand : op->getOperands())
      if (torchTypeName(operand.getType()).starts_with("vtensor")) sources.insert(operand);
  }
  return true;
}

Tensor asStrided(Call& call) {
  const Tensor x = call.tensor(0);
  const Shape shape = call.dims(1), strides = call.dims(2);
  if (shape.size() != strides.size()) fail("there must be one stride for each size");
  if (!isRowMajor(call.node.op()->getOperand(0)))
    fail("its result depends on how PyTorch laid out the operand, which the model does not say");
  Dim position = call.dim(3, 0);
  for (auto [index, stride] : llvm::zip(axesOf(shape), strides)) position += index * stride;
  call.builder.requireInRange(position, x.count(), shape, "a strided position");
  return call.builder.view(asVector(x), shape, position);
}

}  // namespace

Ops shapeOps() {
  return {
      {"view view_copy reshape _unsafe_view _reshape_alias _reshape_alias_copy _reshape_copy",
       [](Call& c) { return reshape(c.tensor(0), c.dims(1)); }},
      {"view_as reshape_as", [](Call& c) { return reshape(c.tensor(0), c.tensor(1).shape()); }},
      {"ravel", [](Call& c) { return asVector(c.tensor(0)); }},
      {"flatten.using_ints prims::collapse", mergeAxes},
      {"unflatten.int", [](Call& c) { return splitAxis(c, c.dims(2)); }},
      {"prims::split_dim", [](Call& c) { return splitAxis(c, {c.dim(2), -1}); }},
      {"squeeze squeeze_copy", [](Call& c) { return dropUnitAxes(c, {}); }},
      {"squeeze.dim squeeze.dims squeeze_copy.dim squeeze_copy.dims prims::squeeze",
       [](Call& c) { return dropUnitAxes(c, c.integers(1)); }},
      {"unsqueeze unsqueeze_copy", [](Call& c) { return unsqueeze(c.tensor(0), c.integer(1)); }},
      {"atleast_1d", [](Call& c) { return withRank(c.tensor(0), 1); }},
      {"atleast_2d", [](Call& c) { return withRank(c.tensor(0), 2); }},
      {"atleast_3d", [](Call& c) { return atLeast3d(c.tensor(0)); }},
      {"atleast_1d.Sequence", [](Call& c) { return forEachListed(c, atLeastVector); }},
      {"atleast_2d.Sequence",
       [](Call& c) { return forEachListed(c, [](Tensor x) { return withRank(x, 2); }); }},
      {"atleast_3d.Sequence", [](Call& c) { return forEachListed(c, atLeast3d); }},
      {"as_strided as_strided_copy", asStrided},

      {"permute permute_copy prims::transpose",
       [](Call& c) {
         return transpose(c.tensor(0), normalizeAxes(c.integers(1), c.tensor(0).rank()));
       }},
      {"transpose.int transpose_copy.int swapaxes swapdims", swapTwo},
      {"t t_copy numpy_T", reverseAxes},
      {"mT", [](Call& c) { return transposeMatrices(c.tensor(0)); }},
      {"mH matrix_H adjoint", [](Call& c) { return map(transposeMatrices(c.tensor(0)), conj); }},
      {"movedim.int movedim.intlist moveaxis.int moveaxis.intlist", moveAxes},

      {"expand expand_copy broadcast_to", expand},
      {"expand_as", [](Call& c) { return c.broadcast(c.tensor(0), c.tensor(1).shape()); }},
      {"prims::broadcast_in_dim",
       [](Call& c) { return broadcastAlong(c.tensor(0), c.dims(1), c.integers(2)); }},
      {"broadcast_tensors", broadcastTogether},
      {"meshgrid meshgrid.indexing", meshGrid},
      {"repeat tile", tileBy},

      {"clone contiguous alias alias_copy detach detach_ detach_copy lift_fresh lift_fresh_copy "
       "positive "
       "cpu "
       "resolve_conj resolve_neg prims::view_of",
       [](Call& c) { return c.tensor(0); }},
      {"_to_copy to.dtype to.dtype_layout to.device to.prim_Device to.other type_as "
       "prims::convert_element_type",
       [](Call& c) { return c.tensor(0, c.resultType()); }},
      {"copy",
       [](Call& c) { return c.broadcast(c.tensor(1, c.resultType()), c.tensor(0).shape()); }},
      {"view.dtype view_copy.dtype",
       [](Call& c) { return reinterpretBytes(c.tensor(0), c.resultType()); }},
      {"view_as_real", [](Call& c) { return asReal(c.tensor(0)); }},
      {"view_as_complex", [](Call& c) { return asComplex(c.tensor(0)); }},
  };
}

}  // namespace ingot::torch_import

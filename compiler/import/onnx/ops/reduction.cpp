// Reductions, running totals and rankings along axes.
#include "compiler/builder/norms.h"
#include "compiler/builder/sequences.h"
#include "compiler/import/onnx/axis_list.h"
#include "compiler/import/onnx/op_table.h"

namespace ingot::onnx {
namespace {

using enum Reduction;

/// Each reduces `axes`, and keeps them or not.
using Reducer = Tensor (*)(Tensor x, ArrayRef<int64_t> axes, bool keep);

template <Reduction kKind>
Tensor fold(Tensor x, ArrayRef<int64_t> axes, bool keep) {
  return reduce(x, kKind, axes, keep);
}

Tensor asFloat(Tensor x) { return isFloat(x.type()) ? widen(x) : cast(x, F64); }

Tensor l1(Tensor x, ArrayRef<int64_t> axes, bool keep) {
  return reduce(map(x, abs), Sum, axes, keep);
}

Tensor sumSquare(Tensor x, ArrayRef<int64_t> axes, bool keep) {
  x = widen(x);
  return reduce(x * x, Sum, axes, keep);
}

Tensor l2(Tensor x, ArrayRef<int64_t> axes, bool keep) {
  return vectorNorm(asFloat(x), 2, axes, keep);
}

Tensor logSum(Tensor x, ArrayRef<int64_t> axes, bool keep) {
  return map(reduce(asFloat(x), Sum, axes, keep), log);
}

Tensor logSumOfExp(Tensor x, ArrayRef<int64_t> axes, bool keep) {
  Tensor y = logSumExp(asFloat(x), axes);
  return keep ? y : squeeze(y, axes);
}

/// For axes given at run time: each axis becomes one that is kept and one that is reduced, and one
/// of the two has size 1.
Tensor reduceChosenAxes(Tensor x, const AxisList& axes, bool keep, Reducer reducer) {
  Builder& builder = x.builder();
  int64_t rank = x.rank();
  Shape shape(2 * rank);
  for (int64_t axis = 0; axis < rank; ++axis) {
    Dim reduced = axes.contains(axis) * (x.dim(axis) - 1);
    shape[axis] = abbreviate(builder, x.dim(axis) - reduced);
    shape[rank + axis] = abbreviate(builder, reduced + 1);
  }
  Indices at = axesOf(shape);
  Indices source;
  for (int64_t axis = 0; axis < rank; ++axis) source.push_back(at[axis] + at[rank + axis]);
  Tensor y = reducer(builder.view(x, shape, source), axisRange(rank, 2 * rank), false);
  return keep ? y : reshape(y, axes.removeFrom(y.shape()));
}

template <Reducer kReducer>
Values reduceAxes(Node& node) {
  Tensor x = node.input(0);
  bool keep = node.flag("keepdims", true);
  Tensor given = node.operand(1, "axes");
  AxisList axes(node.builder, given && given.count() != 0 ? given : Tensor(), x.rank(),
                node.flag("noop_with_empty_axes") ? 0 : x.rank());
  std::optional<Axes> known = axes.constants();
  return cast(known ? kReducer(x, *known, keep) : reduceChosenAxes(x, axes, keep, kReducer),
              x.type());
}

template <Reduction kKind>
Values positionOf(Node& node) {
  return argReduce(node.input(0), kKind, node.integer("axis", 0), node.flag("keepdims", true),
                   node.flag("select_last_index"))
      .second;
}

template <Reduction kKind>
Values running(Node& node) {
  Tensor x = node.input(0);
  bool exclusive = node.flag("exclusive");
  bool backwards = node.flag("reverse");
  AxisList axis(node.builder, node.scalarInput(1), x.rank());
  if (axis[0].isConstant()) return cumulative(x, kKind, axis[0].value(), exclusive, backwards);
  return reshape(cumulative(reshape(x, axis.around(x.shape())), kKind, 1, exclusive, backwards),
                 x.shape());
}

Values logCumSumExp(Node& node) {
  Tensor x = floats(node.input(0));
  auto add = [](ArrayRef<Scalar> a, ArrayRef<Scalar> b) -> Scalars {
    Scalar peak = maximum(a[0], b[0]);
    return {select(isFinite(peak), peak + log1p(exp(minimum(a[0], b[0]) - peak)), peak)};
  };
  return cast(scan({widen(x)}, node.integer("axis", 0), false, add)[0], x.type());
}

Values top(Node& node) {
  node.ignore({"sorted"});
  Tensor count = node.operand(1, "k");
  if (!count) fail("K is missing");
  auto [values, indices] = topK(node.input(0), toDim(count, {0, kMaxSize}),
                                node.integer("axis", -1), node.flag("largest", true));
  return {values, indices};
}

}  // namespace

Ops reductionOps() {
  return {
      {"ArgMax", 1, positionOf<Max>},
      {"ArgMin", 1, positionOf<Min>},
      {"CumProd", 2, running<Product>},
      {"CumSum", 2, running<Sum>},
      {"LogCumSumExp", 1, logCumSumExp},
      {"ReduceL1", 2, reduceAxes<l1>},
      {"ReduceL2", 2, reduceAxes<l2>},
      {"ReduceLogSum", 2, reduceAxes<logSum>},
      {"ReduceLogSumExp", 2, reduceAxes<logSumOfExp>},
      {"ReduceMax", 2, reduceAxes<fold<Max>>},
      {"ReduceMean", 2, reduceAxes<mean>},
      {"ReduceMin", 2, reduceAxes<fold<Min>>},
      {"ReduceProd", 2, reduceAxes<fold<Product>>},
      {"ReduceSum", 2, reduceAxes<fold<Sum>>},
      {"ReduceSumSquare", 2, reduceAxes<sumSquare>},
      {"TopK", 2, top},
  };
}

}  // namespace ingot::onnx

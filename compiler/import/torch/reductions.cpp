// Reductions and scans: sums, extremes, statistics and norms.
#include "compiler/builder/reductions.h"

#include "compiler/builder/elementwise.h"
#include "compiler/builder/norms.h"
#include "compiler/builder/sequences.h"
#include "compiler/import/torch/onnx_operator.h"
#include "compiler/import/torch/op_table.h"

namespace ingot::torch_import {
namespace {

using enum Reduction;
using Inputs = ArrayRef<Scalar>;

/// The axes of the first argument that another lists. None or an empty list means all of them.
Axes axesAt(Call& call, size_t index) {
  const int64_t rank = call.tensor(0).rank();
  const Axes listed = normalizeAxes(call.integers(index), std::max<int64_t>(rank, 1));
  return listed.empty() || rank == 0 ? axisRange(0, rank) : listed;
}

Axes allAxes(Call& call) { return axisRange(0, call.tensor(0).rank()); }

/// The first argument as the op is to see it: `dtype` applies before reducing.
Tensor operand(Call& call) { return cast(call.tensor(0, call.resultType()), call.workType()); }

template <Reduction kKind>
Tensor reduceAll(Call& call) {
  return reduce(operand(call), kKind, allAxes(call));
}

template <Reduction kKind>
Tensor reduceListed(Call& call) {
  return reduce(operand(call), kKind, axesAt(call, 1), call.flag(2));
}

/// Here an empty list means no axes.
template <Reduction kKind>
Tensor reduceTruth(Call& call) {
  const Axes axes = call.given(1) && call.dims(1).empty() ? Axes() : axesAt(call, 1);
  return cast(reduce(call.tensor(0, ElementType::Bool), kKind, axes, call.flag(2)),
              call.resultType());
}

template <Reduction kKind>
Values extremeWithIndex(Call& call) {
  const Tensor x = call.tensor(0);
  auto [values, indices] = argReduce(atLeastVector(x), kKind, call.integer(1), call.flag(2));
  return {withRankOf(x, values), withRankOf(x, indices)};
}

template <Reduction kKind>
Values indexOfExtreme(Call& call) {
  if (call.given(1)) return extremeWithIndex<kKind>(call)[1];
  const Tensor x = call.tensor(0);
  return reshape(argReduce(asVector(x), kKind, 0).second,
                 Shape(call.flag(2) ? x.rank() : 0, Dim(1)));
}

Tensor sumWithoutNaNs(Call& call) {
  const Tensor x = map(call.tensor(0), [](Scalar y) { return select(isNaN(y), 0, y); });
  return reduce(cast(x, call.workType()), Sum, axesAt(call, 1), call.flag(2));
}

Tensor meanWithoutNaNs(Call& call) {
  const Tensor counted =
      cast(map(call.tensor(0), [](Scalar y) { return ~isNaN(y); }), call.workType());
  return sumWithoutNaNs(call) / reduce(counted, Sum, axesAt(call, 1), call.flag(2));
}

Tensor sumToSize(Call& call) {
  const Tensor x = operand(call);
  const Shape shape = call.dims(1);
  const int64_t extra = x.rank() - std::ssize(shape);
  if (extra < 0) fail("the result cannot have more axes than the operand");
  Axes axes;
  for (int64_t axis = 0; axis < x.rank(); ++axis)
    if (axis < extra || shape[axis - extra] == 1) axes.push_back(axis);
  return reshape(reduce(x, Sum, axes), shape);
}

Tensor logSumOfExp(Call& call) {
  const Axes axes = axesAt(call, 1);
  const Tensor result = logSumExp(operand(call), axes);
  return call.flag(2) ? result : squeeze(result, axes);
}

// ---- Statistics

/// The overloads are (x, unbiased), (x, axes, unbiased, keep) and (x, axes, correction, keep).
template <bool kRoot, bool kWithMean>
Values variance(Call& call) {
  const bool listsAxes = call.node.size() > 2;
  const Axes axes = listsAxes ? axesAt(call, 1) : allAxes(call);
  const Tensor x = cast(call.tensor(0), computeType(call.tensor(0).type()));
  const double correction = call.real(listsAxes ? 2 : 1, 1);
  auto ofReals = [&](Tensor part) {
    const Deviations all = deviationsOf(part, axes);
    return Tensors{kRoot ? all.standardDeviation(correction) : all.variance(correction), all.mean};
  };
  Tensors results = ofReals(isComplex(x.type()) ? map(x, real) : x);
  if (isComplex(x.type())) {
    const Tensors imaginary = ofReals(map(x, imag));
    results = {kRoot ? map(results[0], imaginary[0], hypot) : results[0] + imaginary[0],
               map(results[1], imaginary[1], makeComplex)};
  }
  for (Tensor& result : results)
    if (!call.flag(3)) result = squeeze(result, axes);
  if (!kWithMean) return results[0];
  return {results[0], results[1]};
}

/// For the arguments (x, order, axes, keep).
Tensor norm(Call& call) {
  return vectorNorm(cast(call.tensor(0), promote(call.tensor(0).type(), call.workType())),
                    call.real(1, 2), call.isList(2) ? axesAt(call, 2) : allAxes(call),
                    call.flag(3));
}

/// Over two axes: the largest or smallest sum along one of them, or else Frobenius's.
Tensor matrixNorm(Call& call, ArrayRef<int64_t> axes) {
  const Tensor x = cast(call.tensor(0), promote(call.tensor(0).type(), call.workType()));
  if (!call.isNumber(1)) {
    if (call.text(1) != "fro") fail("the matrix norm '{}' is not supported", call.text(1));
    return vectorNorm(x, 2, axes, call.flag(3));
  }
  const double order = call.real(1);
  if (axes.size() != 2 || (std::abs(order) != 1 && !std::isinf(order)))
    fail("the matrix norm of order {} is not supported", order);
  const size_t summed = std::isinf(order) ? 1 : 0;
  const Tensor result = reduce(reduce(map(x, abs), Sum, axes[summed], true), order > 0 ? Max : Min,
                               axes[1 - summed], true);
  return call.flag(3) ? result : squeeze(result, axes);
}

Tensor vectorOrMatrixNorm(Call& call) {
  const Axes axes = axesAt(call, 2);
  return call.given(1) && axes.size() == 2 ? matrixNorm(call, axes) : norm(call);
}

Tensor limitNorms(Call& call) {
  const Tensor x = call.widened(0);
  Axes others = allAxes(call);
  llvm::erase(others, x.axis(call.integer(2)));
  const double limit = call.real(3);
  const Tensor factors = map(vectorNorm(x, call.real(1), others, true), [&](Scalar size) {
    return select(size > limit, limit / (size + 1e-7), 1);
  });
  return x * cast(factors, x.type());
}

// ---- Scans

template <Reduction kKind>
Tensor accumulate(Call& call) {
  const Tensor x = operand(call);
  return withRankOf(x, cumulative(atLeastVector(x), kKind, call.integer(1)));
}

/// Among equals the last wins.
template <Reduction kKind>
Values runningExtreme(Call& call) {
  const Tensor given = call.tensor(0), x = atLeastVector(given);
  const int64_t axis = x.axis(call.integer(1));
  const Tensors results =
      scan({x, call.builder.iota(x.shape(), axis, call.resultType(1))}, axis, false,
           [](Inputs best, Inputs next) -> Scalars {
             const Scalar wins =
                 isNaN(next[0]) | (kKind == Max ? next[0] >= best[0] : next[0] <= best[0]);
             return {select(wins, next[0], best[0]), select(wins, next[1], best[1])};
           });
  return {withRankOf(given, results[0]), withRankOf(given, results[1])};
}

Tensor runningLogSumExp(Call& call) {
  const Tensor x = operand(call);
  return withRankOf(x, applyOnnx("LogCumSumExp", atLeastVector(x), {{"axis", call.integer(1)}})[0]);
}

}  // namespace

Ops reductionOps() {
  return {
      {"sum", reduceAll<Sum>},
      {"prod", reduceAll<Product>},
      {"max", reduceAll<Max>},
      {"min", reduceAll<Min>},
      {"sum.dim_IntList", reduceListed<Sum>},
      {"prod.dim_int", reduceListed<Product>},
      {"prims::sum", [](Call& c) { return reduce(operand(c), Sum, c.integers(1)); }},
      {"prims::prod", [](Call& c) { return reduce(operand(c), Product, c.integers(1)); }},
      {"amax", reduceListed<Max>},
      {"amin", reduceListed<Min>},
      {"aminmax", [](Call& c) -> Values { return {reduceListed<Min>(c), reduceListed<Max>(c)}; }},
      {"any any.dim any.dims", reduceTruth<Max>},
      {"all all.dim all.dims", reduceTruth<Min>},
      {"max.dim", extremeWithIndex<Max>},
      {"min.dim", extremeWithIndex<Min>},
      {"argmax", indexOfExtreme<Max>},
      {"argmin", indexOfExtreme<Min>},
      {"count_nonzero count_nonzero.dim_IntList",
       [](Call& c) {
         return reduce(cast(c.tensor(0, ElementType::Bool), c.resultType()), Sum, axesAt(c, 1));
       }},
      {"nansum", sumWithoutNaNs},
      {"sum_to_size", sumToSize},
      {"trace", [](Call& c) { return reduce(diagonalOf(operand(c), 0), Sum, -1); }},
      {"logsumexp special_logsumexp", logSumOfExp},

      {"mean", [](Call& c) { return mean(operand(c), allAxes(c)); }},
      {"mean.dim", [](Call& c) { return mean(operand(c), axesAt(c, 1), c.flag(2)); }},
      {"nanmean", meanWithoutNaNs},
      {"var var.dim var.correction prims::var", variance<false, false>},
      {"std std.dim std.correction", variance<true, false>},
      {"var_mean var_mean.dim var_mean.correction", variance<false, true>},
      {"std_mean std_mean.dim std_mean.correction", variance<true, true>},

      {"linalg_vector_norm norm.Scalar norm.ScalarOpt_dtype norm.ScalarOpt_dim "
       "norm.ScalarOpt_dim_dtype",
       norm},
      {"linalg_norm linalg_norm.ord_str", vectorOrMatrixNorm},
      {"linalg_matrix_norm linalg_matrix_norm.str_ord",
       [](Call& c) { return matrixNorm(c, axesAt(c, 2)); }},
      {"frobenius_norm.dim",
       [](Call& c) { return vectorNorm(c.widened(0), 2, axesAt(c, 1), c.flag(2)); }},
      {"renorm", limitNorms},

      {"cumsum", accumulate<Sum>},
      {"cumprod", accumulate<Product>},
      {"cummax", runningExtreme<Max>},
      {"cummin", runningExtreme<Min>},
      {"logcumsumexp _logcumsumexp", runningLogSumExp},
  };
}

}  // namespace ingot::torch_import

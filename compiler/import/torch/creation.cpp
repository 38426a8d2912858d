// Tensors made from sizes and numbers: constants, ranges, window functions and random values.
#include <numbers>

#include "compiler/builder/elementwise.h"
#include "compiler/builder/evaluate.h"
#include "compiler/builder/indexing.h"
#include "compiler/builder/random.h"
#include "compiler/builder/sequences.h"
#include "compiler/import/torch/op_table.h"

namespace ingot::torch_import {
namespace {

using enum ElementType;

/// The argument lists the sizes, or else is a tensor that has them.
Shape shapeAt(Call& call, size_t index) {
  return call.isList(index) ? call.dims(index) : Shape(call.tensor(index).shape());
}

template <size_t kShapeAt, int kValue>
Tensor filledWith(Call& call) {
  return call.builder.full(shapeAt(call, kShapeAt), call.resultType(), kValue);
}

template <size_t kShapeAt>
Tensor filledWithNext(Call& call) {
  return broadcastTo(call.tensor(kShapeAt + 1, call.resultType()), shapeAt(call, kShapeAt));
}

/// start + i * step, computed in i64 or f64.
Tensor progression(Call& call, const Dim& count, Tensor start, Tensor step) {
  const ElementType type = isFloat(call.resultType()) ? F64 : I64;
  return call.builder.generate({count}, [&](ArrayRef<Dim> at) {
    const Scalar i = cast(call.builder.index(at[0]), type);
    return cast(cast(start({}), type) + i * cast(step({}), type), call.resultType());
  });
}

Tensor integerProgression(Call& call, const Dim& count, const Dim& start, const Dim& step) {
  return call.builder.generate({count}, [&](ArrayRef<Dim> at) {
    return cast(call.builder.index(start + at[0] * step), call.resultType());
  });
}

/// The overloads take (end), (start, end) and (start, end, step).
template <size_t kArguments>
Tensor range(Call& call) {
  Builder& builder = call.builder;
  const size_t endAt = kArguments == 1 ? 0 : 1;
  const Tensor start = kArguments > 1 ? call.tensorOfRank(0, 0, 0) : builder.full({}, I64, 0);
  const Tensor step = kArguments > 2 ? call.tensorOfRank(2, 0, 0) : builder.full({}, I64, 1);
  const Tensor end = call.tensorOfRank(endAt, 0, 0);
  if (!isFloat(start.type()) && !isFloat(end.type()) && !isFloat(step.type())) {
    const Dim first = kArguments > 1 ? call.dim(0) : 0, stride = kArguments > 2 ? call.dim(2) : 1;
    builder.require(max(stride, -stride) - 1, "the step must not be zero");
    return integerProgression(call, ceilDiv(call.dim(endAt) - first, stride), first, stride);
  }
  const Tensor steps = (cast(end, F64) - cast(start, F64)) / cast(step, F64);
  return progression(call, toDim(cast(map(steps, ceil), I64), {0, kMaxSize}), start, step);
}

/// In f64 or c128. Each half counts from its own end, so that both ends are exact.
Tensor evenlySpaced(Call& call, bool truncatesEnds) {
  const ElementType type = promote(call.resultType(), F64);
  const ElementType endType =
      truncatesEnds && isInteger(call.resultType()) ? call.resultType() : type;
  const Tensor start = cast(cast(call.tensorOfRank(0, 0, 0), endType), type);
  const Tensor end = cast(cast(call.tensorOfRank(1, 0, 0), endType), type);
  const Dim count = call.dim(2);
  return call.builder.generate({count}, [&](ArrayRef<Dim> at) {
    auto number = [&](const Dim& dim) { return cast(call.builder.index(dim), type); };
    const Scalar step = (end({}) - start({})) / number(max(count - 1, 1));
    return select(call.builder.index(at[0]) < call.builder.index(max(floorDiv(count, 2), 1)),
                  start({}) + number(at[0]) * step, end({}) - number(count - 1 - at[0]) * step);
  });
}

Tensor powersOfEvenlySpaced(Call& call) {
  const Tensor exponents = evenlySpaced(call, false);
  return cast(map(call.tensor(3, exponents.type()), exponents, pow), call.resultType());
}

Tensor identity(Call& call, const Dim& columns) {
  return identityMatrices(call.builder, {call.dim(0), columns}, call.resultType());
}

template <bool kUpper>
Tensor triangleIndices(Call& call) {
  const Tensor inside = call.builder.generate({call.dim(0), call.dim(1)}, [&](ArrayRef<Dim> at) {
    const Scalar beyond = call.builder.index(at[1] - at[0] - call.dim(2));
    return kUpper ? beyond >= 0 : beyond <= 0;
  });
  return cast(swapAxes(nonZero(inside), 0, 1), call.resultType());
}

/// The sum of weights[k] * cos(k * angle), where the angle goes once around the circle.
Tensor cosineWindow(Call& call, ArrayRef<double> weights) {
  const Dim length = call.dim(0);
  // The overloads without `periodic` have the type in its place.
  const bool isPeriodic = !opName(call.node.op()).contains("periodic") || call.flag(1);
  return call.builder.generate({length}, [&](ArrayRef<Dim> at) {
    auto number = [&](const Dim& dim) { return cast(call.builder.index(dim), F64); };
    const Scalar angle =
        number(at[0]) * (2 * std::numbers::pi) / number(isPeriodic ? length : length - 1);
    Scalar sum = angle.like(0);
    for (auto [k, weight] : llvm::enumerate(weights)) sum = sum + cos(angle * k) * weight;
    return cast(select(eq(number(length), 1), 1, sum), call.resultType());
  });
}

// ---- Random values, with PyTorch's distributions but not its sequence

Tensor uniform(Call& call, ArrayRef<Dim> shape, ElementType type) {
  const Tensor x = randomUniform(call.builder, shape, realType(type));
  return isComplex(type) ? map(x, randomUniform(call.builder, shape, x.type()), makeComplex) : x;
}

Tensor normal(Call& call, ArrayRef<Dim> shape) {
  const Tensor x = randomNormal(call.builder, shape, realType(call.workType()));
  if (!isComplex(call.workType())) return x;
  return map(x, randomNormal(call.builder, shape, x.type()), makeComplex) / std::numbers::sqrt2;
}

/// The offset of a distribution applies to both parts of a complex number.
Tensor inBothParts(Call& call, size_t index) {
  const Tensor offset = call.tensor(index, realType(call.workType()));
  return isComplex(call.workType()) ? map(offset, offset, makeComplex) : offset;
}

Tensor integersBetween(Call& call, const Dim& low, const Dim& high, ArrayRef<Dim> shape) {
  call.builder.require(high - low - 1, "{} must be less than {}", {low, high});
  return map(uniform(call, shape, F64), [&](Scalar x) {
    const Scalar offset = cast(x * cast(call.builder.index(high - low), F64), I64);
    return cast(offset + call.builder.index(low), call.resultType());
  });
}

Tensor coinFlips(Call& call) {
  const Tensor chances = call.tensor(call.given(1) ? 1 : 0, F64);
  return map(uniform(call, call.tensor(0).shape(), F64), chances,
             [&](Scalar x, Scalar chance) { return cast(x < chance, call.resultType()); });
}

Tensor exponentials(Call& call, ArrayRef<Dim> shape) {
  return map(uniform(call, shape, F64), [](Scalar x) { return -log1p(-x); });
}

/// The winners of a race of exponential clocks are a sample without replacement.
Tensor sampleCategories(Call& call) {
  Tensor weights = cast(call.tensorOfRank(0, 1, 2), F64);
  if (!call.flag(2))
    return topK(weights / exponentials(call, weights.shape()), call.dim(1), -1, true).second;
  Shape shape(weights.shape());
  shape.insert(shape.end() - 1, call.dim(1));
  return argReduce(unsqueeze(weights, -2) / exponentials(call, shape), Reduction::Max, -1).second;
}

}  // namespace

Ops creationOps() {
  return {
      {"zeros zeros_like zero empty.memory_format empty_like empty_strided empty_permuted",
       filledWith<0, 0>},
      {"new_zeros new_empty new_empty_strided", filledWith<1, 0>},
      {"ones ones_like", filledWith<0, 1>},
      {"new_ones", filledWith<1, 1>},
      {"full full_like fill.Scalar fill.Tensor", filledWithNext<0>},
      {"new_full", filledWithNext<1>},
      {"eye", [](Call& c) { return identity(c, c.dim(0)); }},
      {"eye.m", [](Call& c) { return identity(c, c.dim(1)); }},
      {"tril_indices", triangleIndices<false>},
      {"triu_indices", triangleIndices<true>},

      {"arange", range<1>},
      {"arange.start", range<2>},
      {"arange.start_step", range<3>},
      {"prims::iota", [](Call& c) { return integerProgression(c, c.dim(0), c.dim(1), c.dim(2)); }},
      {"linspace linspace.Tensor_Tensor linspace.Tensor_Scalar linspace.Scalar_Tensor",
       [](Call& c) { return cast(evenlySpaced(c, true), c.resultType()); }},
      {"logspace logspace.Tensor_Tensor logspace.Tensor_Scalar logspace.Scalar_Tensor",
       powersOfEvenlySpaced},
      {"hann_window hann_window.periodic", [](Call& c) { return cosineWindow(c, {0.5, -0.5}); }},
      {"hamming_window hamming_window.periodic",
       [](Call& c) { return cosineWindow(c, {0.54, -0.46}); }},
      {"blackman_window blackman_window.periodic",
       [](Call& c) { return cosineWindow(c, {0.42, -0.5, 0.08}); }},

      {"rand rand_like", [](Call& c) { return uniform(c, shapeAt(c, 0), c.resultType()); }},
      {"randn randn.generator randn_like", [](Call& c) { return normal(c, shapeAt(c, 0)); }},
      {"uniform",
       [](Call& c) {
         return uniform(c, shapeAt(c, 0), c.workType()) * (c.widened(2) - c.widened(1)) +
                inBothParts(c, 1);
       }},
      {"normal_functional",
       [](Call& c) { return normal(c, shapeAt(c, 0)) * c.widened(2) + inBothParts(c, 1); }},
      {"exponential",
       [](Call& c) { return cast(exponentials(c, shapeAt(c, 0)), c.workType()) / c.widened(1); }},
      {"randint", [](Call& c) { return integersBetween(c, 0, c.dim(0), c.dims(1)); }},
      {"randint.low", [](Call& c) { return integersBetween(c, c.dim(0), c.dim(1), c.dims(2)); }},
      {"randperm",
       [](Call& c) {
         return cast(topK(uniform(c, c.dim(0), F64), c.dim(0), 0, true).second, c.resultType());
       }},
      {"bernoulli bernoulli.p bernoulli.Tensor", coinFlips},
      {"multinomial", sampleCategories},
  };
}

}  // namespace ingot::torch_import

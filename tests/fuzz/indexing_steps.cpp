// Random gathers, scatters and interpolations, and steps whose sizes depend on data.
#include "compiler/builder/elementwise.h"
#include "compiler/builder/evaluate.h"
#include "compiler/builder/indexing.h"
#include "compiler/builder/resample.h"
#include "tests/fuzz/generator.h"

namespace ingot::fuzz {
namespace {

constexpr Wanted kNoScalar{.minRank = 1, .maxRank = 4};

struct RandomIndices {
  Tensor tensor;
  OutOfRange rule;
};

/// They never fail under their rule, for an axis of at least `size`.
RandomIndices indicesBelow(Generator& g, ArrayRef<Dim> shape, const Dim& size) {
  g.builder.require(size - 1, "indices into nothing");
  const ElementType type = g.dice.oneOf({ElementType::I32, ElementType::I64});
  const Tensor wild = g.fresh(shape, type, Contents::Extremes, 30).tensor;
  const OutOfRange rule =
      g.dice.oneOf({OutOfRange::Fail, OutOfRange::WrapOrFail, OutOfRange::Clamp});
  return {map(wild,
              [&](Scalar x) {
                const Scalar end = cast(g.builder.index(size), type);
                if (rule == OutOfRange::Fail) return floorModulo(x, end);
                return x % (rule == OutOfRange::Clamp ? end + 2 : end);
              }),
          rule};
}

Shape smallShape(Generator& g) {
  Shape shape(g.dice.between(0, 2));
  for (Dim& size : shape) size = g.dim(17);
  return shape;
}

/// For the first few axes of `x`.
RandomIndices coordinates(Generator& g, const Value& x) {
  const int64_t count = g.dice.between(1, std::min<int64_t>(x.rank(), 2));
  Shape shape = smallShape(g);
  shape.push_back(count);
  return indicesBelow(g, shape, min(x.shape()[0], x.shape()[count - 1]));
}

/// Runs `scatter` with up to `count` updates to an element, which replace it or add to it.
Value scattered(Generator& g, const Value& x, const Value& updates, int64_t count,
                function_ref<Tensor(Merge)> scatter) {
  if (g.dice.percent(50) || isNarrowFloat(x.type())) return mixed(scatter(nullptr), x, updates);
  const double terms = std::max<double>(count, 1);
  return computed(scatter([](Scalar a, Scalar b) { return a + b; }),
                  x.bound + terms * updates.bound);
}

Values takeStep(Generator& g) {
  const Value x = g.operand(kNoScalar);
  const int64_t axis = g.dice.below(x.rank());
  const auto [indices, rule] = indicesBelow(g, smallShape(g), x.shape()[axis]);
  return {x.moved(take(x.tensor, indices, axis, rule))};
}

Values alongAxisStep(Generator& g) {
  const Value x = g.operand(kNoScalar);
  const int64_t axis = g.dice.below(x.rank());
  Shape shape(x.shape());
  shape[axis] = g.dim(17);
  const RandomIndices at = indicesBelow(g, shape, x.shape()[axis]);
  if (g.dice.percent(50)) return {x.moved(takeAlongAxis(x.tensor, at.tensor, axis, at.rule))};
  const Value updates = g.partner(shape, x.type());
  return {scattered(g, x, updates, g.sizeOf(shape[axis]), [&](Merge merge) {
    return putAlongAxis(x.tensor, at.tensor, updates.tensor, axis, at.rule, merge);
  })};
}

Values slicesStep(Generator& g) {
  const Value x = g.operand(kNoScalar);
  const RandomIndices at = coordinates(g, x);
  const Tensor gathered = gatherSlices(x.tensor, at.tensor, 0, at.rule);
  if (g.dice.percent(50)) return {x.moved(gathered)};
  const Value updates = g.partner(gathered.shape(), x.type());
  return {scattered(g, x, updates, g.sizeOf(at.tensor.count()), [&](Merge merge) {
    return scatterSlices(x.tensor, at.tensor, updates.tensor, at.rule, merge);
  })};
}

Values updateSliceStep(Generator& g) {
  const Value x = g.operand(kNoScalar);
  Shape starts(x.rank()), sizes(x.shape()), steps(x.rank(), 1);
  const int64_t axis = g.dice.below(x.rank());
  steps[axis] = g.dice.oneOf({1, 1, 2});
  starts[axis] = floorDiv(sizes[axis], g.dice.between(2, 9));
  sizes[axis] = floorDiv(sizes[axis] - starts[axis], 2);
  // Reading the tensor that is updated tempts the planner into a wrong update in place.
  const Value update = g.dice.percent(30) ? x.moved(slice(x.tensor, axis, 0, sizes[axis]))
                                          : g.partner(sizes, x.type());
  return {mixed(updateSlice(x.tensor, update.tensor, starts, steps), x, update)};
}

Values dynamicSliceStep(Generator& g) {
  const Value x = g.operand(kNoScalar);
  Tensors starts;
  Shape sizes;
  for (const Dim& size : x.shape()) {
    starts.push_back(g.fresh({}, ElementType::I32, Contents::SmallIntegers, 30).tensor);
    sizes.push_back(g.dice.percent(50) ? size : min(size, g.dice.between(1, 9)));
  }
  if (g.dice.percent(50)) return {x.moved(dynamicSlice(x.tensor, starts, sizes))};
  const Value update = g.partner(sizes, x.type());
  return {mixed(dynamicUpdateSlice(x.tensor, update.tensor, starts), x, update)};
}

Interpolation anyInterpolation(Generator& g) {
  using enum Interpolation;
  return g.dice.oneOf({Nearest, Linear, Linear, Cubic});
}

Values resizeStep(Generator& g) {
  const Value x = g.operand({.type = isCommonFloat, .minRank = 2, .maxRank = 4});
  const int64_t first = g.dice.below(x.rank() - 1);
  llvm::SmallVector<ResizedAxis> axes;
  for (const int64_t axis : {first, first + 1}) {
    g.builder.require(x.shape()[axis] - 1, "an image of no pixels");
    axes.push_back({axis, g.dice.between(1, 2 * std::max<int64_t>(g.sizeOf(x.shape()[axis]), 1))});
  }
  const ResizeOptions options = {
      .interpolation = anyInterpolation(g),
      .alignment = g.dice.oneOf({Alignment::HalfPixel, Alignment::Corners})};
  return {approximated(resize(x.tensor, axes, options))};
}

Values sampleStep(Generator& g) {
  const Value x = g.operand({.type = isCommonFloat, .minRank = 4, .maxRank = 4});
  g.builder.require(min(x.shape()[2], x.shape()[3]) - 1, "an image of no pixels");
  const Value grid =
      g.fresh({x.shape()[0], g.dim(9), g.dim(33), 2}, ElementType::F32, Contents::Fractions, 20);
  const SampleOptions options = {anyInterpolation(g),
                                 g.dice.oneOf({Outside::Zeros, Outside::Edge, Outside::Reflection}),
                                 g.dice.percent(50)};
  return {approximated(gridSample(x.tensor, grid.tensor * 1.25, options))};
}

Values nonZeroStep(Generator& g) {
  const Value x = g.operand({.maxRank = 3, .exact = true});
  const int64_t count = g.sizeOf(x.tensor.count());
  Generator::need(count < 2000);
  const Tensor places = nonZero(x.tensor);
  g.estimate(places.shape(), count);
  return {{places, std::max<double>(count, 1)}};
}

Values measuredSliceStep(Generator& g) {
  const Value x = g.operand(kNoScalar);
  const int64_t axis = g.dice.below(x.rank());
  const Dim cut = toDim(map(g.fresh({}, ElementType::I64, Contents::SmallIntegers, 0).tensor, abs),
                        {0, kMaxSize});
  g.estimate(cut, 0);
  return {x.moved(sliceClamped(x.tensor, axis, cut, std::numeric_limits<int64_t>::max()))};
}

constexpr auto kSteps = std::to_array<Step>({
    {"take", 4, takeStep},
    {"along axis", 2, alongAxisStep},
    {"slices", 2, slicesStep},
    {"updateSlice", 3, updateSliceStep},
    {"dynamicSlice", 2, dynamicSliceStep},
    {"resize", 1, resizeStep},
    {"sample", 1, sampleStep},
    {"nonZero", 1, nonZeroStep},
    {"measured slice", 1, measuredSliceStep},
});

}  // namespace

ArrayRef<Step> indexingSteps() { return kSteps; }

}  // namespace ingot::fuzz

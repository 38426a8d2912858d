// Random reductions, normalisations, scans, sorts and Fourier transforms.
#include "compiler/builder/elementwise.h"
#include "compiler/builder/norms.h"
#include "compiler/builder/sequences.h"
#include "compiler/builder/views.h"
#include "tests/fuzz/generator.h"

namespace ingot::fuzz {
namespace {

constexpr Wanted kOrdered{.type = isReal, .minRank = 1, .exact = true};
constexpr Wanted kFloats{.type = isCommonFloat, .minRank = 1};

int64_t anAxis(Generator& g, const Value& x) {
  return g.dice.percent(50) ? x.rank() - 1 : g.dice.below(x.rank());
}

Axes someAxes(Generator& g, const Value& x) {
  if (g.dice.percent(60)) return {anAxis(g, x)};
  Axes axes = g.dice.shuffled(axisRange(0, x.rank()));
  axes.resize(g.dice.between(1, x.rank()));
  return axes;
}

double countAlong(Generator& g, const Value& x, ArrayRef<int64_t> axes) {
  double count = 1;
  for (int64_t axis : axes) count *= static_cast<double>(g.sizeOf(x.shape()[axis]));
  return std::max(count, 1.0);
}

/// Whether a call can reduce nothing, which gives an infinity or a NaN.
bool mayBeEmpty(const Value& x) { return !provablyNonNegative(x.tensor.count() - 1); }

Reduction aReduction(Generator& g, const Value& x) {
  if (isComplex(x.type())) return Reduction::Sum;
  if (isInteger(x.type()) && g.dice.percent(15)) return Reduction::Product;
  return g.dice.oneOf({Reduction::Sum, Reduction::Sum, Reduction::Max, Reduction::Min});
}

/// Of `count` elements of `x` each. With `partial`, some results may have none.
Value reduced(Tensor result, Reduction kind, const Value& x, double count, bool partial) {
  if (kind == Reduction::Product) return computed(result, INFINITY);
  if (kind == Reduction::Sum) return computed(result, count * x.bound);
  if (!partial) return x.moved(result);
  return isFloat(x.type()) ? Value{result, INFINITY, x.inexact} : computed(result, INFINITY);
}

Values reduceStep(Generator& g) {
  const Value x = g.operand({.minRank = 1});
  const Axes axes = someAxes(g, x);
  const Reduction kind = aReduction(g, x);
  const Tensor result = reduce(x.tensor, kind, axes, g.dice.percent(50));
  return {reduced(result, kind, x, countAlong(g, x, axes), mayBeEmpty(x))};
}

Values meanStep(Generator& g) {
  const Value x = g.operand(kFloats);
  const Axes axes = someAxes(g, x);
  return {approximated(mean(x.tensor, axes, g.dice.percent(50)))};
}

Values argReduceStep(Generator& g) {
  const Value x = g.operand(kOrdered);
  const int64_t axis = anAxis(g, x);
  const Reduction kind = g.dice.oneOf({Reduction::Min, Reduction::Max});
  const bool keep = g.dice.percent(50), last = g.dice.percent(30);
  const auto [best, place] = argReduce(x.tensor, kind, axis, keep, last);
  return {reduced(best, kind, x, 1, mayBeEmpty(x)), {place, countAlong(g, x, axis)}};
}

Values poolStep(Generator& g) {
  const Value x = g.operand({.minRank = 2, .maxRank = 4});
  llvm::SmallVector<Window> sliding(x.rank());
  const int64_t first = g.dice.between(x.rank() > 2 ? 1 : 0, x.rank() == 4 ? 2 : 1);
  double count = 1;
  bool partial = mayBeEmpty(x);
  for (int64_t axis = first; axis < std::min(first + 2, x.rank()); ++axis) {
    const int64_t size = g.dice.between(1, 5), dilation = g.dice.oneOf({1, 1, 1, 2});
    sliding[axis] = {size, g.dice.oneOf({1, 1, 2, 3}), dilation,
                     Padding{g.dice.below(size), g.dice.below(size)}};
    count *= static_cast<double>(size);
    partial |= dilation > 1;
  }
  const Reduction kind = aReduction(g, x);
  return {reduced(pool(x.tensor, kind, sliding), kind, x, count, partial)};
}

Values softmaxStep(Generator& g) {
  const Value x = g.operand(kFloats);
  const int64_t axis = anAxis(g, x);
  return {approximated(g.dice.percent(75) ? softmax(x.tensor, axis) : logSoftmax(x.tensor, axis))};
}

Values normalizeStep(Generator& g) {
  const Value x = g.operand(kFloats);
  const Axes axes = someAxes(g, x);
  const double epsilon = g.dice.oneOf({1.0, 1e-5});
  const Tensor y = normalize(x.tensor, axes, epsilon, g.dice.percent(70)).value;
  return {approximated(cast(y, x.type()))};
}

/// As exporters write it, of an image whose channels lie last.
Values groupNormStep(Generator& g) {
  const int64_t groups = g.dice.between(1, 9), channels = groups * g.dice.oneOf({1, 2, 3, 8, 10});
  const Value x = g.partner({g.dim(3), g.dim(13), g.dim(13), channels}, ElementType::F32, 0);
  const Tensor image = moveAxis(x.tensor, -1, 1);
  const Dim length = channels / groups * image.dim(2) * image.dim(3);
  const Tensor y = normalize(reshape(image, {image.dim(0), groups, length}), 2, 1e-5).value;
  return {approximated(moveAxis(reshape(y, image.shape()), 1, -1))};
}

Values cumulativeStep(Generator& g) {
  const Value x = g.operand({.minRank = 1});
  const int64_t axis = anAxis(g, x);
  const Reduction kind = aReduction(g, x);
  const bool exclusive = g.dice.percent(30), reverse = g.dice.percent(30);
  return {reduced(cumulative(x.tensor, kind, axis, exclusive, reverse), kind, x,
                  countAlong(g, x, axis), exclusive)};
}

Values scanStep(Generator& g) {
  const Value x = g.operand(kOrdered), y = g.partner(x.shape(), x.type());
  const int64_t axis = anAxis(g, x);
  const Tensors best =
      scan({x.tensor, y.tensor}, axis, g.dice.percent(30),
           [](ArrayRef<Scalar> old, ArrayRef<Scalar> next) {
             const Scalar wins = next[0] > old[0];
             return Scalars{select(wins, next[0], old[0]), select(wins, next[1], old[1])};
           });
  return {x.moved(best[0]), y.moved(best[1])};
}

Values sortStep(Generator& g) {
  const Value x = g.operand(kOrdered);
  const int64_t axis = anAxis(g, x);
  Generator::need(g.sizeOf(x.tensor.count()) < 20'000);
  if (g.dice.percent(50)) {
    const Dim k = min(x.shape()[axis], g.dice.oneOf({1, 2, 3, 5, 12, 40, 100'000}));
    const auto [values, places] = topK(x.tensor, k, axis, g.dice.percent(50));
    return {x.moved(values), {places, countAlong(g, x, axis)}};
  }
  const Value y = g.partner(x.shape(), x.type());
  const Tensors sorted = sort({x.tensor, y.tensor}, axis,
                              [](ArrayRef<Scalar> a, ArrayRef<Scalar> b) { return a[0] < b[0]; });
  return {x.moved(sorted[0]), y.moved(sorted[1])};
}

Values fourierStep(Generator& g) {
  auto fits = [](ElementType type) { return isComplex(type) || type == ElementType::F32; };
  const Value x = g.operand({.type = fits, .minRank = 1, .maxRank = 3});
  const int64_t axis = anAxis(g, x);
  const double count = countAlong(g, x, axis);
  Generator::need(count * g.sizeOf(x.tensor.count()) < 200'000);
  const Tensor y = isComplex(x.type()) ? fourier(x.tensor, axis, g.dice.percent(50))
                                       : realFourier(x.tensor, axis);
  return {approximated(y)};
}

constexpr auto kSteps = std::to_array<Step>({
    {"reduce", 8, reduceStep},
    {"mean", 2, meanStep},
    {"argReduce", 2, argReduceStep},
    {"pool", 4, poolStep},
    {"softmax", 4, softmaxStep},
    {"normalize", 4, normalizeStep},
    {"group norm", 1, groupNormStep},
    {"cumulative", 1, cumulativeStep},
    {"scan", 1, scanStep},
    {"sort", 3, sortStep},
    {"fourier", 1, fourierStep},
});

}  // namespace

ArrayRef<Step> reductionSteps() { return kSteps; }

}  // namespace ingot::fuzz

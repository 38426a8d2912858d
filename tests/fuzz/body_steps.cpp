// Random steps with loops and branches of their own, such as a `linalg.generic` may have.
#include "compiler/builder/elementwise.h"
#include "compiler/builder/reductions.h"
#include "tests/fuzz/generator.h"

namespace ingot::fuzz {
namespace {

bool isPlain(ElementType type) {
  return isCommonFloat(type) ? !isNarrowFloat(type) : isInteger(type) && bitWidth(type) >= 8;
}

/// Sums along one axis up to a place that depends on another, or on data.
Values raggedSumStep(Generator& g) {
  const Value x = g.operand({.type = isPlain, .minRank = 1});
  const int64_t axis = g.dice.below(x.rank()), other = g.dice.below(x.rank());
  const Dim length = x.shape()[axis];
  Generator::need(g.sizeOf(x.tensor.count() * length) < 500'000);
  const Tensor ends = g.fresh(x.shape()[other], ElementType::I32, Contents::Extremes, 20).tensor;
  const bool byData = g.dice.percent(40);
  const Tensor sums = g.builder.generate(x.shape(), [&](ArrayRef<Dim> at) {
    Dim end = min(at[other] + 1, length);
    if (byData) {
      const Scalar wild = cast(ends(at[other]), ElementType::I64);
      end = g.builder.checkedIndex(floorModulo(wild, g.builder.index(length + 1)), length + 1);
    }
    return g.builder.loop(end, x.tensor(at), [&](const Dim& i, ArrayRef<Scalar> sum) {
      return Scalars{sum[0] + x.tensor(with(at, axis, i))};
    })[0];
  });
  const auto terms = static_cast<double>(g.sizeOf(length) + 1);
  return {computed(sums, terms * x.bound)};
}

/// Reductions that may be reordered, beside one that may not and one that reads another.
Values jointReduceStep(Generator& g) {
  const Value x = tamed(g.operand({.type = isPlain, .minRank = 1, .exact = true}));
  const int64_t axis = g.dice.below(x.rank()), kind = g.dice.below(4);
  const Tensor zero = g.builder.full({}, x.type(), 0);
  const Tensors both = reduce(
      {x.tensor, x.tensor}, {zero, zero}, axis, [&](ArrayRef<Scalar> old, ArrayRef<Scalar> next) {
        const std::array second = {maximum(old[1], next[1]), next[1] - old[1],
                                   maximum(old[1], old[0]), old[1] + next[0] * next[1]};
        return Scalars{old[0] + next[0], second[kind]};
      });
  const double bound = x.bound * x.bound * static_cast<double>(g.sizeOf(x.shape()[axis]) + 1);
  return {computed(both[0], bound), computed(both[1], bound)};
}

Values branchingStep(Generator& g) {
  const Value x = tamed(g.operand({.type = isPlain, .exact = true}));
  const Value y = tamed(g.partner(x.shape(), x.type()));
  Builder& builder = g.builder;
  const Tensor result = builder.generate(x.shape(), [&](ArrayRef<Dim> at) {
    const Scalar a = x.tensor(at);
    auto countDown = [&] {
      return Scalars{builder.repeatWhile(
          {a, y.tensor(at)}, [](ArrayRef<Scalar> state) { return state[0] > 0; },
          [](ArrayRef<Scalar> state) { return Scalars{state[0] - 1, state[1] + state[0]}; })[1]};
    };
    return builder.branch(a > 1, countDown, [&] { return Scalars{a}; })[0];
  });
  return {computed(result, 64)};
}

/// Each line reads what it has just written, in two results that start as one tensor.
Values recurrenceStep(Generator& g) {
  const Value x = tamed(g.operand({.type = isPlain, .minRank = 1, .exact = true}));
  const int64_t axis = g.dice.below(x.rank());
  const Dim length = x.shape()[axis];
  const Tensors results =
      g.builder.nest({x.tensor, x.tensor}, with(x.shape(), axis, 1),
                     [&](ArrayRef<Tensor> out, ArrayRef<Dim> line) {
                       g.builder.loop(length - 1, {}, [&](const Dim& i, ArrayRef<Scalar>) {
                         const Indices here = with(line, axis, i), next = with(line, axis, i + 1);
                         out[0].store(next, out[0](here) + out[0](next));
                         out[1].store(here, out[0](next) - x.tensor(here));
                         return Scalars{};
                       });
                     });
  const double bound = x.bound * static_cast<double>(g.sizeOf(length) + 2);
  return {computed(results[0], bound), computed(results[1], bound)};
}

constexpr auto kSteps = std::to_array<Step>({
    {"ragged sum", 2, raggedSumStep},
    {"joint reduce", 2, jointReduceStep},
    {"branching", 1, branchingStep},
    {"recurrence", 1, recurrenceStep},
});

}  // namespace

ArrayRef<Step> bodySteps() { return kSteps; }

}  // namespace ingot::fuzz

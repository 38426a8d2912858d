// Random branches, loops and globals.
#include "compiler/builder/elementwise.h"
#include "tests/fuzz/generator.h"

namespace ingot::fuzz {
namespace {

/// State is kept to small whole numbers, so that its bound holds however often it changes.
constexpr double kStateBound = 16;

bool suitsState(ElementType type) { return isReal(type) && type != ElementType::F8E8M0FNU; }

/// The outcome of a few random steps that may use `state`, in the shape and type of `like`.
Tensor nextState(Generator& g, ArrayRef<Tensor> state, Tensor like) {
  Values given;
  for (Tensor x : state) given.push_back({x, kStateBound});
  const std::optional<Value> made = g.nestedSteps(given);
  if (!made || !made->isExact() || !std::isfinite(made->bound) || !isReal(made->type()) ||
      g.sizeOf(made->tensor.count()) == 0)
    return like;
  const Tensor next = cast(g.refit(*made, like.shape()).tensor, ElementType::I64);
  return cast(map(next, [](Scalar x) { return floorModulo(x, 7); }), like.type());
}

Values ifStep(Generator& g) {
  const Value x = g.operand({.type = suitsState, .minRank = 1});
  const Tensor condition = g.fresh({}, ElementType::Bool, Contents::SmallIntegers, 0).tensor;
  const bool resizes = g.dice.percent(30);
  const Tensors results = g.builder.ifElse(
      condition, [&] { return Tensors{nextState(g, {}, x.tensor), x.tensor}; },
      [&] {
        const Tensor other = resizes ? concat({x.tensor, x.tensor}, 0) : x.tensor;
        return Tensors{nextState(g, {}, x.tensor), other};
      });
  g.estimate(results[1].shape(), 2 * g.sizeOf(x.shape()[0]));
  return {x.moved(results[1]), {results[0], std::max(x.bound, kStateBound), x.inexact}};
}

Values whileStep(Generator& g) {
  constexpr int64_t kMostTrips = 3;
  const Value x = tamed(g.operand({.type = suitsState, .minRank = 1, .exact = true}));
  const Value y = tamed(g.partner(x.shape(), x.type()));
  const Tensor trips = g.fresh({}, ElementType::I32, Contents::SmallIntegers, 30).tensor;
  const bool grows = g.dice.percent(35), swaps = g.dice.percent(40);
  const std::vector<std::pair<size_t, size_t>> varying(grows ? 1 : 0, {3, 0});
  const int64_t longest = (kMostTrips + 1) * g.sizeOf(x.shape()[0]);
  const Tensors results = g.builder.whileLoop(
      {map(trips, abs), x.tensor, y.tensor, x.tensor},
      [](ArrayRef<Tensor> state) { return map(state[0], [](Scalar left) { return left > 0; }); },
      [&](ArrayRef<Tensor> state) {
        const Tensor next = nextState(g, state.slice(1, 2), state[1]);
        return Tensors{state[0] - 1, swaps ? state[2] : next, swaps ? next : state[2],
                       grows ? concat({state[3], next}, 0) : state[1]};
      },
      varying);
  g.estimate(results[3].shape(), longest);
  return {{results[3], kStateBound}, {results[2], kStateBound}, {results[1], kStateBound}};
}

/// A global with a constant in it.
unsigned declare(Generator& g, ElementType type, ArrayRef<Dim> shape, ArrayRef<Dim> initial) {
  Builder& builder = g.builder;
  const std::string name = fmt::format("g{}", builder.program().globals.size());
  const unsigned global = builder.global(name, type, shape);
  builder.initialize(
      [&] { builder.setGlobal(global, cast(builder.iota(initial, -1, ElementType::U2), type)); });
  return global;
}

Values globalStep(Generator& g) {
  const Value x = tamed(g.operand({.type = suitsState, .minRank = 1, .exact = true}));
  Generator::need(isStatic(x.shape()));
  const unsigned global = declare(g, x.type(), x.shape(), x.shape());
  const Tensor before = g.builder.getGlobal(global);
  g.builder.setGlobal(global, g.dice.percent(30) ? x.tensor : nextState(g, before, before));
  return {{g.builder.getGlobal(global), kStateBound}, {before, kStateBound}};
}

/// Grows with each call, as a cache of keys does.
Values cacheStep(Generator& g) {
  constexpr int64_t kMostAppends = 10;
  const Value x = tamed(g.operand({.type = suitsState, .minRank = 1, .exact = true}));
  Generator::need(isStatic(x.shape().drop_front()));
  Shape shape(x.shape()), initial(x.shape());
  shape[0] = Dim::symbol("length");
  initial[0] = g.dice.between(0, 1);
  const unsigned global = declare(g, x.type(), shape, initial);
  const Tensor longer = concat({g.builder.getGlobal(global), x.tensor}, 0);
  g.builder.setGlobal(global, longer);
  g.estimate(longer.shape(), kMostAppends * g.sizeOf(x.shape()[0]));
  return {{longer, kStateBound}};
}

constexpr auto kSteps = std::to_array<Step>({
    {"if", 3, ifStep},
    {"while", 3, whileStep},
    {"global", 2, globalStep},
    {"cache", 1, cacheStep},
});

}  // namespace

ArrayRef<Step> controlSteps() { return kSteps; }

}  // namespace ingot::fuzz

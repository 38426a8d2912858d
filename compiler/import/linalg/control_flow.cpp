// The `scf` and `cf` dialects, on the host or inside a body. Branches between blocks have become
// `scf` ops by now.
#include <llvm/ADT/StringExtras.h>

#include "compiler/builder/counted_loop.h"
#include "compiler/builder/elementwise.h"
#include "compiler/builder/evaluate.h"
#include "compiler/import/linalg/indices.h"
#include "compiler/import/linalg/signless.h"
#include "compiler/import/linalg/tensor.h"
#include "compiler/import/mlir/front_ends.h"
#include "compiler/import/mlir/parsed_model.h"

namespace ingot::mlir_import {
namespace {

using enum ElementType;

// Each op is written once, for what is carried where it runs: tensors, or the scalars of a body.
struct OnHost {
  using Carried = Tensor;
  static Tensors operands(const Node& node, size_t first) { return node.tensors(first); }
  static Tensors run(const Node& node, size_t region, ArrayRef<Tensor> arguments) {
    return node.translator().runTensors(node.region(region), arguments);
  }
  static constexpr auto kChoose = &Builder::ifElse;
  static Tensors repeat(Builder& builder, ArrayRef<Tensor> inits,
                        function_ref<Tensors(ArrayRef<Tensor>)> step) {
    return builder.whileLoop(inits, [](ArrayRef<Tensor> state) { return state.front(); }, step);
  }
};

struct InBody {
  using Carried = Scalar;
  static Scalars operands(const Node& node, size_t first) {
    Scalars result;
    for (size_t i = first; i < node.size(); ++i) result.push_back(node.scalar(i));
    return result;
  }
  static Scalars run(const Node& node, size_t region, ArrayRef<Scalar> arguments) {
    return node.translator().runScalars(node.region(region), Values(arguments));
  }
  static constexpr auto kChoose = &Builder::branch;
  static Scalars repeat(Builder& builder, ArrayRef<Scalar> inits,
                        function_ref<Scalars(ArrayRef<Scalar>)> step) {
    return builder.repeatWhile(inits, [](ArrayRef<Scalar> state) { return state.front(); }, step);
  }
};

Handler eitherPlace(Values (*onHost)(Node&), Values (*inBody)(Node&)) {
  return [=](Node& node) { return node.translator().inBody() ? inBody(node) : onHost(node); };
}

template <typename Place>
Values ifElse(Node& node) {
  Value condition = node.value(0);
  if (const Dim* known = condition.as<Dim>(); known && known->isConstant()) {
    mlir::Region& taken = node.region(known->value() != 0 ? 0 : 1);
    return taken.empty() ? Values() : node.translator().run(taken, {});
  }
  auto branch = [&](size_t region) {
    return [&node, region] {
      return node.region(region).empty() ? Place::operands(node, 1) : Place::run(node, region, {});
    };
  };
  return (node.builder().*Place::kChoose)(Place::operands(node, 0).front(), branch(0), branch(1));
}

/// The first region is the default, and the others follow `cases`.
template <typename Place>
Values indexSwitch(Node& node) {
  using Carried = Place::Carried;
  Axes cases = node.integers("cases");
  if (cases.size() > kMaxNesting) fail("it has more than {} cases", kMaxNesting);
  std::function<llvm::SmallVector<Carried, 2>(size_t)> from = [&](size_t next) {
    if (next == cases.size()) return Place::run(node, 0, {});
    Value matches = node.elementwise(1, [&](ArrayRef<Scalar> x) { return eq(x[0], cases[next]); });
    return (node.builder().*Place::kChoose)(
        *matches.as<Carried>(), [&] { return Place::run(node, next + 1, {}); },
        [&] { return from(next + 1); });
  };
  return from(0);
}

/// What the first region yields is carried: the condition, and the values that go with it.
template <typename Place>
Values whileLoop(Node& node) {
  auto last = Place::repeat(
      node.builder(), Place::run(node, 0, Place::operands(node, 0)),
      [&](auto state) { return Place::run(node, 0, Place::run(node, 1, state.drop_front())); });
  return ArrayRef(last).drop_front();
}

Dim tripCount(Builder& builder, const Dim& low, const Dim& high, const Dim& step) {
  if (!step.varies())
    builder.require(step - 1, "the loop's step is {}, but must be positive", {step});
  return max(ceilDiv(high - low, step), 0);
}

Reading readingOfBounds(const Node& node) {
  return node.flag("unsignedCmp") ? asUnsigned : asSigned;
}

Values forOnHost(Node& node) {
  Translator& translator = node.translator();
  auto bound = [&](size_t i) {
    if (!node.flag("unsignedCmp")) return node.dim(i);
    return toDim(map(node.tensor(i), [](Scalar x) { return cast(asUnsigned(x), I64); }));
  };
  Dim low = bound(0), step = bound(2);
  Dim count = tripCount(node.builder(), low, bound(1), step);
  return countedLoop(
      node.builder(), count, node.tensors(3), [&](const Dim& i, ArrayRef<Tensor> state) {
        Dim position = low + i * step;
        Values arguments(state);
        // A Dim stands for a signed value, so a large unsigned one has to wrap first.
        arguments.insert(arguments.begin(),
                         node.flag("unsignedCmp")
                             ? Value(translator.tensor(position, node.tensor(0).type()))
                             : Value(position));
        return Node(translator, translator.runBlock(node.region().front(), arguments)).tensors();
      });
}

Values forInBody(Node& node) {
  Translator& translator = node.translator();
  Builder& builder = node.builder();
  auto isDim = [](const Value& value) { return value.as<Dim>() != nullptr; };
  if (llvm::all_of(node.values(0, 3), isDim) && !node.flag("unsignedCmp")) {
    Dim low = node.dim(0), step = node.dim(2);
    return builder.loop(tripCount(builder, low, node.dim(1), step), InBody::operands(node, 3),
                        [&](const Dim& i, ArrayRef<Scalar> state) {
                          Values arguments(state);
                          arguments.insert(arguments.begin(), low + i * step);
                          return translator.runScalars(node.region(), arguments);
                        });
  }
  Reading read = readingOfBounds(node);
  Scalars state = InBody::operands(node, 3);
  state.insert(state.begin(), node.scalar(0));
  state = builder.repeatWhile(
      state, [&](ArrayRef<Scalar> now) { return read(now.front()) < read(node.scalar(1)); },
      [&](ArrayRef<Scalar> now) {
        Scalars next = InBody::run(node, 0, now);
        next.insert(next.begin(), now.front() + node.scalar(2));
        return next;
      });
  return ArrayRef(state).drop_front();
}

/// Its points run one after another.
Values forAll(Node& node) {
  Translator& translator = node.translator();
  if (translator.inBody()) fail("it cannot be used inside another op's body");
  Shape low = mixedList(node, node.integers("staticLowerBound"), node.segment(0).first);
  Shape high = mixedList(node, node.integers("staticUpperBound"), node.segment(1).first);
  Shape steps = mixedList(node, node.integers("staticStep"), node.segment(2).first);
  Shape counts;
  for (size_t i = 0; i < low.size(); ++i)
    counts.push_back(tripCount(node.builder(), low[i], high[i], steps[i]));
  mlir::Block& block = node.region().front();
  return countedLoop(
      node.builder(), product(counts), node.tensors(node.segment(3).first),
      [&](const Dim& position, ArrayRef<Tensor> shared) {
        Values arguments;
        for (auto [axis, i] : llvm::enumerate(delinearize(position, counts)))
          arguments.push_back(low[axis] + i * steps[axis]);
        llvm::append_range(arguments, shared);
        for (mlir::Operation& write : translator.runBlock(block, arguments)->getRegion(0).front())
          translator.model().blame(&write, [&] {
            translator.bind(write.getOperand(1), insertSlice(Node(translator, &write)));
          });
        Tensors next;
        for (mlir::Value argument : block.getArguments().take_back(shared.size()))
          next.push_back(translator.tensor(translator.lookup(argument)));
        return next;
      });
}

Values assertTrue(Node& node) {
  if (node.translator().inBody())
    node.builder().checkedIndex(cast(node.scalar(0), I64) - 1, 1);
  else
    node.builder().require(node.dim(0) - 1, llvm::join(llvm::split(node.word("msg"), "{}"), "{ }"));
  return {};
}

}  // namespace

FrontEnd scfFrontEnd() {
  return {{
      {"condition"},
      {"execute_region", [](Node& node) { return node.translator().run(node.region(), {}); }},
      {"for", eitherPlace(forOnHost, forInBody)},
      {"forall", forAll},
      {"forall.in_parallel"},
      {"if", eitherPlace(ifElse<OnHost>, ifElse<InBody>)},
      {"index_switch", eitherPlace(indexSwitch<OnHost>, indexSwitch<InBody>)},
      {"while", eitherPlace(whileLoop<OnHost>, whileLoop<InBody>)},
      {"yield"},
  }};
}

FrontEnd cfFrontEnd() { return {{{"assert", assertTrue}, {"br"}, {"cond_br"}, {"switch"}}}; }

}  // namespace ingot::mlir_import

// StableHLO's loops, branches and calls, and its tuples and tokens.
#include "compiler/builder/counted_loop.h"
#include "compiler/builder/elementwise.h"
#include "compiler/builder/evaluate.h"
#include "compiler/import/stablehlo/rules.h"
#include "compiler/import/stablehlo/syntax.h"

namespace ingot::mlir_import::stablehlo {
namespace {

/// The tensors among values of these types, which leaves out the tokens.
Tensors dropTokens(Translator& translator, ArrayRef<Value> values, mlir::TypeRange types) {
  if (values.size() != types.size())
    fail("expected {} values, but there are {}", types.size(), values.size());
  Tensors tensors;
  for (const auto [value, type] : llvm::zip(values, types))
    if (const std::optional<Declared> declared = translator.declared(type))
      tensors.push_back(translator.tensor(translator.conform(value, type), declared->type));
  return tensors;
}

Values restoreTokens(Translator& translator, ArrayRef<Tensor> tensors, mlir::TypeRange types) {
  Values values;
  for (const mlir::Type type : types)
    values.push_back(translator.declared(type) ? Value(tensors.consume_front()) : Value());
  return values;
}

Tensor selector(Tensor x, ElementType type) {
  if (x.rank() != 0 || x.type() != type) fail("its condition must be a tensor<{}>", nameOf(type));
  return x;
}

/// Runs the region that the u32 `index` names among [first, end), or else the last of them.
Tensors branchOn(const Node& node, Tensor index, unsigned first, unsigned end) {
  Translator& translator = node.translator();
  if (first + 1 >= end)
    return dropTokens(translator, translator.run(node.region(first), {}),
                      node.op()->getResultTypes());
  const unsigned middle = (first + end) / 2;
  return node.builder().ifElse(
      map(index, [&](Scalar x) { return x < middle; }),
      [&] { return branchOn(node, index, first, middle); },
      [&] { return branchOn(node, index, middle, end); });
}

Values branch(const Node& node, Tensor index) {
  node.expectOperands(1);
  const Tensors results =
      branchOn(node, cast(index, ElementType::U32), 0, node.op()->getNumRegions());
  return restoreTokens(node.translator(), results, node.op()->getResultTypes());
}

Values ifThen(Node& node) {
  if (node.op()->getNumRegions() != 2) fail("it needs two regions");
  return branch(node, map(selector(node.tensor(0), ElementType::Bool), operator~));
}

Values caseOf(Node& node) { return branch(node, selector(node.tensor(0), ElementType::I32)); }

/// What a region of a loop returns, once it is known to take the loop's values.
mlir::OperandRange returnedBy(const Node& node, size_t index) {
  mlir::Region& region = node.region(index);
  if (region.empty() || region.front().empty() || region.getNumArguments() != node.size())
    fail("its regions must take {} values", node.size());
  return region.front().back().getOperands();
}

/// How often a loop runs that counts by one between constants, as those of `jax.lax.scan` do.
std::optional<int64_t> tripCount(const Node& node) {
  const mlir::OperandRange condition = returnedBy(node, 0);
  if (condition.size() != 1 || !isResultOf(condition[0], "stablehlo.compare")) return std::nullopt;
  mlir::Operation* compare = condition[0].getDefiningOp();
  if (compare->getNumOperands() != 2 || Attributes(compare).word("comparison_direction") != "LT")
    return std::nullopt;
  const auto counter = mlir::dyn_cast<mlir::BlockArgument>(compare->getOperand(0));
  const std::optional<int64_t> limit = literalInteger(compare->getOperand(1));
  if (!counter || counter.getOwner() != &node.region(0).front() || !limit) return std::nullopt;

  const unsigned index = counter.getArgNumber();
  const mlir::Value next = returnedBy(node, 1)[index];
  if (!isResultOf(next, "stablehlo.add")) return std::nullopt;
  const mlir::OperandRange terms = next.getDefiningOp()->getOperands();
  if (terms.size() != 2 || terms[0] != node.region(1).getArgument(index) ||
      literalInteger(terms[1]) != 1)
    return std::nullopt;
  const auto start = constantIntegers(node.tensor(index));
  if (!start || start->size() != 1 || start->front() < 0 || *limit < 0) return std::nullopt;
  return std::max<int64_t>(*limit - start->front(), 0);
}

/// A short loop is written out, so that its steps can be fused, and the weights of a scan over
/// layers are constants. JAX's random numbers are such a loop. The budget is for the whole model.
struct Unrolling {
  static constexpr int64_t kMaxTrips = 32;
  int64_t opsLeft = 50'000;
};

/// The ops that running a region once would translate. It stops counting soon after `limit`.
int64_t countOps(Translator& translator, mlir::Region& region, int64_t limit, unsigned depth = 0) {
  int64_t count = depth < kMaxNesting ? 0 : limit + 1;
  region.walk([&](mlir::Operation* op) {
    if (++count > limit || op->getName().getStringRef() != "func.call") return;
    const Node callee(translator, translator.symbol(op, Attributes(op).word("callee")));
    count += countOps(translator, callee.region(), limit - count, depth + 1);
  });
  return count;
}

bool shouldUnroll(const Node& node, int64_t trips) {
  if (trips > Unrolling::kMaxTrips) return false;
  int64_t& left = node.translator().state<Unrolling>().opsLeft;
  const int64_t cost = trips * countOps(node.translator(), node.region(1), left);
  if (cost > left) return false;
  left -= cost;
  return true;
}

Values loop(Node& node) {
  Translator& translator = node.translator();
  const mlir::OperandRange returned = returnedBy(node, 1);
  if (returned.size() != node.size() || node.resultCount() != node.size())
    fail("it and its body must return {} values", node.size());
  Values values = node.values();
  const std::optional<int64_t> trips = tripCount(node);
  if (trips && shouldUnroll(node, *trips)) {
    for (int64_t trip = 0; trip < *trips; ++trip) values = translator.run(node.region(1), values);
    return values;
  }

  // JAX carries everything that the body reads. What never changes stays outside, where it may
  // be a constant.
  llvm::SmallVector<size_t> changing;
  llvm::SmallVector<mlir::Type> types;
  for (size_t index = 0; index < node.size(); ++index) {
    if (returned[index] == node.region(1).getArgument(index)) continue;
    changing.push_back(index);
    types.push_back(node.op()->getResult(index).getType());
  }
  const auto pack = [&](const Values& all) {
    Values carried;
    for (const size_t index : changing) carried.push_back(all[index]);
    return dropTokens(translator, carried, types);
  };
  const auto unpack = [&](ArrayRef<Tensor> tensors) {
    Values all = values;
    const Values carried = restoreTokens(translator, tensors, types);
    for (const auto [index, value] : llvm::zip(changing, carried)) all[index] = value;
    return all;
  };
  const auto condition = [&](ArrayRef<Tensor> carried) {
    const Values results = translator.run(node.region(0), unpack(carried));
    if (results.size() != 1) fail("its condition must return one value");
    return selector(translator.tensor(results[0], ElementType::Bool), ElementType::Bool);
  };
  const auto step = [&](ArrayRef<Tensor> carried) {
    return pack(translator.run(node.region(1), unpack(carried)));
  };
  if (!trips) return unpack(node.builder().whileLoop(pack(values), condition, step));
  return unpack(countedLoop(node.builder(), *trips, pack(values),
                            [&](const Dim&, ArrayRef<Tensor> carried) { return step(carried); }));
}

Values composite(Node& node) {
  return node.translator().call(node.op(), node.word("decomposition"), node.values());
}

Values barrier(Node& node) {
  Values values = node.values();
  for (Value& value : values)
    if (const auto* x = value.as<Tensor>()) value = node.builder().opaque(*x);
  return values;
}

Values tuple(Node& node) {
  const Values elements = node.values();
  return Value::list({elements.begin(), elements.end()});
}

Values tupleElement(Node& node) {
  node.expectOperands(1);
  const Value whole = node.value(0);
  const int64_t index = node.integer("index");
  if (index < 0 || index >= std::ssize(whole.elements()))
    fail("a tuple of {} has no element {}", whole.elements().size(), index);
  return whole.elements()[index];
}

}  // namespace

OpRules controlFlowOps() {
  return {
      {"after_all", ignoreOp},
      {"case", caseOf},
      {"composite", composite, "$name:word %* <attrs> : <signature>"},
      {"create_token", ignoreOp},
      {"custom_call", customCall, "$call_target_name:symbol ( %* ) <attrs> : <signature>"},
      {"get_tuple_element", tupleElement, "% [ $index:int ] <attrs> : <signature>"},
      {"if", ifThen},
      {"optimization_barrier", barrier, parseBarrier},
      {"return", nullptr, "%* <attrs> (? : <types> ?)"},
      {"tuple", tuple, parseTuple},
      {"while", loop, parseWhile},
  };
}

}  // namespace ingot::mlir_import::stablehlo

#include "compiler/import/onnx/rank_choices.h"

#include <llvm/ADT/ScopeExit.h>

#include "compiler/builder/evaluate.h"
#include "compiler/builder/views.h"

namespace ingot::onnx {
namespace {

/// The rest of a graph for one value of a condition.
struct Case {
  explicit Case(bool value) : truth(value) {}

  bool truth;
  mlir::Block ops;
  std::optional<Values> results;
  std::exception_ptr error;

  /// Moves the ops to where the builder is.
  Tensors place(Builder& builder) {
    mlir::OpBuilder& here = builder.tensorOps();
    here.getInsertionBlock()->getOperations().splice(here.getInsertionPoint(), ops.getOperations());
    return tensorsOf(*results);
  }

  int64_t ranksAsDeclared(ArrayRef<int64_t> declared) const {
    if (!results) return -1;
    return llvm::count_if(llvm::zip(*results, declared), [](auto pair) {
      const Tensor x = std::get<0>(pair).tensor;
      return x && x.rank() == std::get<1>(pair);
    });
  }
};

bool haveOneSignature(const Case& a, const Case& b) {
  return a.results && b.results &&
         std::ranges::equal(*a.results, *b.results, [](const Value& x, const Value& y) {
           return x.tensor && y.tensor && x.holdsStrings == y.holdsStrings &&
                  x.tensor.rank() == y.tensor.rank() && x.tensor.type() == y.tensor.type();
         });
}

/// For typical sizes.
bool isLikely(Tensor condition) {
  const std::optional<Shape> known = knownDims(condition);
  return !known || estimate(known->front() + 1) > 1;
}

void requireCase(Tensor condition, bool truth) {
  const Dim value = toDim(condition, {0, 1});
  condition.builder().require(truth ? value - 1 : -value,
                              "these inputs would give a tensor another rank than it was compiled "
                              "with; compile for their sizes with --dim");
}

}  // namespace

RankChoices::Key RankChoices::keyOf(Tensor condition) {
  const std::optional<Shape> known = knownDims(condition);
  return known ? Key(known->front()) : Key(condition.value());
}

std::optional<bool> RankChoices::assumed(Tensor condition) const {
  if (assumptions_.empty()) return std::nullopt;
  const Key key = keyOf(condition);
  for (const auto& [other, truth] : assumptions_)
    if (other == key) return truth;
  return std::nullopt;
}

Values RankChoices::explore(Tensor condition, size_t nodes, ArrayRef<int64_t> declaredRanks,
                            function_ref<Values()> rest) {
  Builder& builder = condition.builder();
  const mlir::Location location = builder.location();
  const Key key = keyOf(condition);
  auto build = [&](Case& one) {
    const mlir::OpBuilder::InsertionGuard guard(builder.tensorOps());
    builder.tensorOps().setInsertionPointToEnd(&one.ops);
    assumptions_.emplace_back(key, one.truth);
    const llvm::scope_exit forget([&] { assumptions_.pop_back(); });
    try {
      one.results = rest();
    } catch (const Error&) {
      one.error = std::current_exception();
    }
    builder.setLocation(location);
  };
  Case likely(isLikely(condition)), unlikely(!likely.truth);
  const bool affordsBoth = std::cmp_less_equal(nodes, spareNodes_);
  if (affordsBoth) spareNodes_ -= static_cast<int64_t>(nodes);
  build(likely);
  if (affordsBoth) build(unlikely);

  if (haveOneSignature(likely, unlikely)) {
    Case &then = likely.truth ? likely : unlikely, &otherwise = likely.truth ? unlikely : likely;
    return withTensors(*then.results, builder.ifElse(
                                          condition, [&] { return then.place(builder); },
                                          [&] { return otherwise.place(builder); }));
  }
  Case& kept = unlikely.ranksAsDeclared(declaredRanks) > likely.ranksAsDeclared(declaredRanks)
                   ? unlikely
                   : likely;
  if (!kept.results) std::rethrow_exception(kept.error);
  requireCase(condition, kept.truth);
  kept.place(builder);
  return *kept.results;
}

bool decideRank(Node& node, Tensor condition) {
  if (node.rankChoices != nullptr) {
    if (const std::optional<bool> truth = node.rankChoices->assumed(condition)) return *truth;
    throw Undecided{condition};
  }
  const bool truth = isLikely(condition);
  requireCase(condition, truth);
  return truth;
}

}  // namespace ingot::onnx

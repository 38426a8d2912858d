// Ranks that depend on sizes or data, as after a `Squeeze` with no axes or an `If` whose branches
// differ in rank. Every tensor has one rank, so the rest of the graph is built once for each case.
#pragma once

#include "compiler/import/onnx/node.h"

namespace ingot::onnx {

/// Thrown by a node that must know a bool tensor of one element. `RankChoices::explore` then builds
/// the node again.
struct Undecided {
  Tensor condition;
};

class RankChoices {
 public:
  /// `spareNodes` is how many nodes may be built for the less likely cases.
  explicit RankChoices(int64_t spareNodes) : spareNodes_(spareNodes) {}

  /// What `condition` is in the case that is being built, if that says.
  std::optional<bool> assumed(Tensor condition) const;

  /// Builds `rest`, which has `nodes` nodes, for both values of `condition`. If one case is no
  /// valid graph, or the cases' results differ in rank, one is kept and the other fails the call.
  /// `declaredRanks` are those that the model gives its results, and are negative where unknown.
  Values explore(Tensor condition, size_t nodes, ArrayRef<int64_t> declaredRanks,
                 function_ref<Values()> rest);

 private:
  /// A condition's formula, or else the tensor itself.
  using Key = std::variant<Dim, mlir::Value>;
  static Key keyOf(Tensor condition);

  std::vector<std::pair<Key, bool>> assumptions_;
  int64_t spareNodes_;
};

/// The value of a condition that decides a rank. Where no importer explores the cases, it requires
/// the likely one.
bool decideRank(Node& node, Tensor condition);

}  // namespace ingot::onnx

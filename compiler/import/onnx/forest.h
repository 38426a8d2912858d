// Ensembles of decision trees, as tables that a loop without branches walks.
#pragma once

#include "compiler/builder/reductions.h"

namespace ingot::onnx {

/// An ensemble as a model states it.
struct Ensemble {
  /// In the order of the numbers that `TreeEnsemble` gives them.
  enum class Test : uint8_t { AtMost, Below, AtLeast, Above, Equal, Unequal, Member };
  struct Link {
    bool isLeaf;
    int64_t index;
  };
  struct Branch {
    int64_t feature;
    Test test;
    /// One, unless it tests for members.
    std::vector<double> values;
    /// Whether NaN passes the test.
    bool missingPasses;
    Link passed, failed;
  };
  /// A leaf has pairs of a target and a weight.
  using Leaf = std::vector<std::pair<int64_t, double>>;

  std::vector<Link> roots;
  std::vector<Branch> branches;
  std::vector<Leaf> leaves;
  int64_t targets = 1;
};

/// From [rows, features] in f32 or f64 to [rows, targets]: the Sum, Min or Max of the weights in
/// the leaves that a row reaches, or 0 where there are none. Fails unless the links form trees.
Tensor evaluateForest(const Ensemble& ensemble, Tensor features, Reduction aggregate);

}  // namespace ingot::onnx

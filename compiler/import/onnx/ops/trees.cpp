// The three ops that hold ensembles of decision trees.
#include "compiler/import/onnx/forest.h"
#include "compiler/import/onnx/scores.h"

namespace ingot::onnx {
namespace {

using Test = Ensemble::Test;

/// In the order of the numbers that `TreeEnsemble` gives them.
enum class Aggregate : uint8_t { Average, Sum, Min, Max };

template <typename List>
List withLength(List list, size_t length, std::string_view name) {
  if (list.size() != length) fail("`{}` has {} values, and not {}", name, list.size(), length);
  return list;
}

std::vector<int64_t> column(Node& node, const std::string& name, size_t length) {
  return withLength(node.integers(name), length, name);
}

std::vector<int64_t> missingPasses(Node& node, size_t length) {
  constexpr const char* kName = "nodes_missing_value_tracks_true";
  return node.integers(kName).empty() ? std::vector<int64_t>(length) : column(node, kName, length);
}

/// The older form, in which leaves are among the nodes. `kind` starts the names of their weights.
Ensemble ensembleOfNodes(Node& node, const std::string& kind, int64_t targets) {
  node.ignore({"nodes_hitrates", "nodes_hitrates_as_tensor"});
  const std::vector<std::string> modes = node.texts("nodes_modes");
  const size_t count = modes.size();
  const auto trees = column(node, "nodes_treeids", count),
             ids = column(node, "nodes_nodeids", count),
             features = column(node, "nodes_featureids", count),
             passed = column(node, "nodes_truenodeids", count),
             failed = column(node, "nodes_falsenodeids", count),
             missing = missingPasses(node, count);
  const auto values = withLength(realsOf(node, "nodes_values"), count, "nodes_values");

  Ensemble ensemble{.targets = targets};
  std::map<std::pair<int64_t, int64_t>, Ensemble::Link> links;
  std::set<int64_t> seen;
  int64_t branches = 0, leaves = 0;
  for (size_t i = 0; i < count; ++i) {
    const Ensemble::Link link = {modes[i] == "LEAF", modes[i] == "LEAF" ? leaves++ : branches++};
    if (!links.try_emplace({trees[i], ids[i]}, link).second)
      fail("tree {} has two nodes {}", trees[i], ids[i]);
    if (seen.insert(trees[i]).second) ensemble.roots.push_back(link);
  }
  auto linkTo = [&](int64_t tree, int64_t id) {
    const auto found = links.find({tree, id});
    if (found == links.end()) fail("tree {} has no node {}", tree, id);
    return found->second;
  };
  constexpr auto kModes = std::to_array<std::string_view>(
      {"BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"});
  for (size_t i = 0; i < count; ++i) {
    if (modes[i] == "LEAF") continue;
    const auto* mode = llvm::find(kModes, modes[i]);
    if (mode == kModes.end()) fail("\"{}\" is not a mode of a node", modes[i]);
    ensemble.branches.push_back({features[i],
                                 static_cast<Test>(mode - kModes.begin()),
                                 {values[i]},
                                 missing[i] != 0,
                                 linkTo(trees[i], passed[i]),
                                 linkTo(trees[i], failed[i])});
  }
  ensemble.leaves.resize(leaves);
  const std::vector<double> weights = realsOf(node, kind + "_weights");
  for (const auto [tree, id, target, weight] :
       llvm::zip(column(node, kind + "_treeids", weights.size()),
                 column(node, kind + "_nodeids", weights.size()),
                 column(node, kind + "_ids", weights.size()), weights))
    if (const Ensemble::Link link = linkTo(tree, id); link.isLeaf)
      ensemble.leaves[link.index].emplace_back(target, weight);
  return ensemble;
}

Tensor aggregated(const Ensemble& ensemble, Tensor x, Aggregate kind) {
  if (kind == Aggregate::Min || kind == Aggregate::Max)
    return evaluateForest(ensemble, x, kind == Aggregate::Min ? Reduction::Min : Reduction::Max);
  const Tensor sums = evaluateForest(ensemble, x, Reduction::Sum);
  return kind == Aggregate::Sum ? sums : sums / std::ssize(ensemble.roots);
}

Tensor withBase(Tensor scores, ArrayRef<double> base) {
  return base.empty() ? scores : scores + vectorOf(scores.builder(), base, scores.type());
}

Values regress(Node& node) {
  const Ensemble ensemble = ensembleOfNodes(node, "target", node.integer("n_targets"));
  constexpr std::array kKinds = {Aggregate::Sum, Aggregate::Average, Aggregate::Min,
                                 Aggregate::Max};
  const Aggregate kind =
      kKinds[node.choice("aggregate_function", {"SUM", "AVERAGE", "MIN", "MAX"})];
  const Tensor scores =
      withBase(aggregated(ensemble, featuresOf(node), kind), realsOf(node, "base_values"));
  return cast(transformed(scores, postTransformOf(node)), F32);
}

Values classify(Node& node) {
  const Value labels = labelsOf(node, "classlabels_int64s");
  Ensemble ensemble = ensembleOfNodes(node, "class", labels.tensor.dim(0).value());
  const std::vector<double> base = realsOf(node, "base_values");
  const PostTransform transform = postTransformOf(node);
  const std::vector<int64_t> classes = node.integers("class_ids");
  if (ensemble.targets != 2 || classes.empty() || !llvm::all_equal(classes)) {
    const Tensor scores = withBase(aggregated(ensemble, featuresOf(node), Aggregate::Sum), base);
    return {labelsAt(labels, bestClasses(scores)), cast(transformed(scores, transform), F32)};
  }

  // Of two classes, exporters give the score of the second alone: a probability, or else a margin.
  ensemble.targets = 1;
  bool isProbability = transform != PostTransform::Logistic;
  for (Ensemble::Leaf& leaf : ensemble.leaves)
    for (auto& [target, weight] : leaf) target = 0, isProbability &= weight >= 0;
  const Tensor score = aggregated(ensemble, featuresOf(node), Aggregate::Sum);
  const double start = base.empty() ? 0 : base[0];
  const Tensor isSecond =
      map(score, [&](Scalar x) { return x + start > (isProbability ? 0.5 : 0); });
  Builder& builder = score.builder();
  const Tensor both = builder.generate({score.dim(0), 2}, [&](ArrayRef<Dim> at) {
    const Scalar second = score({at[0], 0}) + start;
    return select(eq(builder.index(at[1]), 0), (isProbability ? 1 : 0) - second, second);
  });
  return {labelsAt(labels, cast(squeeze(isSecond, {1}), I64)),
          cast(transformed(both, transform), F32)};
}

Values treeEnsemble(Node& node) {
  node.ignore({"nodes_hitrates"});
  auto realsIn = [&](const char* name) {
    return node.has(name) ? constantReals(node.tensor(name)).value() : std::vector<double>();
  };
  const std::vector<double> modes = realsIn("nodes_modes"), members = realsIn("membership_values");
  const size_t count = modes.size();
  const auto splits = withLength(realsIn("nodes_splits"), count, "nodes_splits");
  const auto features = column(node, "nodes_featureids", count),
             missing = missingPasses(node, count),
             passed = column(node, "nodes_truenodeids", count),
             failed = column(node, "nodes_falsenodeids", count),
             passesToLeaf = column(node, "nodes_trueleafs", count),
             failsToLeaf = column(node, "nodes_falseleafs", count);

  Ensemble ensemble{.targets = node.integer("n_targets")};
  // The sets follow one another, and NaN ends each.
  ArrayRef<double> sets = members;
  for (size_t i = 0; i < count; ++i) {
    if (!(modes[i] >= 0 && modes[i] <= static_cast<int>(Test::Member)))
      fail("{} is not a mode of a node", modes[i]);
    Ensemble::Branch& branch = ensemble.branches.emplace_back(
        features[i], static_cast<Test>(modes[i]), std::vector{splits[i]}, missing[i] != 0,
        Ensemble::Link{passesToLeaf[i] != 0, passed[i]},
        Ensemble::Link{failsToLeaf[i] != 0, failed[i]});
    if (branch.test != Test::Member) continue;
    if (sets.empty()) fail("`membership_values` has too few sets");
    branch.values = sets.take_until([](double value) { return std::isnan(value); });
    sets = sets.drop_front(std::min(sets.size(), branch.values.size() + 1));
  }
  for (const int64_t root : node.integers("tree_roots")) ensemble.roots.push_back({false, root});
  const std::vector<double> weights = realsIn("leaf_weights");
  for (const auto [target, weight] :
       llvm::zip(column(node, "leaf_targetids", weights.size()), weights))
    ensemble.leaves.push_back({{target, weight}});

  const int64_t kind = node.integer("aggregate_function", 1);
  const int64_t transform = node.integer("post_transform", 0);
  if (kind < 0 || kind > int64_t(Aggregate::Max) || transform < 0 ||
      transform > int64_t(PostTransform::Probit))
    fail("`aggregate_function` or `post_transform` is not known");
  const Tensor scores = aggregated(ensemble, featuresOf(node), static_cast<Aggregate>(kind));
  return cast(transformed(scores, static_cast<PostTransform>(transform)),
              floats(node.input(0)).type());
}

}  // namespace

Ops treeOps() {
  return {{"ai.onnx.ml.TreeEnsemble", 1, treeEnsemble},
          {"ai.onnx.ml.TreeEnsembleClassifier", 1, classify},
          {"ai.onnx.ml.TreeEnsembleRegressor", 1, regress}};
}

}  // namespace ingot::onnx

// Every test becomes `x <= threshold`, where x is a feature or its negation. The two children of a
// node are neighbours, so a step adds the comparison to an index. A leaf leads to itself.
#include "compiler/import/onnx/forest.h"

#include <deque>

#include "compiler/builder/counted_loop.h"
#include "compiler/builder/indexing.h"
#include "compiler/import/onnx/scores.h"

namespace ingot::onnx {
namespace {

using Test = Ensemble::Test;
using Link = Ensemble::Link;

constexpr int64_t kMostWeights = int64_t{1} << 28;
/// So many walks go on at once: of one tree for several rows, or with fewer rows of several trees.
constexpr int64_t kWalks = 8;
/// In a tree that is deeper by this much than a full one of its size, it pays to look whether all
/// walks have reached their leaves.
constexpr int64_t kSpareLevels = 3;
/// Rows go through the forest in blocks, so that the leaves which they reach take little memory.
constexpr int64_t kRowsInBlock = 1024;

struct Step {
  int64_t feature = 0;
  bool negates = false;
  /// With NaN, the second child is always taken.
  double threshold = NAN;
  /// The first child.
  int64_t next = 0;
  /// Its number in the ensemble, or -1.
  int64_t leaf = -1;
};

class Tables {
 public:
  Tables(const Ensemble& ensemble, ElementType type)
      : ensemble_(ensemble), type_(type), isUsed_(ensemble.branches.size()) {
    // Step 0 is unused, so that a leaf's `next` can be the one before it. Step 1 has no weights.
    steps = {{}, {}};
    for (const Link root : ensemble.roots) addTree(root);
  }

  struct Tree {
    int64_t root = 1, end = 1, depth = 0;
  };
  std::vector<Step> steps;
  std::vector<Tree> trees;

 private:
  /// A step that is yet to be written.
  struct Pending {
    int64_t place, depth;
    Link link;
  };

  void addTree(Link root) {
    Tree& tree = trees.emplace_back(std::ssize(steps));
    steps.emplace_back();
    pending_ = {{tree.root, 0, root}};
    copies_.clear();
    for (; !pending_.empty(); pending_.pop_front()) {
      const auto [place, depth, link] = pending_.front();
      tree.depth = std::max(tree.depth, depth);
      if (link.index < 0 ||
          link.index >= (link.isLeaf ? std::ssize(ensemble_.leaves) : std::ssize(isUsed_)))
        fail("a tree leads to a node that does not exist");
      if (link.isLeaf) {
        steps[place] = {.next = place - 1, .leaf = link.index};
        continue;
      }
      if (isUsed_[link.index]) fail("two nodes of the trees lead to the same branch");
      isUsed_[link.index] = true;
      addBranch(ensemble_.branches[link.index], place, depth);
    }
    for (const auto [copy, original] : llvm::reverse(copies_)) steps[copy] = steps[original];
    tree.end = std::ssize(steps);
  }

  /// The greatest number of the features' type that is at most `limit`, or else below it.
  double atMost(double limit, bool strictly) const {
    if (strictly && limit == -INFINITY) return NAN;
    if (type_ == F64) return strictly ? std::nextafter(limit, -INFINITY) : limit;
    const auto near = static_cast<float>(limit);
    return near > limit || (strictly && near == limit) ? std::nextafter(near, -INFINITY) : near;
  }

  /// Gives the first of its two children, which is taken when the comparison holds.
  int64_t compare(int64_t place, int64_t feature, Test test, double value) {
    const bool negates = test == Test::AtLeast || test == Test::Above;
    const bool strictly = test == Test::Below || test == Test::Above;
    steps[place] = {feature, negates, atMost(negates ? -value : value, strictly),
                    std::ssize(steps)};
    steps.resize(steps.size() + 2);
    return steps[place].next;
  }

  void addBranch(const Ensemble::Branch& branch, int64_t place, int64_t depth) {
    if (branch.feature < 0) fail("a tree tests the feature {}", branch.feature);
    if (branch.test >= Test::Equal) return addSearch(branch, place, depth);
    // NaN fails every comparison, so where it is to pass, the opposite one is made.
    constexpr std::array kOpposites = {Test::Above, Test::AtLeast, Test::Below, Test::AtMost};
    const bool turns = branch.missingPasses;
    const int64_t first =
        compare(place, branch.feature, turns ? kOpposites[size_t(branch.test)] : branch.test,
                branch.values[0]);
    pending_.push_back({first, depth + 1, turns ? branch.failed : branch.passed});
    pending_.push_back({first + 1, depth + 1, turns ? branch.passed : branch.failed});
  }

  /// A binary search among the values. Its exits to one side are copies of one step.
  void addSearch(const Ensemble::Branch& branch, int64_t place, int64_t depth) {
    std::vector<double> values = branch.values;
    std::erase_if(values, [](double value) { return std::isnan(value); });
    llvm::sort(values);
    const bool isNegated = branch.test == Test::Unequal;
    std::array<Axes, 2> exits;  // For numbers that are among the values, and for the others.
    std::deque<std::pair<int64_t, ArrayRef<double>>> ranges;
    const int64_t number = compare(place, branch.feature, Test::AtMost, INFINITY);
    exits[(branch.missingPasses || isNegated) == isNegated].push_back(number + 1);
    for (ranges.emplace_back(number, values); !ranges.empty(); ranges.pop_front()) {
      const auto [here, rest] = ranges.front();
      if (rest.empty()) {
        exits[1].push_back(here);
      } else if (rest.size() == 1) {
        const int64_t low = compare(here, branch.feature, Test::AtMost, rest[0]);
        const int64_t same = compare(low, branch.feature, Test::AtLeast, rest[0]);
        exits[0].push_back(same);
        exits[1].append({low + 1, same + 1});
      } else {
        const size_t half = rest.size() / 2;
        const int64_t low = compare(here, branch.feature, Test::AtMost, rest[half - 1]);
        ranges.emplace_back(low, rest.take_front(half));
        ranges.emplace_back(low + 1, rest.drop_front(half));
      }
    }
    depth += 3 + llvm::Log2_64_Ceil(std::max<size_t>(values.size(), 1));
    for (const auto [side, places] : llvm::enumerate(exits)) {
      if (places.empty()) continue;
      pending_.push_back(
          {places[0], depth, (side == 0) != isNegated ? branch.passed : branch.failed});
      for (const int64_t copy : llvm::drop_begin(places)) copies_.emplace_back(copy, places[0]);
    }
  }

  const Ensemble& ensemble_;
  ElementType type_;
  std::vector<bool> isUsed_;
  std::deque<Pending> pending_;
  std::vector<std::pair<int64_t, int64_t>> copies_;
};

Tensor wordsOf(Builder& builder, std::vector<int32_t> words) {
  const int64_t count = std::ssize(words);
  return builder.constant({I32, {count}, Bytes::holding(std::move(words))});
}

/// The tables as constants. Where each tree serves one target, as in boosting, the trees are put in
/// a group for each target and a leaf has one weight. Otherwise one group serves all targets.
class Forest {
 public:
  Forest(Builder& builder, const Ensemble& ensemble, ElementType type, Reduction aggregate)
      : builder_(builder), type_(type), aggregate_(aggregate) {
    const Tables tables(ensemble, type);
    if (ensemble.targets < 1 || ensemble.targets > kMostWeights / std::ssize(tables.steps))
      fail("the trees' nodes times their targets must be from 1 to {}", kMostWeights);
    storeSteps(tables.steps);
    storeTrees(groupsOf(ensemble, tables));
    storeWeights(ensemble, tables.steps);
  }

  Tensor evaluate(Tensor x) const {
    const Dim rows = x.dim(0);
    builder_.require(x.dim(1) - lastFeature_ - 1, "the trees test feature {}, but there are {}",
                     {lastFeature_, x.dim(1)});
    auto few = [&] { return Tensors{evaluateBlock(x, true)}; };
    auto many = [&] {
      auto addBlock = [&](const Dim& number, ArrayRef<Tensor> results) {
        const Tensors starts = {builder_.fromDim(number * kRowsInBlock), builder_.fromDim(0)};
        const Tensor block = dynamicSlice(x, starts, {min(rows, kRowsInBlock), x.dim(1)});
        return Tensors{dynamicUpdateSlice(results[0], evaluateBlock(block, false), starts)};
      };
      const Tensor room = builder_.full({rows, groups_ * width_}, type_, 0);
      return countedLoop(builder_, ceilDiv(rows, kRowsInBlock), room, addBlock);
    };
    const Dim isFew = lessThan(rows, kWalks);
    if (isFew.isConstant()) return (isFew == 1 ? few() : many())[0];
    return builder_.ifElse(cast(builder_.fromDim(isFew), Bool), few, many)[0];
  }

 private:
  using Groups = std::vector<std::vector<Tables::Tree>>;

  Groups groupsOf(const Ensemble& ensemble, const Tables& tables) {
    Groups groups(ensemble.targets);
    bool isMixed = false;
    for (const Tables::Tree& tree : tables.trees) {
      std::optional<int64_t> own;
      for (const Step& step : ArrayRef(tables.steps).slice(tree.root, tree.end - tree.root)) {
        if (step.leaf < 0) continue;
        for (const auto& [target, weight] : ensemble.leaves[step.leaf]) {
          if (target < 0 || target >= ensemble.targets) fail("there is no target {}", target);
          isMixed |= own.value_or(target) != target;
          own = target;
        }
      }
      groups[own.value_or(0)].push_back(tree);
    }
    width_ = isMixed ? ensemble.targets : 1;
    return isMixed ? Groups{tables.trees} : groups;
  }

  void storeSteps(ArrayRef<Step> steps) {
    // Only the columns that some step reads are gathered from the features.
    llvm::MapVector<std::pair<int64_t, int>, int32_t> columns;
    std::vector<int32_t> own, next;
    std::vector<double> thresholds;
    for (const Step& step : steps) {
      own.push_back(
          columns.try_emplace({step.feature, step.negates}, columns.size()).first->second);
      next.push_back(static_cast<int32_t>(step.next));
      thresholds.push_back(step.threshold);
      lastFeature_ = std::max(lastFeature_, step.feature);
    }
    Axes features, signs;
    for (const auto& [feature, negates] : llvm::make_first_range(columns)) {
      features.push_back(feature);
      signs.push_back(negates != 0 ? -1 : 1);
    }
    features_ = builder_.integers(features);
    signs_ = cast(builder_.integers(signs), type_);
    thresholds_ = vectorOf(builder_, thresholds, type_);
    // One load gives a step's child and its column, if 32 bits hold both.
    columnBits_ = llvm::Log2_64_Ceil(columns.size());
    if (columnBits_ + llvm::Log2_64_Ceil(steps.size()) < 32)
      for (auto [word, column] : llvm::zip(next, own)) word = word << columnBits_ | column;
    else
      columns_ = wordsOf(builder_, own);
    links_ = wordsOf(builder_, next);
  }

  void storeTrees(Groups groups) {
    groups_ = std::ssize(groups);
    for (const auto& group : groups) trees_ = std::max<int64_t>(trees_, std::ssize(group));
    if (groups_ > kMostWeights / trees_) fail("there are too many trees and targets");
    std::vector<int32_t> roots, depths;
    for (auto& group : groups) {
      // Trees that are walked together take as long as the deepest of them.
      std::ranges::sort(group, {},
                        [](const auto& tree) { return std::pair(-tree.depth, tree.root); });
      group.resize(trees_);
      for (const Tables::Tree& tree : group) {
        roots.push_back(static_cast<int32_t>(tree.root));
        depths.push_back(static_cast<int32_t>(tree.depth));
        isLopsided_ |= tree.depth > llvm::Log2_64_Ceil(tree.end - tree.root + 1) + kSpareLevels;
      }
    }
    roots_ = wordsOf(builder_, roots);
    depths_ = wordsOf(builder_, depths);
  }

  void storeWeights(const Ensemble& ensemble, ArrayRef<Step> steps) {
    const bool sums = aggregate_ == Reduction::Sum, least = aggregate_ == Reduction::Min;
    std::vector<double> weights(steps.size() * width_, sums ? 0 : least ? INFINITY : -INFINITY);
    for (const auto [place, step] : llvm::enumerate(steps))
      if (step.leaf >= 0)
        for (const auto& [target, weight] : ensemble.leaves[step.leaf]) {
          double& held = weights[place * width_ + target % width_];
          held = sums ? held + weight : least ? std::min(held, weight) : std::max(held, weight);
        }
    weights_ = reshape(vectorOf(builder_, weights, type_), {std::ssize(steps), width_});
  }

  /// In a body: the steps at which some rows end in some trees. The walks are interleaved, so that
  /// one's loads hide the latency of the others'.
  Scalars walk(Tensor columns, ArrayRef<std::pair<Dim, Dim>> rowsAndTrees) const {
    Scalars roots;
    Scalar depth = builder_.literal(I32, 0);
    for (const auto& [row, tree] : rowsAndTrees) {
      roots.push_back(roots_(tree));
      depth = maximum(depth, depths_(tree));
    }
    auto advance = [&](const Dim& row, Scalar now) {
      const Dim step = builder_.checkedIndex(cast(now, U32), links_.dim(0));
      const Scalar link = links_(step);
      const Scalar column = columns_ ? columns_(step) : link & ((1 << columnBits_) - 1);
      const Scalar x = columns({row, builder_.checkedIndex(column, columns.dim(1))});
      return (columns_ ? link : link >> columnBits_) + cast(~(x <= thresholds_(step)), I32);
    };
    // The last value counts the steps that are left. Gathers would be slower than scalar loads.
    roots.push_back(depth);
    const Scalars ends = builder_.repeatWhile(
        roots, [](ArrayRef<Scalar> now) { return now.back() > 0; },
        [&](ArrayRef<Scalar> now) {
          Scalars next;
          Scalar moves = depth.like(0);
          for (const auto [own, step] : llvm::zip(rowsAndTrees, now)) {
            next.push_back(advance(own.first, step));
            if (isLopsided_) moves = moves | (next.back() ^ step);
          }
          next.push_back(isLopsided_ ? select(eq(moves, 0), 0, now.back() - 1) : now.back() - 1);
          return next;
        });
    return Scalars(ArrayRef(ends).drop_back());
  }

  Tensor evaluateBlock(Tensor x, bool isFew) const {
    const Tensor columns = builder_.opaque(take(x, features_, 1, OutOfRange::Fail) * signs_);
    const Dim rows = x.dim(0), all = roots_.dim(0);
    const Dim outer = isFew ? rows : all, inner = isFew ? all : rows, sets = ceilDiv(inner, kWalks);
    auto walkSet = [&](ArrayRef<Tensor> results, ArrayRef<Dim> at) {
      llvm::SmallVector<std::pair<Dim, Dim>> walks;
      for (int64_t i = 0; i < kWalks; ++i) {
        const Dim own = min(at[1] * kWalks + i, inner - 1);
        walks.push_back(isFew ? std::pair(at[0], own) : std::pair(own, at[0]));
      }
      for (const auto [i, step] : llvm::enumerate(walk(columns, walks)))
        results[0].store({at[0], at[1] * kWalks + static_cast<int64_t>(i)}, step);
    };
    const Tensor reached =
        builder_.nest(builder_.empty({outer, sets * kWalks}, I32), {outer, sets}, walkSet)[0];
    const Tensor totals = builder_.generate({groups_, width_, rows}, [&](ArrayRef<Dim> at) {
      const Scalar none = identityOf(builder_, aggregate_, type_);
      const Scalar total = builder_.loop(trees_, none, [&](const Dim& i, ArrayRef<Scalar> old) {
        const Dim tree = at[0] * trees_ + i;
        const Scalar step = isFew ? reached({at[2], tree}) : reached({tree, at[2]});
        const Scalar weight = weights_({builder_.checkedIndex(step, weights_.dim(0)), at[1]});
        return Scalars{combine(aggregate_, old[0], weight)};
      })[0];
      return aggregate_ == Reduction::Sum ? total : select(eq(total, none), 0, total);
    });
    return swapAxes(flatten(totals, 0, 2), 0, 1);
  }

  Builder& builder_;
  ElementType type_;
  Reduction aggregate_;
  /// `trees_` is the number in each group, and `width_` that of a leaf's weights.
  int64_t groups_ = 1, trees_ = 1, width_ = 1, lastFeature_ = 0;
  unsigned columnBits_ = 0;
  bool isLopsided_ = false;
  Tensor features_, signs_, thresholds_, links_, columns_, roots_, depths_, weights_;
};

}  // namespace

Tensor evaluateForest(const Ensemble& ensemble, Tensor features, Reduction aggregate) {
  return Forest(features.builder(), ensemble, features.type(), aggregate).evaluate(features);
}

}  // namespace ingot::onnx

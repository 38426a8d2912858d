// Linear models and support vector machines.
#include "compiler/builder/contractions.h"
#include "compiler/builder/indexing.h"
#include "compiler/builder/reductions.h"
#include "compiler/import/onnx/scores.h"

namespace ingot::onnx {
namespace {

/// Each pair of classes is a column.
constexpr int64_t kMostSvmClasses = 256;

Tensor rowsIn(Node& node, const char* name, int64_t rows, ElementType type) {
  const std::vector<double> values = node.reals(name);
  if (rows < 1 || std::ssize(values) % rows != 0) fail("`{}` does not have {} rows", name, rows);
  return reshape(vectorOf(node.builder, values, type), {rows, std::ssize(values) / rows});
}

Tensor linearScores(Node& node, int64_t count) {
  const Tensor x = featuresOf(node);
  const Tensor products = matmul(x, swapAxes(rowsIn(node, "coefficients", count, x.type()), 0, 1));
  const std::vector<double> intercepts = node.reals("intercepts");
  return intercepts.empty() ? products : products + vectorOf(node.builder, intercepts, x.type());
}

Values regress(Node& node) {
  const Tensor scores = linearScores(node, node.integer("targets", 1));
  return cast(transformed(scores, postTransformOf(node)), F32);
}

Values classify(Node& node) {
  node.ignore({"multi_class"});
  const Value labels = labelsOf(node, "classlabels_ints");
  const int64_t count = std::ssize(node.reals("intercepts"));
  Tensor scores = linearScores(node, count > 0 ? count : labels.tensor.dim(0).value());
  // One score for two classes is the margin of the second.
  if (scores.dim(1) == 1 && labels.tensor.dim(0) == 2) scores = concat({0 - scores, scores}, 1);
  return {labelsAt(labels, bestClasses(scores)),
          cast(transformed(scores, postTransformOf(node)), F32)};
}

/// [rows, vectors].
Tensor kernelOf(Node& node, Tensor x, Tensor vectors) {
  enum class Kernel : uint8_t { Linear, Polynomial, Radial, Sigmoid };
  const auto kind = node.choice<Kernel>("kernel_type", {"LINEAR", "POLY", "RBF", "SIGMOID"});
  std::vector<double> parameters = node.reals("kernel_params");
  parameters.resize(3);
  const double gamma = parameters[0], offset = parameters[1], degree = parameters[2];
  if (kind == Kernel::Radial) {
    x = assumeShape(x, {x.dim(0), vectors.dim(1)}, "the numbers of features");
    const Tensor squares =
        map(unsqueeze(x, {1}), vectors, [](Scalar a, Scalar b) { return (a - b) * (a - b); });
    return map(reduce(squares, Reduction::Sum, {2}) * -gamma, exp);
  }
  return map(matmul(x, swapAxes(vectors, 0, 1)), [&](Scalar product) {
    if (kind == Kernel::Linear) return product;
    const Scalar inner = product * gamma + offset;
    return kind == Kernel::Sigmoid ? tanh(inner) : pow(inner, degree);
  });
}

/// Without support vectors, the coefficients are those of a linear model.
Tensor linearDecisions(Node& node, Tensor x, int64_t count) {
  node.ignore({"kernel_type", "kernel_params", "support_vectors"});
  return matmul(x, swapAxes(rowsIn(node, "coefficients", count, x.type()), 0, 1));
}

Values regressBySupport(Node& node) {
  const Tensor x = featuresOf(node);
  const int64_t count = node.integer("n_supports", 0);
  const Tensor inputs =
      count > 0 ? kernelOf(node, x, rowsIn(node, "support_vectors", count, x.type())) : x;
  const Tensor scores =
      linearDecisions(node, inputs, 1) + vectorOf(node.builder, node.reals("rho"), x.type());
  const PostTransform transform = postTransformOf(node);
  if (!node.flag("one_class")) return cast(transformed(scores, transform), F32);
  return map(scores, [](Scalar score) { return cast(select(score > 0, score.like(1), -1), F32); });
}

/// From the chance that class i beats class j, as [rows, i, j], to the chance of each class. This
/// is the second method of Wu, Lin and Weng (2004), with LIBSVM's start and stopping rule.
Tensor coupled(Tensor wins) {
  Builder& builder = wins.builder();
  const Dim rows = wins.dim(0);
  const int64_t classes = wins.dim(1).value();
  const Tensor losses = reduce(wins * wins, Reduction::Sum, {1});
  const Tensor q = builder.generate(wins.shape(), [&](ArrayRef<Dim> at) {
    return select(eq(builder.index(at[1]), builder.index(at[2])), losses({at[0], at[1]}),
                  -wins(at) * wins({at[0], at[2], at[1]}));
  });
  auto solve = [&](ArrayRef<Tensor> results, ArrayRef<Dim> at) {
    const Tensor p = results[0];
    const Scalar zero = builder.literal(p.type(), 0);
    auto fold = [&](Reduction kind, function_ref<Scalar(const Dim&)> term) {
      return builder.loop(classes, zero, [&](const Dim& i, ArrayRef<Scalar> total) {
        return Scalars{combine(kind, total[0], term(i))};
      })[0];
    };
    auto pull = [&](const Dim& i) {
      return fold(Reduction::Sum, [&](const Dim& j) { return q({at[0], i, j}) * p({at[0], j}); });
    };
    auto energy = [&] {
      return fold(Reduction::Sum, [&](const Dim& i) { return p({at[0], i}) * pull(i); });
    };
    auto goesOn = [&](ArrayRef<Scalar> sweeps) {
      const Scalar level = energy();
      const Scalar error = fold(Reduction::Max, [&](const Dim& i) { return abs(pull(i) - level); });
      return (sweeps[0] < std::max<int64_t>(100, classes)) & (error >= 0.005 / double(classes));
    };
    builder.repeatWhile(builder.index(0), goesOn, [&](ArrayRef<Scalar> sweeps) {
      builder.loop(classes, energy(), [&](const Dim& i, ArrayRef<Scalar> level) {
        const Scalar own = pull(i), change = (level[0] - own) / q({at[0], i, i});
        p.store({at[0], i}, p({at[0], i}) + change);
        builder.loop(classes, {}, [&](const Dim& j, ArrayRef<Scalar>) {
          p.store({at[0], j}, p({at[0], j}) / (1 + change));
          return Scalars();
        });
        return Scalars{(level[0] + change * (change * q({at[0], i, i}) + 2 * own)) /
                       ((1 + change) * (1 + change))};
      });
      return Scalars{sweeps[0] + 1};
    });
  };
  return builder.nest(builder.full({rows, classes}, q.type(), 1 / double(classes)), {rows},
                      solve)[0];
}

/// [rows, pairs of classes], where a positive value speaks for the first of the pair.
Tensor pairwiseDecisions(Node& node, Tensor x, ArrayRef<int64_t> counts) {
  const std::vector<double> coefficients = node.reals("coefficients");
  const int64_t classes = std::ssize(counts);
  Axes starts = {0};
  for (const int64_t count : counts) {
    if (count < 0 || count > std::ssize(coefficients)) fail("`vectors_per_class` is out of range");
    starts.push_back(starts.back() + count);
  }
  const int64_t total = starts.back();
  const Tensor kernel = kernelOf(node, x, rowsIn(node, "support_vectors", total, x.type()));
  const Tensor table =
      assumeShape(rowsIn(node, "coefficients", classes - 1, x.type()), {classes - 1, total},
                  "the coefficients and the support vectors");
  // shares[row, i, j] is what the vectors of class i add to its pair with its j-th other class.
  Tensors shares;
  for (int64_t i = 0; i < classes; ++i)
    shares.push_back(matmul(slice(kernel, 1, starts[i], counts[i]),
                            swapAxes(slice(table, 1, starts[i], counts[i]), 0, 1)));
  Axes firsts, seconds;
  for (int64_t i = 0; i < classes; ++i)
    for (int64_t j = i + 1; j < classes; ++j) {
      firsts.push_back(i * (classes - 1) + j - 1);
      seconds.push_back(j * (classes - 1) + i);
    }
  const Tensor all = concat(shares, 1);
  auto pick = [&](const Axes& columns) {
    return take(all, node.builder.integers(columns), 1, OutOfRange::Fail);
  };
  return pick(firsts) + pick(seconds) + vectorOf(node.builder, node.reals("rho"), x.type());
}

/// [rows, i, j]: the value of the pair for i < j, one minus it for i > j, and 0 for i = j.
Tensor matrixOfPairs(Tensor pairs, int64_t classes) {
  Builder& builder = pairs.builder();
  return builder.generate({pairs.dim(0), classes, classes}, [&](ArrayRef<Dim> at) {
    const Scalar i = builder.index(at[1]), j = builder.index(at[2]), low = minimum(i, j);
    const Scalar pair = low * (2 * classes - low - 1) / 2 + maximum(i, j) - low - 1;
    const Scalar value = pairs({at[0], toIndex(pair, pairs.dim(1), OutOfRange::Clamp)});
    return select(eq(i, j), 0, select(i < j, value, 1 - value));
  });
}

Values classifyBySupport(Node& node) {
  Builder& builder = node.builder;
  const Value labels = labelsOf(node, "classlabels_ints");
  const int64_t classes = labels.tensor.dim(0).value();
  const Tensor x = featuresOf(node);
  const PostTransform transform = postTransformOf(node);
  const std::vector<int64_t> counts = node.integers("vectors_per_class");
  const std::vector<double> slopes = node.reals("prob_a"), offsets = node.reals("prob_b");
  if (counts.empty()) {
    const Tensor scores =
        linearDecisions(node, x, classes) + vectorOf(builder, node.reals("rho"), x.type());
    return {labelsAt(labels, bestClasses(scores)), cast(transformed(scores, transform), F32)};
  }
  if (std::ssize(counts) != classes || classes < 2 || classes > kMostSvmClasses)
    fail("it needs from 2 to {} classes, and a count of vectors for each", kMostSvmClasses);
  Tensor scores = pairwiseDecisions(node, x, counts);
  const Tensor wins = map(scores, [](Scalar score) { return cast(score > 0, score.type()); });
  const Tensor votes = reduce(matrixOfPairs(wins, classes), Reduction::Sum, {2});
  if (!slopes.empty()) {
    constexpr double kLeastChance = 1e-7;
    const Tensor chances =
        map(scores * vectorOf(builder, slopes, x.type()) + vectorOf(builder, offsets, x.type()),
            [&](Scalar z) { return clamp(sigmoid(-z), kLeastChance, 1 - kLeastChance); });
    scores = coupled(matrixOfPairs(chances, classes));
  } else if (classes == 2) {
    scores = concat({0 - scores, scores}, 1);
  }
  return {labelsAt(labels, bestClasses(votes)), cast(transformed(scores, transform), F32)};
}

}  // namespace

Ops linearModelOps() {
  return {{"ai.onnx.ml.LinearClassifier", 1, classify},
          {"ai.onnx.ml.LinearRegressor", 1, regress},
          {"ai.onnx.ml.SVMClassifier", 1, classifyBySupport},
          {"ai.onnx.ml.SVMRegressor", 1, regressBySupport}};
}

}  // namespace ingot::onnx

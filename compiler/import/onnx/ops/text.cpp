// Counting the n-grams in sequences of tokens.
#include "compiler/builder/indexing.h"
#include "compiler/builder/reductions.h"
#include "compiler/import/onnx/op_table.h"
#include "compiler/import/onnx/strings.h"

namespace ingot::onnx {
namespace {

constexpr int64_t kMaxSkip = 256;

/// How often each of `grams`, [count, length], occurs in each row with its tokens `stride` apart.
Tensor occurrences(Tensor rows, Tensor grams, int64_t stride) {
  Builder& builder = rows.builder();
  Dim starts = max(rows.dim(1) - (grams.dim(1) - 1) * stride, 0);
  Tensor matches =
      builder.generate({rows.dim(0), grams.dim(0), starts, grams.dim(1)}, [&](ArrayRef<Dim> at) {
        return eq(rows({at[0], at[2] + at[3] * stride}), grams({at[1], at[3]}));
      });
  return reduce(cast(reduce(matches, Reduction::Min, {3}), F32), Reduction::Sum, {2});
}

Values tfIdfVectorizer(Node& node) {
  Builder& builder = node.builder;
  Tensor x = cast(node.input(0), I64);
  Tensor rows = x.rank() == 1 ? unsqueeze(x, {0}) : cast(node.input(0, 2), I64);
  Tensor pool =
      builder.integers(node.inputs[0].holdsStrings ? idsOf(node, node.texts("pool_strings"))
                                                   : node.integers("pool_int64s"));
  std::vector<int64_t> starts = node.integers("ngram_counts");
  starts.push_back(pool.dim(0).value());
  int64_t skips = node.integer("max_skip_count");
  if (skips > kMaxSkip) fail("`max_skip_count` must be at most {}", kMaxSkip);
  int64_t shortest = node.integer("min_gram_length");
  int64_t longest = node.integer("max_gram_length");

  Tensors counts;
  for (int64_t length = 1; length < starts.size(); ++length) {
    Tensor grams = reshape(
        slice(pool, 0, starts[length - 1], Dim(starts[length]) - starts[length - 1]), {-1, length});
    counts.push_back(builder.full({rows.dim(0), grams.dim(0)}, F32, 0));
    if (length < shortest || length > longest) continue;
    for (int64_t skip = 0; skip <= (length == 1 ? 0 : skips); ++skip)
      counts.back() = counts.back() + occurrences(rows, grams, skip + 1);
  }

  std::vector<int64_t> columns = node.integers("ngram_indexes");
  if (columns.empty()) fail("the attribute `ngram_indexes` is missing");
  Tensor all = concat(counts, 1);
  Tensor y =
      putAlongAxis(builder.full({rows.dim(0), Dim(*std::ranges::max_element(columns)) + 1}, F32, 0),
                   broadcastTo(builder.integers(columns), all.shape()), all, 1, OutOfRange::Fail,
                   [](Scalar sum, Scalar count) { return sum + count; });
  size_t mode = node.choice("mode", {"TF", "IDF", "TFIDF"});
  if (mode == 1) y = map(y, [](Scalar count) { return minimum(count, 1); });
  if (Tensor weights = node.operand(1, "weights"); weights && mode > 0) y = y * weights;
  return x.rank() == 1 ? squeeze(y, {0}) : y;
}

}  // namespace

Ops textOps() { return {{"TfIdfVectorizer", 1, tfIdfVectorizer}}; }

}  // namespace ingot::onnx

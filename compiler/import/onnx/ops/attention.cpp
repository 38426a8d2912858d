// The standard attention ops, and rotary embeddings.
#include "compiler/builder/counted_loop.h"
#include "compiler/builder/indexing.h"
#include "compiler/builder/reductions.h"
#include "compiler/import/onnx/heads.h"
#include "compiler/import/onnx/loop_rows.h"
#include "compiler/import/onnx/op_table.h"

namespace ingot::onnx {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Tensor headsOf(Node& node, size_t index, std::string_view count) {
  if (node.input(index).rank() == 3) return splitHeads(node.input(index), node.integer(count));
  node.ignore({count});
  return node.input(index, 4);
}

Tensor scaleOf(Node& node, Tensor query) {
  if (!node.has("scale")) return {};
  return node.builder.full({}, computeType(query.type()), node.real("scale"));
}

/// The given mask, which hides the keys that it is too short for.
Tensor givenMask(Node& node, const Dim& keys) {
  Tensor mask = node.optionalInput(3);
  if (!mask) return mask;
  if (isInteger(mask.type())) mask = cast(mask, F32);
  if (mask.rank() == 0 || mask.dim(-1) == keys || (mask.dim(-1) == 1 && node.opset < 24))
    return mask;
  std::vector<Padding> padding(mask.rank());
  padding.back().high = keys - mask.dim(-1);
  node.builder.require(padding.back().high, "the mask is longer than the {} keys", {keys});
  Tensor padded =
      pad(mask, padding, node.builder.full({}, mask.type(), mask.type() == Bool ? 0 : -kInfinity));
  const Dim isOne = equalTo(mask.dim(-1), 1);
  if (node.opset >= 24 || isOne == 0) return padded;
  return where(cast(node.builder.fromDim(isOne), Bool), slice(padded, -1, 0, min(keys, 1)), padded);
}

/// The keys that are not padding, from `left` before each query to `right` after it. A negative
/// bound is none.
Tensor visibleKeys(Tensor query, const Dim& keys, const Dim& past, Tensor lengths, int64_t left,
                   int64_t right) {
  if (!lengths && left < 0 && right < 0) return {};
  Builder& builder = query.builder();
  if (lengths) lengths = cast(assumeShape(lengths, {query.dim(0)}, "the batch sizes"), I64);
  return builder.generate(
      {lengths ? query.dim(0) : 1, 1, query.dim(2), keys}, [&](ArrayRef<Dim> at) {
        Scalar offset =
            lengths ? lengths({at[0]}) - builder.index(query.dim(2)) : builder.index(past);
        Scalar ahead = builder.index(at[3] - at[2]) - offset;
        Scalar visible =
            lengths ? builder.index(at[3]) < lengths({at[0]}) : builder.literal(Bool, 1);
        if (left >= 0) visible = visible & (ahead >= -left);
        return right >= 0 ? visible & (ahead <= right) : visible;
      });
}

/// The scores after one of their stages: scaling, capping, masking and the softmax.
Tensor scoresAfter(int64_t stage, Tensor query, Tensor key, const AttentionOptions& options) {
  if (stage < 0 || stage > 3) fail("`qk_matmul_output_mode` must be 0 to 3, but is {}", stage);
  Tensor scores = scaledScores(query, key, options.scale);
  if (stage >= 1 && options.softCap > 0)
    scores = map(scores / options.softCap, tanh) * options.softCap;
  if (stage >= 2) scores = joinMasks(scores, options.mask);
  if (stage < 3) return scores;
  Tensor blind =
      map(reduce(scores, Reduction::Max, {3}, true), [](Scalar x) { return eq(x, -kInfinity); });
  return where(blind, 0, softmax(scores, 3));
}

Values standardAttention(Node& node) {
  Tensor query = floats(headsOf(node, 0, "q_num_heads"));
  Tensor key = appendTo(node.optionalInput(4), headsOf(node, 1, "kv_num_heads"));
  Tensor value = appendTo(node.optionalInput(5), headsOf(node, 2, "kv_num_heads"));
  Dim past = node.optionalInput(4) ? node.input(4).dim(2) : 0;
  node.ignore({"softmax_precision"});
  Tensor lengths = node.optionalInput(6);

  AttentionOptions options{.scale = scaleOf(node, query), .softCap = node.real("softcap", 0)};
  int64_t right = node.integer("right_window_size", -1);
  if (node.flag("is_causal")) right = 0;
  if (right == 0 && !lengths && !node.wants(3)) {
    options.causalOffset = past;
    right = -1;
  }
  options.mask = joinMasks(
      givenMask(node, key.dim(2)),
      visibleKeys(query, key.dim(2), past, lengths, node.integer("left_window_size", -1), right));

  Tensor wide = widen(query);
  Tensor y = cast(attention(wide, cast(key, wide.type()), cast(value, wide.type()), options),
                  query.type());
  Values results = {node.input(0).rank() == 3 ? mergeHeads(y) : y, key, value};
  int64_t stage = node.integer("qk_matmul_output_mode", 0);
  if (node.wants(3))
    results.emplace_back(cast(scoresAfter(stage, query, key, options), query.type()));
  return results;
}

Values flexAttention(Node& node) {
  Tensor query = floats(node.input(0, 4));
  ElementType type = node.type("softmax_precision", computeType(query.type()));
  auto modify = [&](std::string_view graph, Tensor x) {
    if (!node.has(graph)) return x;
    Values results = node.graph(graph)(cast(x, type));
    if (results.size() != 1 || !results[0].tensor) fail("`{}` must give one tensor", graph);
    return cast(assumeShape(results[0].tensor, x.shape()), x.type());
  };
  Tensor scores = modify("score_mod", scaledScores(query, node.input(1, 4), scaleOf(node, query)));
  Tensor weights = modify("prob_mod", softmax(scores, 3));
  return cast(matmul(weights, repeatHeads(widen(node.input(2, 4)), query.dim(1))), query.type());
}

Values linearAttention(Node& node) {
  Builder& builder = node.builder;
  node.ignore({"chunk_size"});
  size_t rule = node.choice("update_rule", {"gated_delta", "gated", "delta", "linear"});
  int64_t keyHeads = node.integer("kv_num_heads");
  int64_t heads = node.integer("v_num_heads", 0) != 0 ? node.integer("v_num_heads") : keyHeads;
  int64_t queryHeads = node.integer("q_num_heads");
  int64_t resultHeads = std::max(heads, queryHeads);
  // Each of these is [positions, batch, heads, depth].
  auto steps = [&](size_t index, const Dim& given, int64_t wanted) {
    Tensor x = node.input(index, 3);
    builder.requireEqual(x.dim(1), node.input(0).dim(1), "the counts of positions");
    return moveAxis(repeatHeads(splitHeads(cast(x, F32), given), wanted), 2, 0);
  };
  Tensor query = steps(0, queryHeads, resultHeads);
  Tensor key = steps(1, keyHeads, heads);
  Tensor value = steps(2, heads, heads);
  Tensor decay = rule <= 1 ? map(steps(4, heads, heads), exp) : Tensor();
  Tensor rate = rule % 2 == 0 ? steps(5, node.input(5).dim(-1), heads) : Tensor();

  Shape shape = {query.dim(1), heads, key.dim(3), value.dim(3)};
  Tensor past = node.optionalInput(3) ? assumeShape(node.input(3), shape, "the state's sizes")
                                      : builder.full(shape, node.input(0).type(), 0);
  Dim length = query.dim(0);
  Tensors inits = {cast(past, F32),
                   builder.full({length, shape[0], resultHeads, shape[3]}, F32, 0)};
  if (node.wants(2)) inits.push_back(rowsLike(past, length));
  Tensors results = countedLoop(builder, length, inits, [&](const Dim& i, ArrayRef<Tensor> now) {
    const Tensor step = builder.fromDim(i);
    auto read = [](Tensor vectors, Tensor state) {
      return einsum("bhk,bhkv->bhv", {vectors, state});
    };
    Tensor state = decay ? now[0] * unsqueeze(rowAt(decay, step), {3}) : now[0];
    Tensor update = rowAt(value, step);
    if (rate) update = rowAt(rate, step) * (update - read(rowAt(key, step), state));
    state = state + unsqueeze(rowAt(key, step), {3}) * unsqueeze(update, {2});
    Tensors next = {
        state, withRow(now[1], step, read(rowAt(query, step), repeatHeads(state, resultHeads)))};
    if (node.wants(2)) next.push_back(withRow(now[2], step, cast(state, past.type())));
    return next;
  });

  Tensor y = mergeHeads(moveAxis(results[1], 0, 2));
  double scale = node.real("scale", 0);
  y = scale != 0 ? y * scale : y * map(cast(builder.fromDim(shape[2]), F32), rsqrt);
  return {cast(y, node.input(0).type()), cast(results[0], past.type()),
          node.wants(2) ? swapAxes(results[2], 0, 1) : Tensor()};
}

/// The tables have a row for each of `positions`, or without them are ready to use.
Tensor rotateInput(Node& node, Tensor cosines, Tensor sines, Tensor positions) {
  Tensor x = node.input(0);
  Dim heads = node.integer("num_heads", 0);
  if (heads == 0) heads = floorDiv(x.dim(-1), 2 * cosines.dim(-1));
  Tensor split = x.rank() == 4 ? x : splitHeads(x, heads);
  int64_t width = node.integer("rotary_embedding_dim", 0);
  auto table = [&](Tensor given) {
    if (positions) given = take(given, positions, 0, OutOfRange::Fail);
    return slice(given, 2, 0, floorDiv(width != 0 ? width : split.dim(3), 2));
  };
  Tensor y = rotate(split, table(cosines), table(sines), node.flag("interleaved"));
  return x.rank() == 4 ? y : mergeHeads(y);
}

Values rotaryEmbedding(Node& node) {
  return rotateInput(node, node.input(1), node.input(2), node.optionalInput(3));
}

Values microsoftRotaryEmbedding(Node& node) {
  if (node.real("scale", 1) != 1 || node.flag("is_packed_batching"))
    fail("a scale and packed batches are not supported");
  Tensor positions = node.input(1);
  if (positions.rank() < 2)
    positions =
        node.scalarInput(1) + node.builder.iota({1, node.input(0).dim(-2)}, 1, positions.type());
  return rotateInput(node, node.input(2, 2), node.input(3, 2), positions);
}

}  // namespace

Ops attentionOps() {
  return {
      {"Attention", 7, standardAttention},
      {"LinearAttention", 6, linearAttention},
      {"RotaryEmbedding", 4, rotaryEmbedding},
      {"ai.onnx.preview.FlexAttention", 3, flexAttention},
      {"com.microsoft.RotaryEmbedding", 4, microsoftRotaryEmbedding},
  };
}

}  // namespace ingot::onnx

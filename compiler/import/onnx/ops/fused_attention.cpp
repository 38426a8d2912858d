// The attention ops that ONNX Runtime's optimizer and model builder write into models.
#include "compiler/builder/indexing.h"
#include "compiler/builder/norms.h"
#include "compiler/builder/quantize.h"
#include "compiler/builder/reductions.h"
#include "compiler/import/onnx/heads.h"
#include "compiler/import/onnx/op_table.h"

namespace ingot::onnx {
namespace {

struct Heads {
  Tensor query, key, value;
};

/// Here a scale of zero stands for the default.
Tensor scaleOf(Node& node) {
  double scale = node.real("scale", 0);
  return scale == 0 ? Tensor() : node.builder.full({}, F32, scale);
}

void refuseFlags(Node& node, ArrayRef<std::string_view> names) {
  for (std::string_view name : names)
    if (node.flag(name)) fail("the attribute `{}` is not supported", name);
}

/// What to add to the scores. `mask` has flags for each key or for each query and key, or the end
/// of each sequence, or all ends and then all starts.
Tensor paddingMask(Node& node, Tensor mask, const Dim& batch, const Dim& keys) {
  double hidden = node.real("mask_filter_value", -10000);
  if (!mask) return mask;
  if (mask.rank() == 1) {
    Builder& builder = node.builder;
    builder.require(-1 + equalTo(mask.dim(0), batch) + equalTo(mask.dim(0), 2 * batch),
                    "a mask of size {} does not fit a batch of {}", {mask.dim(0), batch});
    Tensor bounds =
        pad(mask, Padding{0, 2 * batch - mask.dim(0)}, builder.full({}, mask.type(), 0));
    mask = builder.generate({batch, keys}, [&](ArrayRef<Dim> at) {
      Scalar key = cast(builder.index(at[1]), bounds.type());
      return (key < bounds({at[0]})) & (key >= bounds({batch + at[0]}));
    });
  }
  if (mask.rank() > 3) fail("a mask of rank {} is not supported", mask.rank());
  mask = mask.rank() == 2 ? unsqueeze(mask, {1, 2}) : unsqueeze(mask, {1});
  return map(mask, [&](Scalar kept) {
    return select(cast(kept, F32) > 0, node.builder.literal(F32, 0), hidden);
  });
}

Tensor attend(Node& node, const Heads& heads, Tensor mask, Tensor bias, const Dim& past) {
  const auto& [query, key, value] = heads;
  AttentionOptions options{
      .scale = scaleOf(node),
      .mask = joinMasks(paddingMask(node, mask, query.dim(0), key.dim(2)), bias)};
  if (node.flag("unidirectional")) options.causalOffset = past;
  return mergeHeads(attention(query, key, value, options));
}

/// Cuts [batch, positions, all widths] into its three parts.
Heads splitPacked(Tensor packed, ArrayRef<Dim> widths, const Dim& queryHeads, const Dim& keyHeads) {
  packed.builder().requireEqual(widths[0] + widths[1] + widths[2], packed.dim(-1),
                                "the widths of the query, key and value together");
  return {splitHeads(slice(packed, -1, 0, widths[0]), queryHeads),
          splitHeads(slice(packed, -1, widths[0], widths[1]), keyHeads),
          splitHeads(slice(packed, -1, widths[0] + widths[1], widths[2]), keyHeads)};
}

/// `past` stacks the keys and the values.
Values attendProjected(Node& node, Tensor projected, Tensor mask, Tensor past, Tensor bias) {
  refuseFlags(node, {"do_rotary", "past_present_share_buffer", "rotary_embedding_dim"});
  std::vector<int64_t> given = node.integers("qkv_hidden_sizes");
  if (!given.empty() && given.size() != 3) fail("`qkv_hidden_sizes` must have three values");
  Shape widths =
      given.empty() ? Shape(3, floorDiv(projected.dim(-1), 3)) : Shape(given.begin(), given.end());
  Heads heads =
      splitPacked(projected, widths, node.integer("num_heads"), node.integer("num_heads"));
  if (past) {
    heads.key = appendTo(squeeze(slice(past, 0, 0, 1), {0}), heads.key);
    heads.value = appendTo(squeeze(slice(past, 0, 1, 1), {0}), heads.value);
  }
  return {attend(node, heads, mask, bias, past ? past.dim(3) : 0),
          node.wants(1) ? stack({heads.key, heads.value}, 0) : Tensor()};
}

Values projectedAttention(Node& node) {
  node.refuseInputs({6});
  Tensor projected = matmul(node.input(0, 3), node.input(1, 2));
  if (node.optionalInput(2)) projected = projected + node.input(2, 1);
  return attendProjected(node, projected, node.optionalInput(3), node.optionalInput(4),
                         node.optionalInput(5));
}

Values quantizedAttention(Node& node) {
  Tensor sums = matmul(subtractZeroPoint(node.input(0, 3), node.optionalInput(6)),
                       subtractZeroPoint(node.input(1, 2), node.optionalInput(7)));
  Tensor bias = node.input(2, 1);
  Tensor projected = dequantize(sums, node.input(3) * node.input(4), {}, bias.type()) + bias;
  return attendProjected(node, projected, node.optionalInput(5), node.optionalInput(8), {});
}

Values multiHeadAttention(Node& node) {
  node.refuseInputs({8, 9});
  int64_t count = node.integer("num_heads");
  // Packed inputs are [batch, positions, heads, parts, depth].
  auto part = [](Tensor packed, int64_t index) {
    return flatten(slice(packed, 3, index, 1), 2, 5);
  };
  std::array<Tensor, 3> inputs = {node.input(0), node.optionalInput(1), node.optionalInput(2)};
  if (inputs[0].rank() == 5)
    inputs = {part(inputs[0], 0), part(inputs[0], 1), part(inputs[0], 2)};
  else if (node.input(1).rank() == 5)
    inputs = {inputs[0], part(inputs[1], 0), part(inputs[1], 1)};
  else
    inputs[2] = node.input(2);

  Dim offset = 0;
  for (Tensor& x : inputs) {
    // Keys and values that already have heads come from a cache, with their bias.
    if (x.rank() == 4 && &x != inputs.data()) continue;
    if (node.optionalInput(3)) x = x + slice(node.input(3, 1), 0, offset, x.dim(-1));
    offset += x.dim(-1);
    x = splitHeads(x, count);
  }
  Tensor past = node.optionalInput(6);
  Heads heads{inputs[0], appendTo(past, inputs[1]), appendTo(node.optionalInput(7), inputs[2])};
  return {attend(node, heads, node.optionalInput(4), node.optionalInput(5), past ? past.dim(2) : 0),
          heads.key, heads.value};
}

Heads groupedInputs(Node& node) {
  int64_t queryHeads = node.integer("num_heads");
  int64_t keyHeads = node.integer("kv_num_heads");
  Tensor query = node.input(0, 3);
  Dim depth = floorDiv(query.dim(2), Dim(queryHeads) + 2 * Dim(keyHeads));
  Heads heads = node.optionalInput(1)
                    ? Heads{splitHeads(query, queryHeads), splitHeads(node.input(1), keyHeads),
                            splitHeads(node.input(2), keyHeads)}
                    : splitPacked(query, {depth * queryHeads, depth * keyHeads, depth * keyHeads},
                                  queryHeads, keyHeads);
  double shared = node.real("qk_norm_epsilon", 1e-6F);
  auto normalizeHeads = [&](Tensor x, size_t weight, std::string_view attribute) {
    double epsilon = node.real(attribute, shared);
    if (!node.optionalInput(weight)) return x;
    return cast(normalize(x, {3}, epsilon, false).value * widen(node.input(weight, 1)), x.type());
  };
  return {normalizeHeads(heads.query, 14, "q_norm_epsilon"),
          normalizeHeads(heads.key, 15, "k_norm_epsilon"), heads.value};
}

/// The cache, grown to `length` if it is shorter, with `x` at `positions`.
Tensor updateCache(Tensor past, Tensor x, Tensor positions, const Dim& length) {
  Builder& builder = x.builder();
  if (!past) past = builder.full({x.dim(0), x.dim(1), 0, x.dim(3)}, x.type(), 0);
  Tensor room = pad(past, {{}, {}, {0, length - past.dim(2)}, {}}, builder.full({}, x.type(), 0));
  return putAlongAxis(room, broadcastAlong(positions, x.shape(), {0, 2}), x, 2, OutOfRange::Fail);
}

/// A sink is one more key, with a fixed score and a value of zero.
void addSinks(Heads& heads, AttentionOptions& options, Tensor sinks) {
  Builder& builder = sinks.builder();
  Shape scores = {heads.query.dim(0), heads.query.dim(1), heads.query.dim(2), heads.key.dim(2)};
  Tensor mask = joinMasks(builder.full(scores, F32, 0), options.mask);
  scores[3] = 1;
  options.mask = concat({mask, broadcastAlong(cast(sinks, F32), scores, {1})}, 3);
  for (Tensor* x : {&heads.key, &heads.value})
    *x = pad(*x, {{}, {}, {0, 1}, {}}, builder.full({}, x->type(), 0));
}

Values groupQueryAttention(Node& node) {
  Builder& builder = node.builder;
  node.refuseInputs({12, 13, 16});
  refuseFlags(node, {"kv_cache_bit_width", "sliding_window_cache", "qk_output"});
  for (std::string_view name : {"k_quant_type", "v_quant_type"}) node.choice(name, {"NONE"});
  Heads heads = groupedInputs(node);
  Dim batch = heads.query.dim(0);
  Dim queries = heads.query.dim(2);

  // Each sequence has its own length. In a first prompt that may be less than the count of queries.
  Tensor lengths = cast(reshape(node.input(5), {batch, 1}), I64) + 1;
  Tensor positions =
      map(lengths, builder.iota({batch, queries}, 1, I64), [&](Scalar length, Scalar query) {
        return maximum(length - builder.index(queries), 0) + query;
      });
  bool interleaved = node.flag("rotary_interleaved");
  if (node.flag("do_rotary")) {
    Tensor rows = node.optionalInput(9) ? node.input(9, 2) : positions;
    for (Tensor* x : {&heads.query, &heads.key})
      *x = rotate(*x, take(node.input(7, 2), rows, 0, OutOfRange::Fail),
                  take(node.input(8, 2), rows, 0, OutOfRange::Fail), interleaved);
  }
  Dim keys = toDim(node.scalarInput(6), {0, kMaxSize});
  if (node.optionalInput(3)) keys = max(keys, node.input(3, 4).dim(2));
  heads.key = updateCache(node.optionalInput(3), heads.key, positions, keys);
  heads.value = updateCache(node.optionalInput(4), heads.value, positions, keys);
  Values results = {Tensor(), heads.key, heads.value};

  bool causal = node.flag("causal", true);
  int64_t window = node.integer("local_window_size", -1);
  Tensor visible = builder.generate({batch, 1, queries, keys}, [&](ArrayRef<Dim> at) {
    Scalar key = builder.index(at[3]);
    Scalar behind = positions({at[0], at[2]}) - key;
    Scalar seen = key < lengths({at[0], 0});
    if (causal) seen = seen & (behind >= 0);
    return window >= 0 ? seen & (behind < window) : seen;
  });
  Tensor bias = node.optionalInput(10);
  if (bias)
    bias = pad(bias, {{}, {}, {}, {0, keys - bias.dim(3)}}, builder.full({}, bias.type(), 0));
  AttentionOptions options{
      .scale = scaleOf(node), .mask = joinMasks(visible, bias), .softCap = node.real("softcap", 0)};
  if (node.integer("smooth_softmax", 0) == 1 || node.optionalInput(11))
    addSinks(heads, options,
             node.optionalInput(11) ? node.input(11, 1) : builder.full({1}, F32, 0));
  results[0] = mergeHeads(attention(heads.query, heads.key, heads.value, options));
  return results;
}

}  // namespace

Ops fusedAttentionOps() {
  return {
      {"com.microsoft.Attention", 7, projectedAttention},
      {"com.microsoft.GroupQueryAttention", 17, groupQueryAttention},
      {"com.microsoft.MultiHeadAttention", 10, multiHeadAttention},
      {"com.microsoft.QAttention", 9, quantizedAttention},
  };
}

}  // namespace ingot::onnx

// A KV cache in pages, which texts of different lengths share. `paged_attention` in ops.td has the
// layouts of the pools, and the meaning of the table and the lengths.
#pragma once

#include "compiler/builder/builder.h"

namespace ingot {

struct PageTable {
  Tensor pages, lengths;
};

/// `pool` with `rows` [texts, heads, count, width] at the last `count` positions of each text. Of
/// the pool's last two axes, `slotAxis` is that of the slots.
Tensor writePages(Tensor pool, int64_t slotAxis, Tensor rows, const PageTable& table);

struct PagedAttentionOptions {
  double scale = 1;
  /// As in AttentionOptions.
  double softCap = 0;
  /// When positive, a query sees only so many keys.
  int64_t window = 0;
  /// For keys and values that are quantized: one for each slot.
  Tensor keyScales, valueScales;
};

/// query [texts, heads, queries, depth] gives [texts, heads, queries, features]. Groups of
/// neighbouring heads share a head of the pools.
Tensor pagedAttention(Tensor query, Tensor keys, Tensor values, const PageTable& table,
                      const PagedAttentionOptions& options);

}  // namespace ingot

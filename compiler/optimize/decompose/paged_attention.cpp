// A few queries read the pages in place: each page is a small matmul, which is left out for a text
// that does not reach it. For many queries, the pages are gathered once for fused attention.
#include "compiler/builder/contractions.h"
#include "compiler/builder/reductions.h"
#include "compiler/optimize/decompose/decompose.h"
#include "compiler/optimize/products.h"

namespace ingot {
namespace {

using enum ElementType;

class PagedAttention {
 public:
  PagedAttention(Builder& builder, ir::PagedAttentionOp op)
      : builder_(builder),
        op_(op),
        query_(builder, op.getQuery()),
        pools_(tensorsOf(builder, {op.getKeys(), op.getValues()})),
        scales_(tensorsOf(builder, op.getScales())),
        table_(builder, op.getTable()),
        texts_(query_.dim(0)),
        heads_(query_.dim(1)),
        group_(query_.dim(2)),
        queries_(query_.dim(3)),
        depth_(query_.dim(4)),
        slots_(pools_[0].dim(3)),
        features_(pools_[1].dim(3)),
        // Of two versions, the one with no queries must do nothing.
        pages_(builder.define("pages", table_.dim(1) * min(queries_, 1), {0, kMaxSize}, {16})) {
    const Tensor lengths(builder, op.getLengths());
    const Dim room = table_.dim(1) * slots_;
    builder.require(room - queries_,
                    "the table has room for {} positions, but there are {} queries",
                    {room, queries_});
    firsts_ = builder.generate({texts_}, [&](ArrayRef<Dim> at) {
      const Scalar first = cast(lengths(at), I64) - builder.index(queries_);
      return builder.index(builder.checkedIndex(first, room - queries_ + 1));
    });
    firsts_.value().getDefiningOp<ir::MapOp>().setRole(ir::MapRole::Packing);
  }

  Tensor inPlace() {
    const Dim rows = group_ * queries_;
    const Tensor query = reshape(query_, {texts_, heads_, rows, depth_});
    // The axes are a text, a page, a head, a row, and a slot or a feature, so that a page is read
    // in its order.
    const Tensor products =
        builder_.generate({texts_, pages_, heads_, rows, slots_}, [&](ArrayRef<Dim> at) {
          const Scalar filled = filledSlots(at[0], at[1]);
          const Dim page = pageAt(at[0], at[1], filled);
          const Dim terms =
              builder_.checkedIndex(select(filled > 0, builder_.index(depth_), 0), depth_ + 1);
          return sum(terms, [&](const Dim& i) {
            return std::pair(query({at[0], at[2], at[3], i}), element(0, page, at[2], at[4], i));
          });
        });
    const Tensor scores = builder_.generate(
        {texts_, heads_, group_, queries_, pages_, slots_}, [&](ArrayRef<Dim> at) {
          return masked(products({at[0], at[4], at[1], at[2] * queries_ + at[3], at[5]}), at[0],
                        at[3], at[4] * slots_ + at[5]);
        });
    scores.value().getDefiningOp<ir::MapOp>().setRole(ir::MapRole::Packing);
    const Tensor weights = softmax(reshape(scores, {texts_, heads_, rows, pages_ * slots_}), -1,
                                   ir::ZeroedRows::Masked);
    const Tensor parts =
        builder_.generate({texts_, pages_, heads_, rows, features_}, [&](ArrayRef<Dim> at) {
          const Scalar filled = filledSlots(at[0], at[1]);
          const Dim page = pageAt(at[0], at[1], filled);
          return sum(builder_.checkedIndex(filled, slots_ + 1), [&](const Dim& slot) {
            return std::pair(weights({at[0], at[2], at[3], at[1] * slots_ + slot}),
                             element(1, page, at[2], slot, at[4]));
          });
        });
    return reshape(reduce(parts, Reduction::Sum, {1}), ir::shapeOf(op_));
  }

  Tensor gathered() {
    const Dim keys = pages_ * slots_;
    auto gather = [&](size_t side, const Dim& text, const Dim& head, const Dim& index,
                      const Dim& slot, const Dim& i) {
      const Scalar filled = filledSlots(text, index);
      const Scalar stored = element(side, pageAt(text, index, filled), head, slot, i);
      return select(cast(builder_.index(slot), I32) < cast(filled, I32), stored, 0);
    };
    const Tensor key = builder_.generate(
        {texts_, heads_, pages_, depth_, slots_},
        [&](ArrayRef<Dim> at) { return gather(0, at[0], at[1], at[2], at[4], at[3]); });
    const Tensor value = builder_.generate(
        {texts_, heads_, pages_, slots_, features_},
        [&](ArrayRef<Dim> at) { return gather(1, at[0], at[1], at[2], at[3], at[4]); });
    auto forEachHead = [&](Tensor x) {
      x = reshape(x, {texts_, heads_, 1, keys, x.dim(-1)});
      return broadcastTo(x, with(x.shape(), 2, group_));
    };
    for (const Tensor& copy : {key, value})
      copy.value().getDefiningOp<ir::MapOp>().setRole(ir::MapRole::Packing);
    // No text is longer than the table. With a window, the hidden keys are found from the scores.
    const Indices axes = axesOf(with(query_.shape(), 4, keys));
    const Indices guards =
        op_.getWindow() > 0 ? Indices() : Indices{axes[3] + keys - queries_ - axes[4]};
    return attention({query_, forEachHead(swapAxes(key, -1, -2)), forEachHead(value)}, guards,
                     ir::ZeroedRows::Masked, [&](Scalar product, ArrayRef<Dim> at) {
                       return masked(product, at[0], at[3], at[4]);
                     });
  }

 private:
  /// In a body: how many slots of a text's page are in use. None if no query sees the page.
  Scalar filledSlots(const Dim& text, const Dim& index) {
    const Scalar first = firsts_(text) - builder_.index(index * slots_);
    const Scalar filled = clamp(first + builder_.index(queries_), 0, builder_.index(slots_));
    if (op_.getWindow() == 0) return filled;
    return select(first - int64_t{op_.getWindow()} + 1 < builder_.index(slots_), filled, 0);
  }

  Dim pageAt(const Dim& text, const Dim& index, Scalar filled) {
    return builder_.checkedIndex(select(filled > 0, cast(table_({text, index}), I64), 0),
                                 pools_[0].dim(0));
  }

  /// In a body: an element of a key, for side 0, or of a value.
  Scalar element(size_t side, const Dim& page, const Dim& head, const Dim& slot, const Dim& i) {
    const Scalar x =
        cast(pools_[side]({page, head, side == 0 ? i : slot, side == 0 ? slot : i}), F32);
    return scales_.empty() ? x : x * cast(scales_[side]({page, head, slot}), F32);
  }

  Scalar sum(const Dim& terms, function_ref<std::pair<Scalar, Scalar>(const Dim&)> factors) {
    return builder_.loop(terms, builder_.literal(F32, 0),
                         [&](const Dim& i, ArrayRef<Scalar> total) {
                           const auto [lhs, rhs] = factors(i);
                           return Scalars{accumulate(Primitive::MulAdd, lhs, rhs, total[0], 0)};
                         })[0];
  }

  Scalar masked(Scalar product, const Dim& text, const Dim& query, const Dim& key) {
    const Scalar own = cast(firsts_(text) + builder_.index(query), I32);
    const Scalar position = cast(builder_.index(key), I32);
    Scalar isSeen = position <= own;
    if (op_.getWindow() > 0)
      isSeen = isSeen & (own - position < std::min<int64_t>(op_.getWindow(), INT32_MAX));
    return select(isSeen, builder_.inlineRegion(op_.getScore(), {}, product)[0], -INFINITY);
  }

  Builder& builder_;
  ir::PagedAttentionOp op_;
  const Tensor query_;
  const Tensors pools_, scales_;
  const Tensor table_;
  const Dim texts_, heads_, group_, queries_, depth_, slots_, features_, pages_;
  /// The position of each text's first query.
  Tensor firsts_;
};

}  // namespace

Tensors decompose(Builder& builder, ir::PagedAttentionOp op, const Costs& costs) {
  if (product(ir::shapeOf(op)) == 0) return {builder.full(ir::shapeOf(op), F32, 0)};
  builder.require(INT32_MAX - ir::shapeOf(op.getTable())[1] * ir::shapeOf(op.getKeys())[3],
                  "the table of pages is too long");
  PagedAttention attention(builder, op);
  const bool isMany = estimate(ir::shapeOf(op)[3]) >= static_cast<double>(costs.queriesToGather);
  return {isMany ? attention.gathered() : attention.inPlace()};
}

}  // namespace ingot

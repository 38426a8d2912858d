// Attention as one kernel. With scratch memory, a block of queries goes through its scores, their
// softmax and the product with the values while they are in a core's cache. Without, it is flash
// attention: one pass over the keys, with an online softmax.
#include "compiler/builder/reductions.h"
#include "compiler/ir/rewriting.h"
#include "compiler/optimize/decompose/decompose.h"
#include "compiler/optimize/encoding.h"
#include "compiler/optimize/key_ranges.h"
#include "compiler/optimize/products.h"
#include "compiler/optimize/stage.h"
#include "compiler/optimize/stored_operands.h"

namespace ingot {
namespace {

/// In elements. Rows of scores start on cache lines.
constexpr int64_t kRowAlignment = 16;
/// The queries for which flash attention finds the hidden keys together. No tile has fewer.
constexpr int64_t kFlashBlock = 16;

class FusedAttention {
 public:
  FusedAttention(Lowering& lowering, ir::AttentionOp op)
      : lowering_(lowering),
        builder_(lowering.builder),
        op_(op),
        type_(ir::elementOf(op)),
        shape_(ir::shapeOf(op)),
        batch_(shape_.drop_back(2)),
        queries_(shape_[batch_.size()]),
        keys_(ir::scoreShapeOf(op).back()) {
    const size_t rank = shape_.size();
    scores_ = {join({ir::scoreShapeOf(op), ir::shapeOf(op.getKey()).back()}), rank};
    scores_.operands = {matrix(op.getQuery(), scores_, rank - 2, rank),
                        matrix(op.getKey(), scores_, rank - 1, rank)};
    values_ = {join({shape_, keys_}), rank};
    values_.rows() = values_.columns() = matrix(op.getValue(), values_, rank, rank - 1);
  }

  Tensor inBlocks() {
    keyPanel_ = pack(scores_);
    valuePanel_ = pack(values_);
    const int64_t height =
        blockHeight(queries_, ir::estimateCount(batch_), lowering_.target.costs.stages);
    const Shape domain = join({batch_, ceilDiv(queries_, height)});
    hiddenKeys_ = findHiddenKeys(
        lowering_, op_, {scores_.rows().source, scores_.columns().source, values_.columns().source},
        height, min(product(domain), 1));
    const Tensor result = builder_.nest(
        builder_.empty(shape_, type_), domain,
        [&](ArrayRef<Tensor> out, ArrayRef<Dim> at) { attendBlock(out[0], at, height); })[0];
    result.value().getDefiningOp<ir::NestOp>().setStoresOnce(true);
    return result;
  }

  Tensor online() {
    const StoredOperands products(lowering_, scores_, false);
    const Access values = beforeWidening(values_.columns());
    const ElementType stored = ir::elementOf(values.source);
    hiddenKeys_ = findHiddenKeys(lowering_, op_,
                                 {beforeWidening(scores_.rows()).source,
                                  beforeWidening(scores_.columns()).source, values.source},
                                 kFlashBlock, min(product(shape_), 1));
    return builder_.generate(shape_, [&](ArrayRef<Dim> at) {
      const Scalar zero = builder_.literal(type_, 0);
      const Indices block = join({at.drop_back(2), floorDiv(at[batch_.size()], kFlashBlock)});
      const Dim begin = hiddenAt(0, block), end = keys_ - hiddenAt(1, block);
      auto step = [&](const Dim& key, ArrayRef<Scalar> sofar) {
        const Indices pair = join({at.drop_back(), key});
        const Scalar score = maskedScore(op_, pair, products.sumAt(pair));
        const Scalar value = cast(values.at(join({at, key})).load(builder_),
                                  stored == ir::weightTypeOf(op_) ? stored : type_);
        const Indices guards = join({compose(op_.getGuards(), pair), {key - begin, end - 1 - key}});
        return onlineSoftmax(score, value, sofar, guards);
      };
      const Scalars last = builder_.loop(keys_, {zero.like(-INFINITY), zero, zero}, step);
      const Scalar largest = last[0], mean = last[2];
      // In a row whose weights are zeros, a value that is not finite has still made a NaN.
      if (op_.getZeroedRows() == ir::ZeroedRows::All) return mean;
      const Scalar hasWeights = op_.getZeroedRows() == ir::ZeroedRows::Masked
                                    ? largest < INFINITY
                                    : (abs(largest) < INFINITY) | eq(builder_.index(keys_), 0);
      return select(hasWeights, mean, NAN);
    });
  }

 private:
  /// A batch of matrices whose rows and columns are two axes of `c`.
  Access matrix(mlir::Value operand, const Contraction& c, size_t rows, size_t columns) const {
    return Access{operand, join({axesOf(batch_), {c.axis(rows), c.axis(columns)}})}.resolved();
  }

  /// Packs the keys or the values if that pays, once for the heads that share them. Returns the
  /// width of a panel, or 0.
  int64_t pack(Contraction& c) {
    if (!packsColumns(lowering_, c)) return 0;
    Contraction grouped = c;
    if (!lowering_.isFixed(c.columns())) grouped.isUsed = hasRows(c);
    Indices axes = axesOf(c.domain);
    for (size_t i = batch_.size(); i-- > 0;) {
      grouped.splitFor(grouped.columns(), i);
      if (grouped.domain.size() == axes.size()) continue;
      ++grouped.rank;
      const Dim head = axes[i], group = grouped.domain[i + 1];
      axes[i] = mod(head, group);
      axes.insert(axes.begin() + i, floorDiv(head, group));
    }
    const int64_t width = panelWidth(lowering_.target, c);
    c.columns() = inPanels(builder_, grouped, grouped.columns(), width).at(axes);
    return width;
  }

  Scalar scoreAt(ArrayRef<Dim> at) {
    return maskedScore(op_, at, sumPlainlyAt(builder_, scores_, keyPanel_, at));
  }

  Dim hiddenAt(size_t side, ArrayRef<Dim> block) {
    if (!hiddenKeys_) return 0;
    // An error that named this layer would keep the layers from sharing one kernel.
    const mlir::Location layer = builder_.location();
    builder_.setLocation(builder_.tensorOps().getUnknownLoc());
    const Dim count =
        builder_.checkedIndex((*hiddenKeys_)[side].at(block).load(builder_), keys_ + 1);
    builder_.setLocation(layer);
    return count;
  }

  /// The first key and the number of keys that rows [first, first + rows) may see.
  std::pair<Dim, Dim> visibleKeys(ArrayRef<Dim> block, const Dim& first, const Dim& rows) {
    const ArrayRef<Dim> batch = block.drop_back();
    const Dim query = scores_.axis(batch.size()), key = scores_.axis(batch.size() + 1);
    Dim begin = hiddenAt(0, block), end = keys_ - hiddenAt(1, block);
    for (const Dim& guard : op_.getGuards()) {
      const std::optional<Dim> alongQueries = strideOf(guard, query),
                               alongKeys = strideOf(guard, key);
      if (!alongQueries || !alongQueries->isConstant()) continue;
      const Dim row = alongQueries->offset() > 0 ? first + rows - 1 : first;
      const Dim reach = guard.at(join({batch, {row, 0}}));
      if (alongKeys == Dim(-1)) end = min(end, reach + 1);
      if (alongKeys == Dim(1)) begin = max(begin, -reach);
    }
    const int64_t panel = std::max<int64_t>(keyPanel_, 1);
    begin = floorDiv(begin, panel) * panel;
    return {begin, max(end - begin, 0)};
  }

  void attendBlock(Tensor out, ArrayRef<Dim> block, int64_t height) {
    const ArrayRef<Dim> batch = block.drop_back();
    const Dim first = block.back() * height, rows = min(queries_ - first, height);
    const auto [begin, count] = visibleKeys(block, first, rows);
    const Shape room = {height, ceilDiv(keys_, kRowAlignment) * kRowAlignment};
    const Tensor scores = scratch(builder_, room, type_), weights = scratch(builder_, room, type_);
    const ir::ZeroedRows zeroed = op_.getZeroedRows();
    auto reduceRow = [&](Tensor x, const Dim& row, Reduction kind) {
      return builder_.loop(count, identityOf(builder_, kind, type_),
                           [&](const Dim& i, ArrayRef<Scalar> old) {
                             return Scalars{combine(kind, old[0], x({row, i}))};
                           })[0];
    };

    stage(builder_, rows, count, [&](const Dim& row, const Dim& i) {
      scores.store({row, i}, scoreAt(join({batch, {first + row, begin + i}})));
    });
    stage(builder_, rows, count, [&](const Dim& row, const Dim& i) {
      const Scalar base = softmaxBase(reduceRow(scores, row, Reduction::Max), zeroed);
      weights.store({row, i}, softmaxWeight(scores({row, i}) - base));
    });
    // Weights that add up to 1 keep the sum of the values from overflowing.
    stage(builder_, rows, count, [&](const Dim& row, const Dim& i) {
      const Scalar share = softmaxShare(reduceRow(weights, row, Reduction::Sum), zeroed);
      scores.store({row, i}, softmaxResult(weights({row, i}), share, zeroed));
    });
    stage(builder_, rows, shape_.back(), [&](const Dim& row, const Dim& feature) {
      const Indices at = join({batch, {first + row, feature}});
      const Scalar zero = builder_.literal(type_, 0);
      out.store(at, builder_.loop(count, zero, [&](const Dim& i, ArrayRef<Scalar> total) {
        const Scalar weight = scores({row, i});
        const Scalar value = values_.columns().at(join({at, begin + i})).load(builder_);
        return Scalars{accumulate(Primitive::MulAdd, weight, value, total[0], valuePanel_)};
      })[0]);
    });
  }

  Lowering& lowering_;
  Builder& builder_;
  ir::AttentionOp op_;
  const ElementType type_;
  const ArrayRef<Dim> shape_, batch_;
  const Dim queries_, keys_;
  /// The two matmuls. The first operand of the second is never read.
  Contraction scores_, values_;
  int64_t keyPanel_ = 0, valuePanel_ = 0;
  std::optional<std::array<Access, 2>> hiddenKeys_;
};

}  // namespace

Tensor lowerAttention(Lowering& lowering, ir::AttentionOp op) {
  FusedAttention attention(lowering, op);
  return lowering.target.hasScratch() ? attention.inBlocks() : attention.online();
}

}  // namespace ingot

// Leaving a key out changes no result if its score is far below another in its row, and its value
// is finite. With queries and keys of moderate size every product is within ±kLargestProduct, and a
// score that is monotonic in the product lies between its values at those two ends.
#include "compiler/optimize/key_ranges.h"

#include "compiler/builder/reductions.h"
#include "compiler/ir/rewriting.h"
#include "compiler/optimize/decompose/decompose.h"

namespace ingot {
namespace {

using enum ElementType;
using enum Reduction;

constexpr double kLargestElement = 0x1p24, kLargestProduct = 0x1p64;
constexpr int64_t kMostDepth = 1 << 15, kMostKeys = INT32_MAX;
/// A hidden key's score is below the first, and a row needs one score above the second.
constexpr double kHiddenScore = -0x1p90, kVisibleScore = -0x1p89;

/// Whether a score only rises or only falls with its product, for any given indices.
bool isMonotonic(mlir::Region& score) {
  using enum Primitive;
  llvm::DenseSet<mlir::Value> moving = {score.getArgument(0)};
  for (mlir::Operation& op : score.front().without_terminator()) {
    if (op.getNumRegions() > 0 || mlir::isa<ir::LetOp>(op)) return false;
    auto moves = [&](mlir::Value x) { return moving.contains(x); };
    const auto count = llvm::count_if(op.getOperands(), moves);
    if (count == 0) continue;
    auto apply = mlir::dyn_cast<ir::ApplyOp>(op);
    if (!apply || !isFloat(ir::elementOf(apply))) return false;
    const Primitive primitive = apply.getPrimitive();
    const bool keepsOrder = primitive == Div
                                ? moves(apply.getOperand(0))
                                : llvm::is_contained({Add, Sub, Mul, MulAdd, Neg, Primitive::Min,
                                                      Primitive::Max, Tanh, Convert},
                                                     primitive);
    if (primitive != Select && (count > 1 || !keepsOrder)) return false;
    moving.insert(apply);
  }
  return true;
}

/// Whether a score reads something that moves along `axis`.
bool movesAlong(ir::AttentionOp op, const Dim& axis) {
  return op.getScore()
      .walk([&](mlir::Operation* inner) {
        auto load = mlir::dyn_cast<ir::LoadOp>(inner);
        auto index = mlir::dyn_cast<ir::IndexOp>(inner);
        const bool moves = load ? Access::of(load).resolved().dependsOn(axis)
                                : index && index.getValue().dependsOn(axis);
        return moves ? mlir::WalkResult::interrupt() : mlir::WalkResult::advance();
      })
      .wasInterrupted();
}

Tensor stored(Tensor x) {
  x.value().getDefiningOp<ir::MapOp>().setRole(ir::MapRole::Packing);
  return x;
}

/// An i32 that is 1 if some element is not moderate. It reads nothing if `isUsed` is 0.
Tensor hasExtremes(Tensor x, const Dim& isUsed, const Costs& costs) {
  // A GPU's long sums are split anyway.
  const int64_t count = costs.busyThreads > 0 ? 1 : 8;
  Builder& builder = x.builder();
  const ElementType wide = x.type() == F64 ? F64 : F32;
  const Tensor flat = reshape(x, {x.count()});
  const Dim length = ceilDiv(x.count(), count);
  const Tensor parts = stored(builder.generate({count}, [&](ArrayRef<Dim> at) {
    const Dim own = max(min(x.count() - at[0] * length, length), 0);
    return builder.loop(
        own * isUsed, builder.literal(I32, 0), [&](const Dim& i, ArrayRef<Scalar> found) {
          return Scalars{
              found[0] |
              cast(~(abs(cast(flat({at[0] * length + i}), wide)) < kLargestElement), I32)};
        })[0];
  }));
  return reduce(parts, Max, 0);
}

}  // namespace

std::optional<std::array<Access, 2>> findHiddenKeys(Lowering& lowering, ir::AttentionOp op,
                                                    ArrayRef<mlir::Value> operands, int64_t height,
                                                    const Dim& isUsed) {
  Builder& builder = lowering.builder;
  const Shape scores = ir::scoreShapeOf(op);
  const Indices axes = axesOf(scores);
  const Dim keys = scores.back(), queries = scores[scores.size() - 2];
  // The search reads a row's first key and its last.
  const int64_t fewest = std::max<int64_t>(lowering.target.costs.keysToSearchMask, 1);
  const Dim searches = isUsed * lessThan(fewest - 1, keys) * lessThan(keys, kMostKeys) *
                       lessThan(ir::shapeOf(op.getKey()).back(), kMostDepth);
  // Guards would hide keys that are counted as visible here.
  if (searches == 0 || !op.getGuards().empty() || !movesAlong(op, axes.back()) ||
      !isMonotonic(op.getScore()))
    return std::nullopt;
  const Dim isSearched =
      searches.isConstant() ? searches : lowering.symbolFor("searches", searches, {0, 1}, {1});

  Shape rows;
  for (const Dim& axis : ArrayRef(axes).drop_back())
    rows.push_back(movesAlong(op, axis) ? scores[rows.size()] : min(scores[rows.size()], 1));
  const Tensors ends = builder.generateAll(rows, [&](ArrayRef<Dim> row) {
    auto number = [&](const Dim& value) { return cast(builder.index(value), I32); };
    // Whether a key is surely hidden, and whether it is surely visible.
    auto judge = [&](const Dim& key) {
      auto scoreOf = [&](double product) {
        return maskedScore(op, join({row, key}), builder.literal(ir::elementOf(op), product));
      };
      const Scalar a = scoreOf(-kLargestProduct), b = scoreOf(kLargestProduct);
      return std::pair{(a < kHiddenScore) & (b < kHiddenScore),
                       (a > kVisibleScore) & (b > kVisibleScore)};
    };
    // Only keys at the ends are left out, so a row of a dense bias need not be searched.
    const Scalar hidesAnEnd =
        builder.loop(2 * isSearched, number(0), [&](const Dim& end, ArrayRef<Scalar> old) {
          return Scalars{old[0] | cast(judge(end * (keys - 1)).first, I32)};
        })[0];
    auto step = [&](const Dim& key, ArrayRef<Scalar> old) {
      const auto [isHidden, isVisible] = judge(key);
      return Scalars{minimum(old[0], select(isHidden, kMostKeys, number(key))),
                     minimum(old[1], select(isHidden, kMostKeys, number(keys - 1 - key))),
                     old[2] | cast(isVisible, I32)};
    };
    const Scalars found = builder.loop(keys * builder.checkedIndex(cast(hidesAnEnd, I64), 2),
                                       {number(kMostKeys), number(kMostKeys), number(0)}, step);
    return Scalars{found[0] * found[2], found[1] * found[2]};
  });

  Tensors extremes;
  for (const mlir::Value operand :
       llvm::SmallSetVector<mlir::Value, 3>(operands.begin(), operands.end()))
    extremes.push_back(hasExtremes({builder, operand}, isSearched, lowering.target.costs));
  const bool variesByQuery = movesAlong(op, axes[axes.size() - 2]);
  const size_t last = rows.size() - 1;
  const Shape blocks = variesByQuery ? with(rows, last, ceilDiv(queries, height)) : rows;
  const Tensors hidden = builder.generateAll(blocks, [&](ArrayRef<Dim> at) {
    const Dim first = at[last] * height;
    Scalars least =
        builder.loop(min(rows[last] - first, height), Scalars(2, builder.literal(I32, kMostKeys)),
                     [&](const Dim& i, ArrayRef<Scalar> old) {
                       const Scalars own = elementsOf(ends, with(at, last, first + i));
                       return Scalars{minimum(old[0], own[0]), minimum(old[1], own[1])};
                     });
    for (const Tensor& found : extremes)
      for (Scalar& count : least) count = select(found({}) > 0, 0, count);
    return least;
  });

  Indices indices = axesOf(with(ArrayRef(scores).drop_back(), last, ceilDiv(queries, height)));
  for (auto [index, axis] : llvm::zip(indices, axes))
    if (!movesAlong(op, axis)) index = 0;
  return {{Access{hidden[0].value(), indices}, Access{hidden[1].value(), indices}}};
}

}  // namespace ingot

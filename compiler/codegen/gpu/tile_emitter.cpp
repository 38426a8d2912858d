// Matmuls, convolutions and attention. The epilogue runs on the sums in registers.
#include "compiler/codegen/gpu/emitters.h"
#include "compiler/codegen/gpu/math_functions.h"
#include "compiler/codegen/gpu/primitives.h"
#include "compiler/codegen/gpu/tiling.h"

namespace ingot::gpu {
namespace {

Value applyF32(Primitive primitive, ArrayRef<Value> inputs) {
  return apply(primitive, ElementType::F32, ElementType::F32, inputs);
}

/// Takes a block of keys in each step. Its scores are one tile, whose weights are then the first
/// factor of another.
class AttentionEmitter {
 public:
  AttentionEmitter(BodyEmitter& body, const Tile& tile, const TiledForm& form, Value task)
      : body_(body),
        tile_(tile),
        a_(form.attention.value()),
        keys_(form.outer.sum.length()),
        loop_(*form.outer.sum.loops[0]),
        tiling_(body, tile, form, task),
        zero_(literal(body.code, ElementType::F32, 0)),
        hidden_(zero_.like(-INFINITY)) {}

  void emit() {
    const Dim blocks = ceilDiv(keys_, tiling_.keysOfBlock());
    const auto [begin, end] = visibleBlocks(blocks);
    Values state(tile_.threadRows, hidden_);
    state.append(tile_.threadRows * (1 + tile_.threadColumns), zero_);
    // With one block there is no loop, and a vendor's compiler would fold these as finite numbers.
    if (body_.code.target().assumesFinite)
      for (Value& start : state) start = hidden(start);
    state = body_.code.loop(begin, end, 1, state, [&](Value block, ArrayRef<Value> now) {
      return step(body_.indexing.bind(block, blocks), split(now));
    });
    const State last = split(state);
    std::vector<Point> points = tiling_.pointsOf(tiling_.ownColumns());
    runAround(body_, statementsOf(body_.kernel.body), loop_, points, [&](size_t i, auto) {
      return Values{last.largest[i / tile_.threadColumns], last.totals[i / tile_.threadColumns],
                    last.means[i]};
    });
  }

 private:
  struct State {
    /// For each row.
    Values largest, totals;
    Values means;
  };

  State split(ArrayRef<Value> all) const {
    const size_t rows = tile_.threadRows;
    return {Values(all.take_front(rows)), Values(all.slice(rows, rows)),
            Values(all.drop_front(2 * rows))};
  }

  /// Of one of the thread's scores.
  size_t rowOf(size_t score) const {
    return score / (tiling_.keysOfBlock() / tile_.threadsAcross());
  }

  /// The first block with a key that some row of the tile may see, and the end of those blocks.
  std::pair<Value, Value> visibleBlocks(const Dim& blocks) {
    ShaderBuilder& code = body_.code;
    Indexing& indexing = body_.indexing;
    if (a_.guards.empty()) return {code.word(0), indexing.count(blocks)};
    Statements before = statementsOf(body_.kernel.body);
    before.erase(llvm::find(before, &loop_), before.end());
    const Values range = code.loop(
        code.word(0), code.word(tile_.rows), 1, {indexing.count(keys_), code.word(0)},
        [&](Value row, ArrayRef<Value> sofar) {
          Point point = tiling_.atRow(indexing.bind(row, tile_.rows));
          body_.emit(before, point);
          Dim begin = 0, end = keys_;
          for (const Dim& guard : a_.guards) {
            const std::optional<Dim> stride = strideOf(guard, body_.kernel.axes[loop_.axis]);
            if (stride == Dim(-1)) end = min(end, guard.at(point.axes) + 1);
            if (stride == Dim(1)) begin = max(begin, -guard.at(point.axes));
          }
          return Values{
              select(point.owned, minSigned(sofar[0], indexing.wrapped(min(begin, keys_))),
                     sofar[0]),
              select(point.owned, maxSigned(sofar[1], indexing.wrapped(max(end, 0))), sofar[1])};
        });
    const int64_t size = tiling_.keysOfBlock();
    return {range[0] / size, (range[1] + (size - 1)) / size};
  }

  /// Keys beyond the last are hidden.
  Values scoresOf(const Tiling::Columns& keys) {
    std::vector<Point> points =
        a_.product ? tiling_.run(a_.statements, *a_.product, keys) : tiling_.pointsOf(keys);
    if (!a_.product) body_.emit(a_.statements, points);
    return llvm::map_to_vector<4>(points, [&](const Point& point) {
      return select(point.owned, point.values[a_.score], hidden_);
    });
  }

  Values step(const Dim& block, State state) {
    const Tiling::Columns keys = tiling_.keysOf(loop_.axis, block);
    Values weights = scoresOf(keys), largest = state.largest;
    for (auto [i, score] : llvm::enumerate(weights))
      largest[rowOf(i)] = applyF32(Primitive::Max, {largest[rowOf(i)], score});
    largest = tiling_.reduceAcross(Primitive::Max, largest);
    for (auto [row, earlier] : llvm::enumerate(state.totals))
      earlier = earlier * softmaxWeight(state.largest[row], largest[row]);
    Values totals(largest.size(), zero_), inverses, kept;
    for (auto [i, weight] : llvm::enumerate(weights)) {
      weight = softmaxWeight(weight, largest[rowOf(i)]);
      totals[rowOf(i)] = totals[rowOf(i)] + weight;
    }
    totals = tiling_.reduceAcross(Primitive::Add, totals);
    for (auto [row, total] : llvm::enumerate(totals)) {
      const Value earlier = state.totals[row];
      total = total + earlier;
      inverses.push_back(zero_.like(1) / select(total < 1, 1, total));
      kept.push_back(earlier * inverses.back());
    }
    for (auto [i, weight] : llvm::enumerate(weights)) weight = weight * inverses[rowOf(i)];
    for (auto [i, mean] : llvm::enumerate(state.means)) mean = mean * kept[i / tile_.threadColumns];
    largest.append(totals);
    largest.append(tiling_.addBlock(keys, weights, state.means));
    return largest;
  }

  BodyEmitter& body_;
  const Tile& tile_;
  const Scoring& a_;
  const Dim keys_;
  const codegen::Statement& loop_;
  Tiling tiling_;
  const Value zero_, hidden_;
};

}  // namespace

void emitTile(BodyEmitter& body, const TiledForm& form, const Tile& tile, Value task) {
  if (form.attention) return AttentionEmitter(body, tile, form, task).emit();
  Tiling tiling(body, tile, form, task);
  tiling.run(statementsOf(body.kernel.body), form.outer, tiling.ownColumns());
}

}  // namespace ingot::gpu

// Matmuls, convolutions and attention. The epilogue runs on the sums in registers.
#include "compiler/codegen/gpu/emitters.h"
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
  AttentionEmitter(BodyEmitter& body, const Tile& tile, const Attention& attention, Value task)
      : body_(body),
        tile_(tile),
        a_(attention),
        loop_(*attention.values.sum.loops[0]),
        tiling_(body, tile, attention.values, task),
        zero_(literal(body.code, ElementType::F32, 0)),
        hidden_(zero_.like(-INFINITY)) {}

  void emit() {
    const Dim blocks = ceilDiv(a_.values.sum.length(), tile_.columns);
    Values state(tile_.threadRows, hidden_);
    state.append(tile_.threadRows * (1 + tile_.threadColumns), zero_);
    state = body_.code.loop(body_.code.word(0), body_.indexing.count(blocks), 1, state,
                            [&](Value block, ArrayRef<Value> now) {
                              return step(body_.indexing.bind(block, blocks), split(now));
                            });
    const State last = split(state);
    std::vector<Point> points = tiling_.pointsOf(tiling_.ownColumns());
    runAround(body_, statementsOf(body_.kernel.body), loop_, points, [&](size_t i, auto) {
      return Values{last.largest[rowOf(i)], last.totals[rowOf(i)], last.means[i]};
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

  size_t rowOf(size_t point) const { return point / tile_.threadColumns; }

  /// Keys beyond the last are hidden.
  Values scoresOf(const Dim& block) {
    const Tiling::Columns keys{loop_.axis, a_.values.sum.length(), block * (tile_.columns / kQuad)};
    std::vector<Point> points =
        a_.scores ? tiling_.run(a_.scoring, *a_.scores, keys) : tiling_.pointsOf(keys);
    if (!a_.scores) body_.emit(a_.scoring, points);
    return llvm::map_to_vector<4>(points, [&](const Point& point) {
      return select(point.owned, point.values[a_.score], hidden_);
    });
  }

  Values step(const Dim& block, State state) {
    Values weights = scoresOf(block), largest = state.largest;
    for (auto [i, score] : llvm::enumerate(weights))
      largest[rowOf(i)] = applyF32(Primitive::Max, {largest[rowOf(i)], score});
    largest = tiling_.foldAcross(Primitive::Max, largest);
    auto weigh = [&](Value score, size_t row) {
      return select(isBeyondFinite(largest[row]), zero_,
                    applyF32(Primitive::Exp, score - largest[row]));
    };
    for (auto [row, earlier] : llvm::enumerate(state.totals))
      earlier = earlier * weigh(state.largest[row], row);
    Values totals(largest.size(), zero_), inverses, kept;
    for (auto [i, weight] : llvm::enumerate(weights)) {
      weight = weigh(weight, rowOf(i));
      totals[rowOf(i)] = totals[rowOf(i)] + weight;
    }
    totals = tiling_.foldAcross(Primitive::Add, totals);
    for (auto [row, total] : llvm::enumerate(totals)) {
      const Value earlier = state.totals[row];
      total = total + earlier;
      inverses.push_back(zero_.like(1) / select(total < 1, 1, total));
      kept.push_back(earlier * inverses.back());
    }
    for (auto [i, weight] : llvm::enumerate(weights)) {
      weight = weight * inverses[rowOf(i)];
      state.means[i] = state.means[i] * kept[rowOf(i)];
    }
    largest.append(totals);
    largest.append(tiling_.addBlock(block, weights, state.means));
    return largest;
  }

  BodyEmitter& body_;
  const Tile& tile_;
  const Attention& a_;
  const codegen::Statement& loop_;
  Tiling tiling_;
  const Value zero_, hidden_;
};

}  // namespace

void emitTile(BodyEmitter& body, const Tile& tile, Value task) {
  if (const std::optional<Attention> attention = Attention::of(body.kernel))
    return AttentionEmitter(body, tile, *attention, task).emit();
  const Contraction contraction = *Contraction::of(body.kernel);
  Tiling tiling(body, tile, contraction, task);
  tiling.run(statementsOf(body.kernel.body), contraction, tiling.ownColumns());
}

}  // namespace ingot::gpu

// Flash attention. Each step takes a block of keys. Its scores are one tile, whose weights are then
// the first factor of another.
#include "compiler/codegen/gpu/emitters.h"
#include "compiler/codegen/gpu/key_blocks.h"
#include "compiler/codegen/gpu/math_functions.h"
#include "compiler/codegen/gpu/primitives.h"

namespace ingot::gpu {
namespace {

using codegen::Statement;

/// Weights in f16 are multiplied by this, so that far smaller ones keep their digits.
constexpr double kWeightScale = 0x1p14;

class AttentionEmitter {
 public:
  AttentionEmitter(BodyEmitter& body, const Tile& tile, const TiledForm& form, Value task)
      : body_(body),
        code_(body.code),
        tile_(tile),
        a_(form.attention.value()),
        keys_(form.outer.sum.length()),
        loop_(*form.outer.sum.loops[0]),
        points_(body, tile, form, task),
        blocks_(keyBlocksOf(points_, form)),
        layout_(blocks_->layout()),
        width_(keysOfBlock(tile, points_.unit)),
        scale_(storedType(form.outer, points_.unit) == ElementType::F16 ? kWeightScale : 1),
        zero_(literal(body.code, ElementType::F32, 0)),
        hidden_(zero_.like(-INFINITY)) {
    for (const Dim& guard : a_.guards)
      if (llvm::is_contained({Dim(1), Dim(-1)}, strideOfKeys(guard))) bounds_.push_back(guard);
  }

  void emit() {
    const auto [begin, end] = visibleBlocks();
    for (const Dim& row : layout_.rows) seen_.push_back(keysSeenBy(points_.atRow(row)));
    Values state(tile_.threadRows, hidden_);
    state.append(tile_.threadRows * (1 + tile_.threadColumns), zero_);
    // With one block there is no loop, and a vendor's compiler would fold these as finite numbers.
    if (code_.target().assumesFinite)
      for (Value& start : state) start = hidden(start);
    const State last =
        split(blocks_->loop(begin, end, state, [&](const Columns& keys, ArrayRef<Value> now) {
          return step(keys, split(now));
        }));
    const auto [layout, means] = blocks_->finish(last.means);
    std::vector<Point> points = points_.of(points_.ownColumns(), layout);
    runAround(body_, statementsOf(body_.kernel.body), loop_, points, [&](size_t i, auto) {
      return Values{last.largest[i / tile_.threadColumns], last.totals[i / tile_.threadColumns],
                    scale_ == 1 ? means[i] : means[i] * (1 / scale_)};
    });
  }

 private:
  struct State {
    /// For each row.
    Values largest, totals;
    /// Times the weights' scale.
    Values means;
  };
  /// The first and the end.
  using Range = std::array<Value, 2>;

  State split(ArrayRef<Value> all) const {
    const size_t rows = tile_.threadRows;
    return {Values(all.take_front(rows)), Values(all.slice(rows, rows)),
            Values(all.drop_front(2 * rows))};
  }

  /// Of one of the thread's scores.
  size_t rowOf(size_t score) const { return score / layout_.columns(); }

  Dim strideOfKeys(const Dim& guard) const {
    return strideOf(guard, body_.kernel.axes[loop_.axis]).value_or(0);
  }

  Range keysSeenBy(Point row) {
    Statements before = statementsOf(body_.kernel.body);
    before.erase(llvm::find(before, &loop_), before.end());
    if (!bounds_.empty()) body_.emit(before, row);
    Dim begin = 0, end = keys_;
    for (const Dim& guard : bounds_)
      if (strideOfKeys(guard) == 1)
        begin = max(begin, -guard.at(row.axes));
      else
        end = min(end, guard.at(row.axes) + 1);
    return {body_.indexing.wrapped(min(begin, keys_)), body_.indexing.wrapped(max(end, 0))};
  }

  /// The blocks with a key that some row of the tile may see. A subgroup shares out the rows.
  Range visibleBlocks() {
    Indexing& indexing = body_.indexing;
    if (bounds_.empty()) return {code_.word(0), indexing.count(ceilDiv(keys_, width_))};
    const int64_t lanes = std::clamp<int64_t>(code_.target().subgroupSize, 1, tile_.rows);
    Values range =
        code_.loop(indexing.wrapped(mod(points_.thread, lanes)), code_.word(tile_.rows), lanes,
                   {indexing.count(keys_), code_.word(0)}, [&](Value row, ArrayRef<Value> sofar) {
                     const Point point = points_.atRow(indexing.bind(row, tile_.rows));
                     const auto [begin, end] = keysSeenBy(point);
                     return Values{select(point.owned, minSigned(sofar[0], begin), sofar[0]),
                                   select(point.owned, maxSigned(sofar[1], end), sofar[1])};
                   });
    for (int64_t stride = 1; stride < lanes; stride *= 2)
      range = {minSigned(range[0], code_.shuffle(range[0], stride)),
               maxSigned(range[1], code_.shuffle(range[1], stride))};
    return {range[0] / width_, (range[1] + (width_ - 1)) / width_};
  }

  /// Whether it tells that one of the bounds is negative.
  bool testsBound(const Statement& s) const {
    if (s.kind != Statement::Kind::Apply || s.primitive != Primitive::Less) return false;
    auto isMadeBy = [&](codegen::ValueId value, auto suits) {
      return llvm::any_of(a_.statements, [&](const Statement* other) {
        return llvm::is_contained(other->results, value) && suits(*other);
      });
    };
    return isMadeBy(s.inputs[0],
                    [&](const Statement& x) {
                      return x.kind == Statement::Kind::Index && llvm::is_contained(bounds_, x.dim);
                    }) &&
           isMadeBy(s.inputs[1], [](const Statement& x) {
             return x.kind == Statement::Kind::Literal && x.bits == 0;
           });
  }

  /// They are computed as if all keys were within the bounds, since in most blocks they are.
  Values scoresOf(const Columns& keys) {
    std::vector<Point> points = points_.of(keys, layout_);
    Statements statements;
    for (const Statement* s : a_.statements) {
      if (!testsBound(*s)) {
        statements.push_back(s);
        continue;
      }
      for (Point& point : points) point.values[s->results[0]] = code_.truth(false);
    }
    if (a_.product)
      runAround(body_, statements, *a_.product, points, blocks_->products(keys));
    else
      body_.emit(statements, points);
    const Values scores = BodyEmitter::gather(points, a_.score);
    return bounds_.empty() && mod(keys_, width_) == 0 ? scores : withinBounds(scores, keys);
  }

  Values withinBounds(const Values& scores, const Columns& keys) {
    const Value first = body_.indexing.wrapped(keys.block * width_);
    Value hidesSome = code_.truth(false);
    for (const auto& [begin, end] : seen_)
      hidesSome = hidesSome | lessSigned(first, begin) | lessSigned(end, first + width_);
    auto hide = [&] {
      Values kept;
      for (const auto& [begin, end] : seen_)
        for (const Dim& run : layout_.runs)
          for (int64_t i = 0; i < layout_.run; ++i) {
            const Value key = body_.indexing.wrapped(run * layout_.run + i);
            kept.push_back(select(key + (first - begin) < maxSigned(end - begin, 0),
                                  scores[kept.size()], hidden_));
          }
      return kept;
    };
    return code_.branch(hidesSome, hide, [&] { return scores; });
  }

  Values step(const Columns& keys, State state) {
    Values weights = scoresOf(keys), largest = state.largest;
    for (auto [i, score] : llvm::enumerate(weights))
      largest[rowOf(i)] = blocks_->combine(Primitive::Max, largest[rowOf(i)], score);
    largest = blocks_->reduceAcross(Primitive::Max, largest);
    weights = blocks_->weigh(weights, largest);
    const Values shrinking = blocks_->weigh(state.largest, largest);
    Values totals(largest.size(), zero_), factors, kept;
    for (auto [i, weight] : llvm::enumerate(weights)) totals[rowOf(i)] = totals[rowOf(i)] + weight;
    totals = blocks_->reduceAcross(Primitive::Add, totals);
    for (auto [row, total] : llvm::enumerate(totals)) {
      const Value earlier = state.totals[row] * shrinking[row];
      total = total + earlier;
      const Value inverse = zero_.like(1) / select(total < 1, 1, total);
      factors.push_back(scale_ == 1 ? inverse : inverse * scale_);
      kept.push_back(earlier * inverse);
    }
    for (auto [i, weight] : llvm::enumerate(weights)) weight = weight * factors[rowOf(i)];
    for (auto [i, mean] : llvm::enumerate(state.means)) mean = mean * kept[i / tile_.threadColumns];
    largest.append(totals);
    largest.append(blocks_->addValues(keys, weights, state.means));
    return largest;
  }

  BodyEmitter& body_;
  ShaderBuilder& code_;
  const Tile& tile_;
  const Scoring& a_;
  const Dim keys_;
  const Statement& loop_;
  TilePoints points_;
  const std::unique_ptr<KeyBlocks> blocks_;
  /// Of the scores.
  const ThreadLayout layout_;
  /// The keys of a block.
  const int64_t width_;
  const double scale_;
  const Value zero_, hidden_;
  /// The guards that give a row's first key or its last.
  Indices bounds_;
  /// For each of the thread's rows.
  std::vector<Range> seen_;
};

}  // namespace

void emitAttention(BodyEmitter& body, const TiledForm& form, const Tile& tile, Value task) {
  AttentionEmitter(body, tile, form, task).emit();
}

}  // namespace ingot::gpu

#include "compiler/codegen/gpu/key_blocks.h"

#include <numbers>

#include "compiler/codegen/gpu/math_functions.h"
#include "compiler/codegen/gpu/primitives.h"
#include "compiler/codegen/gpu/staging.h"
#include "compiler/codegen/gpu/tensor_cores.h"

namespace ingot::gpu {
namespace {

using enum ElementType;

/// Each matmul is a tiled sum of its own, and the weights pass through workgroup memory.
class PlainBlocks final : public KeyBlocks {
 public:
  PlainBlocks(TilePoints& points, const TiledForm& form)
      : KeyBlocks(points, form), tile_(points.tile), stager_(points), scratch_(code_, indexing_) {}

  Values loop(Value begin, Value end, const Values& state, Step step) override {
    return code_.loop(begin, end, 1, state,
                      [&](Value block, ArrayRef<Value> now) { return step(keysOf(block), now); });
  }

  ThreadLayout layout() override { return points_.interleaved(keys_, runOf(points_.unit) / kVec4); }

  Values products(const Columns& keys) override {
    const ThreadLayout scores = layout();
    return stager_.sum(
        *plainMultiplier(points_, scratch_, scores),
        stager_.sourcesOf(form_.attention.value().product.value(), keys, tile_.depth), scratch_,
        scores.size());
  }

  /// The scratch memory is free between sums.
  Values reduceAcross(Primitive primitive, ArrayRef<Value> values) override {
    const int64_t across = tile_.threadsAcross();
    if (across <= code_.target().subgroupSize) return KeyBlocks::reduceAcross(primitive, values);
    scratch_.reserve(tile_.threads());
    const Value thread = indexing_.wrapped(points_.thread);
    scratch_.store(thread, pack(values, F32));
    code_.barrier();
    const Values totals = code_.loop(
        code_.word(0), code_.word(across), 1, Values(kVec4, identity(code_, primitive, F32)),
        [&](Value other, ArrayRef<Value> sofar) {
          const Value words = scratch_.load((thread & -across) + other);
          Values next;
          for (auto [i, total] : llvm::enumerate(sofar))
            next.push_back(combine(primitive, total, fromBits(words.part(i))));
          return next;
        });
    code_.barrier();
    return totals;
  }

  Values weigh(ArrayRef<Value> scores, ArrayRef<Value> largest) override {
    Values weights;
    for (auto [i, score] : llvm::enumerate(scores))
      weights.push_back(softmaxWeight(score, largest[i * largest.size() / scores.size()]));
    return weights;
  }

  Values addValues(const Columns& keys, ArrayRef<Value> weights, const Values& sums) override {
    const ElementType type = storedType(form_.outer, points_.unit);
    const Staged held{{code_, indexing_}, 0, Panel(points_.unit, tile_.rows, keys_, true)};
    held.memory.reserve(held.panel.size());
    for (const Dim& row : layout().rows) {
      Values own(weights.take_front(held.panel.run));
      weights = weights.drop_front(own.size());
      if (type != F32)
        for (Value& weight : own) weight = narrowFloat(weight, type);
      held.memory.store(held.place(row, mod(points_.thread, tile_.threadsAcross())),
                        pack(own, type));
    }
    const int64_t steps = keys_ / tile_.depth;
    Values added =
        stager_.addSteps(*plainMultiplier(points_, scratch_, points_.interleaved(tile_.columns)),
                         stager_.sourcesOf(form_.outer, points_.ownColumns(), tile_.depth),
                         scratch_, {keys.block * steps, steps},
                         points_.unit ? Values(sums.size(), sums[0].like(0)) : sums, held);
    if (points_.unit)
      for (auto [own, earlier] : llvm::zip(added, sums)) own = own + earlier;
    return added;
  }

  std::pair<ThreadLayout, Values> finish(ArrayRef<Value> sums) override {
    return {points_.interleaved(tile_.columns), Values(sums)};
  }

 private:
  const Tile& tile_;
  Stager stager_;
  const Scratch scratch_;
};

/// Scores become weights in the registers where they were summed. The queries stay in workgroup
/// memory, and the next block's keys and values arrive there beside this one's.
class TensorCoreBlocks final : public KeyBlocks {
 public:
  TensorCoreBlocks(TilePoints& points, const TiledForm& form)
      : KeyBlocks(points, form),
        product_(form.attention.value().product),
        keepsQueries_(product_ && keepsQueries(*product_)),
        isTf32_(points.unit->factor == F32),
        stager_(points),
        scores_(points, keys_),
        sums_(points, points.tile.columns),
        memories_{Scratch(code_, indexing_), Scratch(code_, indexing_), Scratch(code_, indexing_)} {
  }

  /// Its first trip only starts the copies.
  Values loop(Value begin, Value end, const Values& state, Step step) override {
    if (keepsQueries_)
      code_.when(lessSigned(begin, end), [&] {
        const Source queries = factorsOf(keysOf(begin))[0];
        stager_.bring(queries, 0, placeOf(OfQueries, queries, 0));
      });
    return code_.loop(begin, end + 1, 1, state, [&](Value trip, ArrayRef<Value> now) {
      stager_.synchronize();
      code_.when(lessSigned(trip, end), [&] {
        const Columns next = keysOf(trip);
        if (keepsQueries_) {
          const Source keys = factorsOf(next)[1];
          stager_.bring(keys, 0, placeOf(OfKeys, keys, next.block));
        }
        stager_.bring(values(), next.block, placeOf(OfValues, values(), next.block));
      });
      stager_.commit();
      return code_.branch(
          eq(trip, begin), [&] { return Values(now); },
          [&] { return step(keysOf(trip - 1), now); });
    });
  }

  /// For TF32 the keys are dealt out so that each weight is where its multiplication wants it.
  ThreadLayout layout() override {
    ThreadLayout pairs = scores_.layout();
    if (!isTf32_) return pairs;
    ThreadLayout dealt{.rows = pairs.rows, .run = 1};
    for (int64_t key = 0; key < keys_; key += kVec4) dealt.runs.push_back(pairs.runs[0] + key);
    return dealt;
  }

  Values products(const Columns& keys) override {
    const std::array<Source, 2> factors = factorsOf(keys);
    const size_t count = layout().size();
    if (!keepsQueries_) return stager_.sum(scores_, factors, memories_[OfKeys], count);
    scores_.start(Values(count, code_.constant(Type::F32, 0)));
    scores_.step({}, placeOf(OfQueries, factors[0], 0), placeOf(OfKeys, factors[1], keys.block));
    return scores_.finish({});
  }

  Value combine(Primitive primitive, Value a, Value b) override {
    if (primitive != Primitive::Max) return KeyBlocks::combine(primitive, a, b);
    return code_.computeBy("max.NaN.f32 %0, %1, %2", Type::F32, {a, b});
  }

  /// The hardware's exponential is off by far less than a weight's rounding.
  Values weigh(ArrayRef<Value> scores, ArrayRef<Value> largest) override {
    auto largestOf = [&](size_t i) { return largest[i * largest.size() / scores.size()]; };
    Value isSpecial = code_.truth(false);
    for (const Value each : largest) isSpecial = isSpecial | isBeyondFinite(each);
    Values weights;
    for (auto [i, score] : llvm::enumerate(scores)) weights.push_back(score - largestOf(i));
    weights = code_.branch(
        isSpecial,
        [&] {
          Values dropped;
          for (auto [i, weight] : llvm::enumerate(weights))
            dropped.push_back(select(isBeyondFinite(largestOf(i)), -INFINITY, weight));
          return dropped;
        },
        [&] { return weights; });
    for (Value& weight : weights) weight = roughExp2(weight * std::numbers::log2e);
    return weights;
  }

  Values addValues(const Columns& keys, ArrayRef<Value> weights, const Values& sums) override {
    sums_.start(sums);
    sums_.stepWith(weights, placeOf(OfValues, values(), keys.block));
    return sums_.finish({});
  }

  std::pair<ThreadLayout, Values> finish(ArrayRef<Value> sums) override {
    return {sums_.layoutOfVec4s(), sums_.intoVec4s(sums)};
  }

 private:
  enum Kept : uint8_t { OfQueries, OfKeys, OfValues };

  std::array<Source, 2> factorsOf(const Columns& keys) const {
    std::array<Source, 2> factors =
        stager_.sourcesOf(product_.value(), keys, depthOfScores(product_.value(), *points_.unit));
    factors[1].isDealt = isTf32_;
    return factors;
  }

  Source values() const { return stager_.sourcesOf(form_.outer, points_.ownColumns(), keys_)[1]; }

  Staged placeOf(Kept kept, const Source& source, const Dim& block) const {
    memories_[kept].reserve((kept == OfQueries ? 1 : 2) * source.panel.size());
    return {memories_[kept], mod(block, 2) * source.panel.size(), source.panel};
  }

  const std::optional<TiledSum>& product_;
  const bool keepsQueries_, isTf32_;
  Stager stager_;
  TensorCores scores_, sums_;
  const std::array<Scratch, 3> memories_;
};

}  // namespace

KeyBlocks::KeyBlocks(TilePoints& points, const TiledForm& form)
    : points_(points),
      code_(points.body.code),
      indexing_(points.body.indexing),
      form_(form),
      keys_(keysOfBlock(points.tile, points.unit)) {}

Columns KeyBlocks::keysOf(Value block) {
  const ReductionNest& keys = form_.outer.sum;
  return {keys.loops[0]->axis, keys.length(), indexing_.bind(block, ceilDiv(keys.length(), keys_)),
          keys_};
}

Value KeyBlocks::combine(Primitive primitive, Value a, Value b) {
  return apply(primitive, F32, F32, {a, b});
}

Values KeyBlocks::reduceAcross(Primitive primitive, ArrayRef<Value> values) {
  Values totals(values);
  for (int64_t stride = 1; stride < points_.tile.threadsAcross(); stride *= 2)
    for (Value& total : totals)
      total = combine(primitive, total, fromBits(code_.shuffle(bitsOf(total), stride)));
  return totals;
}

std::unique_ptr<KeyBlocks> keyBlocksOf(TilePoints& points, const TiledForm& form) {
  if (points.unit && points.unit->isTensorCore())
    return std::make_unique<TensorCoreBlocks>(points, form);
  return std::make_unique<PlainBlocks>(points, form);
}

}  // namespace ingot::gpu

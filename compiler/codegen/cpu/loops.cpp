// The loops and branches of BodyEmitter: plain, written out, in blocks, split, and in vectors.
#include <llvm/Support/SaveAndRestore.h>

#include "compiler/codegen/contraction.h"
#include "compiler/codegen/cpu/body_emitter.h"

namespace ingot::cpu {
namespace {

using codegen::Statement;
using codegen::ValueId;
using llvm::Value;
using Kind = Statement::Kind;

/// Independent sums that a reduction keeps, to hide the latency of adding.
constexpr int64_t kPartialSums = 4;
/// Fewer terms take less time one by one than the lanes of a vector take to fold.
constexpr int64_t kFewestInVectors = 8;
/// Independent sums that keep a core's multipliers busy.
constexpr int64_t kBusySums = 8;
/// Steps of a hot loop that share its counting and prefetching. A core that runs two threads has
/// few instructions to spare for those.
constexpr int64_t kStepsAtOnce = 4;
/// The totals of up to this many blocked sums are kept in f64. A larger tile has no room for that.
constexpr size_t kWideTotals = 4;

}  // namespace

void BodyEmitter::step(const codegen::Block& block, Tile& tile, Values& carried) {
  poller_.enterBody(block);
  scatter(tile, block.arguments, carried);
  emit(block, tile);
  const Values next = gather(tile, block.yields);
  for (auto [old, value] : llvm::zip(carried, next))
    old = lanesOf(value) < lanesOf(old) ? ir_.CreateVectorSplat(lanesOf(old), value) : value;
}

Values BodyEmitter::startOf(const Statement& loop, const Tile& tile) {
  Values carried;
  for (const Point& point : tile)
    for (const ValueId input : loop.inputs) {
      Value* value = point.values[input];
      carried.push_back(lanesOf(value) < point.lanes.count
                            ? ir_.CreateVectorSplat(point.lanes.count, value)
                            : value);
    }
  return carried;
}

bool BodyEmitter::mayBeTooShortForVectors(const Statement& loop, const Dim& extent,
                                          const Tile& tile) const {
  return schedule_.vectorLoops.contains(loop.axis) && !schedule_.dotLoop &&
         tile[0].lanes.count == 0 && !extent.isConstant() &&
         rangeOf(extent).low < kFewestInVectors &&
         llvm::none_of(
             loop.blocks[0].statements,
             [](const Statement& s) { return isTranscendental(s.primitive); });
}

void BodyEmitter::emitLoop(const Statement& s, Tile& tile) {
  poller_.enterLoop(s, s.dim.at(tile[0].axes));
  const bool unrolled = llvm::is_contained(schedule_.unrolledLoops, s.axis);
  if (unrolled && schedule_.slidingWindow && tile.size() > 1) {
    for (Point& point : tile) {
      Tile alone = {point};
      emitLoop(s, alone);
      point = alone[0];
    }
    return;
  }
  const Dim extent = s.dim.at(tile[0].axes);
  Values carried = startOf(s, tile);
  const Values starts = carried;
  if (s.axis == schedule_.dotLoop)
    for (Value*& sum : carried)
      sum = ir_.CreateVectorSplat(isa_.lanes(kernel_.types[s.results[0]]), zerosLike(s, sum)[0]);
  auto allTrips = [&] {
    if (const auto blocked = schedule_.blockedLoops.find(s.axis);
        !unrolled && blocked != schedule_.blockedLoops.end())
      emitBlocks(s, tile, extent, blocked->second, carried);
    else
      emitTrips(s, tile, 0, extent, carried);
  };
  if (s.axis == schedule_.skippedLoop) {
    Value* readsData = ir_.getFalse();
    for (const Point& point : tile) {
      Value* inside = indexing_.holds(compose(codegen::guardsAround(s, kernel_), point.axes));
      readsData =
          ir_.CreateOr(lanesOf(inside) > 0 ? ir_.CreateOrReduce(inside) : inside, readsData);
    }
    indexing_.branch(readsData, carried, allTrips, [] {});
  } else if (mayBeTooShortForVectors(s, extent, tile)) {
    indexing_.branch(indexing_.holds(extent - kFewestInVectors), carried, allTrips, [&] {
      indexing_.loop(0, extent, extent, carried, [&](const Dim& index) {
        for (Point& point : tile) point.axes[s.axis] = index;
        step(s.blocks[0], tile, carried);
      });
    });
  } else {
    allTrips();
  }
  if (s.axis == schedule_.dotLoop) {
    for (Value*& sum : carried)
      sum = arithmetic_.reduce(Primitive::Add, kernel_.types[s.results[0]], sum);
    addTo(s, carried, starts);
  }
  scatter(tile, s.results, carried);
}

void BodyEmitter::emitInSweeps(ArrayRef<const Statement*> statements, const Dim& firstColumn,
                               Sweep sweep) {
  const auto before = statements.take_while([](auto* s) { return s->blocks.empty(); });
  const Statement& s = *statements[before.size()];
  // Each sweep computes these anew.
  const auto inputs =
      llvm::filter_to_vector(before, [](auto* each) { return each->kind != Kind::Store; });
  const auto types = llvm::map_to_vector(s.results, [&](ValueId id) { return kernel_.types[id]; });
  const auto rows = llvm::map_to_vector(types, [&](ElementType type) {
    return stackArray(ir_, arithmetic_.memoryType(type),
                      schedule_.tilesPerRun * schedule_.vectors * schedule_.lanes);
  });
  auto placeOf = [&](const Point& point, size_t i) {
    return indexing_.address(arithmetic_.memoryType(types[i]), rows[i],
                             point.axes[*schedule_.columnAxis] - point.lanes.number - firstColumn);
  };
  auto save = [&](const Tile& tile, ArrayRef<Value*> carried) {
    for (const Point& point : tile)
      for (auto [i, type] : llvm::enumerate(types))
        ir_.CreateAlignedStore(arithmetic_.toMemory(carried.consume_front(), type),
                               placeOf(point, i), llvm::Align());
  };
  auto resume = [&](Tile& tile) {
    emit(inputs, tile);
    Values carried;
    for (const Point& point : tile)
      for (auto [i, type] : llvm::enumerate(types)) {
        llvm::Type* stored = arithmetic_.memoryType(type);
        if (point.lanes.count > 0) stored = llvm::FixedVectorType::get(stored, point.lanes.count);
        carried.push_back(arithmetic_.fromMemory(
            ir_.CreateAlignedLoad(stored, placeOf(point, i), llvm::Align()), type));
      }
    return carried;
  };

  sweep([&](Tile& tile, ArrayRef<Strip>) {
    emit(before, tile);
    save(tile, startOf(s, tile));
  });
  poller_.enterLoop(s, s.dim);
  const int64_t length = schedule_.tripsPerSweep;
  auto advance = [&](const Dim& first, int64_t count) {
    sweep([&](Tile& tile, ArrayRef<Strip>) {
      Values carried = resume(tile);
      // Written out, each load has one stream, which is how a core's prefetcher tells them apart.
      for (int64_t i = 0; i < count; ++i) {
        for (Point& point : tile) point.axes[s.axis] = first + i;
        step(s.blocks[0], tile, carried);
      }
      save(tile, carried);
    });
  };
  const Dim trips = max(s.dim, 0), whole = floorDiv(trips, length);
  Values none;
  indexing_.loop(0, whole, whole, none, [&](const Dim& i) { advance(i * length, length); });
  indexing_.loop(whole * length, trips, trips, none, [&](const Dim& i) { advance(i, 1); });
  sweep([&](Tile& tile, ArrayRef<Strip>) {
    scatter(tile, s.results, resume(tile));
    emit(statements.drop_front(before.size() + 1), tile);
  });
}

/// A long f32 sum would drift, so each block of it starts from zero.
void BodyEmitter::emitBlocks(const Statement& s, Tile& tile, const Dim& extent, int64_t length,
                             Values& totals) {
  const Values zeros = zerosLike(s, totals);
  llvm::Type* element = totals.size() <= kWideTotals ? ir_.getDoubleTy() : ir_.getFloatTy();
  auto widened = [&](Value* x) {
    return ir_.CreateFPExt(x, x->getType()->getWithNewType(element));
  };
  llvm::transform(totals, totals.begin(), widened);
  const Dim blocks = ceilDiv(extent, length);
  indexing_.loop(0, blocks, blocks, totals, [&](const Dim& block) {
    Values sums = zeros;
    const Dim first = block * length;
    emitTrips(s, tile, first, mod(extent, length) == 0 ? length : min(extent - first, length),
              sums);
    for (auto [total, sum] : llvm::zip(totals, sums)) total = ir_.CreateFAdd(total, widened(sum));
  });
  for (auto [total, zero] : llvm::zip(totals, zeros))
    total = ir_.CreateFPTrunc(total, zero->getType());
}

Values BodyEmitter::zerosLike(const Statement& sum, ArrayRef<Value*> totals) {
  Value* zero = arithmetic_.identity(Primitive::Add, kernel_.types[sum.results[0]]);
  return Values(llvm::map_range(totals, [&](Value* total) {
    return lanesOf(total) > 0 ? ir_.CreateVectorSplat(lanesOf(total), zero) : zero;
  }));
}

/// `parts` may have several for each total, one round after another.
void BodyEmitter::addTo(const Statement& sum, Values& totals, ArrayRef<Value*> parts) {
  const ElementType type = kernel_.types[sum.results[0]];
  for (auto [i, part] : llvm::enumerate(parts)) {
    Value*& total = totals[i % totals.size()];
    total = arithmetic_.apply(Primitive::Add, type, type, {total, part});
  }
}

void BodyEmitter::emitTrips(const Statement& s, Tile& tile, const Dim& first, const Dim& count,
                            Values& carried) {
  if (const auto vector = schedule_.vectorLoops.find(s.axis);
      vector != schedule_.vectorLoops.end() && tile[0].lanes.count == 0) {
    if (lanesOf(carried[0]) > 0) return emitDotSteps(s, tile, first, count, carried);
    const size_t each = s.results.size();
    for (auto [i, point] : llvm::enumerate(tile))
      emitVectorLoop(s, point, first, count, vector->second,
                     llvm::MutableArrayRef(carried).slice(i * each, each));
    return;
  }
  const bool unrolled = llvm::is_contained(schedule_.unrolledLoops, s.axis);
  // A loop that is written out needs registers of its own.
  const int64_t busy = std::min(schedule_.unrolledLoops.empty() ? kPartialSums : kPartialSums / 2,
                                kBusySums / std::ssize(tile));
  if (s.axis == schedule_.splitLoop && !unrolled)
    for (int64_t parts = std::max(schedule_.streams, busy); parts > 1; --parts)
      if (mod(count, parts) == 0) return emitSplitK(s, tile, first, count, parts, carried);

  auto body = [&](const Dim& index) {
    for (Point& point : tile) point.axes[s.axis] = first + index;
    step(s.blocks[0], tile, carried);
  };
  if (unrolled) {
    for (int64_t i = 0; i < count.offset(); ++i) body(i);
  } else if (s.axis == schedule_.hotLoop && std::ssize(tile) >= kBusySums &&
             mod(count, kStepsAtOnce) == 0) {
    const Dim trips = floorDiv(count, kStepsAtOnce);
    indexing_.loop(0, trips, trips, carried, [&](const Dim& trip) {
      for (step_ = 0; step_ < kStepsAtOnce; ++step_) body(trip * kStepsAtOnce + step_);
      step_ = 0;
    });
  } else {
    indexing_.loop(0, count, count, carried, body);
  }
}

/// Each point is there once for each part, and the parts take turns.
void BodyEmitter::emitSplitK(const Statement& s, const Tile& tile, const Dim& first,
                             const Dim& count, int64_t parts, Values& totals) {
  Tile copies = tile;
  Values sums = totals;
  for (int64_t part = 1; part < parts; ++part) {
    llvm::append_range(copies, tile);
    sums.append(zerosLike(s, totals));
  }
  const Dim turns = floorDiv(count, parts);
  const llvm::SaveAndRestore<size_t> during(parts_, parts);
  indexing_.loop(0, turns, turns, sums, [&](const Dim& turn) {
    for (auto [i, point] : llvm::enumerate(copies)) {
      // Left to itself, a core of Intel's fetches several distant streams faster than one.
      const auto part = static_cast<int64_t>(i / tile.size());
      point.axes[s.axis] =
          first + (schedule_.prefetched ? turn * parts + part : turn + part * turns);
    }
    step(s.blocks[0], copies, sums);
  });
  totals.assign(sums.begin(), sums.begin() + tile.size());
  addTo(s, totals, ArrayRef(sums).drop_front(tile.size()));
}

void BodyEmitter::emitVectorLoop(const Statement& s, const Point& point, const Dim& first,
                                 const Dim& count, int64_t lanes,
                                 llvm::MutableArrayRef<Value*> results) {
  const Dim extent = max(count, 0);
  const auto primitives = reductionsOf(s);
  const size_t each = primitives.size();
  const int64_t vectors = std::clamp<int64_t>(rangeOf(extent).high / lanes, 1, kPartialSums);
  auto typeOf = [&](size_t i) { return kernel_.types[s.results[i % each]]; };
  // The vectors of partial results, then scalars for what vectors do not cover.
  Values carried;
  for (size_t i = 0; i < vectors * each; ++i)
    carried.push_back(
        ir_.CreateVectorSplat(lanes, arithmetic_.identity(primitives[i % each], typeOf(i))));
  llvm::append_range(carried, results);

  sweep(extent, vectors, lanes, 0, ceilDiv(extent, vectors * lanes), carried,
        [&](ArrayRef<Strip> strips) {
          Tile tile = spread({point}, s.axis, strips);
          for (Point& own : tile) own.axes[s.axis] += first;
          if (schedule_.fetchingLoops.contains(s.axis))
            onTrip(s, with(point.axes, s.axis, first + strips[0].first),
                   std::ssize(strips) * lanes);
          auto partial = [&](size_t i) -> Value*& {
            return carried[tile[i / each].lanes.count > 0 ? i : vectors * each + i % each];
          };
          Values next(llvm::map_range(llvm::seq(tile.size() * each), partial));
          step(s.blocks[0], tile, next);
          for (auto [i, value] : llvm::enumerate(next)) {
            Value* mask = tile[i / each].lanes.mask;
            partial(i) = mask ? ir_.CreateSelect(mask, value, partial(i)) : value;
          }
        });
  for (size_t j = 0; j < each; ++j) {
    auto join = [&](Value* a, Value* b) {
      return arithmetic_.apply(primitives[j], typeOf(j), typeOf(j), {a, b});
    };
    Value* total = carried[j];
    for (int64_t i = 1; i < vectors; ++i) total = join(total, carried[i * each + j]);
    results[j] =
        join(carried[vectors * each + j], arithmetic_.reduce(primitives[j], typeOf(j), total));
  }
}

void BodyEmitter::emitDotSteps(const Statement& s, const Tile& tile, const Dim& first,
                               const Dim& count, Values& sums) {
  const int64_t lanes = lanesOf(sums[0]);
  const Dim extent = max(count, 0);
  sweep(extent, 1, lanes, 0, ceilDiv(extent, lanes), sums, [&](ArrayRef<Strip> strips) {
    const Lanes& own = strips[0].lanes;
    Tile points = spread(tile, s.axis, Strip{first + strips[0].first, own});
    Values next = sums;
    // A term by itself goes to the first lane.
    if (own.count == 0)
      for (Value*& sum : next) sum = ir_.CreateExtractElement(sum, uint64_t{0});
    step(s.blocks[0], points, next);
    for (auto [sum, value] : llvm::zip(sums, next))
      sum = own.count == 0 ? ir_.CreateInsertElement(sum, value, uint64_t{0})
            : own.mask     ? ir_.CreateSelect(own.mask, value, sum)
                           : value;
  });
}

/// Only a loop that has no effects comes here for more than one point. It then goes on as long as
/// any point does, while the others keep their values.
void BodyEmitter::emitBranches(const Statement& s, Tile& tile) {
  Values carried = s.kind == Kind::If ? gather(tile, s.inputs) : startOf(s, tile), goesOn;
  auto run = [&](const codegen::Block& block) {
    poller_.enterBody(block);
    scatter(tile, block.arguments, carried);
    emit(block, tile);
    return gather(tile, block.yields);
  };
  auto anyGoesOn = [&] {
    goesOn = run(s.blocks[0]);
    Value* any = nullptr;
    for (auto [own, point] : llvm::zip(goesOn, tile)) {
      if (lanesOf(own) > 0 && point.lanes.mask) own = ir_.CreateAnd(own, point.lanes.mask);
      Value* some = lanesOf(own) > 0 ? ir_.CreateOrReduce(own) : own;
      any = any ? ir_.CreateOr(any, some) : some;
    }
    return any;
  };
  auto advance = [&] {
    const Values before = carried;
    step(s.blocks[1], tile, carried);
    if (tile.size() == 1 && lanesOf(goesOn[0]) == 0) return;
    for (auto [i, next] : llvm::enumerate(carried))
      next = ir_.CreateSelect(goesOn[i / s.inputs.size()], next, before[i]);
  };
  if (s.kind == Kind::If)
    indexing_.branch(
        carried[0], carried, [&] { carried = run(s.blocks[0]); },
        [&] { carried = run(s.blocks[1]); });
  else
    indexing_.repeat(carried, anyGoesOn, advance);
  scatter(tile, s.results, carried);
}

}  // namespace ingot::cpu

#include "compiler/codegen/cpu/body_emitter.h"

#include <llvm/Support/SaveAndRestore.h>

namespace ingot::cpu {
namespace {

using codegen::Statement;
using codegen::ValueId;
using llvm::Value;
using Kind = Statement::Kind;

/// Independent sums that a reduction keeps, to hide the latency of adding.
constexpr int64_t kPartialSums = 4;
/// Independent sums that keep a core's multipliers busy.
constexpr int64_t kBusySums = 8;
/// Steps of a hot loop that share its counting and prefetching. A core that runs two threads has
/// few instructions to spare for those.
constexpr int64_t kStepsAtOnce = 4;
/// The fewest lanes of a vector that a core may do in two halves.
constexpr int64_t kHalvedLanes = 16;
/// A long f32 sum is made of blocks, whose sums are added in f64, so that it does not drift.
constexpr int64_t kTermsPerBlock = 64;

/// Rounding stands for the whole of quantizing.
bool isLongChain(const Statement* s) {
  return s->kind == Kind::Apply &&
         (isTranscendental(s->primitive) || s->primitive == Primitive::RoundEven);
}

Values gather(const Tile& tile, ArrayRef<ValueId> ids) {
  Values values;
  for (const Point& point : tile)
    for (const ValueId id : ids) values.push_back(point.values[id]);
  return values;
}

void scatter(Tile& tile, ArrayRef<ValueId> ids, ArrayRef<Value*> values) {
  for (Point& point : tile)
    for (const ValueId id : ids) point.values[id] = values.consume_front();
}

/// Exchanges the blocks beside the diagonal, from the smallest to the largest.
void transposeSquare(llvm::IRBuilder<>& ir, Values& vectors) {
  const auto count = static_cast<int>(vectors.size());
  for (int block = 1; block < count; block *= 2) {
    llvm::SmallVector<int> low, high;
    for (int lane = 0; lane < count; ++lane) {
      low.push_back((lane & block) != 0 ? count + lane - block : lane);
      high.push_back(low.back() + block);
    }
    for (int i = 0; i < count; ++i) {
      if ((i & block) != 0) continue;
      Value *a = vectors[i], *b = vectors[i + block];
      vectors[i] = ir.CreateShuffleVector(a, b, low);
      vectors[i + block] = ir.CreateShuffleVector(a, b, high);
    }
  }
}

}  // namespace

BodyEmitter::BodyEmitter(llvm::IRBuilder<>& ir, Indexing& indexing, const codegen::Kernel& kernel,
                         const Schedule& schedule, const Target& target, Value* bindings)
    : ir_(ir),
      indexing_(indexing),
      kernel_(kernel),
      schedule_(schedule),
      isa_(*target.isa),
      arithmetic_(ir, target),
      memory_(ir, indexing, arithmetic_, kernel, bindings, target.checked),
      words_(findWords(kernel)),
      poller_(ir, indexing, kernel, schedule) {}

Strip BodyEmitter::strip(const Dim& first, int64_t lanes, const Dim& inUse) {
  if (lanes == 1 || inUse == 1) return {first, {}};
  Value* numbers =
      llvm::ConstantDataVector::get(ir_.getContext(), llvm::to_vector(llvm::seq<uint64_t>(lanes)));
  Lanes result{indexing_.bind(numbers, inUse.constant().value_or(lanes)),
               static_cast<unsigned>(lanes)};
  if (inUse == lanes) return {first, result};
  result.fact = inUse - 1 - result.number;
  llvm::Type* words = numbers->getType()->getWithNewBitWidth(32);
  Value* limit = ir_.CreateTrunc(indexing_.emit(inUse), ir_.getInt32Ty());
  result.mask =
      ir_.CreateICmpSLT(ir_.CreateTrunc(numbers, words), ir_.CreateVectorSplat(lanes, limit));
  return {first, result};
}

void BodyEmitter::sweep(const Dim& extent, int64_t vectors, int64_t lanes, const Dim& begin,
                        const Dim& end, Values& carried, function_ref<void(ArrayRef<Strip>)> body) {
  const int64_t width = vectors * lanes;
  const Dim whole = floorDiv(extent, width);
  auto tileAt = [&](const Dim& first, int64_t columns) {
    llvm::SmallVector<Strip> strips;
    for (int64_t done = 0; done < columns; done += lanes) {
      const int64_t left = std::min(lanes, columns - done);
      // Half a vector takes some cores half the time. What is carried has a width of its own.
      const bool halves = carried.empty() && 2 * left <= lanes && lanes >= kHalvedLanes;
      strips.push_back(done > 0 && left == lanes
                           ? Strip{first + done, strips[0].lanes}
                           : strip(first + done, halves ? lanes / 2 : lanes, left));
    }
    body(strips);
  };
  if (end - begin == 1)
    indexing_.when(whole - end, carried,
                   [&] { tileAt(indexing_.bind(indexing_.emit(begin), whole) * width, width); });
  else
    indexing_.loop(begin, min(end, whole), whole, carried,
                   [&](const Dim& tile) { tileAt(tile * width, width); });

  if (mod(extent, width) == 0) return;
  indexing_.when(end - whole - 1, carried, [&] {
    const Dim count = isa_.hasMasks ? ceilDiv(extent, lanes) : floorDiv(extent, lanes);
    if (!extent.isConstant())
      indexing_.loop(whole * vectors, count, count, carried, [&](const Dim& vector) {
        body(strip(vector * lanes, lanes,
                   isa_.hasMasks && mod(extent, lanes) != 0 ? extent - vector * lanes : lanes));
      });
    else if (const Dim left = min(extent, count * lanes) - whole * width; left != 0)
      tileAt(whole * width, left.offset());
    if (!isa_.hasMasks)
      indexing_.loop(count * lanes, extent, extent, carried,
                     [&](const Dim& i) { body(Strip{i, {}}); });
  });
}

Tile BodyEmitter::spread(const Tile& tile, unsigned axis, ArrayRef<Strip> strips) {
  Tile result;
  for (const Point& point : tile)
    for (const Strip& strip : strips) {
      Point& copy = result.emplace_back(point);
      copy.axes[axis] = strip.first + strip.lanes.number;
      copy.lanes = strip.lanes;
    }
  return result;
}

void BodyEmitter::emit(const codegen::Block& block, Tile& tile) {
  emit(llvm::map_to_vector(block.statements, [](const Statement& s) { return &s; }), tile);
}

/// Between loops, each point is finished before the next, which keeps few values alive.
void BodyEmitter::emit(ArrayRef<const Statement*> statements, Tile& tile) {
  while (!statements.empty()) {
    const auto run = statements.take_while([](const Statement* s) { return s->blocks.empty(); });
    for (const Statement* s : run)
      if (s->kind == Kind::Load && s->results[0] == schedule_.prefetched)
        for (size_t part = 0; part < parts_; ++part)
          onWeights(*s, tile[part * tile.size() / parts_], step_);
    const Statement* const* turned = llvm::find_if(run, [&](const Statement* s) {
      return s->kind == Kind::Load && s->results[0] == schedule_.transposed &&
             tile.size() == tile[0].lanes.count;
    });
    const Statement* done = turned != run.end() ? *turned : nullptr;
    if (done) emitTransposed(*done, tile);
    const size_t together = llvm::any_of(run, isLongChain) ? kInterleaved : 1;
    for (size_t first = 0; first < tile.size(); first += together)
      for (const Statement* s : run)
        if (s != done)
          emitInterleaved(*s, llvm::MutableArrayRef(tile).drop_front(first).take_front(together));
    statements = statements.drop_front(run.size());
    if (statements.empty()) break;
    const Statement& s = *statements.consume_front();
    if (s.kind == Kind::Loop)
      emitLoop(s, tile);
    else
      emitBranches(s, tile);
  }
}

void BodyEmitter::emitTransposed(const Statement& load, Tile& tile) {
  const Lanes& columns = tile[0].lanes;
  const int64_t count = columns.count;
  const unsigned rowAxis = schedule_.rowAxes[0], columnAxis = *schedule_.columnAxis;
  const Lanes rows = strip(0, count, count).lanes;
  Values vectors;
  for (int64_t column = 0; column < count; ++column) {
    Indices at = tile[0].axes;
    at[rowAxis] += rows.number;
    at[columnAxis] += column - columns.number;
    Indices guards = compose(load.guards, at);
    if (columns.mask) guards.push_back(columns.fact + columns.number - column);
    Value* vector = memory_.load(load.binding, recombine(load.dim.at(at)), guards, load.bits, rows);
    vectors.push_back(lanesOf(vector) > 0 ? vector : ir_.CreateVectorSplat(count, vector));
  }
  transposeSquare(ir_, vectors);
  scatter(tile, load.results, vectors);
}

void BodyEmitter::emitInterleaved(const Statement& s, llvm::MutableArrayRef<Point> points) {
  if (!isLongChain(&s)) {
    for (Point& point : points) emitSimple(s, point);
    return;
  }
  llvm::BasicBlock& block = *ir_.GetInsertBlock();
  std::vector<std::vector<llvm::Instruction*>> rounds;
  for (Point& point : points) {
    llvm::Instruction* last = block.empty() ? nullptr : &block.back();
    emitSimple(s, point);
    for (auto [i, added] : llvm::enumerate(
             llvm::make_range(last ? ++last->getIterator() : block.begin(), block.end()))) {
      if (i == rounds.size()) rounds.emplace_back();
      rounds[i].push_back(&added);
    }
  }
  for (const auto& round : rounds)
    for (llvm::Instruction* instruction : round) instruction->moveBefore(block, block.end());
}

void BodyEmitter::emitSimple(const Statement& s, Point& point) {
  const Dim dim = recombine(s.dim.at(point.axes));
  const Values inputs(llvm::map_to_vector(s.inputs, [&](ValueId id) { return point.values[id]; }));
  if (s.kind == Kind::Let) return emitLet(s, point);
  if (s.kind == Kind::Store) return memory_.store(s.binding, dim, inputs[0], point.lanes);
  const ElementType type = kernel_.types[s.results[0]];
  Value*& result = point.values[s.results[0]];
  if (s.kind == Kind::Literal) result = arithmetic_.literal(type, s.bits);
  if (s.kind == Kind::Index) result = indexing_.emit(dim);
  if (s.kind == Kind::Load)
    result = memory_.load(s.binding, dim, compose(s.guards, point.axes), s.bits, point.lanes);
  if (s.kind != Kind::Apply) return;
  result =
      arithmetic_.apply(s.primitive, kernel_.types[s.inputs.back()], type, inputs, s.bits != 0);
  if (const Statement* first = words_.lookup(s.results[0]); first && lanesOf(result) == 0)
    result = memory_.loadWord(first->binding, recombine(first->dim.at(point.axes)),
                              compose(first->guards, point.axes), first->bits, result);
}

void BodyEmitter::emitLet(const Statement& s, Point& point) {
  const Dim extent = s.dim.at(point.axes);
  Value* index = point.values[s.inputs[0]];
  Value* outside = arithmetic_.apply(Primitive::LessEqual, ElementType::U64, ElementType::Bool,
                                     {indexing_.emit(max(extent, 0)), index});
  if (lanesOf(outside) > 0 && point.lanes.mask) outside = ir_.CreateAnd(outside, point.lanes.mask);
  indexing_.failIf(outside, ir_.getInt32(s.bits));
  point.axes[s.axis] = indexing_.bind(index, extent);
}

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

void BodyEmitter::emitLoop(const Statement& s, Tile& tile) {
  poller_.enterLoop(s, s.dim.at(tile[0].axes));
  const auto chosen = schedule_.vectorLoops.find(s.axis);
  if (chosen != schedule_.vectorLoops.end() && tile[0].lanes.count == 0) {
    for (Point& point : tile) emitVectorLoop(s, point, chosen->second);
    return;
  }

  const bool unrolled = llvm::is_contained(schedule_.unrolledLoops, s.axis);
  if (unrolled && schedule_.slides && tile.size() > 1) {
    for (Point& point : tile) {
      Tile alone = {point};
      emitLoop(s, alone);
      point = alone[0];
    }
    return;
  }
  const Dim extent = s.dim.at(tile[0].axes);
  Values carried = startOf(s, tile);
  if (const int64_t length = unrolled ? 0 : schedule_.blockedLoops.lookup(s.axis)) {
    const Dim blocks = ceilDiv(extent, length);
    indexing_.loop(0, blocks, blocks, carried, [&](const Dim& block) {
      Values sums = zerosLike(s, carried);
      const Dim first = block * length;
      emitTrips(s, tile, first, mod(extent, length) == 0 ? length : min(extent - first, length),
                sums);
      addTo(s, carried, sums);
    });
  } else {
    emitTrips(s, tile, 0, extent, carried);
  }
  scatter(tile, s.results, carried);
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
  const bool unrolled = llvm::is_contained(schedule_.unrolledLoops, s.axis);
  // A loop that is written out needs registers of its own.
  const int64_t busy = std::min(schedule_.unrolledLoops.empty() ? kPartialSums : kPartialSums / 2,
                                kBusySums / std::ssize(tile));
  if (s.axis == schedule_.splitLoop && !unrolled)
    for (int64_t parts = std::max(schedule_.streams, busy); parts > 1; --parts)
      if (mod(count, parts) == 0) return emitInParts(s, tile, first, count, parts, carried);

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
void BodyEmitter::emitInParts(const Statement& s, const Tile& tile, const Dim& first,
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

void BodyEmitter::emitVectorLoop(const Statement& s, Point& point, int64_t lanes) {
  const Dim extent = max(s.dim.at(point.axes), 0);
  const auto primitives = reductionsOf(s);
  const size_t count = primitives.size();
  const int64_t vectors = std::clamp<int64_t>(rangeOf(extent).high / lanes, 1, kPartialSums);
  auto typeOf = [&](size_t i) { return kernel_.types[s.results[i % count]]; };
  // The vectors of partial results, then scalars for what vectors do not cover.
  Values carried;
  for (size_t i = 0; i < vectors * count; ++i)
    carried.push_back(
        ir_.CreateVectorSplat(lanes, arithmetic_.identity(primitives[i % count], typeOf(i))));
  for (const ValueId input : s.inputs) carried.push_back(point.values[input]);

  const Values start = carried;
  auto fold = [&](const Dim& begin, const Dim& end, Values& sums) {
    sweep(extent, vectors, lanes, begin, end, sums, [&](ArrayRef<Strip> strips) {
      for (auto [i, strip] : llvm::enumerate(strips)) {
        Value** partial = &sums[(strip.lanes.count > 0 ? i : vectors) * count];
        Values next(partial, partial + count);
        Tile tile = spread({point}, s.axis, strip);
        step(s.blocks[0], tile, next);
        for (size_t j = 0; j < count; ++j)
          partial[j] =
              strip.lanes.mask ? ir_.CreateSelect(strip.lanes.mask, next[j], partial[j]) : next[j];
      }
    });
  };
  const Dim tiles = ceilDiv(extent, vectors * lanes), blocks = ceilDiv(tiles, kTermsPerBlock);
  if (count > 1 || primitives[0] != Primitive::Add || typeOf(0) != ElementType::F32 ||
      rangeOf(blocks).high <= 1) {
    fold(0, tiles, carried);
  } else {
    llvm::Type* wide = start[0]->getType()->getWithNewType(ir_.getDoubleTy());
    Values totals = {ir_.CreateFPExt(start[0], wide), start.back()};
    indexing_.loop(0, blocks, blocks, totals, [&](const Dim& block) {
      Values sums = start;
      sums.back() = totals[1];
      fold(block * kTermsPerBlock, (block + 1) * kTermsPerBlock, sums);
      for (int64_t i = 1; i < vectors; ++i) sums[0] = ir_.CreateFAdd(sums[0], sums[i]);
      totals = {ir_.CreateFAdd(totals[0], ir_.CreateFPExt(sums[0], wide)), sums.back()};
    });
    carried.front() = ir_.CreateFPTrunc(totals[0], start[0]->getType());
    carried.back() = totals[1];
  }
  for (size_t j = 0; j < count; ++j) {
    auto join = [&](Value* a, Value* b) {
      return arithmetic_.apply(primitives[j], typeOf(j), typeOf(j), {a, b});
    };
    Value* total = carried[j];
    for (int64_t i = 1; i < vectors; ++i) total = join(total, carried[i * count + j]);
    point.values[s.results[j]] =
        join(carried[vectors * count + j], arithmetic_.reduce(primitives[j], typeOf(j), total));
  }
}

/// The schedule has made the tile a single point.
void BodyEmitter::emitBranches(const Statement& s, Tile& tile) {
  Values carried = gather(tile, s.inputs);
  auto run = [&](const codegen::Block& block) {
    poller_.enterBody(block);
    scatter(tile, block.arguments, carried);
    emit(block, tile);
    return gather(tile, block.yields);
  };
  if (s.kind == Kind::If)
    indexing_.branch(
        carried[0], carried, [&] { carried = run(s.blocks[0]); },
        [&] { carried = run(s.blocks[1]); });
  else
    indexing_.repeat(
        carried, [&] { return run(s.blocks[0])[0]; }, [&] { carried = run(s.blocks[1]); });
  scatter(tile, s.results, carried);
}

}  // namespace ingot::cpu

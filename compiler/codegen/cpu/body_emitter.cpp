#include "compiler/codegen/cpu/body_emitter.h"

#include "compiler/codegen/cpu/cost_model.h"
#include "compiler/codegen/cpu/shuffles.h"

namespace ingot::cpu {
namespace {

using codegen::Statement;
using codegen::ValueId;
using llvm::Value;
using Kind = Statement::Kind;

/// The fewest lanes of a vector that a core may do in two halves.
constexpr int64_t kHalvedLanes = 16;
/// Fewer rows of a square are gathered.
constexpr size_t kFewestTransposedRows = 3;

/// Rounding stands for the whole of quantizing.
bool isLongChain(const Statement* s) {
  return s->kind == Kind::Apply &&
         (isTranscendental(s->primitive) || s->primitive == Primitive::RoundEven);
}

}  // namespace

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

BodyEmitter::BodyEmitter(llvm::IRBuilder<>& ir, Indexing& indexing, const codegen::Kernel& kernel,
                         const Schedule& schedule, const CpuTarget& target, bool checked,
                         Value* bindings)
    : ir_(ir),
      indexing_(indexing),
      kernel_(kernel),
      schedule_(schedule),
      isa_(*target.isa),
      overflowsCaches_(
          schedule.uncached.empty() ? 0 : bytesTouched(kernel) - target.bytesToBypassCaches),
      arithmetic_(ir, target),
      memory_(ir, indexing, arithmetic_, kernel, bindings, checked, target, schedule.sharesIndices),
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
                        const Dim& end, Values& carried, function_ref<void(ArrayRef<Strip>)> body,
                        bool peelsEnds) {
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
  if (peelsEnds && provablyLess(1, whole)) {
    const Dim inner = ceilDiv(extent, width) - 2;
    indexing_.when(-begin, carried, [&] { tileAt(0, width); });
    indexing_.loop(max(begin - 1, 0), min(end - 1, inner), inner, carried,
                   [&](const Dim& tile) { tileAt((tile + 1) * width, width); });
    indexing_.when(min(end - whole, whole - inner - 2), carried,
                   [&] { tileAt((whole - 1) * width, width); });
  } else if (end - begin == 1) {
    indexing_.when(whole - end, carried,
                   [&] { tileAt(indexing_.bind(indexing_.emit(begin), whole) * width, width); });
  } else {
    indexing_.loop(begin, min(end, whole), whole, carried,
                   [&](const Dim& tile) { tileAt(tile * width, width); });
  }

  if (mod(extent, width) == 0) return;
  indexing_.when(end - whole - 1, carried, [&] {
    const Dim count = isa_.hasMasks ? ceilDiv(extent, lanes) : floorDiv(extent, lanes);
    if (!extent.isConstant()) {
      const bool masksLast = isa_.hasMasks && mod(extent, lanes) != 0;
      // Masks are worth a copy of the body to avoid, but for that of a contraction's tile.
      const bool masksAll = masksLast && (vectors == 1 || schedule_.hotLoop);
      const Dim full = floorDiv(extent, lanes), first = masksAll ? whole * vectors : full;
      if (!masksAll)
        indexing_.loop(whole * vectors, full, full, carried,
                       [&](const Dim& vector) { body(strip(vector * lanes, lanes, lanes)); });
      if (masksLast)
        indexing_.loop(first, count, count, carried, [&](const Dim& vector) {
          body(strip(vector * lanes, lanes, extent - vector * lanes));
        });
    } else if (const Dim left = min(extent, count * lanes) - whole * width; left != 0)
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
    if (run.size() == statements.size() &&
        (run.back()->kind == Kind::Accumulate || schedule_.sharesIndices))
      return emitTileStep(run, tile);
    const Statement* const* turned = llvm::find_if(run, [&](const Statement* s) {
      return s->kind == Kind::Load && s->results[0] == schedule_.transposed &&
             tile[0].lanes.count > 0 && tile.size() >= kFewestTransposedRows;
    });
    const Statement* done = turned != run.end() ? *turned : nullptr;
    for (size_t first = 0; done && first < tile.size(); first += tile[0].lanes.count)
      emitTransposed(*done,
                     llvm::MutableArrayRef(tile).drop_front(first).take_front(tile[0].lanes.count));
    const size_t together = llvm::any_of(run, isLongChain) ? kInterleaved : 1;
    const auto zipped =
        llvm::filter_to_vector(run, [&](const Statement* s) { return canZip(*s, tile); });
    for (size_t first = 0; first < tile.size(); first += together)
      for (const Statement* s : run)
        if (s != done && !llvm::is_contained(zipped, s))
          emitInterleaved(*s, llvm::MutableArrayRef(tile).drop_front(first).take_front(together));
    for (const Statement* s : zipped)
      memory_.storeZipped(s->binding, recombine(s->dim.at(tile[0].axes)), gather(tile, s->inputs),
                          tile[0].lanes);
    statements = statements.drop_front(run.size());
    if (statements.empty()) break;
    const Statement& s = *statements.consume_front();
    if (s.kind == Kind::Loop)
      emitLoop(s, tile);
    else
      emitBranches(s, tile);
  }
}

bool BodyEmitter::canZip(const Statement& s, const Tile& tile) const {
  const Lanes& lanes = tile[0].lanes;
  if (s.kind != Kind::Store || kernel_.bindings[s.binding].read || tile.size() < 2 ||
      lanes.count == 0 || lanes.mask)
    return false;
  size_t stores = 0;
  bool hasLet = false;
  codegen::forEachStatement(kernel_.body, [&](const Statement& other) {
    stores += other.kind == Kind::Store && other.binding == s.binding;
    hasLet |= other.kind == Kind::Let && s.dim.dependsOn(kernel_.axes[other.axis]);
  });
  if (stores > 1 || hasLet) return false;
  const Dim first = recombine(s.dim.at(tile[0].axes));
  if (indexing_.isVector(first - lanes.number * std::ssize(tile))) return false;
  return llvm::all_of(llvm::seq<int64_t>(1, std::ssize(tile)), [&](int64_t i) {
    return tile[i].lanes.number == lanes.number && recombine(s.dim.at(tile[i].axes)) == first + i;
  });
}

void BodyEmitter::emitTransposed(const Statement& load, llvm::MutableArrayRef<Point> tile) {
  const Lanes& columns = tile[0].lanes;
  const int64_t count = columns.count;
  const unsigned rowAxis = schedule_.rowAxes[0], columnAxis = *schedule_.columnAxis;
  const Lanes rows = strip(0, count, std::ssize(tile)).lanes;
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
  for (auto [point, vector] : llvm::zip(tile, vectors)) point.values[load.results[0]] = vector;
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
  if (s.kind == Kind::Store) {
    const bool isUncached = llvm::is_contained(schedule_.uncached, s.binding);
    return memory_.store(s.binding, dim, inputs[0], point.lanes,
                         isUncached ? indexing_.holds(overflowsCaches_) : nullptr);
  }
  const ElementType type = kernel_.types[s.results[0]];
  Value*& result = point.values[s.results[0]];
  if (s.kind == Kind::Literal) result = arithmetic_.literal(type, s.bits);
  if (s.kind == Kind::Index) result = indexing_.emit(dim);
  if (s.kind == Kind::Load) {
    const Indices guards = compose(s.guards, point.axes);
    result = s.count == 1 ? memory_.load(s.binding, dim, guards, s.bits, point.lanes)
                          : memory_.loadWord(s.binding, dim, guards, s.bits, point.lanes);
  }
  if (s.kind == Kind::Apply)
    result = arithmetic_.apply(s.primitive, kernel_.types[s.inputs.back()], type, inputs);
  if (s.kind == Kind::Accumulate)
    result = arithmetic_.multiplyAccumulate(s.primitive, s.smallFactors, inputs);
}

/// A fragment is loaded just before its first product, and serves all points that agree in its
/// axes.
void BodyEmitter::emitTileStep(ArrayRef<const Statement*> statements, Tile& tile) {
  for (auto [i, point] : llvm::enumerate(tile))
    for (const Statement* s : statements) {
      const Point* sharer = llvm::find_if(ArrayRef(tile).take_front(i), [&](const Point& other) {
        return llvm::all_of(s->uses.set_bits(),
                            [&](unsigned axis) { return other.axes[axis] == point.axes[axis]; });
      });
      if (sharer == &point || s->kind == Kind::Accumulate || s->ordered) {
        emitSimple(*s, point);
        continue;
      }
      for (const ValueId result : s->results) point.values[result] = sharer->values[result];
      if (s->kind == Kind::Let) point.axes[s->axis] = sharer->axes[s->axis];
    }
}

void BodyEmitter::emitLet(const Statement& s, Point& point) {
  const Dim extent = s.dim.at(point.axes);
  Value* index = point.values[s.inputs[0]];
  Values operands = {indexing_.emit(max(extent, 0)), index};
  auto* widened = llvm::dyn_cast<llvm::SExtInst>(index);
  const bool isNarrow =
      widened && widened->getSrcTy()->isIntOrIntVectorTy(32) && rangeOf(extent).high <= INT32_MAX;
  if (isNarrow) operands = {truncated(ir_, operands[0], 32), widened->getOperand(0)};
  Value* outside =
      arithmetic_.apply(Primitive::LessEqual, isNarrow ? ElementType::U32 : ElementType::U64,
                        ElementType::Bool, operands);
  if (lanesOf(outside) > 0 && point.lanes.mask) outside = ir_.CreateAnd(outside, point.lanes.mask);
  indexing_.failIf(outside, ir_.getInt32(s.bits));
  point.axes[s.axis] = indexing_.bind(index, extent);
}

}  // namespace ingot::cpu

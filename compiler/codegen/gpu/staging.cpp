#include "compiler/codegen/gpu/staging.h"

#include "compiler/codegen/gpu/primitives.h"

namespace ingot::gpu {

Values pack(ArrayRef<Value> elements, ElementType type) {
  const size_t bits = bitWidth(type), sharing = 32 / bits;
  Values words(kVec4, elements[0].code->word(0));
  for (auto [i, element] : llvm::enumerate(elements)) {
    const Value own = wordsOf(element)[0];
    Value& word = words[i / sharing];
    word = word | (type == ElementType::I8 ? own & 0xFF : own) << (i % sharing * bits);
  }
  return words;
}

std::array<Source, 2> Stager::sourcesOf(const TiledSum& c, const Columns& columns,
                                        int64_t depth) const {
  const MatrixUnit* unit = points_.unit;
  Panel panel(unit, columns.width, depth, c.liesAlongTerms);
  panel.isInterleaved = !unit && c.liesAlongTerms;
  auto sourceOf = [&](size_t side, const Panel& own) {
    const bool isPlain = comesInVec4s(body_.kernel, c, side, storedType(c, unit), own.alongTerms);
    return Source{c, side, columns, depth, own, isPlain};
  };
  return {sourceOf(0, Panel(unit, points_.tile.rows, depth, true)), sourceOf(1, panel)};
}

int64_t Stager::passesOver(const Panel& panel) const {
  return panel.vec4s / panel.band *
         llvm::divideCeil(panel.lines, points_.tile.threads() / panel.band);
}

Stager::Spot Stager::spotOf(const Panel& panel, const Dim& pass) {
  const int64_t lines = points_.tile.threads() / panel.band,
                rounds = llvm::divideCeil(panel.lines, lines);
  const Dim line = points_.name(floorDiv(points_.thread, panel.band), lines),
            vec4 = points_.name(mod(points_.thread, panel.band), panel.band);
  return {points_.within(line + mod(pass, rounds) * lines, panel.lines),
          vec4 + floorDiv(pass, rounds) * panel.band};
}

Stager::Piece Stager::pieceAt(const Source& source, const Dim& step, const Spot& spot) {
  const auto& [c, side, columns, depth, panel, isPlain, isDealt] = source;
  const Dim length = c.sum.length();
  Dim line = spot.line.index;
  if (isDealt) line = floorDiv(line, 8) * 8 + floorDiv(mod(line, 8), 2) + mod(line, 2) * 4;
  Piece piece;
  if (panel.alongTerms) {
    piece.terms = points_.runWithin(step * panel.vec4s + spot.vec4, panel.run, length);
    piece.points.assign(
        panel.run, side == 0
                       ? points_.atRow(line)
                       : TilePoints::atColumn(
                             points_.origin(), columns,
                             points_.within(columns.block * panel.lines + line, columns.extent)));
  } else {
    piece.terms.assign(panel.run, points_.within(step * depth + line, length));
    for (const Place& column :
         points_.runWithin(columns.block * panel.vec4s + spot.vec4, panel.run, columns.extent))
      piece.points.push_back(TilePoints::atColumn(points_.origin(), columns, column));
  }
  for (auto [point, term] : llvm::zip(piece.points, piece.terms))
    BodyEmitter::moveTo(c.sum, term.index, point);
  return piece;
}

bool Stager::isCopied(const Source& source) const {
  return code_.target().copiesAsynchronously && points_.tile.stages > 1 && source.isPlain;
}

std::optional<MemoryAccess::Vec4> Stager::wholeVec4(const Source& source, const Piece& piece) {
  if (!source.isPlain) return std::nullopt;
  const codegen::Statement& load = *source.c.factors[source.side].statements[0];
  auto vec4 = body_.memory.wholeVec4(load.binding, BodyEmitter::elementsOf(load, piece.points));
  if (vec4) vec4->touched = vec4->touched & piece.terms[0].inside;
  return vec4;
}

/// Terms beyond the last are zero in both factors, so that no infinity makes a NaN of them.
Values Stager::load(const Source& source, Piece piece) {
  if (const auto whole = wholeVec4(source, piece)) {
    const Value vec4 = code_.load(whole->memory, Type::Vec4, whole->index);
    return llvm::map_to_vector<4>(
        llvm::seq(kVec4), [&](int64_t i) { return select(whole->touched, vec4.part(i), 0); });
  }
  const codegen::Factor& factor = source.c.factors[source.side];
  const ElementType own = body_.kernel.types[factor.value],
                    type = storedType(source.c, points_.unit);
  Values elements;
  for (auto [point, term] : llvm::zip(piece.points, piece.terms)) {
    body_.emit(factor.statements, point);
    const Value element = select(term.inside, point.values[factor.value], 0);
    elements.push_back(isNarrowFloat(own) && own != type ? widenFloat(element, own) : element);
  }
  return pack(elements, type);
}

void Stager::store(const Staged& target, const Spot& spot, ArrayRef<Value> words) {
  const Value place = target.place(spot.line.index, spot.vec4);
  code_.when(spot.line.inside, [&] { target.memory.store(place, words); });
}

/// What cannot be copied is computed in a loop, which keeps the code short.
void Stager::bring(const Source& source, const Dim& step, const Staged& target) {
  const int64_t passes = passesOver(source.panel);
  auto bringOne = [&](const Dim& pass) {
    const Spot spot = spotOf(source.panel, pass);
    const Piece piece = pieceAt(source, step, spot);
    const auto whole = isCopied(source) ? wholeVec4(source, piece) : std::nullopt;
    if (!whole) return store(target, spot, load(source, piece));
    code_.when(spot.line.inside, [&] {
      code_.copyAsynchronously(target.memory.number(), target.place(spot.line.index, spot.vec4),
                               whole->memory, whole->index, whole->touched);
    });
  };
  if (isCopied(source)) {
    for (int64_t pass = 0; pass < passes; ++pass) bringOne(pass);
    return;
  }
  code_.loop(code_.word(0), code_.word(passes), 1, {}, [&](Value pass, ArrayRef<Value>) {
    bringOne(indexing_.bind(pass, passes));
    return Values();
  });
}

void Stager::commit() { code_.assemble("cp.async.commit_group"); }

void Stager::synchronize(int64_t pending) {
  code_.assemble(fmt::format("cp.async.wait_group {}", pending));
  publish();
}

void Stager::publish() {
  if (points_.unit && points_.unit->kind == MatrixUnit::Kind::Wgmma)
    code_.assemble("fence.proxy.async.shared::cta");
  code_.barrier();
}

/// In trip t of one loop, copies start for step t, and step t - lead is multiplied. The other
/// factors are loaded into registers a trip before their step.
Values Stager::addSteps(Multiplier& multiplier, const std::array<Source, 2>& sources,
                        const Scratch& scratch, const Steps& steps, const Values& sums,
                        const std::optional<Staged>& held) {
  const int64_t most = steps.count.constant().value_or(INT32_MAX), stages = points_.tile.stages;
  llvm::SmallVector<const Source*, 2> copied, loaded;
  for (const Source& source : llvm::drop_begin(sources, held ? 1 : 0))
    (isCopied(source) ? copied : loaded).push_back(&source);
  const int64_t lead = copied.empty() ? 1 : std::min(stages - 1 - multiplier.lagsBehind(), most);
  const int64_t before = held ? 0 : sources[0].panel.size(),
                size = before + sources[1].panel.size();
  scratch.reserve(std::min(stages, most) * size);
  auto stageOf = [&](const Source& source, const Dim& step) -> Staged {
    if (source.side == 0 && held) return {held->memory, step * source.panel.vec4s, held->panel};
    return {scratch, mod(step, stages) * size + (source.side == 0 ? 0 : before), source.panel};
  };
  auto forEachSpot = [&](function_ref<void(const Source&, const Spot&)> visit) {
    for (const Source* source : loaded)
      for (int64_t pass = 0; pass < passesOver(source->panel); ++pass)
        visit(*source, spotOf(source->panel, pass));
  };

  Values state = multiplier.start(sums);
  const size_t accumulators = state.size();
  forEachSpot([&](const Source&, const Spot&) { state.append(kVec4, code_.word(0)); });
  const Value count = indexing_.count(steps.count);
  state = code_.loop(code_.word(0), count + lead, 1, state, [&](Value trip, ArrayRef<Value> now) {
    const Value hasStarted = trip >= lead;
    const Dim step = indexing_.bind(trip - lead, steps.count);
    ArrayRef<Value> words = now.drop_front(accumulators);
    if (!loaded.empty())
      code_.when(hasStarted, [&] {
        forEachSpot([&](const Source& source, const Spot& spot) {
          store(stageOf(source, step), spot, words.take_front(kVec4));
          words = words.drop_front(kVec4);
        });
      });
    copied.empty() ? publish() : synchronize(lead - 1);
    if (!copied.empty()) {
      code_.when(trip < count, [&] {
        const Dim later = indexing_.bind(trip, steps.count);
        for (const Source* source : copied)
          bring(*source, steps.first + later, stageOf(*source, later));
      });
      commit();
    }
    const Dim following =
        indexing_.bind(minSigned(maxSigned(trip - (lead - 1), 0), count - 1), steps.count);
    Values coming;
    forEachSpot([&](const Source& source, const Spot& spot) {
      coming.append(load(source, pieceAt(source, steps.first + following, spot)));
    });
    const ArrayRef<Value> sofar = now.take_front(accumulators);
    Values next = code_.branch(
        hasStarted,
        [&] {
          return multiplier.step(sofar, stageOf(sources[0], step), stageOf(sources[1], step));
        },
        [&] { return Values(sofar); });
    if (stages == 1) code_.barrier();
    next.append(coming);
    return next;
  });
  return multiplier.finish(ArrayRef(state).take_front(accumulators));
}

Values Stager::sum(Multiplier& multiplier, const std::array<Source, 2>& sources,
                   const Scratch& scratch, size_t count) {
  const ReductionNest& nest = sources[0].c.sum;
  const Values zeros(count, literal(code_, body_.kernel.types[nest.loops[0]->results[0]], 0));
  return code_.branch(
      indexing_.holds(nest.length() - 1),
      [&] {
        return addSteps(multiplier, sources, scratch, {0, ceilDiv(nest.length(), sources[0].depth)},
                        zeros);
      },
      [&] { return Values(zeros); });
}

}  // namespace ingot::gpu

#include "compiler/codegen/gpu/tiling.h"

#include "compiler/codegen/gpu/primitives.h"

namespace ingot::gpu {
namespace {

using codegen::Statement;
using enum ElementType;

/// Weights in f16 are multiplied by this, so that far smaller ones keep their digits.
constexpr double kWeightScale = 0x1p14;

}  // namespace

Tiling::Tiling(BodyEmitter& body, const Tile& tile, const TiledForm& form, Value task)
    : body_(body),
      code_(body.code),
      indexing_(body.indexing),
      tile_(tile),
      outer_(form.outer),
      unit_(tile.matrixUnits ? matrixUnitFor(form, code_.target()) : nullptr),
      stages_(unit_ ? 2 : 1),
      thread_(indexing_.bind(code_.compute(Op::Thread, Type::Word), tile.threads())),
      origin_(body.origin()),
      scratch_(code_, indexing_) {
  const Shape counts = tileCounts(body.kernel, outer_, tile);
  Indices place = delinearize(indexing_.bind(task, product(counts)), counts);
  for (auto [index, count] : llvm::zip(place, counts)) index = name(index, count);
  const int64_t across = tile.threadsAcross();
  const Dim down = name(floorDiv(thread_, across), tile.threadsDown());
  own_ = {static_cast<unsigned>(body.kernel.domain.size() - 1),
          body.kernel.domain.back(),
          place.pop_back_val(),
          {tile, tile.columns, 1, thread_, down, name(mod(thread_, across), across)}};
  firstRow_ = place.pop_back_val() * tile.rows;
  for (auto [axis, index] : llvm::zip(outer_.batchAxes, place)) origin_.axes[axis] = index;
}

Tiling::Columns Tiling::keysOf(unsigned axis, const Dim& block) const {
  Columns keys{axis, outer_.sum.length(), block, own_.layout};
  keys.layout.columns = keysOfBlock();
  keys.layout.neighbours = keys.layout.vec4s();
  return keys;
}

Dim Tiling::name(const Dim& value, const Dim& extent) {
  return indexing_.bind(indexing_.wrapped(value), extent);
}

Tiling::Place Tiling::within(const Dim& index, const Dim& extent) {
  const Value inside = indexing_.holds(extent - 1 - index);
  if (inside.constant() == 1) return {index, inside};
  return {indexing_.bind(select(inside, indexing_.wrapped(index), 0), extent), inside};
}

Tiling::Run Tiling::runWithin(const Dim& number, int64_t length, const Dim& extent) {
  const bool whole = mod(extent, length) == 0;
  const Place first = whole ? within(number, floorDiv(extent, length)) : Place();
  Run places;
  for (int64_t i = 0; i < length; ++i)
    places.push_back(whole ? Place{first.index * length + i, first.inside}
                           : within(number * length + i, extent));
  return places;
}

Point Tiling::atRow(const Dim& row) {
  const Shape sizes = sizesOf(body_.kernel, outer_.rowAxes);
  const Place place = within(firstRow_ + row, product(sizes));
  Point point = origin_;
  point.owned = place.inside;
  for (auto [axis, index] : llvm::zip(outer_.rowAxes, delinearize(place.index, sizes)))
    point.axes[axis] = index;
  return point;
}

Point Tiling::atColumn(Point point, const Columns& columns, const Place& column) {
  point.axes[columns.axis] = column.index;
  point.owned = point.owned & column.inside;
  return point;
}

std::vector<Point> Tiling::pointsOf(const Columns& columns) {
  const ThreadLayout& layout = columns.layout;
  std::vector<Point> points;
  for (int64_t i = 0; i < tile_.threadRows; ++i) {
    const Point row = atRow(layout.row(i));
    for (int64_t j = 0; j < layout.vec4s(); ++j)
      for (const Place& column : runWithin(
               columns.block * (layout.columns / kVec4) + layout.vec4(j), kVec4, columns.extent))
        points.push_back(atColumn(row, columns, column));
  }
  return points;
}

ElementType Tiling::storedType(const TiledSum& c) const {
  return unit_ ? unit_->factor : isFloat(c.type) ? F32 : I32;
}

Tiling::Product Tiling::productOf(const TiledSum& c, const Columns& columns) const {
  Product product{c,
                  columns,
                  {Panel(unit_, tile_.rows, tile_.depth, true),
                   Panel(unit_, columns.layout.columns, tile_.depth, c.liesAlongTerms)}};
  product.panels[1].isInterleaved = !unit_ && c.liesAlongTerms;
  return product;
}

Staged Tiling::stageOf(const Product& product, size_t side, const Dim& step) {
  const auto& [rows, columns] = product.panels;
  if (side == 0 && product.held)
    return {product.held->memory, step * rows.vec4s, product.held->panel};
  const int64_t before = product.held ? 0 : rows.size(), size = before + columns.size();
  scratch_.reserve(stages_ * size);
  return {scratch_, mod(step, stages_) * size + (side == 0 ? 0 : before), product.panels[side]};
}

/// A small panel has fewer vec4s than the workgroup has threads.
Value Tiling::bringsIn(const Panel& panel) {
  return indexing_.holds(panel.lines * panel.vec4s - 1 - thread_);
}

/// The four words of a vec4 that starts with these elements.
Values Tiling::pack(ArrayRef<Value> elements, ElementType type) const {
  const size_t bits = bitWidth(type), sharing = 32 / bits;
  Values words(kVec4, code_.word(0));
  for (auto [i, element] : llvm::enumerate(elements)) {
    const Value own = wordsOf(element)[0];
    Value& word = words[i / sharing];
    word = word | (type == I8 ? own & 0xFF : own) << (i % sharing * bits);
  }
  return words;
}

/// A vec4 of a factor. Terms beyond the last are zero in both factors, so that no infinity makes a
/// NaN of them. Returns no words if it is being copied to `target` in the scratch memory.
Values Tiling::bringIn(const Product& product, size_t side, Points points, ArrayRef<Place> terms,
                       const Dim& target) {
  const codegen::Factor& factor = product.c.factors[side];
  const ElementType own = body_.kernel.types[factor.value], type = storedType(product.c);
  for (auto [point, term] : llvm::zip(points, terms))
    BodyEmitter::moveTo(product.c.sum, term.index, point);

  const Value inside = terms[0].inside;
  const Statement& first = *factor.statements[0];
  if (own == type && factor.statements.size() == 1 && first.kind == Statement::Kind::Load &&
      first.bits == 0 && terms.back().inside.id == inside.id)
    if (const auto source =
            body_.memory.wholeVec4(first.binding, BodyEmitter::elementsOf(first, points))) {
      const Value wanted = source->touched & inside;
      if (unit_ && code_.target().copiesAsynchronously) {
        code_.when(bringsIn(product.panels[side]), [&] {
          code_.copyAsynchronously(scratch_.number(), indexing_.wrapped(target), source->memory,
                                   source->index, wanted);
        });
        return {};
      }
      const Value vec4 = code_.load(source->memory, Type::Vec4, source->index);
      return llvm::map_to_vector<4>(llvm::seq(kVec4),
                                    [&](int64_t i) { return select(wanted, vec4.part(i), 0); });
    }

  Values elements;
  for (auto [point, term] : llvm::zip(points, terms)) {
    body_.emit(factor.statements, point);
    const Value element = select(term.inside, point.values[factor.value], 0);
    elements.push_back(isNarrowFloat(own) && own != type ? widenFloat(element, own) : element);
  }
  return pack(elements, type);
}

/// What this thread brings in for a step, whose place in workgroup memory is that of `stage`.
std::vector<Tiling::Piece> Tiling::fetch(const Product& product, const Dim& step,
                                         const Dim& stage) {
  const Dim length = product.c.sum.length();
  const Columns& columns = product.columns;
  std::vector<Piece> pieces;
  for (size_t side = product.held ? 1 : 0; side < 2; ++side) {
    const Panel& panel = product.panels[side];
    const int64_t lines = std::min(tile_.threads() / panel.vec4s, panel.lines);
    const Dim firstLine = name(mod(floorDiv(thread_, panel.vec4s), lines), lines),
              vec4 = name(mod(thread_, panel.vec4s), panel.vec4s);
    const Run run = panel.alongTerms
                        ? runWithin(step * panel.vec4s + vec4, panel.run, length)
                        : runWithin(columns.block * panel.vec4s + vec4, panel.run, columns.extent);
    for (int64_t done = 0; done < panel.lines; done += lines) {
      const Dim line = firstLine + done, place = panel.place(line, vec4);
      std::vector<Point> points;
      Run terms = run;
      if (side == 0) {
        points.assign(panel.run, atRow(line));
      } else if (panel.alongTerms) {
        points.assign(
            panel.run,
            atColumn(origin_, columns, within(columns.block * panel.lines + line, columns.extent)));
      } else {
        for (const Place& column : run) points.push_back(atColumn(origin_, columns, column));
        terms.assign(panel.run, within(step * tile_.depth + line, length));
      }
      pieces.push_back(
          {side, place,
           bringIn(product, side, points, terms, stageOf(product, side, stage).first + place)});
    }
  }
  return pieces;
}

/// Of one or more steps. The next one's factors are on their way while this one's are multiplied.
Values Tiling::addSteps(const Product& product, const Dim& first, const Dim& steps,
                        const Values& sums) {
  const std::unique_ptr<Multiplier> multiplier =
      unit_ ? matrixMultiplier(scratch_, product.columns.layout, *unit_)
            : fmaMultiplier(scratch_, product.columns.layout);
  const Value count = indexing_.count(steps);
  const std::vector<Piece> pieces = fetch(product, first, 0);
  const bool copies = llvm::any_of(pieces, [](const Piece& piece) { return piece.words.empty(); });
  auto synchronize = [&] {
    if (copies) code_.awaitCopies();
    code_.barrier();
  };

  Values state = multiplier->start(sums);
  const size_t accumulators = state.size();
  for (const Piece& piece : pieces) state.append(piece.words);
  state = code_.loop(code_.word(0), count, 1, state, [&](Value number, ArrayRef<Value> now) {
    const Dim step = indexing_.bind(number, steps);
    ArrayRef<Value> words = now.drop_front(accumulators);
    for (const Piece& piece : pieces) {
      if (piece.words.empty()) continue;
      code_.when(bringsIn(product.panels[piece.side]), [&] {
        scratch_.store(stageOf(product, piece.side, step).first + piece.place,
                       words.take_front(kVec4));
      });
      words = words.drop_front(kVec4);
    }
    synchronize();
    const std::vector<Piece> coming =
        fetch(product, first + indexing_.bind(minSigned(number + 1, count - 1), steps), step + 1);
    Values next = multiplier->step(now.take_front(accumulators), stageOf(product, 0, step),
                                   stageOf(product, 1, step));
    if (stages_ == 1) code_.barrier();
    for (const Piece& piece : coming) next.append(piece.words);
    return next;
  });
  if (stages_ > 1) synchronize();
  return multiplier->finish(ArrayRef(state).take_front(accumulators));
}

std::vector<Point> Tiling::run(ArrayRef<const Statement*> statements, const TiledSum& c,
                               const Columns& columns) {
  const Statement& loop = *c.sum.loops[0];
  const ElementType type = body_.kernel.types[loop.results[0]];
  const Value zero = literal(code_, type, 0);
  const Values zeros(tile_.threadRows * columns.layout.vec4s() * kVec4, zero);
  const Values sums = code_.branch(
      indexing_.holds(c.sum.length() - 1),
      [&] {
        return addSteps(productOf(c, columns), 0, ceilDiv(c.sum.length(), tile_.depth), zeros);
      },
      [&] { return Values(zeros); });
  std::vector<Point> points = pointsOf(columns);
  runAround(body_, statements, loop, points, [&](size_t i, ArrayRef<Value> starts) {
    return Values{isFloat(zero) && starts[0].id == zero.id
                      ? sums[i]
                      : apply(Primitive::Add, type, type, {starts[0], sums[i]})};
  });
  return points;
}

Values Tiling::addBlock(const Columns& keys, ArrayRef<Value> weights, const Values& sums) {
  const ElementType type = storedType(outer_);
  const double scale = type == F16 ? kWeightScale : 1;
  const Panel panel(unit_, tile_.rows, keysOfBlock(), true);
  Scratch memory(code_, indexing_);
  memory.reserve(panel.size());
  for (int64_t i = 0; i < tile_.threadRows; ++i) {
    Values own(weights.slice(i * panel.run, panel.run));
    if (type != F32)
      for (Value& weight : own) weight = narrowFloat(weight * scale, type);
    memory.store(panel.place(keys.layout.row(i), keys.layout.across), pack(own, type));
  }
  Product product = productOf(outer_, own_);
  product.held.emplace(Staged{memory, 0, panel});
  const int64_t steps = keysOfBlock() / tile_.depth;
  if (!unit_) return addSteps(product, keys.block * steps, steps, sums);
  Values added = addSteps(product, keys.block * steps, steps, Values(sums.size(), sums[0].like(0)));
  for (auto [own, earlier] : llvm::zip(added, sums)) own = mulAdd(own, 1 / scale, earlier);
  return added;
}

/// The scratch memory is free between sums.
Values Tiling::reduceAcross(Primitive primitive, ArrayRef<Value> values) {
  const int64_t across = tile_.threadsAcross();
  auto combine = [&](Value a, Value bits) {
    return apply(primitive, F32, F32, {a, fromBits(bits)});
  };
  if (across <= code_.target().subgroupSize) {
    Values totals(values);
    for (int64_t stride = 1; stride < across; stride *= 2)
      for (Value& total : totals) total = combine(total, code_.shuffle(bitsOf(total), stride));
    return totals;
  }
  scratch_.reserve(tile_.threads());
  scratch_.store(thread_, pack(values, F32));
  code_.barrier();
  const Values totals = code_.loop(
      code_.word(0), code_.word(across), 1, Values(kVec4, identity(code_, primitive, F32)),
      [&](Value other, ArrayRef<Value> sofar) {
        const Value words =
            scratch_.load(own_.layout.down * across + indexing_.bind(other, across));
        Values next;
        for (auto [i, total] : llvm::enumerate(sofar))
          next.push_back(combine(total, words.part(i)));
        return next;
      });
  code_.barrier();
  return totals;
}

void runAround(BodyEmitter& body, ArrayRef<const Statement*> statements, const Statement& loop,
               Points points, function_ref<Values(size_t, ArrayRef<Value>)> results) {
  const size_t at = llvm::find(statements, &loop) - statements.begin();
  for (size_t first = 0; first < points.size(); first += kVec4) {
    const Points vec4 = points.slice(first, kVec4);
    body.emit(statements.take_front(at), vec4);
    for (auto [i, point] : llvm::enumerate(vec4))
      BodyEmitter::scatter(point, loop.results,
                           results(first + i, BodyEmitter::gather(point, loop.inputs)));
    body.emit(statements.drop_front(at + 1), vec4);
  }
}

}  // namespace ingot::gpu

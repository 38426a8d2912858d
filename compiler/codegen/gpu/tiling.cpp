#include "compiler/codegen/gpu/tiling.h"

#include "compiler/codegen/gpu/primitives.h"

namespace ingot::gpu {

using codegen::Statement;

Tiling::Tiling(BodyEmitter& body, const Tile& tile, const Contraction& outer, Value task)
    : body_(body),
      code_(body.code),
      indexing_(body.indexing),
      tile_(tile),
      outer_(outer),
      thread_(indexing_.bind(code_.compute(Op::Thread, Type::Word), tile.threads())),
      origin_(body.origin()) {
  const Shape counts = tileCounts(body.kernel, outer, tile);
  Indices place = delinearize(indexing_.bind(task, product(counts)), counts);
  for (auto [index, count] : llvm::zip(place, counts)) index = name(index, count);
  own_ = {static_cast<unsigned>(body.kernel.domain.size() - 1), body.kernel.domain.back(),
          place.pop_back_val() * (tile.columns / kQuad)};
  firstRow_ = place.pop_back_val() * tile.rows;
  for (auto [axis, index] : llvm::zip(outer.batchAxes, place)) origin_.axes[axis] = index;
  shared_ = {declare(tile.rows * tile.depth), declare(tile.columns * tile.depth)};
  std::tie(down_, across_) = threadIn(tile.threadsAcross());
}

Dim Tiling::name(const Dim& value, const Dim& extent) {
  return indexing_.bind(indexing_.wrapped(value), extent);
}

std::pair<Dim, Dim> Tiling::threadIn(int64_t width) {
  const Dim row = name(floorDiv(thread_, width), tile_.threads() / width);
  return {row, name(mod(thread_, width), width)};
}

Tiling::Place Tiling::within(const Dim& index, const Dim& extent) {
  const Value inside = indexing_.holds(extent - 1 - index);
  if (inside.constant() == 1) return {index, inside};
  return {indexing_.bind(select(inside, indexing_.wrapped(index), 0), extent), inside};
}

Tiling::Quad Tiling::quadWithin(const Dim& number, const Dim& extent) {
  const bool whole = mod(extent, kQuad) == 0;
  const Place first = whole ? within(number, floorDiv(extent, kQuad)) : Place();
  Quad places;
  for (int64_t i = 0; i < kQuad; ++i)
    places[i] =
        whole ? Place{first.index * kQuad + i, first.inside} : within(number * kQuad + i, extent);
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
  std::vector<Point> points;
  for (int64_t i = 0; i < tile_.threadRows; ++i) {
    const Point row = atRow(ownRow(i));
    for (int64_t j = 0; j < tile_.threadColumns / kQuad; ++j)
      for (const Place& column : quadWithin(columns.firstQuad + ownQuad(j), columns.extent))
        points.push_back(atColumn(row, columns, column));
  }
  return points;
}

uint32_t Tiling::declare(int64_t words) {
  return code_.declare(
      {.kind = Memory::Kind::Workgroup, .writable = true, .words = static_cast<uint32_t>(words)});
}

void Tiling::storeQuad(uint32_t memory, const Dim& index, ArrayRef<Value> values) {
  const auto words = llvm::map_to_vector(values, [](Value value) { return wordsOf(value)[0]; });
  code_.write(Op::Store, memory, indexing_.wrapped(index),
              code_.compute(Op::Join, Type::Quad, words));
}

Value Tiling::loadQuad(uint32_t memory, const Dim& index) {
  return code_.load(memory, Type::Quad, indexing_.wrapped(index));
}

/// Terms beyond the last are zero in both factors, so that no infinity makes a NaN of them.
Value Tiling::factorAt(const Product& product, size_t side, Point point, const Place& term) {
  const Contraction::Factor& factor = product.c.factors[side];
  BodyEmitter::moveTo(product.c.sum, term.index, point);
  body_.emit(factor.statements, point);
  return wordsOf(select(term.inside, point.values[factor.value], product.zero))[0];
}

/// The words that this thread brings in for a step: those of the first factor, then the second's.
Values Tiling::fetch(const Product& product, const Dim& step) {
  Values words;
  const Dim length = product.c.sum.length();
  const int64_t deep = tile_.depth / kQuad, wide = tile_.columns / kQuad;
  const auto [row, quad] = threadIn(deep);
  const Quad terms = quadWithin(step * deep + quad, length);
  for (int64_t done = 0; done < tile_.rows && !product.held; done += tile_.threads() / deep) {
    const Point point = atRow(row + done);
    for (const Place& term : terms) words.push_back(factorAt(product, 0, point, term));
  }
  const auto [firstTerm, across] = threadIn(wide);
  const Quad columns = quadWithin(product.columns.firstQuad + across, product.columns.extent);
  for (int64_t done = 0; done < tile_.depth; done += tile_.threads() / wide) {
    const Place term = within(step * tile_.depth + firstTerm + done, length);
    for (const Place& column : columns)
      words.push_back(factorAt(product, 1, atColumn(origin_, product.columns, column), term));
  }
  return words;
}

/// Adds the products of four terms.
Values Tiling::accumulate(const Product& product, const Dim& step, const Dim& quad, Values sums) {
  const int64_t deep = tile_.depth / kQuad, wide = tile_.columns / kQuad;
  auto element = [&](Value words, int64_t i) {
    return isFloat(product.zero) ? fromBits(words.part(i)) : words.part(i);
  };
  Values rows;
  for (int64_t i = 0; i < tile_.threadRows; ++i)
    rows.push_back(product.held ? loadQuad(*product.held, ownRow(i) * wide + step * deep + quad)
                                : loadQuad(shared_[0], ownRow(i) * deep + quad));
  for (int64_t term = 0; term < kQuad; ++term)
    for (int64_t j = 0; j < tile_.threadColumns / kQuad; ++j) {
      const Value columns = loadQuad(shared_[1], (quad * kQuad + term) * wide + ownQuad(j));
      for (auto [i, row] : llvm::enumerate(rows))
        for (int64_t lane = 0; lane < kQuad; ++lane) {
          Value& sum = sums[i * tile_.threadColumns + j * kQuad + lane];
          sum = mulAdd(element(row, term), element(columns, lane), sum);
        }
    }
  return sums;
}

/// Of one or more steps. The next one's words are on their way while this one's are multiplied.
Values Tiling::addSteps(const Product& product, const Dim& first, const Dim& steps,
                        const Values& sums) {
  const Value count = indexing_.count(steps);
  const int64_t quads = tile_.depth / kQuad;
  Values state = sums;
  state.append(fetch(product, first));
  state = code_.loop(code_.word(0), count, 1, state, [&](Value step, ArrayRef<Value> now) {
    ArrayRef<Value> fetched = now.drop_front(sums.size());
    for (const uint32_t memory : ArrayRef(shared_).drop_front(product.held ? 1 : 0))
      for (int64_t done = 0; done < code_.memory(memory).words / kQuad; done += tile_.threads()) {
        storeQuad(memory, thread_ + done, fetched.take_front(kQuad));
        fetched = fetched.drop_front(kQuad);
      }
    code_.barrier();
    const Values words =
        fetch(product, first + indexing_.bind(minSigned(step + 1, count - 1), steps));
    Values next = code_.loop(code_.word(0), code_.word(quads), 1, now.take_front(sums.size()),
                             [&](Value quad, ArrayRef<Value> sofar) {
                               return accumulate(product, indexing_.bind(step, steps),
                                                 indexing_.bind(quad, quads), Values(sofar));
                             });
    code_.barrier();
    next.append(words);
    return next;
  });
  state.truncate(sums.size());
  return state;
}

std::vector<Point> Tiling::run(ArrayRef<const Statement*> statements, const Contraction& c,
                               const Columns& columns) {
  const Statement& loop = *c.sum.loops[0];
  const ElementType type = body_.kernel.types[loop.results[0]];
  const Value zero = literal(code_, type, 0);
  const Values zeros(tile_.threadRows * tile_.threadColumns, zero);
  const Values sums = code_.branch(
      indexing_.holds(c.sum.length() - 1),
      [&] { return addSteps({c, columns, zero}, 0, ceilDiv(c.sum.length(), tile_.depth), zeros); },
      [&] { return Values(zeros); });
  std::vector<Point> points = pointsOf(columns);
  runAround(body_, statements, loop, points, [&](size_t i, ArrayRef<Value> starts) {
    return Values{isFloat(zero) && starts[0].id == zero.id
                      ? sums[i]
                      : apply(Primitive::Add, type, type, {starts[0], sums[i]})};
  });
  return points;
}

Values Tiling::addBlock(const Dim& block, ArrayRef<Value> factors, const Values& sums) {
  const uint32_t held = declare(tile_.rows * tile_.columns);
  for (int64_t i = 0; i < tile_.threadRows; ++i)
    for (int64_t j = 0; j < tile_.threadColumns / kQuad; ++j)
      storeQuad(held, ownRow(i) * (tile_.columns / kQuad) + ownQuad(j),
                factors.slice(i * tile_.threadColumns + j * kQuad, kQuad));
  const int64_t steps = tile_.columns / tile_.depth;
  return addSteps({outer_, own_, sums[0].like(0), held}, block * steps, steps, sums);
}

/// The first factor's memory is free between sums, and has a quad for each thread.
Values Tiling::foldAcross(Primitive primitive, ArrayRef<Value> values) {
  storeQuad(shared_[0], thread_, values);
  code_.barrier();
  const int64_t across = tile_.threadsAcross();
  const Values totals = code_.loop(
      code_.word(0), code_.word(across), 1,
      Values(kQuad, identity(code_, primitive, ElementType::F32)),
      [&](Value other, ArrayRef<Value> sofar) {
        const Value words = loadQuad(shared_[0], down_ * across + indexing_.bind(other, across));
        Values next;
        for (auto [i, total] : llvm::enumerate(sofar))
          next.push_back(apply(primitive, ElementType::F32, ElementType::F32,
                               {total, fromBits(words.part(i))}));
        return next;
      });
  code_.barrier();
  return totals;
}

void runAround(BodyEmitter& body, ArrayRef<const Statement*> statements, const Statement& loop,
               Points points, function_ref<Values(size_t, ArrayRef<Value>)> results) {
  const size_t at = llvm::find(statements, &loop) - statements.begin();
  for (size_t first = 0; first < points.size(); first += kQuad) {
    const Points quad = points.slice(first, kQuad);
    body.emit(statements.take_front(at), quad);
    for (auto [i, point] : llvm::enumerate(quad))
      BodyEmitter::scatter(point, loop.results,
                           results(first + i, BodyEmitter::gather(point, loop.inputs)));
    body.emit(statements.drop_front(at + 1), quad);
  }
}

}  // namespace ingot::gpu

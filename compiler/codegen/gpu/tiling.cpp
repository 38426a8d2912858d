#include "compiler/codegen/gpu/tiling.h"

#include "compiler/codegen/gpu/primitives.h"

namespace ingot::gpu {

using codegen::Statement;

Tiling::Tiling(BodyEmitter& body, const Tile& tile, const TiledSum& outer, Value task)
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
          place.pop_back_val() * (tile.columns / kVec4)};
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

Tiling::Vec4 Tiling::vec4Within(const Dim& number, const Dim& extent) {
  const bool whole = mod(extent, kVec4) == 0;
  const Place first = whole ? within(number, floorDiv(extent, kVec4)) : Place();
  Vec4 places;
  for (int64_t i = 0; i < kVec4; ++i)
    places[i] =
        whole ? Place{first.index * kVec4 + i, first.inside} : within(number * kVec4 + i, extent);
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
    for (int64_t j = 0; j < tile_.threadColumns / kVec4; ++j)
      for (const Place& column : vec4Within(columns.firstVec4 + ownVec4(j), columns.extent))
        points.push_back(atColumn(row, columns, column));
  }
  return points;
}

uint32_t Tiling::declare(int64_t words) {
  return code_.declare(
      {.kind = Memory::Kind::Workgroup, .writable = true, .words = static_cast<uint32_t>(words)});
}

void Tiling::storeVec4(uint32_t memory, const Dim& index, ArrayRef<Value> values) {
  const auto words = llvm::map_to_vector(values, [](Value value) { return wordsOf(value)[0]; });
  code_.write(Op::Store, memory, indexing_.wrapped(index),
              code_.compute(Op::Join, Type::Vec4, words));
}

Value Tiling::loadVec4(uint32_t memory, const Dim& index) {
  return code_.load(memory, Type::Vec4, indexing_.wrapped(index));
}

/// Terms beyond the last are zero in both factors, so that no infinity makes a NaN of them.
Value Tiling::factorAt(const Product& product, size_t side, Point point, const Place& term) {
  const codegen::Factor& factor = product.c.factors[side];
  BodyEmitter::moveTo(product.c.sum, term.index, point);
  body_.emit(factor.statements, point);
  return wordsOf(select(term.inside, point.values[factor.value], product.zero))[0];
}

/// The words that this thread brings in for a step: those of the first factor, then the second's.
Values Tiling::fetch(const Product& product, const Dim& step) {
  Values words;
  const Dim length = product.c.sum.length();
  const int64_t deep = tile_.depth / kVec4, wide = tile_.columns / kVec4;
  const auto [row, vec4] = threadIn(deep);
  const Vec4 terms = vec4Within(step * deep + vec4, length);
  for (int64_t done = 0; done < tile_.rows && !product.held; done += tile_.threads() / deep) {
    const Point point = atRow(row + done);
    for (const Place& term : terms) words.push_back(factorAt(product, 0, point, term));
  }
  const auto [firstTerm, across] = threadIn(wide);
  const Vec4 columns = vec4Within(product.columns.firstVec4 + across, product.columns.extent);
  for (int64_t done = 0; done < tile_.depth; done += tile_.threads() / wide) {
    const Place term = within(step * tile_.depth + firstTerm + done, length);
    for (const Place& column : columns)
      words.push_back(factorAt(product, 1, atColumn(origin_, product.columns, column), term));
  }
  return words;
}

/// Adds the products of four terms.
Values Tiling::accumulate(const Product& product, const Dim& step, const Dim& vec4, Values sums) {
  const int64_t deep = tile_.depth / kVec4, wide = tile_.columns / kVec4;
  auto element = [&](Value words, int64_t i) {
    return isFloat(product.zero) ? fromBits(words.part(i)) : words.part(i);
  };
  Values rows;
  for (int64_t i = 0; i < tile_.threadRows; ++i)
    rows.push_back(product.held ? loadVec4(*product.held, ownRow(i) * wide + step * deep + vec4)
                                : loadVec4(shared_[0], ownRow(i) * deep + vec4));
  for (int64_t term = 0; term < kVec4; ++term)
    for (int64_t j = 0; j < tile_.threadColumns / kVec4; ++j) {
      const Value columns = loadVec4(shared_[1], (vec4 * kVec4 + term) * wide + ownVec4(j));
      for (auto [i, row] : llvm::enumerate(rows))
        for (int64_t lane = 0; lane < kVec4; ++lane) {
          Value& sum = sums[i * tile_.threadColumns + j * kVec4 + lane];
          sum = mulAdd(element(row, term), element(columns, lane), sum);
        }
    }
  return sums;
}

/// Of one or more steps. The next one's words are on their way while this one's are multiplied.
Values Tiling::addSteps(const Product& product, const Dim& first, const Dim& steps,
                        const Values& sums) {
  const Value count = indexing_.count(steps);
  const int64_t vec4s = tile_.depth / kVec4;
  Values state = sums;
  state.append(fetch(product, first));
  state = code_.loop(code_.word(0), count, 1, state, [&](Value step, ArrayRef<Value> now) {
    ArrayRef<Value> fetched = now.drop_front(sums.size());
    for (const uint32_t memory : ArrayRef(shared_).drop_front(product.held ? 1 : 0))
      for (int64_t done = 0; done < code_.memory(memory).words / kVec4; done += tile_.threads()) {
        storeVec4(memory, thread_ + done, fetched.take_front(kVec4));
        fetched = fetched.drop_front(kVec4);
      }
    code_.barrier();
    const Values words =
        fetch(product, first + indexing_.bind(minSigned(step + 1, count - 1), steps));
    Values next = code_.loop(code_.word(0), code_.word(vec4s), 1, now.take_front(sums.size()),
                             [&](Value vec4, ArrayRef<Value> sofar) {
                               return accumulate(product, indexing_.bind(step, steps),
                                                 indexing_.bind(vec4, vec4s), Values(sofar));
                             });
    code_.barrier();
    next.append(words);
    return next;
  });
  state.truncate(sums.size());
  return state;
}

std::vector<Point> Tiling::run(ArrayRef<const Statement*> statements, const TiledSum& c,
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
    for (int64_t j = 0; j < tile_.threadColumns / kVec4; ++j)
      storeVec4(held, ownRow(i) * (tile_.columns / kVec4) + ownVec4(j),
                factors.slice(i * tile_.threadColumns + j * kVec4, kVec4));
  const int64_t steps = tile_.columns / tile_.depth;
  return addSteps({outer_, own_, sums[0].like(0), held}, block * steps, steps, sums);
}

/// The first factor's memory is free between sums, and has a vec4 for each thread.
Values Tiling::reduceAcross(Primitive primitive, ArrayRef<Value> values) {
  storeVec4(shared_[0], thread_, values);
  code_.barrier();
  const int64_t across = tile_.threadsAcross();
  const Values totals = code_.loop(
      code_.word(0), code_.word(across), 1,
      Values(kVec4, identity(code_, primitive, ElementType::F32)),
      [&](Value other, ArrayRef<Value> sofar) {
        const Value words = loadVec4(shared_[0], down_ * across + indexing_.bind(other, across));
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

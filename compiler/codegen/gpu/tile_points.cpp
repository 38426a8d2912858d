#include "compiler/codegen/gpu/tile_points.h"

#include "compiler/codegen/gpu/primitives.h"

namespace ingot::gpu {
namespace {

using codegen::Statement;

/// Tiles down a matmul that run side by side, and so share the second factor in the cache.
constexpr int64_t kRowsTogether = 8;
/// Heads of attention whose tiles take turns, and the bytes that their values may have.
constexpr double kHeadsTogether = 64, kCachedValueBytes = 12 << 20;

int64_t largestDivisor(const Dim& count, int64_t most) {
  while (most > 1 && mod(count, most) != 0) --most;
  return most;
}

}  // namespace

TilePoints::TilePoints(BodyEmitter& body, const Tile& tile, const TiledForm& form, Value task)
    : body(body),
      tile(tile),
      unit(tile.matrixUnits ? matrixUnitFor(form, body.code.target()) : nullptr),
      thread(body.indexing.bind(body.code.compute(Op::Thread, Type::Word), tile.threads())),
      outer_(form.outer),
      origin_(body.origin()) {
  Indices place = placeOf(task, form);
  own_ = {outer_.columnAxis, outer_.columns, place.pop_back_val(), tile.columns};
  firstRow_ = place.pop_back_val() * tile.rows;
  for (auto [axis, index] : llvm::zip(outer_.batchAxes, place)) origin_.axes[axis] = index;
}

/// Workgroups start in the order of their numbers. Under a causal mask the last queries take
/// longest, so they come first.
Indices TilePoints::placeOf(Value task, const TiledForm& form) {
  const Shape counts = tileCounts(body.kernel, outer_, tile);
  const ArrayRef<Dim> batch = ArrayRef(counts).drop_back(2);
  const Dim batches = product(batch), down = counts[batch.size()], across = counts.back();
  const Dim number = body.indexing.bind(task, product(counts));
  Indices at;
  if (form.attention && !form.attention->guards.empty()) {
    const double bytes = estimate(outer_.sum.length()) * estimate(outer_.columns) *
                         static_cast<double>(byteSize(outer_.type));
    const int64_t group =
        largestDivisor(batches, std::clamp(kCachedValueBytes / (bytes + 1), 1.0, kHeadsTogether));
    const Indices i = delinearize(number, {floorDiv(batches, group), down, group, across});
    at = {i[0] * group + i[2], down - 1 - i[1], i[3]};
  } else if (estimate(down) <= kRowsTogether) {
    const Indices i = delinearize(number, {batches, across, down});
    at = {i[0], i[2], i[1]};
  } else {
    const int64_t group = largestDivisor(down, kRowsTogether);
    const Indices i = delinearize(number, {batches, floorDiv(down, group), across, group});
    at = {i[0], i[1] * group + i[3], i[2]};
  }
  Indices place = join({delinearize(name(at[0], batches), batch), at[1], at[2]});
  for (auto [index, count] : llvm::zip(place, counts)) index = name(index, count);
  return place;
}

ThreadLayout TilePoints::interleaved(int64_t width, int64_t neighbours) {
  const int64_t threads = tile.threadsAcross();
  const Dim down = name(floorDiv(thread, threads), tile.threadsDown()),
            across = name(mod(thread, threads), threads);
  ThreadLayout layout;
  for (int64_t i = 0; i < tile.threadRows; ++i)
    layout.rows.push_back(down + i * tile.threadsDown());
  for (int64_t j = 0; j < width / kVec4 / threads; ++j)
    layout.runs.push_back((across + j / neighbours * threads) * neighbours + j % neighbours);
  return layout;
}

Dim TilePoints::name(const Dim& value, const Dim& extent) {
  return body.indexing.bind(body.indexing.wrapped(value), extent);
}

Place TilePoints::within(const Dim& index, const Dim& extent) {
  Indexing& indexing = body.indexing;
  const Value inside = indexing.holds(extent - 1 - index);
  if (inside.constant() == 1) return {index, inside};
  return {indexing.bind(select(inside, indexing.wrapped(index), 0), extent), inside};
}

Places TilePoints::runWithin(const Dim& number, int64_t length, const Dim& extent) {
  const bool whole = mod(extent, length) == 0;
  const Place first = whole ? within(number, floorDiv(extent, length)) : Place();
  Places places;
  for (int64_t i = 0; i < length; ++i)
    places.push_back(whole ? Place{first.index * length + i, first.inside}
                           : within(number * length + i, extent));
  return places;
}

Point TilePoints::atRow(const Dim& row) {
  const Shape sizes = sizesOf(body.kernel, outer_.rowAxes);
  const Place place = within(firstRow_ + row, product(sizes));
  Point point = origin_;
  point.owned = place.inside;
  for (auto [axis, index] : llvm::zip(outer_.rowAxes, delinearize(place.index, sizes)))
    point.axes[axis] = index;
  return point;
}

Point TilePoints::atColumn(Point point, const Columns& columns, const Place& column) {
  point.axes[columns.axis] = column.index;
  point.owned = point.owned & column.inside;
  return point;
}

std::vector<Point> TilePoints::of(const Columns& columns, const ThreadLayout& layout) {
  Places places;
  for (const Dim& number : layout.runs)
    places.append(runWithin(columns.block * (columns.width / layout.run) + number, layout.run,
                            columns.extent));
  std::vector<Point> points;
  for (const Dim& number : layout.rows) {
    const Point row = atRow(number);
    for (const Place& column : places) points.push_back(atColumn(row, columns, column));
  }
  return points;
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

void runAround(BodyEmitter& body, ArrayRef<const Statement*> statements, const TiledSum& c,
               Points points, ArrayRef<Value> sums) {
  const Statement& loop = *c.sum.loops[0];
  const ElementType type = body.kernel.types[loop.results[0]];
  runAround(body, statements, loop, points, [&](size_t i, ArrayRef<Value> starts) {
    return Values{starts[0].constant() == 0
                      ? sums[i]
                      : apply(Primitive::Add, type, type, {starts[0], sums[i]})};
  });
}

}  // namespace ingot::gpu

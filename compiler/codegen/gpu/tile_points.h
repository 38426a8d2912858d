// Which points of a kernel's domain a workgroup's tile has, and which of them each thread.
#pragma once

#include "compiler/codegen/gpu/body_emitter.h"
#include "compiler/codegen/gpu/tile.h"

namespace ingot::gpu {

/// Which sums of a block a thread has. Lists of them, and of their points, go row by row.
struct ThreadLayout {
  Indices rows;
  /// The number of each run of neighbouring columns.
  Indices runs;
  int64_t run = kVec4;

  size_t columns() const { return runs.size() * run; }
  size_t size() const { return rows.size() * columns(); }
};

/// The part of an axis that a tile lies across: block number `block`, of `width`.
struct Columns {
  unsigned axis;
  Dim extent, block;
  int64_t width;
};

/// An index that may have been beyond its axis, and then stands in for it.
struct Place {
  Dim index;
  Value inside;
};
using Places = llvm::SmallVector<Place, kVec4>;

class TilePoints {
 public:
  TilePoints(BodyEmitter& body, const Tile& tile, const TiledForm& form, Value task);

  /// A thread's rows and vec4s are interleaved with its neighbours', so that stores are coalesced
  /// and reads hit different banks. `neighbours` of its own vec4s lie side by side.
  ThreadLayout interleaved(int64_t width, int64_t neighbours = 1);

  /// With the workgroup's batch.
  const Point& origin() const { return origin_; }
  /// Of the kernel's result.
  const Columns& ownColumns() const { return own_; }
  Point atRow(const Dim& row);
  static Point atColumn(Point point, const Columns& columns, const Place& column);
  std::vector<Point> of(const Columns& columns, const ThreadLayout& layout);

  /// Makes a leaf of an index, which is then computed once.
  Dim name(const Dim& value, const Dim& extent);
  Place within(const Dim& index, const Dim& extent);
  /// Run `number`, of so many neighbours.
  Places runWithin(const Dim& number, int64_t length, const Dim& extent);

  BodyEmitter& body;
  const Tile tile;
  /// Null for FMAs.
  const MatrixUnit* const unit;
  /// The thread's number.
  const Dim thread;

 private:
  Indices placeOf(Value task, const TiledForm& form);

  const TiledSum& outer_;
  Point origin_;
  Dim firstRow_;
  Columns own_;
};

/// Runs `statements` at `points`. In place of `loop`, `results` gives its results at the point of a
/// number, from what it would start with.
void runAround(BodyEmitter& body, ArrayRef<const codegen::Statement*> statements,
               const codegen::Statement& loop, Points points,
               function_ref<Values(size_t, ArrayRef<Value>)> results);
/// The same for the loop of a contraction, with the sum of its terms at each point.
void runAround(BodyEmitter& body, ArrayRef<const codegen::Statement*> statements, const TiledSum& c,
               Points points, ArrayRef<Value> sums);

}  // namespace ingot::gpu

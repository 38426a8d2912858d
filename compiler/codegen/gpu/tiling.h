// A workgroup's tile of a matmul or a convolution. A convolution's windows are read in place, as
// the rows of the first factor, while a tile is brought into workgroup memory.
//
// Workgroup memory holds vec4s: of the first factor four terms of a row, and of the second four
// columns of a term. A thread's rows and vec4s of columns are interleaved with its neighbours', so
// that stores are coalesced and reads hit different banks.
#pragma once

#include "compiler/codegen/gpu/body_emitter.h"
#include "compiler/codegen/gpu/schedule.h"

namespace ingot::gpu {

/// Lists of points and of their values hold this thread's, row by row.
class Tiling {
 public:
  /// The part of an axis that the tile lies across.
  struct Columns {
    unsigned axis;
    Dim extent, firstVec4;
  };

  /// `outer` gives the kernel's result, and says which axes are rows.
  Tiling(BodyEmitter& body, const Tile& tile, const TiledSum& outer, Value task);

  /// Of the kernel's result.
  const Columns& ownColumns() const { return own_; }
  std::vector<Point> pointsOf(const Columns& columns);
  /// Runs `statements` at the tile's points. The loop of `c` among them is a tiled sum.
  std::vector<Point> run(ArrayRef<const codegen::Statement*> statements, const TiledSum& c,
                         const Columns& columns);
  /// Adds the terms of the outer sum's `block`, as many as the tile has columns. The threads hold
  /// their first factors.
  Values addBlock(const Dim& block, ArrayRef<Value> factors, const Values& sums);
  /// Folds a float for each of a thread's rows with those of the others in the row. All get it.
  Values reduceAcross(Primitive primitive, ArrayRef<Value> values);

 private:
  /// An index that may have been beyond its axis, and then stands in for it.
  struct Place {
    Dim index;
    Value inside;
  };
  using Vec4 = std::array<Place, kVec4>;
  /// A sum that is being written.
  struct Product {
    const TiledSum& c;
    const Columns& columns;
    Value zero;
    /// Workgroup memory that has the first factor whole, as wide as the tile.
    std::optional<uint32_t> held;
  };

  Dim name(const Dim& value, const Dim& extent);
  /// The thread's row and column, when the workgroup is laid out `width` wide.
  std::pair<Dim, Dim> threadIn(int64_t width);
  Dim ownRow(int64_t i) const { return down_ + i * (tile_.rows / tile_.threadRows); }
  Dim ownVec4(int64_t j) const { return across_ + j * tile_.threadsAcross(); }
  Place within(const Dim& index, const Dim& extent);
  Vec4 vec4Within(const Dim& number, const Dim& extent);
  Point atRow(const Dim& row);
  static Point atColumn(Point point, const Columns& columns, const Place& column);

  uint32_t declare(int64_t words);
  void storeVec4(uint32_t memory, const Dim& index, ArrayRef<Value> words);
  Value loadVec4(uint32_t memory, const Dim& index);
  Value factorAt(const Product& product, size_t side, Point point, const Place& term);
  Values fetch(const Product& product, const Dim& step);
  Values accumulate(const Product& product, const Dim& step, const Dim& vec4, Values sums);
  Values addSteps(const Product& product, const Dim& first, const Dim& steps, const Values& sums);

  BodyEmitter& body_;
  ShaderBuilder& code_;
  Indexing& indexing_;
  const Tile tile_;
  const TiledSum& outer_;
  const Dim thread_;
  /// With the workgroup's batch.
  Point origin_;
  Dim firstRow_;
  Columns own_;
  /// The thread's place among those that keep sums.
  Dim down_, across_;
  std::array<uint32_t, 2> shared_{};
};

/// Runs `statements` at `points`. In place of `loop`, `results` gives its results at the point of a
/// number, from what it would start with.
void runAround(BodyEmitter& body, ArrayRef<const codegen::Statement*> statements,
               const codegen::Statement& loop, Points points,
               function_ref<Values(size_t, ArrayRef<Value>)> results);

}  // namespace ingot::gpu

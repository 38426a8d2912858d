// A workgroup's tile of a matmul or a convolution. A convolution's windows are read in place, as
// the rows of the first factor, while a tile is brought into workgroup memory.
//
// A thread's rows and vec4s of columns are interleaved with its neighbours', so that stores are
// coalesced and reads hit different banks.
#pragma once

#include "compiler/codegen/gpu/body_emitter.h"
#include "compiler/codegen/gpu/multiplier.h"

namespace ingot::gpu {

/// Lists of points and of their values hold this thread's, row by row.
class Tiling {
 public:
  /// The part of an axis that the tile lies across: block number `block`, of `layout.columns`.
  struct Columns {
    unsigned axis;
    Dim extent, block;
    ThreadLayout layout;
  };

  Tiling(BodyEmitter& body, const Tile& tile, const TiledForm& form, Value task);

  /// Of the kernel's result.
  const Columns& ownColumns() const { return own_; }
  /// Of the scores of attention, whose loop has the axis `axis`.
  Columns keysOf(unsigned axis, const Dim& block) const;
  int64_t keysOfBlock() const { return gpu::keysOfBlock(tile_, unit_); }
  Point atRow(const Dim& row);
  std::vector<Point> pointsOf(const Columns& columns);

  /// Runs `statements` at the tile's points. The loop of `c` among them is a tiled sum.
  std::vector<Point> run(ArrayRef<const codegen::Statement*> statements, const TiledSum& c,
                         const Columns& columns);
  /// Adds the outer sum's terms for a block of keys. The threads hold their first factors, which
  /// are from 0 to 1.
  Values addBlock(const Columns& keys, ArrayRef<Value> weights, const Values& sums);
  /// Folds a float for each of a thread's rows with those of the others in the row. All get it.
  Values reduceAcross(Primitive primitive, ArrayRef<Value> values);

 private:
  /// An index that may have been beyond its axis, and then stands in for it.
  struct Place {
    Dim index;
    Value inside;
  };
  using Run = llvm::SmallVector<Place, kVec4>;
  /// A sum that is being written.
  struct Product {
    const TiledSum& c;
    const Columns& columns;
    std::array<Panel, 2> panels;
    /// The first factor, if it is in workgroup memory already, with all the terms.
    std::optional<Staged> held;
  };
  /// A vec4 that this thread brings in: where it goes, and its words unless it is on its way.
  struct Piece {
    size_t side;
    Dim place;
    Values words;
  };

  Dim name(const Dim& value, const Dim& extent);
  Place within(const Dim& index, const Dim& extent);
  Run runWithin(const Dim& number, int64_t length, const Dim& extent);
  static Point atColumn(Point point, const Columns& columns, const Place& column);

  ElementType storedType(const TiledSum& c) const;
  Product productOf(const TiledSum& c, const Columns& columns) const;
  Staged stageOf(const Product& product, size_t side, const Dim& step);
  Value bringsIn(const Panel& panel);
  Values pack(ArrayRef<Value> elements, ElementType type) const;
  Values bringIn(const Product& product, size_t side, llvm::MutableArrayRef<Point> points,
                 ArrayRef<Place> terms, const Dim& target);
  std::vector<Piece> fetch(const Product& product, const Dim& step, const Dim& stage);
  Values addSteps(const Product& product, const Dim& first, const Dim& steps, const Values& sums);

  BodyEmitter& body_;
  ShaderBuilder& code_;
  Indexing& indexing_;
  const Tile tile_;
  const TiledSum& outer_;
  const MatrixUnit* const unit_;
  /// With matrix units, the next step's factors arrive beside those that are being multiplied.
  const int64_t stages_;
  const Dim thread_;
  /// With the workgroup's batch.
  Point origin_;
  Dim firstRow_;
  Columns own_;
  Scratch scratch_;
};

/// Runs `statements` at `points`. In place of `loop`, `results` gives its results at the point of a
/// number, from what it would start with.
void runAround(BodyEmitter& body, ArrayRef<const codegen::Statement*> statements,
               const codegen::Statement& loop, Points points,
               function_ref<Values(size_t, ArrayRef<Value>)> results);

}  // namespace ingot::gpu

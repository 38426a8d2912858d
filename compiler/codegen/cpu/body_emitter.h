// Writes a kernel's statements for all the points of a tile at once. Each loop is written once and
// carries the values of every point, which is how a contraction's sums come to fill the registers.
// What points have in common is written for each, and LLVM keeps one copy.
#pragma once

#include "compiler/codegen/cpu/memory_access.h"
#include "compiler/codegen/cpu/poller.h"
#include "compiler/codegen/cpu/schedule.h"

namespace ingot::cpu {

/// One point of a tile, or one vector of points.
struct Point {
  /// What each of the kernel's axes is here.
  Indices axes;
  std::vector<llvm::Value*> values;
  Lanes lanes;
};
using Tile = std::vector<Point>;

/// The values `ids` of each point in turn.
Values gather(const Tile& tile, ArrayRef<codegen::ValueId> ids);
void scatter(Tile& tile, ArrayRef<codegen::ValueId> ids, ArrayRef<llvm::Value*> values);

/// `lanes` neighbouring indices along an axis, from `first` on.
struct Strip {
  Dim first;
  Lanes lanes;
};

/// Points whose long chains of arithmetic are computed side by side. A core looks too few
/// instructions ahead to overlap them by itself.
inline constexpr int64_t kInterleaved = 4;

class BodyEmitter {
 public:
  BodyEmitter(llvm::IRBuilder<>& ir, Indexing& indexing, const codegen::Kernel& kernel,
              const Schedule& schedule, const CpuTarget& target, bool checked,
              llvm::Value* bindings);

  void emit(ArrayRef<const codegen::Statement*> statements, Tile& tile);

  /// Covers [0, extent) with tiles of `vectors` strips of `lanes`, and what is left over with
  /// fewer. Only tiles `begin` to `end` are done, of which what is left over counts as the last.
  void sweep(const Dim& extent, int64_t vectors, int64_t lanes, const Dim& begin, const Dim& end,
             Values& carried, function_ref<void(ArrayRef<Strip>)> body, bool peelsEnds = false);
  /// Calls its argument for each tile of a task, with the strips that the tile has.
  using Sweep = function_ref<void(function_ref<void(Tile&, ArrayRef<Strip>)>)>;
  /// See Schedule::tripsPerSweep.
  void emitInSweeps(ArrayRef<const codegen::Statement*> statements, const Dim& firstColumn,
                    Sweep sweep);
  /// Each point of `tile` once for each strip along `axis`.
  static Tile spread(const Tile& tile, unsigned axis, ArrayRef<Strip> strips);

  /// Hears of each load of the schedule's prefetched weights, once for a tile. The number is that
  /// of the step, among those that are written out together.
  std::function<void(const codegen::Statement&, const Point&, int64_t)> onWeights;

  /// Hears of each trip of one of the schedule's fetching loops: its first point, and its length.
  std::function<void(const codegen::Statement&, ArrayRef<Dim>, int64_t)> onTrip;

  MemoryAccess& memory() { return memory_; }

 private:
  void emit(const codegen::Block& block, Tile& tile);
  /// Whether it is a store whose points together write one run of elements, each point every nth.
  bool canZip(const codegen::Statement& s, const Tile& tile) const;
  void emitTransposed(const codegen::Statement& load, llvm::MutableArrayRef<Point> tile);
  void emitInterleaved(const codegen::Statement& s, llvm::MutableArrayRef<Point> points);
  void emitSimple(const codegen::Statement& s, Point& point);
  void emitLet(const codegen::Statement& s, Point& point);
  /// For statements that points share: a contraction's step with its loads, or gathers.
  void emitTileStep(ArrayRef<const codegen::Statement*> statements, Tile& tile);

  // ---- loops.cpp
  bool mayBeTooShortForVectors(const codegen::Statement& loop, const Dim& extent,
                               const Tile& tile) const;
  void emitLoop(const codegen::Statement& s, Tile& tile);
  void emitBlocks(const codegen::Statement& s, Tile& tile, const Dim& extent, int64_t length,
                  Values& totals);
  void emitTrips(const codegen::Statement& s, Tile& tile, const Dim& first, const Dim& count,
                 Values& carried);
  void emitSplitK(const codegen::Statement& s, const Tile& tile, const Dim& first, const Dim& count,
                  int64_t parts, Values& totals);
  Values zerosLike(const codegen::Statement& sum, ArrayRef<llvm::Value*> totals);
  void addTo(const codegen::Statement& sum, Values& totals, ArrayRef<llvm::Value*> parts);
  void emitVectorLoop(const codegen::Statement& s, const Point& point, const Dim& first,
                      const Dim& count, int64_t lanes, llvm::MutableArrayRef<llvm::Value*> results);
  void emitDotSteps(const codegen::Statement& s, const Tile& tile, const Dim& first,
                    const Dim& count, Values& sums);
  void emitBranches(const codegen::Statement& s, Tile& tile);
  /// Gives `block` the values `carried` for its arguments, and replaces them with what it yields.
  void step(const codegen::Block& block, Tile& tile, Values& carried);
  Values startOf(const codegen::Statement& loop, const Tile& tile);
  Strip strip(const Dim& first, int64_t lanes, const Dim& inUse);

  llvm::IRBuilder<>& ir_;
  Indexing& indexing_;
  const codegen::Kernel& kernel_;
  const Schedule& schedule_;
  const Isa& isa_;
  /// Not negative in a call whose sizes are as large as `Schedule::uncached` expects.
  const Dim overflowsCaches_;
  Arithmetic arithmetic_;
  MemoryAccess memory_;
  Poller poller_;
  /// Of the split loop that is being written.
  size_t parts_ = 1;
  /// Of the hot loop.
  int64_t step_ = 0;
};

}  // namespace ingot::cpu

// How a kernel runs on a CPU, as plain data.
//
// The domain is seen as batches of rows of columns. A tile is `rows` rows by `vectors` vectors of
// `lanes` columns, whose points run in lock step. A task is one row of tiles, or part of one. Tasks
// are numbered by batch, then group of row tiles, then run of columns, then row tile in the group.
#pragma once

#include "compiler/codegen/kernel.h"
#include "compiler/target/cpu.h"

namespace ingot::cpu {

struct Schedule {
  llvm::SmallVector<unsigned> batchAxes, rowAxes;
  /// Absent when the domain is a single point.
  std::optional<unsigned> columnAxis;
  int64_t rows = 1, vectors = 1, lanes = 1;
  /// The tiles along the columns that one task does. Zero for all.
  int64_t tilesPerRun = 0;
  /// The most row tiles in a group. Zero for all. Groups come in pairs, since moving rows between
  /// two cores costs more than both reading the weights.
  int64_t tilesPerGroup = 0;
  /// Whether tasks are numbered by group before batch, as the rows lie in memory.
  bool groupsFirst = false;
  /// Tasks that are handed to a thread as one, being too small to be worth more.
  int64_t grain = 1;

  /// By their axes: loops that are reductions in vectors of so many lanes, and loops written out.
  std::map<unsigned, int64_t> vectorLoops;
  llvm::SmallVector<unsigned> unrolledLoops;
  /// Long sums, with the trips in each of the blocks that are summed by themselves.
  std::map<unsigned, int64_t> blockedLoops;
  /// The innermost loop of a contraction, of which a large tile does several steps at once.
  std::optional<unsigned> hotLoop;
  /// The outermost loop of a contraction whose innermost is in vectors. Each point of a tile keeps
  /// a vector of sums through all of the loops.
  std::optional<unsigned> dotLoop;
  /// A loop of a contraction that a tile leaves out where all that it would read is padding.
  std::optional<unsigned> skippedLoop;
  /// Split-K: a loop that a small tile does in several parts at once, to keep the multipliers busy.
  std::optional<unsigned> splitLoop;
  /// The parts that even a large tile makes of it, to read as many streams from memory.
  int64_t streams = 1;
  /// Whether the accumulators go to the stack, since the epilogue's math needs their registers.
  bool spillsAccumulators = false;
  /// Whether the rows are neighbours along one axis, over which a window slides. Each then finishes
  /// an unrolled loop before the next starts, and tiles away from the edges test no padding.
  bool slidingWindow = false;
  /// Whether the rows gather at the same indices, which they compute once.
  bool sharesIndices = false;
  /// Whether the first and last tile of a row have code of their own, so that the others test no
  /// padding.
  bool peelsEnds = false;
  /// For a loop down a tensor's wide rows: how many of its trips go through all the task's tiles
  /// before the next ones, so that memory is read in order. What it carries waits on the stack.
  /// Zero if each tile does all trips.
  int64_t tripsPerSweep = 0;
  /// A load that a square tile does in vectors along its rows, and then transposes in registers.
  std::optional<codegen::ValueId> transposed;
  /// The load of packed weights, whose next panel is fetched while this one is in use.
  std::optional<codegen::ValueId> prefetched;
  /// By their places in the kernel's body: loads and stores that a tile fetches before it sums.
  /// A tile with no rows fetches those of a later one.
  llvm::SmallVector<unsigned> fetchedEarly;
  /// The bindings whose next rows are fetched in order, while tiles go across the current ones.
  llvm::SmallVector<unsigned> fetchedRows;
  /// By their axes: loops in vectors, with a binding that each reads in order and fetches ahead.
  std::map<unsigned, int64_t> fetchingLoops;
  /// The bindings that are written by non-temporal stores, which do not read a line first.
  llvm::SmallVector<unsigned> uncached;

  /// Those of a staged kernel's stages. Its own has only batch axes.
  std::vector<Schedule> stages;

  /// See schedule_text.h. Each stage follows after a semicolon.
  std::string str() const;
  static Schedule parse(std::string_view text);
};

/// The sizes that follow from a schedule.
struct Grid {
  Grid(const codegen::Kernel& kernel, const Schedule& schedule);

  Shape batch, rowShape;
  Dim rows, rowTiles, groups, tilesPerGroup;
  Dim columns, columnTiles, runs;

  /// Some of the last group's may have no rows.
  Dim tasks() const { return product(batch) * groups * runs * tilesPerGroup; }
};

}  // namespace ingot::cpu

// The shape of a workgroup's tile, how its factors lie in workgroup memory, and which tile is best.
#pragma once

#include "compiler/codegen/gpu/tiled_form.h"
#include "compiler/target/gpu.h"

namespace ingot::gpu {

/// A contraction's block of the result, for one workgroup. Its threads bring `depth` terms of both
/// factors at a time into workgroup memory, and each ends up with the sums of a smaller block.
struct Tile {
  int64_t rows = 0, columns = 0;
  int64_t threadRows = 0, threadColumns = 0;
  int64_t depth = 16;
  /// Whether matrix units multiply the factors. Otherwise each thread does, with FMAs.
  bool matrixUnits = false;

  explicit operator bool() const { return rows > 0; }
  int64_t threadsAcross() const { return columns / threadColumns; }
  int64_t threadsDown() const { return rows / threadRows; }
  int64_t threads() const { return threadsDown() * threadsAcross(); }
};

/// Some terms of a factor in workgroup memory, as lines of vec4s. A line is one of the factor's
/// rows or columns if it lies along the terms, and otherwise one term.
struct Panel {
  /// `width` counts rows or columns.
  Panel(const MatrixUnit* unit, int64_t width, int64_t depth, bool liesAlongTerms);

  /// In vec4s, as are the places within it.
  int64_t size() const { return lines * stride; }
  Dim place(const Dim& line, const Dim& vec4) const;

  /// The elements in a vec4.
  int64_t run;
  bool alongTerms;
  int64_t lines, vec4s, stride;
  /// Whether the lines that neighbouring threads read at once are put side by side.
  bool isInterleaved = false;
};

/// The one that can do all of the form's multiplications. Null if there is none.
const MatrixUnit* matrixUnitFor(const TiledForm& form, const GpuTarget& target);
/// The keys that attention takes in each step: a vec4 of weights for each thread of a row.
int64_t keysOfBlock(const Tile& tile, const MatrixUnit* unit);
/// How the subgroups of a tile stand in a block of `columns`: so many down, and so many across.
std::pair<int64_t, int64_t> subgroupGrid(const Tile& tile, int64_t columns, const MatrixUnit& unit,
                                         int64_t subgroupSize);
/// The rows of matrix units' sums that pass through workgroup memory together.
int64_t rowsOfRound(const Tile& tile, int64_t columns, const MatrixUnit& unit,
                    int64_t subgroupSize);

/// Those that the target has room for, from the fastest down.
std::vector<Tile> tilesFor(const codegen::Kernel& kernel, const TiledForm& form,
                           const GpuTarget& target);
/// The sizes by which tasks are numbered.
Shape tileCounts(const codegen::Kernel& kernel, const TiledSum& contraction, const Tile& tile);

}  // namespace ingot::gpu

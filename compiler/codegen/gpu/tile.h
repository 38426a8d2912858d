// The shape of a workgroup's tile, and how its factors lie in workgroup memory.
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
  /// The steps whose factors are in workgroup memory, or on their way there, at once.
  int64_t stages = 1;
  /// Whether matrix units multiply the factors. Otherwise each thread does, with FMAs.
  bool matrixUnits = false;

  explicit operator bool() const { return rows > 0; }
  int64_t threadsAcross() const { return columns / threadColumns; }
  int64_t threadsDown() const { return rows / threadRows; }
  int64_t threads() const { return threadsDown() * threadsAcross(); }
};

/// The vec4s that span all banks of workgroup memory.
inline constexpr int64_t kWidestBand = 8;

/// Some terms of a factor in workgroup memory, as lines of vec4s. A line is one of the factor's
/// rows or columns if it lies along the terms, and otherwise one term.
struct Panel {
  /// `width` counts rows or columns.
  Panel(const MatrixUnit* unit, int64_t width, int64_t depth, bool liesAlongTerms);

  /// In vec4s, as are the places within it.
  int64_t size() const;
  /// Before any swizzle.
  Dim place(const Dim& line, const Dim& vec4) const;

  /// The elements in a vec4.
  int64_t run;
  bool alongTerms;
  /// For tensor cores. The lines are cut into bands of up to 128 bytes, which follow one another.
  /// Within a band, the vec4s of each 128 bytes are exchanged by an XOR with the number of those.
  bool isSwizzled;
  /// A line has `vec4s`, of which `band` lie together, `stride` before those of the next line.
  int64_t lines, vec4s, band, stride;
  /// Whether the lines that neighbouring threads read at once are put side by side.
  bool isInterleaved = false;
};

/// The one that can do all of the form's multiplications. Null if there is none.
const MatrixUnit* matrixUnitFor(const TiledForm& form, const GpuTarget& target);
/// The type that a sum's factors have in workgroup memory.
ElementType storedType(const TiledSum& c, const MatrixUnit* unit);
/// The elements of that type in a vec4.
int64_t runOf(const MatrixUnit* unit);

/// The keys that attention takes in each step. Without tensor cores, that is a vec4 of weights for
/// each thread of a row.
int64_t keysOfBlock(const Tile& tile, const MatrixUnit* unit);
/// The terms of a step of attention's scores on tensor cores. Where that is all of them, the
/// queries stay in workgroup memory.
int64_t depthOfScores(const TiledSum& scores, const MatrixUnit& unit);
bool keepsQueries(const TiledSum& scores);

/// How the subgroups of a tile stand in a block of `columns`: so many down, and so many across.
std::pair<int64_t, int64_t> subgroupGrid(const Tile& tile, int64_t columns, const MatrixUnit& unit,
                                         int64_t subgroupSize);
/// The rows of opaque fragments' sums that pass through workgroup memory together.
int64_t rowsOfRound(const Tile& tile, int64_t columns, const MatrixUnit& unit,
                    int64_t subgroupSize);

/// The sizes of the batch, and the numbers of tiles down and across.
Shape tileCounts(const codegen::Kernel& kernel, const TiledSum& contraction, const Tile& tile);

}  // namespace ingot::gpu

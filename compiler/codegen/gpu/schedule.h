// How a kernel runs on a GPU, as plain data. A task is one workgroup.
#pragma once

#include "compiler/codegen/gpu/tiled_form.h"
#include "compiler/target/gpu.h"

namespace ingot::gpu {

/// A contraction's block of the result, for one workgroup. Its threads bring `depth` terms of both
/// factors at a time into workgroup memory, and each keeps the sums of a smaller block in
/// registers.
struct Tile {
  int64_t rows = 0, columns = 0;
  int64_t threadRows = 0, threadColumns = 0;
  int64_t depth = 16;

  explicit operator bool() const { return rows > 0; }
  int64_t threadsAcross() const { return columns / threadColumns; }
  int64_t threads() const { return rows / threadRows * threadsAcross(); }
};

/// Without a tile, the domain is cut into units, each for one or more threads. With the defaults a
/// unit is one point for one thread, which any kernel allows.
struct Schedule {
  int64_t threads = 64;
  /// Neighbours along the last axis that a thread computes together.
  int64_t lanes = 1;
  /// The threads of a unit. They share the steps of the reductions `sharedLoops`, which are named
  /// by their axes, and join their results by a subgroup or workgroup reduction.
  int64_t reducers = 1;
  llvm::SmallVector<unsigned> sharedLoops;
  /// Whether neighbouring threads have neighbouring units. Otherwise they are in one unit, and so
  /// read neighbouring steps.
  bool interleaved = false;
  /// Whether a unit is a whole row, whose threads first compute what is the same along it, and then
  /// share its points. That is a softmax or a norm.
  bool rowWise = false;
  Tile tile;

  /// See schedule_text.h.
  std::string str() const;
  static Schedule parse(std::string_view text);
};

Schedule chooseSchedule(const codegen::Kernel& kernel, const GpuTarget& target);
/// Why a kernel is slower than the device allows, for profiles. Empty if it is not.
std::string fallbackOf(const codegen::Kernel& kernel, const Schedule& schedule);

/// The sizes by which tasks and units are numbered.
Shape tileCounts(const codegen::Kernel& kernel, const TiledSum& contraction, const Tile& tile);
Shape unitCounts(const codegen::Kernel& kernel, const Schedule& schedule);
/// `form` is needed only with a tile.
Dim countTasks(const codegen::Kernel& kernel, const std::optional<TiledForm>& form,
               const Schedule& schedule);

}  // namespace ingot::gpu

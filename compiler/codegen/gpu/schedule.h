// How a kernel runs on a GPU, as plain data. A task is one workgroup.
#pragma once

#include "compiler/codegen/gpu/tile.h"

namespace ingot::gpu {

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
  /// The most neighbouring steps that one of those threads takes at once.
  int64_t run = 1;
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
/// The texts of `chosen` and then of other schedules that are right for the kernel.
std::vector<std::string> alternativesTo(const Schedule& chosen, const codegen::Kernel& kernel,
                                        const GpuTarget& target);
/// Why a kernel is slower than the device allows, for profiles. Empty if it is not.
std::string fallbackOf(const codegen::Kernel& kernel, const Schedule& schedule);

/// The sizes by which units are numbered.
Shape unitCounts(const codegen::Kernel& kernel, const Schedule& schedule);
/// `form` is needed only with a tile.
Dim countTasks(const codegen::Kernel& kernel, const std::optional<TiledForm>& form,
               const Schedule& schedule);

}  // namespace ingot::gpu

// Writes the prefetches that a schedule asks for. They change nothing but speed.
#pragma once

#include "compiler/codegen/cpu/body_emitter.h"

namespace ingot::cpu {

/// Those that are too large for a core's cache, and of which each tile takes a little from many
/// neighbouring lines. A core's prefetcher cannot follow that.
llvm::SmallVector<unsigned> bindingsToFetchByRows(const codegen::Kernel& kernel,
                                                  const Schedule& schedule,
                                                  const CpuTarget& target);

/// The places of an elementwise kernel's accesses, if they go through more than a core's cache
/// holds.
llvm::SmallVector<unsigned> streamsToFetch(const codegen::Kernel& kernel, const Schedule& schedule,
                                           const CpuTarget& target);

/// Likewise a reduction in vectors that reads such a tensor, and its binding. One with a math
/// function leaves memory idle, and is chosen before the first.
std::map<unsigned, int64_t> loopsToFetchIn(const codegen::Kernel& kernel, const Schedule& schedule,
                                           const CpuTarget& target);

/// The large results of a kernel that does little but move more than the caches hold.
llvm::SmallVector<unsigned> bindingsToLeaveUncached(const codegen::Kernel& kernel,
                                                    const Schedule& schedule,
                                                    const CpuTarget& target);

class Prefetcher {
 public:
  /// Of a load of weights within its task.
  struct Place {
    Dim tileInGroup;
    /// Among the steps that are written out together.
    int64_t nth;
  };

  Prefetcher(MemoryAccess& memory, const codegen::Kernel& kernel, const Schedule& schedule,
             const Grid& grid)
      : memory_(memory), kernel_(kernel), schedule_(schedule), grid_(grid) {}

  /// The row tiles of a group share the work: each fetches its part at an even pace. After the
  /// last panel come the next layer's weights.
  void fetchNextPanel(const codegen::Statement& load, Indices axes, const Place& place);

  /// What a tile's epilogue loads and stores, which so arrives while the tile is summing.
  void fetchTile(const Tile& rows, ArrayRef<Strip> strips);

  /// For a trip of one of Schedule::fetchingLoops, whose first element is at `axes`.
  void fetchAlong(const codegen::Statement& loop, ArrayRef<Dim> axes, int64_t elements);

 private:
  /// What the squares below this one need, whose lines lie too far apart for a core's prefetcher.
  void fetchLaterSquare(const Point& corner, const Strip& strip);
  void fetchNextRows(unsigned binding, const Point& corner, const Strip& strip);
  int64_t lineOf(const codegen::Statement& access) const;
  Dim within(const codegen::Statement& access, const Dim& start, const Dim& length) const;

  MemoryAccess& memory_;
  const codegen::Kernel& kernel_;
  const Schedule& schedule_;
  const Grid& grid_;
};

}  // namespace ingot::cpu

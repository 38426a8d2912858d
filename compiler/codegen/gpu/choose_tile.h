// Which tiles a contraction can have on a target, and which is the fastest.
#pragma once

#include "compiler/codegen/gpu/tile.h"

namespace ingot::gpu {

/// The threads of a tiled kernel on a core, which leaves each all 255 registers. NVIDIA's compiler
/// would otherwise spill a few, to fit more threads.
inline constexpr int64_t kResidentThreads = 256;

/// Those that the target has room for, from the fastest down.
std::vector<Tile> tilesFor(const codegen::Kernel& kernel, const TiledForm& form,
                           const GpuTarget& target);

}  // namespace ingot::gpu

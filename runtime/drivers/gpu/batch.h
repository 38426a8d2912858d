// Turns a command list into a batch, by the rules of format/gpu_abi.h.
#pragma once

#include <functional>

#include "runtime/drivers/gpu/backend.h"

namespace ingot::runtime::gpu {

/// Gives the n-th of a device's small buffers that hold no tensor.
using SpareBuffers = std::function<void*(size_t n)>;
inline constexpr size_t kSpareBytes = format::gpu::paddedLength(0);
/// Stands for the buffer of the status word, of which each recording has its own.
inline constexpr std::nullptr_t kStatusWord = nullptr;

/// Leaves out the commands with nothing to do. Barriers follow from the buffers that steps share,
/// whatever the commands say. The grids' widths are not yet among the parameters. The variant may
/// be null if there are only copies.
Batch batchOf(const CommandList& list, const format::VariantT* variant,
              const Properties& properties, const SpareBuffers& spares);

}  // namespace ingot::runtime::gpu

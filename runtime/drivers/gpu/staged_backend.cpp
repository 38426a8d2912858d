#include "runtime/drivers/gpu/staged_backend.h"

#include <algorithm>
#include <utility>

namespace ingot::runtime::gpu {
namespace {

constexpr size_t kMostFilledBlocks = 4;

}  // namespace

void StagedBackend::write(void* buffer, std::span<const std::byte> source) {
  for (size_t done = 0; done < source.size();) {
    const auto [block, start, size] = claim(source.size() - done);
    std::copy_n(source.data() + done, size, block->bytes + start);
    transfer(Direction::ToDevice, *block, start, buffer, done, size);
    done += size;
  }
}

void StagedBackend::read(void* buffer, size_t offset, std::span<std::byte> destination) {
  for (size_t done = 0; done < destination.size();) {
    const auto [block, start, size] = claim(destination.size() - done);
    transfer(Direction::ToHost, *block, start, buffer, offset + done, size);
    finishAndRecycle(Scope::Transfers);
    std::copy_n(block->bytes + start, size, destination.data() + done);
    done += size;
  }
}

void StagedBackend::finishAndRecycle(Scope scope) {
  const std::vector<Lease> busy = std::exchange(filled_, {});
  finish(scope);
}

/// Null if there is none, and waiting would free one.
StagedBackend::Lease StagedBackend::idleBlock() {
  for (const Lease& block : blocks_)
    if (block.use_count() == 1) return block;
  if (filled_.size() >= kMostFilledBlocks) return nullptr;
  try {
    return blocks_.emplace_back(std::make_shared<Block>(allocateBlock()));
  } catch (const Error&) {
    if (filled_.empty()) throw;
    return nullptr;
  }
}

StagedBackend::Piece StagedBackend::claim(size_t wanted) {
  while (filled_.empty() || used_ == kBlockBytes) {
    if (Lease block = idleBlock()) {
      filled_.push_back(std::move(block));
      used_ = 0;
    } else {
      finishAndRecycle(Scope::Transfers);
    }
  }
  const size_t start = used_, size = std::min(wanted, kBlockBytes - start);
  used_ += size + -size % format::gpu::kOffsetAlignment;
  return {filled_.back(), start, size};
}

}  // namespace ingot::runtime::gpu

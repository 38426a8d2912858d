// Transfers for a device that reaches host memory only through blocks that it has allocated.
#pragma once

#include <deque>

#include "runtime/drivers/gpu/backend.h"

namespace ingot::runtime::gpu {

/// Writes fill one block after another, and wait only when several are full.
class StagedBackend : public Backend {
 public:
  void write(void* buffer, std::span<const std::byte> source) final;
  void read(void* buffer, size_t offset, std::span<std::byte> destination) final;
  void wait() final { finishAndRecycle(Scope::All); }

 protected:
  static constexpr size_t kBlockBytes = size_t{4} << 20;

  struct Block {
    std::byte* bytes;
    /// The API's own.
    void* handle = nullptr;
  };
  enum class Direction : uint8_t { ToDevice, ToHost };
  enum class Scope : uint8_t { Transfers, All };

  /// It lasts as long as the backend.
  virtual Block allocateBlock() = 0;
  /// Queues a copy between the block's bytes from `staged` on, and the buffer's from `offset` on.
  virtual void transfer(Direction direction, const Block& block, size_t staged, void* buffer,
                        size_t offset, size_t size) = 0;
  /// Returns when that queued work is over, and the host sees the blocks as the device left them.
  virtual void finish(Scope scope) = 0;

  /// For the constructor, so that a device that opens can always transfer.
  void addFirstBlock() { blocks_.push_back(std::make_shared<Block>(allocateBlock())); }

 private:
  /// A block is idle when only `blocks_` holds it.
  using Lease = std::shared_ptr<Block>;
  struct Piece {
    Lease block;
    size_t start, size;
  };

  Piece claim(size_t wanted);
  Lease idleBlock();
  void finishAndRecycle(Scope scope);

  std::deque<Lease> blocks_;
  /// Those of the transfers that nobody waits for yet, and the bytes that are taken of the last.
  std::vector<Lease> filled_;
  size_t used_ = 0;
};

}  // namespace ingot::runtime::gpu

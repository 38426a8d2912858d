// Keeps an instance's idle device buffers, so that a warm call finds all that it needs.
#pragma once

#include <atomic>
#include <chrono>
#include <list>
#include <map>
#include <memory>

#include "format/bytes.h"
#include "runtime/driver.h"
#include "runtime/fork.h"

namespace ingot::runtime {

struct Block;
/// Idle blocks by their capacity, and then by their rank among equals.
using BlocksBySize = std::map<std::pair<size_t, uint64_t>, std::list<Block*>::iterator>;

/// A buffer as host programs see it.
struct Block {
  enum class Kind : uint8_t { Pooled, Input, Constant };

  Kind kind = Kind::Pooled;
  Buffer buffer;
  /// The bytes in use, which may be fewer than the buffer has.
  size_t size = 0;
  /// Of a pooled block: the slots, globals and results that hold it.
  std::atomic<uint32_t> holders = 0;
  /// A pooled block's nodes of the pool's two containers, kept here while it is in use so that
  /// giving it back does not allocate.
  BlocksBySize::node_type sizeNode;
  std::list<Block*> ageNode;
  /// Its key among the idle blocks, while it is one of them.
  BlocksBySize::key_type idleKey;
};

/// How much larger than asked a block may be.
enum class Fit : uint8_t {
  /// Up to twice, so that a few blocks serve all shapes.
  Loose,
  /// By a fraction, for a result, which the caller may keep for long.
  Tight
};

/// Idle memory is bounded by a small multiple of what recent calls have repeatedly needed.
class BufferPool : public std::enable_shared_from_this<BufferPool> {
 public:
  explicit BufferPool(std::shared_ptr<Device> device);
  ~BufferPool();

  /// Whether `take` could give this block.
  bool fits(const Block& block, size_t size, Fit fit) const;
  Block* take(size_t size, Fit fit = Fit::Loose);
  /// No unfinished command may use the block.
  void giveBack(Block* block) noexcept;
  /// Takes over a block. It comes back when the bytes are dropped, or is freed if the pool is gone
  /// by then. Their address is the buffer's handle.
  Bytes lend(Block* block, size_t size);
  /// Frees what only that call needed. `isLast` says that no other call is running.
  void endCall(bool isLast) noexcept;

 private:
  /// The two largest needs, in bytes, among a run of calls.
  struct Needs {
    size_t largest = 0;
    size_t second = 0;

    void add(size_t bytes);
  };

  size_t capacityFor(size_t size, Fit fit) const;
  Block* takeIdle(size_t size, Fit fit);
  void keep(Block* block, std::unique_lock<ForkSafeMutex>& lock) noexcept;
  size_t idleLimit() const;
  /// Frees the oldest idle blocks, after it has let go of the lock.
  void trim(size_t bytes, std::unique_lock<ForkSafeMutex>& lock) noexcept;

  std::shared_ptr<Device> device_;
  bool isOnHost_;
  BlocksBySize idleBySize_;
  /// Oldest first.
  std::list<Block*> idleByAge_;
  uint64_t returns_ = 0;
  size_t idleBytes_ = 0;
  size_t takenBytes_ = 0;
  /// Taken between calls, by globals.
  size_t residentBytes_ = 0;
  /// The most that was taken since a call last ended.
  size_t peakBytes_ = 0;

  /// Recent calls are those of this period and of the one before.
  Needs current_, previous_;
  unsigned callsInPeriod_ = 0;
  std::chrono::steady_clock::time_point periodStart_;

  ForkSafeMutex mutex_;
};

}  // namespace ingot::runtime

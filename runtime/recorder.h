// The device's side of one call: it counts who holds each block, and queues commands.
#pragma once

#include <span>
#include <vector>

#include "runtime/buffer_pool.h"
#include "runtime/driver.h"

namespace ingot::runtime {

/// Queued commands may still use a block that nobody holds. So until they have run, such a block
/// is reused only by this call, behind a barrier, and stays out of the pool.
class Recorder {
 public:
  Recorder(Device& device, const Code& code, BufferPool& pool);

  /// Makes `holder` hold `block`, which may be null, in place of what it held.
  void hold(Block*& holder, Block* block) noexcept;
  void allocate(Block*& holder, size_t size, Fit fit = Fit::Loose);
  /// Replaces the block in `holder` with one of `room` bytes that starts with its first `size`.
  void replaceWithCopy(Block*& holder, size_t size, size_t room, Fit fit = Fit::Loose);

  /// Bindings and scalars belong to the next dispatch.
  void bind(const Block* block, int64_t offset, int64_t length, format::Access access);
  void pass(int64_t scalar) { list_.scalars.push_back(scalar); }
  void dispatch(uint32_t kernel, int64_t tasks, size_t scratch, double operations);
  /// The next command waits for all earlier ones.
  void barrier() { barrier_ = true; }

  /// Runs the queued commands. Throws Interrupted if the call is to stop.
  void flush();
  /// Forgets them.
  void discard() noexcept;

 private:
  Block* takeUnheld(size_t size, Fit fit);
  void append(Command command);
  void flushAndAdjustLimit();

  Device& device_;
  BufferPool& pool_;
  CommandList list_;
  Command next_;
  bool barrier_ = false;
  std::vector<Block*> unheld_;
  size_t unheldBytes_ = 0;
  /// In the unit of Command::work.
  double queuedWork_ = 0;
  double workLimit_;
};

/// Fails unless the block, which may be null, has these bytes.
void checkWithin(const Block* block, int64_t offset, int64_t length);

}  // namespace ingot::runtime

#include "runtime/buffer_pool.h"

#include <algorithm>
#include <bit>

#include "format/file_header.h"
#include "runtime/system.h"

namespace ingot::runtime {
namespace {

/// A block counts as at least this many bytes, which bounds the number of idle ones.
constexpr size_t kLeastCost = 4 << 10;
constexpr size_t kIdleAllowance = 4 << 20;
/// A block serves sizes down to half its own, so blocks for every size up to a call's need add up
/// to twice that. The rest is slack.
constexpr size_t kIdlePerNeed = 3;
/// A need of more bytes than this is provided for only when it has come up twice.
constexpr size_t kModestNeed = 16 << 20;
/// A period ends after so many calls or, if much is idle, after this time.
constexpr unsigned kCallsPerPeriod = 32;
constexpr std::chrono::seconds kLongestPeriod{1};

size_t costOf(const Block& block) { return std::max(block.buffer.size, kLeastCost); }

void destroy(Device& device, Block* block) noexcept {
  device.free(block->buffer);
  delete block;
}

}  // namespace

void BufferPool::Needs::add(size_t bytes) {
  second = std::max(second, std::min(largest, bytes));
  largest = std::max(largest, bytes);
}

BufferPool::BufferPool(std::shared_ptr<Device> device)
    : device_(std::move(device)), isOnHost_(device_->sharesHostMemory()) {}

BufferPool::~BufferPool() {
  for (Block* block : idleByAge_) destroy(*device_, block);
}

/// Eight sizes for each doubling, so that a growing tensor often fits the block that it had.
size_t BufferPool::capacityFor(size_t size, Fit fit) const {
  const size_t step = std::max<size_t>(std::bit_floor(size) / 8, format::kBufferAlignment);
  const size_t capacity = std::max(step, (size + step - 1) / step * step);
  return isOnHost_ && fit == Fit::Loose ? roundToHugePages(capacity) : capacity;
}

bool BufferPool::fits(const Block& block, size_t size, Fit fit) const {
  const size_t capacity = block.buffer.size, ideal = capacityFor(size, fit);
  return capacity >= size &&
         (capacity <= ideal || capacity - ideal <= (fit == Fit::Loose ? ideal : ideal / 8));
}

Block* BufferPool::take(size_t size, Fit fit) {
  std::unique_lock lock(mutex_);
  Block* block = takeIdle(size, fit);
  if (!block) {
    lock.unlock();
    auto fresh = std::make_unique<Block>();
    fresh->ageNode.push_back(fresh.get());
    fresh->sizeNode = BlocksBySize{{{}, fresh->ageNode.begin()}}.extract(BlocksBySize::key_type{});
    try {
      fresh->buffer = device_->allocate(capacityFor(size, fit));
    } catch (const Error&) {
      lock.lock();
      trim(0, lock);
      fresh->buffer = device_->allocate(size);
    }
    block = fresh.release();
    lock.lock();
  }
  takenBytes_ += costOf(*block);
  peakBytes_ = std::max(peakBytes_, takenBytes_);
  return block;
}

Block* BufferPool::takeIdle(size_t size, Fit fit) {
  const auto best = idleBySize_.lower_bound({size, 0});
  if (best == idleBySize_.end() || !fits(**best->second, size, fit)) return nullptr;
  Block* block = *best->second;
  block->ageNode.splice(block->ageNode.end(), idleByAge_, best->second);
  block->sizeNode = idleBySize_.extract(best);
  idleBytes_ -= costOf(*block);
  // One that was lent still counts its last holder.
  block->holders = 0;
  return block;
}

void BufferPool::giveBack(Block* block) noexcept {
  std::unique_lock lock(mutex_);
  takenBytes_ -= costOf(*block);
  keep(block, lock);
}

Bytes BufferPool::lend(Block* block, size_t size) {
  {
    const std::scoped_lock lock(mutex_);
    takenBytes_ -= costOf(*block);
  }
  const auto release = [weak = weak_from_this(), device = device_](Block* lent) {
    const std::shared_ptr<BufferPool> pool = weak.lock();
    if (!pool) return destroy(*device, lent);
    std::unique_lock lock(pool->mutex_);
    pool->keep(lent, lock);
  };
  return {std::shared_ptr<Block>(block, release), block->buffer.handle, size};
}

void BufferPool::endCall(bool isLast) noexcept {
  std::unique_lock lock(mutex_);
  if (isLast) residentBytes_ = takenBytes_;
  bool isOver = ++callsInPeriod_ == kCallsPerPeriod;
  if (idleBytes_ > kModestNeed) {
    const auto now = std::chrono::steady_clock::now();
    isOver |= now - periodStart_ > kLongestPeriod;
    if (isOver) periodStart_ = now;
  }
  if (isOver) {
    previous_ = std::exchange(current_, {});
    callsInPeriod_ = 0;
  }
  current_.add(peakBytes_ - std::min(peakBytes_, residentBytes_));
  peakBytes_ = takenBytes_;
  trim(idleLimit(), lock);
}

void BufferPool::keep(Block* block, std::unique_lock<ForkSafeMutex>& lock) noexcept {
  // On the host the newest block is the likeliest to be in a cache. A GPU reuses a command list
  // only if the call gets the same buffers again, whatever order they came back in.
  const uint64_t rank = isOnHost_ ? ~++returns_ : reinterpret_cast<uintptr_t>(block);
  block->sizeNode.key() = block->idleKey = {block->buffer.size, rank};
  idleBySize_.insert(std::move(block->sizeNode));
  idleByAge_.splice(idleByAge_.end(), block->ageNode);
  idleBytes_ += costOf(*block);
  trim(idleLimit(), lock);
}

size_t BufferPool::idleLimit() const {
  Needs recent = previous_;
  recent.add(current_.largest);
  recent.add(current_.second);
  const size_t running = peakBytes_ - std::min(peakBytes_, residentBytes_);
  const size_t need = std::max({running, recent.second, std::min(recent.largest, kModestNeed)});
  return std::min(need, SIZE_MAX / (kIdlePerNeed + 1)) * kIdlePerNeed + kIdleAllowance;
}

void BufferPool::trim(size_t bytes, std::unique_lock<ForkSafeMutex>& lock) noexcept {
  std::list<Block*> evicted;
  while (idleBytes_ > bytes) {
    const Block* oldest = idleByAge_.front();
    idleBytes_ -= costOf(*oldest);
    idleBySize_.erase(oldest->idleKey);
    evicted.splice(evicted.end(), idleByAge_, idleByAge_.begin());
  }
  lock.unlock();
  for (Block* block : evicted) destroy(*device_, block);
}

}  // namespace ingot::runtime

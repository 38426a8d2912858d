#include "runtime/recorder.h"

#include <utility>

#include "runtime/interrupt.h"

namespace ingot::runtime {
namespace {

// Beyond any of these the queue is flushed, so that a long loop runs in bounded memory.
constexpr size_t kMaxCommands = 2048;
constexpr size_t kMaxUnheldBlocks = 64;
constexpr size_t kMaxUnheldBytes = 64 << 20;

// A GPU cannot be stopped within a list, and some drivers end one that takes two seconds. So a
// limited amount of work is queued at a time. The limit follows the device's speed, to keep a
// list's time in this range.
constexpr double kFirstWorkLimit = 1 << 28;
constexpr std::chrono::milliseconds kShortList{20}, kLongList{200};

}  // namespace

void checkWithin(const Block* block, int64_t offset, int64_t length) {
  const size_t size = block ? block->size : 0;
  if (offset < 0 || length < 0 || offset > size || length > size - offset)
    fail("the module is faulty: it uses {} bytes at offset {} of a buffer of {}", length, offset,
         size);
}

Recorder::Recorder(Device& device, const Code& code, BufferPool& pool)
    : device_(device), pool_(pool), workLimit_(kFirstWorkLimit) {
  list_.code = &code;
}

void Recorder::hold(Block*& holder, Block* block) noexcept {
  if (block && block->kind == Block::Kind::Pooled) ++block->holders;
  Block* old = std::exchange(holder, block);
  if (!old || old->kind != Block::Kind::Pooled || --old->holders > 0) return;
  if (list_.commands.empty()) return pool_.giveBack(old);
  unheld_.push_back(old);
  unheldBytes_ += old->buffer.size;
}

Block* Recorder::takeUnheld(size_t size, Fit fit) {
  // The newest is the likeliest to be in a cache, and older ones are not worth a long search.
  const auto last = unheld_.rbegin() + std::min(unheld_.size(), kMaxUnheldBlocks);
  auto best = last;
  for (auto each = unheld_.rbegin(); each != last; ++each)
    if ((best == last || (*each)->buffer.size < (*best)->buffer.size) &&
        pool_.fits(**each, size, fit))
      best = each;
  if (best == last) return nullptr;
  Block* block = *best;
  unheld_.erase(std::next(best).base());
  unheldBytes_ -= block->buffer.size;
  return block;
}

void Recorder::allocate(Block*& holder, size_t size, Fit fit) {
  hold(holder, nullptr);
  Block* block = takeUnheld(size, fit);
  if (block) {
    barrier();
  } else {
    if (unheld_.size() > kMaxUnheldBlocks || unheldBytes_ > kMaxUnheldBytes) flush();
    block = pool_.take(size, fit);
  }
  block->size = size;
  block->holders = 1;
  holder = block;
}

void Recorder::replaceWithCopy(Block*& holder, size_t size, size_t room, Fit fit) {
  checkWithin(holder, 0, static_cast<int64_t>(size));
  Block* copy = nullptr;
  allocate(copy, room, fit);
  const Block* source = holder;
  try {
    bind(source, 0, static_cast<int64_t>(size), format::Access::Read);
    bind(copy, 0, static_cast<int64_t>(size), format::Access::Write);
    barrier();
    append({.kind = Command::Kind::Copy});
    barrier();
  } catch (...) {
    hold(copy, nullptr);
    throw;
  }
  hold(holder, nullptr);
  holder = copy;
}

void Recorder::bind(const Block* block, int64_t offset, int64_t length, format::Access access) {
  if (length == 0) {
    list_.bindings.push_back({block ? block->buffer.handle : nullptr, 0, 0, access});
    return;
  }
  checkWithin(block, offset, length);
  if (access != format::Access::Read && block->kind != Block::Kind::Pooled)
    fail("the module is faulty: it writes to an input or a constant");
  list_.bindings.push_back(
      {block->buffer.handle, static_cast<size_t>(offset), static_cast<size_t>(length), access});
}

void Recorder::dispatch(uint32_t kernel, int64_t tasks, size_t scratch, double operations) {
  append({.kernel = kernel, .tasks = tasks, .scratch = scratch, .work = operations});
}

void Recorder::append(Command command) {
  command.barrier = std::exchange(barrier_, false);
  command.firstBinding = std::exchange(next_.firstBinding, list_.bindings.size());
  command.firstScalar = std::exchange(next_.firstScalar, list_.scalars.size());
  for (size_t i = command.firstBinding; i < list_.bindings.size(); ++i)
    command.work += static_cast<double>(list_.bindings[i].length);
  list_.commands.push_back(command);
  queuedWork_ += command.work;
  if (queuedWork_ > workLimit_ && !device_.sharesHostMemory())
    flushAndAdjustLimit();
  else if (list_.commands.size() >= kMaxCommands)
    flush();
}

/// The limit moves in large steps and then rests, since a GPU reuses only a list that is the same.
void Recorder::flushAndAdjustLimit() {
  const double share = workLimit_ / queuedWork_;
  const auto start = Interrupt::Clock::now();
  flush();
  const auto time = Interrupt::Clock::now() - start;
  if (time * share < kShortList) workLimit_ *= 4;
  if (time * share > kLongList) workLimit_ /= 2;
}

void Recorder::flush() {
  const double work = queuedWork_;
  if (!list_.commands.empty()) device_.run(list_);
  discard();
  Interrupt::check(work);
}

void Recorder::discard() noexcept {
  list_.clear();
  next_ = {};
  queuedWork_ = 0;
  for (Block* block : unheld_) pool_.giveBack(block);
  unheld_.clear();
  unheldBytes_ = 0;
}

}  // namespace ingot::runtime

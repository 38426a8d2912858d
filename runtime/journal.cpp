#include "runtime/journal.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "format/error.h"
#include "runtime/system.h"

namespace ingot::runtime {
namespace {

constexpr size_t kMaxPages = 4096;
/// Of the positions that are kept ready from one call to the next.
constexpr size_t kMaxSparePositions = 1 << 17;

/// The bytes of blocks on the host. It copies only those of a device with memory of its own, since
/// the call may have failed for lack of memory.
class HostViews {
 public:
  explicit HostViews(Device& device) : device_(device) {}

  std::byte* of(const Block* block) {
    if (device_.sharesHostMemory()) return static_cast<std::byte*>(block->buffer.handle);
    const auto [copy, isNew] = copies_.try_emplace(block, block->size);
    if (isNew) device_.read(block->buffer, 0, {copy->second.data(), block->size});
    return copy->second.data();
  }

  void writeBack() {
    for (const auto& [block, copy] : copies_)
      device_.write(block->buffer, {copy.data(), copy.size()});
  }

 private:
  Device& device_;
  std::map<const Block*, Memory> copies_;
};

}  // namespace

void Journal::allocate(Block*& positions, Block*& elements, size_t count, size_t elementSize) {
  size_t positionBytes = 0, elementBytes = 0;
  if (__builtin_mul_overflow(count, sizeof(int64_t), &positionBytes) ||
      __builtin_mul_overflow(count, elementSize, &elementBytes))
    fail("a size is too large: it overflows 64 bits");
  recorder_.allocate(elements, elementBytes);
  // Straight from the pool, because the recorder's spare blocks may be in use by queued commands.
  recorder_.hold(positions, pool_.take(positionBytes));
  positions->size = positionBytes;
  if (device_.sharesHostMemory()) {
    std::fill_n(static_cast<int64_t*>(positions->buffer.handle), count, -1);
  } else if (count > 0) {
    if (unwritten_.size() < count) unwritten_.resize(count, -1);
    device_.write(positions->buffer, std::as_bytes(std::span(unwritten_).first(count)));
  }
}

void Journal::keep(Block* target, Block* positions, Block* elements, size_t elementSize) {
  Page& page = pages_.emplace_back(Page{.target = target, .elementSize = elementSize});
  recorder_.hold(page.positions, positions);
  recorder_.hold(page.elements, elements);
}

bool Journal::isFull() const { return pages_.size() >= kMaxPages; }

void Journal::undo() {
  HostViews targets(device_);
  for (const Page& page : std::views::reverse(pages_)) {
    const size_t size = page.elementSize;
    if (size == 0) continue;
    HostViews notes(device_);
    const auto* positions = reinterpret_cast<const int64_t*>(notes.of(page.positions));
    for (size_t i = page.positions->size / sizeof(int64_t); i-- > 0;)
      if (positions[i] >= 0 && positions[i] < page.target->size / size)
        std::copy_n(notes.of(page.elements) + i * size, size,
                    targets.of(page.target) + positions[i] * size);
  }
  targets.writeBack();
}

void Journal::clear() noexcept {
  for (Page& page : pages_) {
    recorder_.hold(page.positions, nullptr);
    recorder_.hold(page.elements, nullptr);
  }
  pages_.clear();
  if (unwritten_.size() > kMaxSparePositions) unwritten_ = std::vector<int64_t>();
}

}  // namespace ingot::runtime

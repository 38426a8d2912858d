#include "runtime/drivers/gpu/recordings.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "runtime/drivers/gpu/batch.h"

namespace ingot::runtime::gpu {
namespace {

using format::gpu::Grid;

/// A call has one list for each stretch between the sizes and conditions that it reads back.
constexpr size_t kMaxRecordings = 64;
/// A step may have this many times the workgroups that it needs, and so many more. Those end at
/// once.
constexpr int64_t kMostSurplus = 4, kFewWorkgroups = 64;

int64_t workgroupsOf(const Step& step) { return int64_t{step.grid.width} * step.grid.height; }

/// Whether two batches differ in nothing but the sizes of their dispatches.
bool areAlike(const Batch& a, const Batch& b) {
  return std::ranges::equal(a.steps, b.steps, [](const Step& x, const Step& y) {
    return x.kind == y.kind && x.kernel == y.kernel &&
           std::ranges::equal(x.arguments, y.arguments, [&](const Argument& p, const Argument& q) {
             return p.buffer == q.buffer && p.offset == q.offset &&
                    (x.kind == Command::Kind::Dispatch || p.length == q.length);
           });
  });
}

bool hasWorkgroupsFor(const Step& recorded, const Step& wanted) {
  return workgroupsOf(recorded) >= workgroupsOf(wanted) &&
         workgroupsOf(recorded) <= kMostSurplus * workgroupsOf(wanted) + kFewWorkgroups;
}

/// For batches that are alike.
bool hasRoomFor(const Batch& recorded, const Batch& wanted) {
  return std::ranges::equal(recorded.steps, wanted.steps, [](const Step& own, const Step& other) {
    return hasWorkgroupsFor(own, other) &&
           std::ranges::equal(own.arguments, other.arguments, std::greater_equal(),
                              &Argument::length, &Argument::length);
  });
}

/// Tells the kernels the widths of the grids that they are launched with.
void writeGrids(Batch& batch) {
  for (const Step& step : batch.steps)
    if (step.kind == Command::Kind::Dispatch)
      std::memcpy(
          &batch.parameters[step.parameterOffset + format::gpu::kGridWidthWord * sizeof(uint32_t)],
          &step.grid.width, sizeof(uint32_t));
}

}  // namespace

Recordings::~Recordings() {
  entries_.clear();
  for (const auto& [number, spare] : spares_) backend_.free(spare);
  for (void* word : statusWords_) backend_.free(word);
}

Recordings::Taken Recordings::take(const CommandList& list, const format::VariantT* variant,
                                   Kernels& kernels) {
  Taken taken;
  if (const auto same = std::ranges::find(entries_, list, &Entry::list); same != entries_.end()) {
    taken.splice(taken.end(), entries_, same);
    return taken;
  }
  Batch batch = batchOf(list, variant, backend_.properties(), [&](size_t number) {
    if (!spares_.contains(number)) spares_.emplace(number, allocate_(kSpareBytes));
    return spares_[number];
  });
  const Batch* outgrown = nullptr;
  for (auto entry = entries_.begin(); entry != entries_.end() && taken.empty();) {
    const auto each = entry++;
    if (each->list.code != list.code || !areAlike(each->batch, batch)) continue;
    if (hasRoomFor(each->batch, batch))
      taken.splice(taken.end(), entries_, each);
    else if (!outgrown)
      outgrown = &each->batch;
  }
  if (taken.empty()) {
    if (outgrown) addRoom(batch, *outgrown);
    taken.push_back({.batch = std::move(batch)});
    record(taken.front(), kernels);
  } else {
    taken.front().batch.parameters = std::move(batch.parameters);
  }
  Entry& entry = taken.front();
  entry.list = list;
  entry.hasNewParameters = true;
  writeGrids(entry.batch);
  return taken;
}

/// Sizes that have changed are likely to change again.
void Recordings::addRoom(Batch& batch, const Batch& earlier) const {
  for (size_t i = 0; i < batch.steps.size(); ++i) {
    Step& step = batch.steps[i];
    if (step.kind != Command::Kind::Dispatch) continue;
    step.grid = hasWorkgroupsFor(earlier.steps[i], step)
                    ? earlier.steps[i].grid
                    : format::gpu::gridOf(std::min(2 * workgroupsOf(step), format::gpu::kMaxTasks));
    for (Argument& argument : step.arguments)
      if (const auto size = sizes_.find(argument.buffer); size != sizes_.end())
        argument.length =
            std::min(size->second - argument.offset,
                     backend_.properties().maxBindingBytes / kSpareBytes * kSpareBytes);
  }
}

void Recordings::record(Entry& entry, Kernels& kernels) {
  Batch batch = entry.batch;
  for (Step& step : batch.steps)
    for (Argument& argument : step.arguments) {
      if (argument.buffer != kStatusWord) continue;
      if (!entry.status && idleStatusWords_.empty()) {
        entry.status = statusWords_.emplace_back(allocate_(kSpareBytes));
        backend_.write(entry.status, std::array<std::byte, kSpareBytes>{});
      } else if (!entry.status) {
        entry.status = idleStatusWords_.back();
        idleStatusWords_.pop_back();
      }
      argument.buffer = entry.status;
    }
  entry.recording = kernels.record(std::move(batch));
}

void Recordings::giveBack(Taken taken) {
  taken.front().hasNewParameters = false;
  entries_.splice(entries_.begin(), taken);
  if (entries_.size() > kMaxRecordings)
    forgetIf([last = &entries_.back()](const Entry& entry) { return &entry == last; });
}

void Recordings::forgetBuffer(void* buffer) {
  sizes_.erase(buffer);
  forgetIf([&](const Entry& entry) {
    return std::ranges::count(entry.list.bindings, buffer, &BufferRange::handle) > 0;
  });
}

void Recordings::forgetCode(const Code* code) {
  forgetIf([&](const Entry& entry) { return entry.list.code == code; });
}

void Recordings::forgetIf(const std::function<bool(const Entry&)>& isStale) {
  entries_.remove_if([&](const Entry& entry) {
    if (!isStale(entry)) return false;
    if (entry.status) idleStatusWords_.push_back(entry.status);
    return true;
  });
}

}  // namespace ingot::runtime::gpu

// The batches that a device has recorded. One serves every later list with the same kernels and
// buffers, whatever its sizes, as long as it has workgroups and bytes enough. So the steps of a
// decoder, whose cache grows, are recorded again only each time that some size has doubled.
#pragma once

#include <list>
#include <map>
#include <unordered_map>

#include "runtime/drivers/gpu/backend.h"

namespace ingot::runtime::gpu {

class Recordings {
 public:
  struct Entry {
    /// The last list that it has served.
    CommandList list;
    /// Its parameters are those of that list.
    Batch batch;
    bool hasNewParameters = true;
    /// The buffer of the status word. Null if no kernel can fail.
    void* status = nullptr;
    std::unique_ptr<Recording> recording;
  };
  /// Holds one entry, which no other thread can take meanwhile.
  using Taken = std::list<Entry>;

  /// `allocate` gives a buffer for a size, or fails.
  Recordings(Backend& backend, std::function<void*(size_t)> allocate)
      : backend_(backend), allocate_(std::move(allocate)) {}
  ~Recordings();

  /// The variant is null if the list has only copies.
  Taken take(const CommandList& list, const format::VariantT* variant, Kernels& kernels);
  /// Its work is over, and its status word is zero again.
  void giveBack(Taken taken);

  void noteBuffer(void* buffer, size_t size) { sizes_[buffer] = size; }
  void forgetBuffer(void* buffer);
  void forgetCode(const Code* code);

 private:
  void addRoom(Batch& batch, const Batch& earlier) const;
  void record(Entry& entry, Kernels& kernels);
  void forgetIf(const std::function<bool(const Entry&)>& isStale);

  Backend& backend_;
  std::function<void*(size_t)> allocate_;
  /// The latest to run comes first.
  std::list<Entry> entries_;
  std::unordered_map<void*, size_t> sizes_;
  std::map<size_t, void*> spares_;
  std::vector<void*> statusWords_, idleStatusWords_;
};

}  // namespace ingot::runtime::gpu

// Buffers in Vulkan memory. A device may allow as few as 4096 allocations, so buffers share them.
#pragma once

#include <list>
#include <map>

#include "runtime/drivers/vulkan/context.h"

namespace ingot::runtime::gpu::vulkan {

/// One allocation of Vulkan memory.
struct Chunk {
  VkDeviceMemory memory;
  size_t size;
  /// The free ranges, from offset to length. No two touch.
  std::map<size_t, size_t> gaps;
};

struct DeviceBuffer {
  VkBuffer handle = VK_NULL_HANDLE;
  Chunk* chunk = nullptr;
  size_t offset = 0;
  size_t length = 0;
};

inline VkBuffer handleOf(void* buffer) { return static_cast<DeviceBuffer*>(buffer)->handle; }

class Allocator {
 public:
  enum class Place : uint8_t { Device, Host };

  Allocator(Context& context, Place place) : vk_(context), place_(place) {}
  Allocator(const Allocator&) = delete;
  ~Allocator();

  /// Null if there is no room.
  DeviceBuffer* allocate(size_t size);
  void free(DeviceBuffer* buffer) noexcept;

 private:
  bool place(DeviceBuffer& buffer, const VkMemoryRequirements& needs);
  bool addChunk(size_t size, uint32_t allowedTypes);
  /// The best type of each heap, from the best heap down.
  std::vector<uint32_t> memoryTypes(uint32_t allowedTypes) const;
  void freeEmptyChunks(size_t keptBytes) noexcept;

  Context& vk_;
  Place place_;
  std::list<Chunk> chunks_;
};

}  // namespace ingot::runtime::gpu::vulkan

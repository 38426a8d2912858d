#include "runtime/drivers/vulkan/allocator.h"

#include <set>

#include "format/error.h"

namespace ingot::runtime::gpu::vulkan {
namespace {

/// A buffer of more than half of this has a chunk to itself.
constexpr size_t kChunkBytes = size_t{16} << 20;

bool takeGap(Chunk& chunk, DeviceBuffer& buffer) {
  for (auto [offset, length] : chunk.gaps) {
    if (length < buffer.length) continue;
    if (length > buffer.length) chunk.gaps[offset + buffer.length] = length - buffer.length;
    chunk.gaps.erase(offset);
    buffer.chunk = &chunk;
    buffer.offset = offset;
    return true;
  }
  return false;
}

void returnGap(const DeviceBuffer& buffer) {
  std::map<size_t, size_t>& gaps = buffer.chunk->gaps;
  const auto joinNext = [&](auto gap) {
    const auto next = std::next(gap);
    if (next == gaps.end() || gap->first + gap->second != next->first) return;
    gap->second += next->second;
    gaps.erase(next);
  };
  const auto gap = gaps.emplace(buffer.offset, buffer.length).first;
  joinNext(gap);
  if (gap != gaps.begin()) joinNext(std::prev(gap));
}

}  // namespace

Allocator::~Allocator() { freeEmptyChunks(0); }

DeviceBuffer* Allocator::allocate(size_t size) {
  const auto release = [this](DeviceBuffer* buffer) { free(buffer); };
  std::unique_ptr<DeviceBuffer, decltype(release)> buffer(new DeviceBuffer, release);
  const VkBufferCreateInfo info = {
      .sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
      .size = size,
      .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT |
               VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT};
  VkBuffer handle = VK_NULL_HANDLE;
  const VkResult result = vk_.CreateBuffer(vk_.device, &info, nullptr, &handle);
  if (isOutOfMemory(result)) return nullptr;
  if (result == VK_SUCCESS) buffer->handle = handle;
  vk_.check(result, "create a buffer");

  VkMemoryRequirements needs;
  vk_.GetBufferMemoryRequirements(vk_.device, handle, &needs);
  if (!place(*buffer, needs)) return nullptr;
  vk_.check(vk_.BindBufferMemory(vk_.device, handle, buffer->chunk->memory, buffer->offset),
            "give a buffer its memory");
  return buffer.release();
}

void Allocator::free(DeviceBuffer* buffer) noexcept {
  vk_.DestroyBuffer(vk_.device, buffer->handle, nullptr);
  if (buffer->chunk) returnGap(*buffer);
  delete buffer;
  freeEmptyChunks(kChunkBytes);
}

bool Allocator::place(DeviceBuffer& buffer, const VkMemoryRequirements& needs) {
  // Buffers of one usage have the same alignment and memory types, so every gap suits every buffer.
  const size_t step = std::max<size_t>(needs.alignment, format::gpu::kOffsetAlignment);
  buffer.length = needs.size + -needs.size % step;
  // Memory can be mapped only once, so each buffer of the host has its own.
  if (place_ == Place::Device && buffer.length <= kChunkBytes / 2) {
    for (Chunk& chunk : chunks_)
      if (takeGap(chunk, buffer)) return true;
    if (addChunk(kChunkBytes, needs.memoryTypeBits)) return takeGap(chunks_.back(), buffer);
  }
  freeEmptyChunks(0);
  return addChunk(buffer.length, needs.memoryTypeBits) && takeGap(chunks_.back(), buffer);
}

bool Allocator::addChunk(size_t size, uint32_t allowedTypes) {
  for (const uint32_t type : memoryTypes(allowedTypes)) {
    if (size > vk_.memory.memoryHeaps[vk_.memory.memoryTypes[type].heapIndex].size) continue;
    const VkMemoryAllocateInfo info = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, nullptr, size, type};
    VkDeviceMemory memory = VK_NULL_HANDLE;
    const VkResult result = vk_.AllocateMemory(vk_.device, &info, nullptr, &memory);
    if (isOutOfMemory(result)) continue;
    if (result == VK_SUCCESS) chunks_.push_back({memory, size, {{0, size}}});
    vk_.check(result, "allocate memory");
    return true;
  }
  return false;
}

std::vector<uint32_t> Allocator::memoryTypes(uint32_t allowedTypes) const {
  constexpr VkMemoryPropertyFlags kMappable =
      VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
  const VkMemoryPropertyFlags needed = place_ == Place::Host ? kMappable : 0;
  const VkMemoryPropertyFlags wanted = place_ == Place::Host ? VK_MEMORY_PROPERTY_HOST_CACHED_BIT
                                                             : VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
  // Vulkan lists the types so that the first with given properties is the best.
  std::vector<uint32_t> types;
  std::set<uint32_t> heaps;
  for (const VkMemoryPropertyFlags flags : {needed | wanted, needed})
    for (uint32_t type = 0; type < vk_.memory.memoryTypeCount; ++type)
      if (const VkMemoryType& own = vk_.memory.memoryTypes[type];
          (allowedTypes >> type & 1) && (own.propertyFlags & flags) == flags &&
          heaps.insert(own.heapIndex).second)
        types.push_back(type);
  if (types.empty()) fail("the Vulkan device has no memory for buffers");
  return types;
}

void Allocator::freeEmptyChunks(size_t keptBytes) noexcept {
  chunks_.remove_if([&](const Chunk& chunk) {
    if (chunk.gaps.empty() || chunk.gaps.begin()->second != chunk.size) return false;
    if (chunk.size <= keptBytes) {
      keptBytes -= chunk.size;
      return false;
    }
    vk_.FreeMemory(vk_.device, chunk.memory, nullptr);
    return true;
  });
}

}  // namespace ingot::runtime::gpu::vulkan

#include "runtime/drivers/vulkan/spirv.h"

#include <algorithm>
#include <cstring>

namespace ingot::runtime::gpu::vulkan {
namespace {

constexpr uint32_t kMagic = 0x07230203, kHeaderWords = 5;
/// The first word of an OpDecorate of three words, and the last.
constexpr uint32_t kDecorate = 3 << 16 | 71, kNoContraction = 42;

}  // namespace

std::vector<uint32_t> wordsOf(const format::ShaderT& shader) {
  std::vector<uint32_t> words(shader.code.size() / sizeof(uint32_t));
  if (!words.empty())
    std::memcpy(words.data(), shader.code.data(), words.size() * sizeof(words[0]));
  if (words.size() < kHeaderWords || words[0] != kMagic ||
      shader.code.size() % sizeof(uint32_t) != 0)
    failToCompile("Vulkan", "it is not SPIR-V");
  return words;
}

std::vector<uint32_t> withoutNoContraction(std::span<const uint32_t> words) {
  std::vector<uint32_t> kept(words.begin(), words.begin() + kHeaderWords);
  for (std::span rest = words.subspan(kHeaderWords); !rest.empty();) {
    const std::span instruction = rest.first(std::clamp<size_t>(rest[0] >> 16, 1, rest.size()));
    if (instruction[0] != kDecorate || instruction.back() != kNoContraction)
      kept.insert(kept.end(), instruction.begin(), instruction.end());
    rest = rest.subspan(instruction.size());
  }
  return kept;
}

}  // namespace ingot::runtime::gpu::vulkan

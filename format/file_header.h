// The layout of a module file: this header, the metadata (module.fbs), then the data section.
// Weights lie outside the metadata so that they can be mapped, and can exceed FlatBuffers' 2 GB.
#pragma once

#include <array>
#include <cstdint>

namespace ingot::format {

inline constexpr std::array<char, 8> kMagic = {'\x89', 'I', 'N', 'G', 'O', 'T', '\r', '\n'};
inline constexpr uint32_t kVersion = 1;
/// A saved state is laid out as a module that has only a fingerprint and constants.
inline constexpr std::array<char, 8> kStateMagic = {'\x89', 'I', 'N', 'G', 'S', 'T', '\r', '\n'};
inline constexpr uint32_t kStateVersion = 1;
inline constexpr uint64_t kSectionAlignment = 4096;
/// Of every constant and every buffer that the runtime allocates.
inline constexpr uint64_t kBufferAlignment = 64;

/// Little-endian. The metadata follows at once.
struct FileHeader {
  std::array<char, 8> magic = kMagic;
  uint32_t version = kVersion;
  uint32_t reserved = 0;
  uint64_t metadataSize = 0;
  uint64_t metadataChecksum = 0;  ///< XXH3-64.
  uint64_t dataOffset = 0;        ///< A multiple of kSectionAlignment.
  uint64_t dataSize = 0;          ///< The file ends with the data section.
  std::array<uint64_t, 2> padding = {};
};
static_assert(sizeof(FileHeader) == 64);

}  // namespace ingot::format

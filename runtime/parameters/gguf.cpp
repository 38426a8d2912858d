// Reads GGUF versions 2 and 3: metadata, a table of tensors, and then the aligned data.
#include <algorithm>
#include <array>
#include <bit>

#include "format/signature.h"
#include "runtime/parameters/parameter_file.h"

namespace ingot::runtime {
namespace {

constexpr uint32_t kDefaultAlignment = 32;
constexpr uint32_t kMaxRank = 8;
constexpr unsigned kMaxNesting = 8;

constexpr uint32_t kUint32 = 4;
constexpr uint32_t kString = 8;
constexpr uint32_t kArray = 9;
/// By the number of a metadata type.
constexpr auto kValueSizes = std::to_array<size_t>({1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8});

/// Rows are stored in blocks. The quantized types have no element type: models take their bytes.
struct TensorType {
  uint32_t number;
  int64_t blockElements;
  int64_t blockBytes;
  std::optional<ElementType> element;
};

// clang-format off
constexpr auto kTensorTypes = std::to_array<TensorType>({
    {0, 1, 4, ElementType::F32}, {1, 1, 2, ElementType::F16}, {28, 1, 8, ElementType::F64},
    {30, 1, 2, ElementType::BF16}, {24, 1, 1, ElementType::I8}, {25, 1, 2, ElementType::I16},
    {26, 1, 4, ElementType::I32}, {27, 1, 8, ElementType::I64},
    // Q4_0, Q4_1, Q5_0, Q5_1, Q8_0, Q8_1
    {2, 32, 18}, {3, 32, 20}, {6, 32, 22}, {7, 32, 24}, {8, 32, 34}, {9, 32, 36},
    // Q2_K to Q6_K, Q8_K
    {10, 256, 84}, {11, 256, 110}, {12, 256, 144}, {13, 256, 176}, {14, 256, 210}, {15, 256, 292},
    // IQ2_XXS, IQ2_XS, IQ3_XXS, IQ1_S, IQ4_NL, IQ3_S, IQ2_S, IQ4_XS, IQ1_M
    {16, 256, 66}, {17, 256, 74}, {18, 256, 98}, {19, 256, 50}, {20, 32, 18}, {21, 256, 110},
    {22, 256, 82}, {23, 256, 136}, {29, 256, 56},
    // TQ1_0, TQ2_0, MXFP4, NVFP4, Q1_0
    {34, 256, 54}, {35, 256, 66}, {39, 32, 17}, {40, 64, 36}, {41, 128, 18},
});
// clang-format on

std::string_view readString(FieldReader& reader) {
  return reader.take(reader.next<uint64_t>()).text();
}

void skipValues(FieldReader& reader, uint32_t type, uint64_t count, unsigned depth) {
  if (type >= kValueSizes.size() || depth > kMaxNesting) fail("its metadata is malformed");
  if (kValueSizes[type] != 0) {
    reader.take(std::min(count, UINT64_MAX / 8) * kValueSizes[type]);
    return;
  }
  for (uint64_t i = 0; i < count; ++i) {
    if (type == kString) readString(reader);
    if (type != kArray) continue;
    const auto elementType = reader.next<uint32_t>();
    skipValues(reader, elementType, reader.next<uint64_t>(), depth + 1);
  }
}

/// Returns the alignment of the data.
uint32_t readMetadata(const Bytes& file, FieldReader& reader, uint64_t count,
                      ParameterFacts* facts) {
  uint32_t alignment = kDefaultAlignment;
  for (uint64_t i = 0; i < count; ++i) {
    const std::string_view key = readString(reader);
    const size_t start = reader.position();
    const auto type = reader.next<uint32_t>();
    if (key == "general.alignment") {
      alignment = type == kUint32 ? reader.next<uint32_t>() : 0;
    } else if (facts && type == kString) {
      facts->push_back({std::string(key), std::string(readString(reader))});
    } else {
      skipValues(reader, type, 1, 0);
      if (facts)
        facts->push_back({std::string(key), {}, file.slice(start, reader.position() - start)});
    }
    if (!std::has_single_bit(alignment)) fail("its alignment is not a power of two");
  }
  return alignment;
}

ParameterEntry readDescription(FieldReader& reader) {
  ParameterEntry entry{std::string(readString(reader))};
  const auto rank = reader.next<uint32_t>();
  if (rank > kMaxRank) fail("'{}' has rank {}", entry.key, rank);
  // The innermost dimension comes first.
  for (uint32_t i = 0; i < rank; ++i)
    entry.shape.insert(entry.shape.begin(), reader.next<int64_t>());

  const auto number = reader.next<uint32_t>();
  const std::span known(kTensorTypes);
  const auto type = std::ranges::find(known, number, &TensorType::number);
  if (type == known.end()) {
    entry.problem = fmt::format("has the GGUF type {}, which this release does not know", number);
    return entry;
  }
  entry.type = type->element;
  entry.ggufType = number;
  if (!entry.type) entry.foreignType = fmt::format("quantized blocks of GGUF type {}", number);

  std::vector<int64_t> blocks = entry.shape;
  if (blocks.empty()) blocks.push_back(1);
  if (blocks.back() % type->blockElements != 0) fail("the rows of '{}' end mid-block", entry.key);
  blocks.back() /= type->blockElements;
  blocks.push_back(type->blockBytes);
  entry.size = denseByteSize(ElementType::U8, blocks);
  return entry;
}

}  // namespace

std::optional<uint32_t> ggufNumberOf(ElementType type) {
  for (const TensorType& each : kTensorTypes)
    if (each.element == type) return each.number;
  return std::nullopt;
}

std::vector<ParameterEntry> readGguf(const Bytes& file, ParameterFacts* facts) {
  FieldReader reader(file);
  reader.take(4);
  if (const auto version = reader.next<uint32_t>(); version != 2 && version != 3)
    fail("it has GGUF version {}; only little-endian versions 2 and 3 are supported", version);
  const auto tensorCount = reader.next<uint64_t>();
  const size_t alignment = readMetadata(file, reader, reader.next<uint64_t>(), facts);

  std::vector<ParameterEntry> entries;
  std::vector<uint64_t> offsets;
  for (uint64_t i = 0; i < tensorCount; ++i) {
    entries.push_back(readDescription(reader));
    offsets.push_back(reader.next<uint64_t>());
  }
  const size_t dataStart = (reader.position() + alignment - 1) / alignment * alignment;
  for (size_t i = 0; i < entries.size(); ++i)
    entries[i].bytes = after(file, dataStart).slice(offsets[i], entries[i].size);
  return entries;
}

}  // namespace ingot::runtime

#include "format/container.h"

#include <algorithm>
#include <cstring>

#include <xxhash.h>

#include "format/error.h"

namespace ingot::format {
namespace {

constexpr unsigned kMaxDepth = 16;
constexpr unsigned kMaxTables = 1 << 26;

/// FlatBuffers' verifier checks that a vector's length is aligned, but not elements that are wider.
bool registersAreAligned(const Module& module) {
  auto isAligned = [](const Function* function) {
    const auto* registers = function ? function->registers() : nullptr;
    return flatbuffers::VectorLength(registers) == 0 ||
           reinterpret_cast<uintptr_t>(registers->Data()) % alignof(int64_t) == 0;
  };
  auto all = [](const auto* tables, auto test) {
    return !tables || std::all_of(tables->begin(), tables->end(), test);
  };
  return all(module.variants(), [&](const Variant* variant) {
    return isAligned(variant->initializer()) && isAligned(variant->self_check()) &&
           all(variant->functions(), isAligned) && all(variant->state_functions(), isAligned);
  });
}

}  // namespace

std::vector<Bytes> writeContainer(FileHeader header, const ModuleT& metadata,
                                  std::span<const Bytes> contents) {
  flatbuffers::FlatBufferBuilder packed;
  packed.Finish(Module::Pack(packed, &metadata));
  header.metadataSize = packed.GetSize();
  header.metadataChecksum = XXH3_64bits(packed.GetBufferPointer(), packed.GetSize());
  header.dataOffset = (sizeof(header) + packed.GetSize() + kSectionAlignment - 1) /
                      kSectionAlignment * kSectionAlignment;

  std::vector<Bytes> pieces(1);
  const Bytes zeros = Bytes::holding(std::vector<std::byte>(kBufferAlignment));
  for (size_t i = 0; i < contents.size(); ++i) {
    const ConstantT& constant = *metadata.constants[i];
    if (!constant.key.empty()) continue;
    if (constant.offset > header.dataSize)
      pieces.push_back(zeros.slice(0, constant.offset - header.dataSize));
    pieces.push_back(contents[i]);
    header.dataSize = constant.offset + constant.size;
  }
  std::vector<std::byte> start(header.dataOffset);
  std::memcpy(start.data(), &header, sizeof(header));
  std::memcpy(start.data() + sizeof(header), packed.GetBufferPointer(), packed.GetSize());
  pieces[0] = Bytes::holding(std::move(start));
  return pieces;
}

Container::Container(Bytes file, std::string name, uint32_t version, std::string advice)
    : file_(std::move(file)), name_(std::move(name)), advice_(std::move(advice)) {
  if (file_.size() < sizeof(header_)) fail("{} is cut short: it has {} bytes", name_, file_.size());
  std::memcpy(&header_, file_.data(), sizeof(header_));
  if (header_.version != version)
    fail("{} has format version {}, and this runtime reads version {}{}", name_, header_.version,
         version, advice_);

  uint64_t size = 0;
  if (header_.metadataSize >= FLATBUFFERS_MAX_BUFFER_SIZE ||
      header_.dataOffset < sizeof(header_) + header_.metadataSize ||
      header_.dataOffset % kSectionAlignment != 0 ||
      __builtin_add_overflow(header_.dataOffset, header_.dataSize, &size) || size < file_.size())
    failAsDamaged("its header does not describe it");
  if (size > file_.size())
    fail("{} is cut short: it has {} of its {} bytes", name_, file_.size(), size);
}

ModuleT Container::metadata() const {
  const auto* packed = reinterpret_cast<const uint8_t*>(file_.data()) + sizeof(header_);
  if (XXH3_64bits(packed, header_.metadataSize) != header_.metadataChecksum)
    failAsDamaged("its metadata does not match its checksum");
  flatbuffers::Verifier verifier(packed, header_.metadataSize, kMaxDepth, kMaxTables);
  if (!VerifyModuleBuffer(verifier) || !registersAreAligned(*GetModule(packed)))
    failAsDamaged("its metadata is malformed");
  ModuleT metadata;
  GetModule(packed)->UnPackTo(&metadata);
  return metadata;
}

void Container::failAsDamaged(std::string_view problem) const {
  fail("{} is damaged: {}{}", name_, problem, advice_);
}

}  // namespace ingot::format

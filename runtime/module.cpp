#include "runtime/module.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include <xxhash.h>

#include "format/file_header.h"
#include "format/file_kind.h"
#include "runtime/system.h"
#include "runtime/verifier.h"

namespace ingot::runtime {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kMagic(format::kMagic.data(), format::kMagic.size());
constexpr unsigned kMaxDepth = 16;
constexpr unsigned kMaxTables = 1 << 26;
/// Of one shader, which is once for each variant of its target at most.
constexpr size_t kMostRepeats = 32;

/// A .vmfb is a FlatBuffer marked `IREE`, with or without a size prefix, alone or in a zip file.
bool isIreeModule(std::string_view file) {
  if (file.size() < 12) return false;
  if (file.starts_with("PK\3\4")) return file.substr(0, 256).find("module.fb") != file.npos;
  return file[3] == '\0' && (file.substr(4, 4) == "IREE" || file.substr(8, 4) == "IREE");
}

/// Also true of a file that ends within the magic.
bool hasMagic(std::string_view file) {
  return !file.empty() && kMagic.starts_with(file.substr(0, kMagic.size()));
}

format::FileHeader readHeader(const Bytes& file, const std::string& name) {
  if (isIreeModule(file.text()))
    fail("'{}' was compiled by IREE; recompile its source model with `ingot compile`", name);
  if (const FileKind kind = kindOf(file.text()); kind != FileKind::Unknown)
    fail("'{}' is not an Ingot module, but {}", name, describe(kind));
  if (!hasMagic(file.text()))
    fail("'{}' is {}; make one with `ingot compile`", name,
         file.size() == 0 ? "empty, and no Ingot module" : "not an Ingot module");
  format::FileHeader header;
  if (file.size() < sizeof(header)) fail("'{}' is cut short: it has {} bytes", name, file.size());
  std::memcpy(&header, file.data(), sizeof(header));
  if (header.version != format::kVersion)
    fail("'{}' has format version {}, and this runtime reads version {}; recompile the model", name,
         header.version, format::kVersion);

  uint64_t size = 0;
  if (header.metadataSize >= FLATBUFFERS_MAX_BUFFER_SIZE ||
      header.dataOffset < sizeof(header) + header.metadataSize ||
      header.dataOffset % format::kSectionAlignment != 0 ||
      __builtin_add_overflow(header.dataOffset, header.dataSize, &size) || size < file.size())
    fail("'{}' is damaged: its header does not describe it; recompile the model", name);
  if (size > file.size())
    fail("'{}' is cut short: it has {} of its {} bytes", name, file.size(), size);
  return header;
}

/// FlatBuffers' verifier checks that a vector's length is aligned, but not elements that are wider.
bool registersAreAligned(const format::Module& module) {
  auto isAligned = [](const format::Function* function) {
    const auto* registers = function ? function->registers() : nullptr;
    return flatbuffers::VectorLength(registers) == 0 ||
           reinterpret_cast<uintptr_t>(registers->Data()) % alignof(int64_t) == 0;
  };
  auto all = [](const auto* tables, auto test) {
    return !tables || std::all_of(tables->begin(), tables->end(), test);
  };
  return all(module.variants(), [&](const format::Variant* variant) {
    return isAligned(variant->initializer()) && isAligned(variant->self_check()) &&
           all(variant->functions(), isAligned);
  });
}

void restoreRepeatedShaders(format::ModuleT& module) {
  std::vector<format::ShaderT*> shaders;
  for (const auto& variant : module.variants)
    if (variant->gpu)
      for (const auto& shader : variant->gpu->shaders) shaders.push_back(shader.get());
  std::vector<size_t> repeats(shaders.size());
  for (size_t i = 0; i < shaders.size(); ++i) {
    if (shaders[i]->repeats == 0) continue;
    const uint64_t original = uint64_t{i} + shaders[i]->repeats;
    if (original >= shaders.size() || ++repeats[original] > kMostRepeats)
      fail("shader {} repeats one that it cannot", i);
    shaders[i]->code = shaders[original]->code;
  }
}

}  // namespace

bool Module::isCompiled(const Bytes& file) {
  return hasMagic(file.text()) || isIreeModule(file.text());
}

std::shared_ptr<const Module> Module::load(Bytes file, std::string name) {
  const format::FileHeader header = readHeader(file, name);
  if (reinterpret_cast<uintptr_t>(file.data()) % format::kBufferAlignment != 0)
    file = join({&file, 1});

  std::shared_ptr<Module> module(new Module);
  try {
    const auto* metadata = reinterpret_cast<const uint8_t*>(file.data()) + sizeof(header);
    if (XXH3_64bits(metadata, header.metadataSize) != header.metadataChecksum)
      fail("its metadata does not match its checksum");
    flatbuffers::Verifier verifier(metadata, header.metadataSize, kMaxDepth, kMaxTables);
    if (!format::VerifyModuleBuffer(verifier) || !registersAreAligned(*format::GetModule(metadata)))
      fail("its metadata is malformed");
    format::GetModule(metadata)->UnPackTo(&module->metadata_);
    restoreRepeatedShaders(module->metadata_);
    verifyModule(module->metadata_, header.dataSize);
  } catch (const Error& error) {
    fail("'{}' is damaged: {}; recompile the model", name, error.what());
  }
  module->name_ = std::move(name);
  module->file_ = file;
  module->data_ = file.slice(header.dataOffset, header.dataSize);
  module->checked_ = std::vector<std::atomic<bool>>(module->metadata_.constants.size());
  return module;
}

const format::SignatureT& Module::signature(size_t function) const {
  if (function >= functionCount())
    fail("'{}' has no function {}; it has {}", name_, function, functionCount());
  return *metadata_.signatures[function];
}

Bytes Module::constant(size_t index) const {
  const format::ConstantT& constant = *metadata_.constants.at(index);
  Bytes bytes = data_.slice(constant.offset, constant.size);
  if (!checked_[index]) {
    if (XXH3_64bits(bytes.data(), bytes.size()) != constant.checksum)
      fail("'{}' is damaged: constant {} does not match its checksum; recompile the model", name_,
           index);
    checked_[index] = true;
  }
  return bytes;
}

}  // namespace ingot::runtime

#include "runtime/module.h"

#include <algorithm>
#include <bit>

#include <xxhash.h>

#include "format/container.h"
#include "format/file_kind.h"
#include "runtime/system.h"
#include "runtime/verifier.h"

namespace ingot::runtime {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kMagic(format::kMagic.data(), format::kMagic.size());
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

void refuseOtherFiles(const Bytes& file, const std::string& name) {
  if (isIreeModule(file.text()))
    fail("'{}' was compiled by IREE; recompile its source model with `ingot compile`", name);
  if (const FileKind kind = kindOf(file.text()); kind != FileKind::Unknown)
    fail("'{}' is not an Ingot module, but {}", name, describe(kind));
  if (!hasMagic(file.text()))
    fail("'{}' is {}; make one with `ingot compile`", name,
         file.size() == 0 ? "empty, and no Ingot module" : "not an Ingot module");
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
  refuseOtherFiles(file, name);
  if (reinterpret_cast<uintptr_t>(file.data()) % format::kBufferAlignment != 0)
    file = join({&file, 1});
  const format::Container container(std::move(file), "'" + name + "'", format::kVersion,
                                    "; recompile the model");
  std::shared_ptr<Module> module(new Module);
  module->metadata_ = container.metadata();
  try {
    restoreRepeatedShaders(module->metadata_);
    verifyModule(module->metadata_, container.data().size());
  } catch (const Error& error) {
    container.failAsDamaged(error.what());
  }
  module->name_ = std::move(name);
  module->file_ = container.file();
  module->data_ = container.data();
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

#include "runtime/parameters/parameters.h"

#include <algorithm>
#include <set>

#include "format/file_kind.h"
#include "format/narrow_elements.h"
#include "format/signature.h"
#include "runtime/system.h"

namespace ingot::runtime {
namespace {

/// The number of elements up to each axis.
std::set<uint64_t> runningCounts(std::span<const int64_t> shape) {
  std::set<uint64_t> counts = {1};
  uint64_t count = 1;
  for (const int64_t size : shape) counts.insert(count *= size);
  return counts;
}

/// Another rank fits if it only joins or splits neighbouring axes.
bool fitsShape(std::span<const int64_t> stored, const format::PortT& port) {
  if (stored.size() == port.shape.size()) return acceptsTensor(port, port.type, stored);
  std::vector<int64_t> shape;
  for (const auto& dimension : port.shape) shape.push_back(dimension->size);
  const std::set<uint64_t> given = runningCounts(stored), wanted = runningCounts(shape);
  // Another number of elements is reported as another size.
  return *given.rbegin() != *wanted.rbegin() || std::ranges::includes(given, wanted) ||
         std::ranges::includes(wanted, given);
}

/// A model may take a tensor's bytes as integers, or ignore signedness. But a different type of the
/// same width, or swapped sizes, would give wrong results without a sign.
bool fits(const ParameterEntry& entry, const format::PortT& port) {
  if (!entry.type) return entry.foreignType.empty() || isInteger(port.type);
  if (isInteger(port.type) && bitWidth(port.type) <= 8 &&
      bitWidth(*entry.type) != bitWidth(port.type))
    return true;
  const bool sameType =
      *entry.type == port.type || (isInteger(*entry.type) && isInteger(port.type) &&
                                   bitWidth(*entry.type) == bitWidth(port.type));
  return sameType && fitsShape(entry.shape, port);
}

Bytes valueOf(const ParameterEntry& entry, const format::ConstantT& parameter, bool copies) {
  const std::string& key = parameter.key;
  if (!entry.problem.empty()) fail("the parameter '{}' {}", key, entry.problem);
  const ElementType type = parameter.port ? parameter.port->type : ElementType::U8;
  if (parameter.port && !fits(entry, *parameter.port))
    fail("the parameter '{}' is {} in its file, but the model expects {}", key,
         entry.type ? typeText(*entry.type, entry.shape) : entry.foreignType,
         typeText(*parameter.port));
  if (entry.size == parameter.size) return normalizeElements(type, expand(entry, copies));
  if (isPackedInFiles(type) && entry.size == packedSize(type, parameter.size))
    return unpackElements(type, expand(entry, copies), parameter.size);
  fail("the parameter '{}' has {} bytes in its file, but the model expects {}", key, entry.size,
       parameter.size);
}

std::string inScope(const std::string& scope) {
  return scope.empty() ? "with no scope" : fmt::format("in the scope '{}'", scope);
}

}  // namespace

std::vector<ParameterEntry> readEntries(const Bytes& file, const std::string& path,
                                        ParameterFacts* facts) {
  const FileKind kind = kindOf(file.text());
  if (kind == FileKind::Irpa) return readIrpa(file);
  if (kind == FileKind::Gguf) return readGguf(file, facts);
  if (kind == FileKind::Safetensors) return readSafetensors(file, facts);
  if (kind == FileKind::SafetensorsIndex) return readShards(file, path, facts);
  if (file.size() == 0) fail("it is empty");
  if (kind == FileKind::Unknown) fail("it is not a safetensors, GGUF or IRPA file");
  fail("it is {}; weights must be in a safetensors, GGUF or IRPA file", describe(kind));
}

Bytes expand(const ParameterEntry& entry, bool copies) {
  Bytes bytes = copies && entry.file ? entry.file->copy(entry.bytes) : entry.bytes;
  if (bytes.size() == entry.size) return bytes;
  Memory memory(entry.size);
  for (size_t i = 0; i < entry.size; i += bytes.size())
    std::copy_n(bytes.data(), bytes.size(), memory.data() + i);
  return std::move(memory).freeze();
}

void Parameters::add(const std::string& scope, const Bytes& file, const std::string& path) {
  try {
    File added{scope, path};
    for (const ParameterEntry& entry : readEntries(file, path))
      added.entries.emplace(entry.key, entry);
    files_.push_back(std::move(added));
  } catch (const Error& error) {
    fail("cannot read parameters from '{}': {}", path, error.what());
  }
}

void Parameters::addFile(const std::string& scope, const std::string& path) {
  const auto file = std::make_shared<const OpenFile>(path);
  add(scope, file->mapping(), path);
  // Those of shards have their own.
  for (auto& [key, entry] : files_.back().entries)
    if (!entry.file) entry.file = file;
}

Bytes Parameters::find(const format::ConstantT& parameter) const { return lookUp(parameter, true); }

Bytes Parameters::findMapped(const format::ConstantT& parameter) const {
  return lookUp(parameter, false);
}

Bytes Parameters::lookUp(const format::ConstantT& parameter, bool copies) const {
  const std::string& key = parameter.key;
  const File* source = nullptr;
  Bytes value;
  for (const File& file : files_) {
    if (file.scope != parameter.scope) continue;
    for (auto [next, end] = file.entries.equal_range(key); next != end; ++next) {
      Bytes found = valueOf(next->second, parameter, copies);
      if (source && found.text() != value.text())
        fail("the parameter '{}' has one value in '{}' and another in '{}'; give only one", key,
             source->path, file.path);
      source = &file;
      value = std::move(found);
    }
  }
  if (source) return value;
  if (std::ranges::count(files_, parameter.scope, &File::scope) == 0)
    fail("the model needs the parameter '{}'; supply its file with --parameters={}FILE", key,
         parameter.scope.empty() ? "" : parameter.scope + "=");
  fail("the parameter '{}' is in none of the files given{}", key,
       parameter.scope.empty() ? "" : fmt::format(" for the scope '{}'", parameter.scope));
}

void Parameters::refuseUnusedFiles(std::span<const format::ConstantT> parameters) const {
  for (const File& file : files_) {
    const auto isSupplied = [&](const format::ConstantT& parameter) {
      return parameter.scope == file.scope && file.entries.contains(parameter.key);
    };
    if (std::ranges::any_of(parameters, isSupplied)) continue;
    if (parameters.empty())
      fail("the model holds all of its weights and takes no parameters, so '{}' cannot be used",
           file.path);
    fail("'{}', given {}, holds none of the model's parameters, such as '{}' {}", file.path,
         inScope(file.scope), parameters[0].key, inScope(parameters[0].scope));
  }
}

void Parameters::refuseUnusedFiles(const format::ModuleT& module) const {
  std::vector<format::ConstantT> parameters;
  for (const auto& constant : module.constants)
    if (!constant->key.empty()) parameters.push_back(*constant);
  refuseUnusedFiles(parameters);
}

}  // namespace ingot::runtime

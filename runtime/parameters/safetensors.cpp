// Reads safetensors: the size of a JSON table, the table, and then the data. A large checkpoint has
// several such files, its shards, and a JSON index that says which of them holds each tensor.
#include <filesystem>
#include <map>
#include <set>

#include <nlohmann/json.hpp>

#include "format/file_kind.h"
#include "format/narrow_elements.h"
#include "format/signature.h"
#include "runtime/parameters/parameter_file.h"
#include "runtime/system.h"

namespace ingot::runtime {
namespace {

/// The format's own limit.
constexpr uint64_t kMaxTableBytes = 100'000'000;
/// Not a type of the format. The Python package writes it for bytes that fit any type.
constexpr std::string_view kUntyped = "BYTES";

const std::map<std::string_view, ElementType>& typesByName() {
  using enum ElementType;
  // clang-format off
  static const std::map<std::string_view, ElementType> kTypes = {
      {"BOOL", Bool}, {"I8", I8}, {"I16", I16}, {"I32", I32}, {"I64", I64},
      {"U8", U8}, {"U16", U16}, {"U32", U32}, {"U64", U64},
      {"F16", F16}, {"BF16", BF16}, {"F32", F32}, {"F64", F64}, {"C64", C64},
      {"F8_E4M3", F8E4M3FN}, {"F8_E4M3FNUZ", F8E4M3FNUZ},
      {"F8_E5M2", F8E5M2}, {"F8_E5M2FNUZ", F8E5M2FNUZ}, {"F8_E8M0", F8E8M0FNU}, {"F4", F4E2M1FN}};
  // clang-format on
  return kTypes;
}

std::optional<ElementType> typeNamed(std::string_view name) {
  const auto found = typesByName().find(name);
  return found == typesByName().end() ? std::nullopt : std::optional(found->second);
}

ParameterEntry readEntry(const std::string& key, const nlohmann::json& row, const Bytes& data) {
  const auto [begin, end] = row.at("data_offsets").get<std::pair<uint64_t, uint64_t>>();
  const Bytes bytes = data.slice(begin, end - begin);
  const auto dtype = row.at("dtype").get<std::string>();
  ParameterEntry entry{key, bytes, bytes.size(), typeNamed(dtype),
                       row.at("shape").get<std::vector<int64_t>>()};
  if (!entry.type && dtype != kUntyped) entry.foreignType = fmt::format("of type {:.40}", dtype);
  if (entry.type) {
    const size_t count = denseByteSize(*entry.type, entry.shape) / byteSize(*entry.type);
    if (entry.size != packedSize(*entry.type, count))
      fail("'{}' has {} bytes, which do not make a {}", key, entry.size,
           typeText(*entry.type, entry.shape));
  }
  return entry;
}

/// The keys that the index assigns to each shard.
std::map<std::string, std::set<std::string>> readIndex(const Bytes& index) {
  const auto json = nlohmann::json::parse(index.text(), nullptr, false);
  const auto shardOf = json.find("weight_map");
  if (shardOf == json.end() || !shardOf->is_object())
    fail("as an index of safetensors shards, it must be valid JSON with a `weight_map` object");
  std::map<std::string, std::set<std::string>> keys;
  for (const auto& [key, shard] : shardOf->items()) {
    if (!shard.is_string()) fail("the index gives no file name for '{}'", key);
    keys[shard.get<std::string>()].insert(key);
  }
  return keys;
}

std::vector<ParameterEntry> readShard(const std::filesystem::path& folder,
                                      const std::filesystem::path& name, ParameterFacts* facts) {
  // An index may come from anyone, so it must not name the user's other files.
  if (name.has_root_path() || std::ranges::count(name, "..") > 0)
    fail("it must lie inside the folder of the index");
  const auto file = std::make_shared<const OpenFile>(folder / name);
  const FileKind kind = kindOf(file->mapping().text());
  if (kind != FileKind::Safetensors) fail("it is not safetensors, but {}", describe(kind));
  std::vector<ParameterEntry> entries = readSafetensors(file->mapping(), facts);
  for (ParameterEntry& entry : entries) entry.file = file;
  return entries;
}

}  // namespace

std::optional<std::string_view> safetensorsNameOf(ElementType type) {
  for (const auto& [name, each] : typesByName())
    if (each == type) return name;
  return std::nullopt;
}

std::vector<ParameterEntry> readSafetensors(const Bytes& file, ParameterFacts* facts) {
  FieldReader reader(file);
  const auto tableSize = reader.next<uint64_t>();
  if (tableSize > kMaxTableBytes) fail("its table is larger than the format allows");
  const auto table = nlohmann::json::parse(reader.take(tableSize).text(), nullptr, false);
  if (!table.is_object()) fail("its table is not valid JSON");
  const Bytes data = after(file, reader.position());

  std::vector<ParameterEntry> entries;
  for (const auto& [key, row] : table.items()) {
    if (key == "__metadata__") {
      for (const auto& [name, value] : row.items())
        if (facts && !value.is_structured())
          facts->push_back({name, value.is_string() ? value.get<std::string>() : value.dump()});
        else if (facts)
          fail("its metadata '{}' is not a string", name);
      continue;
    }
    try {
      entries.push_back(readEntry(key, row, data));
    } catch (const nlohmann::json::exception&) {
      fail("'{}' lacks a valid dtype, shape or data_offsets", key);
    }
  }
  return entries;
}

std::vector<ParameterEntry> readShards(const Bytes& index, const std::string& path,
                                       ParameterFacts* facts) {
  std::vector<ParameterEntry> entries;
  for (auto& [shard, keys] : readIndex(index)) {
    try {
      for (ParameterEntry& entry :
           readShard(std::filesystem::path(path).parent_path(), shard, facts))
        if (keys.erase(entry.key) > 0) entries.push_back(std::move(entry));
      if (!keys.empty()) fail("it lacks '{}', which the index puts there", *keys.begin());
    } catch (const Error& error) {
      fail("the shard '{}': {}", shard, error.what());
    }
  }
  return entries;
}

}  // namespace ingot::runtime

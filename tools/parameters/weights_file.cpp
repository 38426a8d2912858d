#include "tools/parameters/weights_file.h"

#include <map>
#include <set>

#include "format/signature.h"
#include "runtime/system.h"
#include "tools/report.h"

namespace ingot::tools {
namespace {

using runtime::ParameterEntry;

/// The name of safetensors' metadata, and of the empty IRPA entry whose note holds it.
constexpr std::string_view kFactsKey = "__metadata__";
/// How IREE's Turbine notes a tensor's type, by PyTorch's name for it, and its shape.
constexpr std::string_view kNotePrefix = "PYTORCH:";
// clang-format off
const std::map<std::string_view, ElementType> kNotedTypes = [] {
  using enum ElementType;
  return std::map<std::string_view, ElementType>{
      {"bool", Bool}, {"int8", I8}, {"int16", I16}, {"int32", I32}, {"int64", I64}, {"uint8", U8},
      {"uint16", U16}, {"uint32", U32}, {"uint64", U64}, {"float16", F16}, {"bfloat16", BF16},
      {"float32", F32}, {"float64", F64}, {"complex64", C64}, {"complex128", C128},
      {"float8_e4m3fn", F8E4M3FN}, {"float8_e4m3fnuz", F8E4M3FNUZ}, {"float8_e5m2", F8E5M2},
      {"float8_e5m2fnuz", F8E5M2FNUZ}, {"float8_e8m0fnu", F8E8M0FNU}};
}();
// clang-format on

void readNote(ParameterEntry& entry) {
  if (!entry.note.text().starts_with(kNotePrefix)) return;
  const Report note = Report::parse(entry.note.text().substr(kNotePrefix.size()), nullptr, false);
  try {
    const ElementType type = kNotedTypes.at(note.at("dtype").get<std::string>());
    const auto shape = note.at("shape").get<std::vector<int64_t>>();
    if (denseByteSize(type, shape) != entry.size) return;
    entry.type = type, entry.shape = shape, entry.note = {};
  } catch (const std::exception&) {
    // A note that cannot be understood stays as it is.
    return;
  }
}

/// The pieces of a file of little-endian fields.
class Writer {
 public:
  template <typename... Numbers>
  void put(Numbers... numbers) {
    (add(Bytes::holding(std::array{numbers})), ...);
  }
  void add(const Bytes& bytes) { size += pieces.emplace_back(bytes).size(); }
  void add(std::string text) { add(Bytes::holding(std::move(text))); }
  void add(const Writer& other) {
    for (const Bytes& piece : other.pieces) add(piece);
  }
  void align(uint64_t step, char filler = 0) { add(std::string(-size % step, filler)); }

  std::vector<Bytes> pieces;
  uint64_t size = 0;
};

std::string exactJson(const Report& value) {
  try {
    return value.dump();
  } catch (const Report::exception&) {
    fail("a name or some metadata is not UTF-8, which this format needs");
  }
}

Report stringsOf(const runtime::ParameterFacts& facts) {
  std::map<std::string, std::string> all;
  for (const runtime::ParameterFact& fact : facts) {
    if (!fact.text)
      fail("only GGUF can hold the metadata '{}'; --drop-metadata leaves it out", fact.key);
    all[fact.key] = *fact.text;
  }
  return all;
}

[[noreturn]] void failForType(const ParameterEntry& entry, std::string_view format) {
  if (!entry.type && entry.foreignType.empty())
    fail("the type of '{}' is not known, and {} needs one", entry.key, format);
  fail("'{}' is {}, which {} cannot hold", entry.key,
       entry.type ? typeText(*entry.type, entry.shape) : entry.foreignType, format);
}

void refuseNotes(const WeightsFile& file) {
  for (const ParameterEntry& entry : file.entries)
    if (entry.note.size() > 0)
      fail("only IRPA can hold the note on '{}'; --drop-metadata leaves it out", entry.key);
}

Writer asSafetensors(const WeightsFile& file) {
  // The format allows no gaps, so the widest elements go first to keep all of them aligned.
  std::multimap<size_t, const ParameterEntry*, std::greater<>> order;
  for (const ParameterEntry& entry : file.entries) {
    if (!entry.type || !runtime::safetensorsNameOf(*entry.type)) failForType(entry, "safetensors");
    order.emplace(byteSize(*entry.type), &entry);
  }
  refuseNotes(file);
  std::string table = file.facts.empty()
                          ? ""
                          : fmt::format(R"("{}":{},)", kFactsKey, exactJson(stringsOf(file.facts)));
  Writer data;
  for (const auto& [width, entry] : order) {
    const Report row = {{"dtype", *runtime::safetensorsNameOf(*entry->type)},
                        {"shape", entry->shape},
                        {"data_offsets", {data.size, data.size + entry->size}}};
    table += fmt::format("{}:{},", exactJson(entry->key), row.dump());
    data.add(runtime::expand(*entry, false));
  }
  Writer header, all;
  header.add("{" + table.substr(0, table.size() - 1) + "}");
  header.align(sizeof(uint64_t), ' ');
  all.put(header.size);
  all.add(header);
  all.add(data);
  return all;
}

Writer asGguf(const WeightsFile& file) {
  constexpr uint32_t kVersion = 3, kStringType = 8;
  constexpr size_t kAlignment = 32, kMostAxes = 4, kLongestName = 63;
  Writer all, data;
  auto putText = [&](const std::string& text) {
    all.put(uint64_t{text.size()});
    all.add(text);
  };
  all.add("GGUF");
  all.put(kVersion, uint64_t{file.entries.size()}, uint64_t{file.facts.size()});
  for (const runtime::ParameterFact& fact : file.facts) {
    if (fact.key == "general.alignment") fail("GGUF keeps the key '{}' for itself", fact.key);
    putText(fact.key);
    if (fact.text) all.put(kStringType);
    fact.text ? putText(*fact.text) : all.add(fact.stored);
  }
  for (const ParameterEntry& entry : file.entries) {
    const std::optional<uint32_t> type =
        entry.type ? runtime::ggufNumberOf(*entry.type) : entry.ggufType;
    if (!type || entry.shape.size() > kMostAxes) failForType(entry, "GGUF");
    if (entry.key.size() > kLongestName)
      fail("the name '{}' is over the {} bytes that GGUF allows", entry.key, kLongestName);
    putText(entry.key);
    all.put(static_cast<uint32_t>(entry.shape.size()));
    for (size_t axis = entry.shape.size(); axis-- > 0;) all.put(entry.shape[axis]);
    all.put(*type, data.size);
    data.add(runtime::expand(entry, false));
    data.align(kAlignment);
  }
  refuseNotes(file);
  all.align(kAlignment);
  all.add(data);
  return all;
}

std::string noteFor(const ParameterEntry& entry) {
  if (!entry.type && entry.foreignType.empty()) return std::string(entry.note.text());
  for (const auto& [name, type] : kNotedTypes)
    if (type == entry.type)
      return std::string(kNotePrefix) +
             Report{{"type", "Tensor"}, {"dtype", name}, {"shape", entry.shape}}.dump();
  failForType(entry, "IRPA");
}

Writer asIrpa(const WeightsFile& file) {
  constexpr uint64_t kHeaderBytes = 88, kEntryBytes = 76, kEntryAlignment = 16, kAlignment = 64,
                     kNone = 0;
  constexpr uint32_t kDataEntry = 2;
  Writer table, names, data;
  auto addEntry = [&](const std::string& key, const std::string& note, const Bytes& bytes) {
    table.align(kEntryAlignment);
    table.put(kEntryBytes, kDataEntry, kNone);
    for (const std::string& text : {key, note}) {
      table.put(names.size, uint64_t{text.size()});
      names.add(text);
    }
    data.align(kAlignment);
    table.put(kAlignment, data.size, uint64_t{bytes.size()});
    data.add(bytes);
  };
  for (const ParameterEntry& entry : file.entries)
    addEntry(entry.key, noteFor(entry), runtime::expand(entry, false));
  if (!file.facts.empty()) addEntry(std::string(kFactsKey), exactJson(stringsOf(file.facts)), {});

  const uint64_t tableStart = kHeaderBytes + -kHeaderBytes % kEntryAlignment,
                 namesStart = tableStart + table.size;
  const uint64_t dataStart = namesStart + names.size + -(namesStart + names.size) % kAlignment;
  Writer all;
  all.add("IRPA");
  // The version, the header's size, the next header, flags, the number of entries, and the
  // segments.
  all.put(uint32_t{0}, kHeaderBytes, kNone, kNone,
          uint64_t{file.entries.size() + !file.facts.empty()}, tableStart, table.size, namesStart,
          names.size, dataStart, data.size);
  all.align(kEntryAlignment);
  all.add(table);
  all.add(names);
  all.align(kAlignment);
  all.add(data);
  return all;
}

}  // namespace

WeightsFile WeightsFile::read(const std::string& path) {
  const Bytes bytes = runtime::mapFile(path);
  WeightsFile file;
  runtime::ParameterFacts facts;
  try {
    for (ParameterEntry& entry : runtime::readEntries(bytes, path, &facts)) {
      readNote(entry);
      const Report noted =
          entry.key == kFactsKey ? Report::parse(entry.note.text(), nullptr, false) : Report();
      if (entry.size > 0 || !noted.is_object() ||
          !std::all_of(noted.begin(), noted.end(), std::mem_fn(&Report::is_string)))
        file.entries.push_back(std::move(entry));
      else
        for (const auto& [key, value] : noted.items()) facts.push_back({key, textOf(value)});
    }
    // Shards repeat their metadata.
    std::map<std::string, std::optional<std::string>> seen;
    for (const runtime::ParameterFact& fact : facts)
      if (const auto [known, isNew] = seen.try_emplace(fact.key, fact.text);
          isNew || known->second != fact.text || !fact.text)
        file.facts.push_back(fact);
  } catch (const Error& error) {
    fail("cannot read parameters from '{}': {}", path, error.what());
  }
  return file;
}

std::vector<Bytes> WeightsFile::write(const std::string& path) const {
  std::set<std::string_view> names = {kFactsKey}, keys;
  for (const ParameterEntry& entry : entries) {
    if (!entry.problem.empty()) fail("the parameter '{}' {}", entry.key, entry.problem);
    if (!names.insert(entry.key).second) fail("the name '{}' is taken twice", entry.key);
  }
  for (const runtime::ParameterFact& fact : facts)
    if (!keys.insert(fact.key).second)
      fail("the metadata '{}' has several values; --drop-metadata leaves it out", fact.key);
  if (path.ends_with(".safetensors")) return asSafetensors(*this).pieces;
  if (path.ends_with(".gguf")) return asGguf(*this).pieces;
  if (path.ends_with(".irpa")) return asIrpa(*this).pieces;
  fail("'{}' must end in .safetensors, .gguf or .irpa", path);
}

}  // namespace ingot::tools

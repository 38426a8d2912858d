// Reads IREE's parameter archives: a chain of headers, each with segments for entries, names and
// data. Offsets count from the header that holds them.
#include <bit>

#include "runtime/parameters/parameter_file.h"

namespace ingot::runtime {
namespace {

constexpr size_t kEntryAlignment = 16;
constexpr size_t kMaxPattern = 16;
constexpr uint32_t kSkipEntry = 0;
constexpr uint32_t kSplatEntry = 1;
constexpr uint32_t kDataEntry = 2;

/// Reads an offset and a length, and returns that part of `whole`.
Bytes readRange(FieldReader& reader, const Bytes& whole) {
  const auto offset = reader.next<uint64_t>();
  const auto length = reader.next<uint64_t>();
  return length == 0 ? Bytes() : whole.slice(offset, length);
}

ParameterEntry readEntry(FieldReader& reader, uint32_t type, const Bytes& names,
                         const Bytes& storage) {
  reader.next<uint64_t>();  // Flags.
  ParameterEntry entry{std::string(readRange(reader, names).text())};
  entry.note = readRange(reader, names);
  reader.next<uint64_t>();  // The data's alignment.
  if (type == kDataEntry) {
    entry.bytes = readRange(reader, storage);
    entry.size = entry.bytes.size();
    return entry;
  }
  if (type != kSplatEntry) {
    entry.problem = "is stored outside its IRPA archive, which is not supported";
    return entry;
  }
  entry.size = reader.next<uint64_t>();
  const Bytes pattern = reader.take(kMaxPattern);
  const auto length = reader.next<uint8_t>();
  if (!std::has_single_bit(length) || length > kMaxPattern || entry.size % length != 0)
    fail("'{}' has an invalid pattern", entry.key);
  entry.bytes = pattern.slice(0, length);
  return entry;
}

/// Returns the offset of the next header, or zero.
uint64_t readArchive(const Bytes& archive, std::vector<ParameterEntry>& entries) {
  FieldReader header(archive);
  if (header.take(4).text() != "IRPA") fail("a header is malformed");
  if (const auto major = header.next<uint16_t>(); major != 0)
    fail("it has IRPA version {}, and only version 0 is supported", major);
  header.next<uint16_t>();  // Minor version.
  header.next<uint64_t>();  // The header's size.
  const auto next = header.next<uint64_t>();
  header.next<uint64_t>();  // Flags.
  const auto count = header.next<uint64_t>();
  const Bytes table = readRange(header, archive);
  const Bytes names = readRange(header, archive);
  const Bytes storage = readRange(header, archive);

  for (uint64_t i = 0, offset = 0; i < count; ++i) {
    const auto size = FieldReader(after(table, offset)).next<uint64_t>();
    FieldReader reader(table.slice(offset, size));
    reader.next<uint64_t>();
    if (const auto type = reader.next<uint32_t>(); type != kSkipEntry)
      entries.push_back(readEntry(reader, type, names, storage));
    offset += (size + kEntryAlignment - 1) / kEntryAlignment * kEntryAlignment;
  }
  return next;
}

}  // namespace

std::vector<ParameterEntry> readIrpa(const Bytes& file) {
  std::vector<ParameterEntry> entries;
  Bytes archive = file;
  while (const uint64_t next = readArchive(archive, entries)) archive = after(archive, next);
  return entries;
}

}  // namespace ingot::runtime

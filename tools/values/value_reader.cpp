#include "tools/values/value_reader.h"

#include <algorithm>

#include "format/file_kind.h"
#include "format/narrow_elements.h"
#include "format/signature.h"
#include "runtime/system.h"
#include "tools/values/npy.h"

namespace ingot::tools {
namespace {

using format::PortT;

bool sameWidthIntegers(ElementType x, ElementType y) {
  return isInteger(x) && isInteger(y) && bitWidth(x) == bitWidth(y);
}

/// `+1.5` is a number, and `+x.bin` a file.
bool namesFile(std::string_view text) {
  if (text.starts_with('@') || text.starts_with('*')) return true;
  if (!text.starts_with('+')) return false;
  const std::string word(text.substr(0, text.find_first_of(" ,")));
  char* end = nullptr;
  std::strtod(word.c_str(), &end);
  return *end != '\0';
}

std::optional<ElementType> typeOf(const PortT* port) {
  return port ? std::optional(port->type) : std::nullopt;
}

/// Gives an integer the signedness of a port that takes either.
HostTensor fitted(HostTensor tensor, const PortT* port) {
  if (port && acceptsType(*port, tensor.type) && tensor.type != port->type) {
    tensor.type = port->type;
    tensor.bytes = normalizeElements(tensor.type, tensor.bytes);
  }
  return tensor;
}

HostTensor readScalar(std::string_view text, const PortT* port) {
  if (text.empty() || (port && !port->shape.empty()))
    fail("write a type and values, as in 2x2xf32=1,2,3,4, or name a file, as in @x.npy");
  return parseElements(port ? ValueType{port->type, {}, port->signless} : ValueType{}, text);
}

HostTensor readMember(const NpzArray& array, std::optional<ElementType> type) {
  size_t offset = 0;
  return readNpy(array.npy, offset, type);
}

const NpzArray& arrayFor(std::span<const NpzArray> arrays, const PortT* port) {
  if (arrays.size() == 1) return arrays[0];
  const std::string name = port ? port->name : "";
  const auto found = std::ranges::find(arrays, name, &NpzArray::name);
  if (found == arrays.end())
    fail("the .npz archive has {} arrays, and none is named '{}'; give it alone, as @FILE",
         arrays.size(), name);
  return *found;
}

void refuseKnownFormat(const Bytes& file, std::string_view name) {
  if (const FileKind kind = kindOf(file.text()); kind != FileKind::Unknown)
    fail("{} is {}; an array must be in a .npy or .npz file, or be raw bytes", name,
         describe(kind));
}

/// As CSV is. The bytes of an array of numbers are practically never so.
bool isLinesOfAscii(std::string_view content) {
  return content.size() >= 8 && content.ends_with('\n') && isText(content) &&
         std::ranges::none_of(content, [](char c) { return (c & 0x80) != 0; });
}

}  // namespace

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(" \t")));
  return text.substr(0, text.find_last_not_of(" \t") + 1);
}

std::optional<HostTensor> ValueReader::read(std::string_view text, const PortT* port) {
  if (text == "(ignored)" || text == "(null)") return std::nullopt;
  if (text.starts_with('&')) text.remove_prefix(1);
  return fitted(readTensor(text, port), port);
}

HostTensor ValueReader::read(const NpzArray& array, const PortT* port) {
  return fitted(readMember(array, typeOf(port)), port);
}

bool ValueReader::continues(std::string_view text) {
  if (!text.starts_with('*')) return false;
  const File& file = open(text);
  return file.arrays.empty() && file.offset < file.bytes.size();
}

std::span<const NpzArray> ValueReader::arraysIn(std::string_view text) {
  if (!namesFile(text)) return {};
  return open(text).arrays;
}

void ValueReader::checkLeftovers() const {
  for (const auto& [path, file] : files_) {
    const size_t used = std::max(file.rawEnd, file.offset);
    if (file.rawEnd == 0 || used == file.bytes.size()) continue;
    refuseKnownFormat(file.bytes, fmt::format("'{}'", path));
    fmt::print(stderr, "warning: '{}' has {} bytes, and only the first {} are read\n", path,
               file.bytes.size(), used);
  }
}

ValueReader::File& ValueReader::open(std::string_view reference) {
  const auto [entry, isNew] = files_.try_emplace(std::string(reference.substr(1)));
  File& file = entry->second;
  if (isNew) file.bytes = runtime::mapFile(entry->first);
  if (isNew && kindOf(file.bytes.text()) == FileKind::Npz) file.arrays = readNpz(file.bytes);
  if (reference.starts_with('@')) file.offset = 0;
  return file;
}

HostTensor ValueReader::readTensor(std::string_view text, const PortT* port) {
  if (namesFile(text)) return readArray(open(text), typeOf(port), port);
  const size_t equals = std::min(text.find('='), text.size());
  std::optional<ValueType> type = parseType(trimmed(text.substr(0, equals)));
  if (!type && equals < text.size())
    fail("'{:.40}' is neither a type, such as 2x3xf32, nor an input's name",
         text.substr(0, equals));
  if (!type || (type->shape.empty() && equals == text.size())) return readScalar(text, port);

  if (port && type->signless && sameWidthIntegers(type->element, port->type))
    type->element = port->type;
  const std::string_view elements = trimmed(text.substr(std::min(equals + 1, text.size())));
  return namesFile(elements) ? readTyped(open(elements), *type, port)
                             : parseElements(*type, elements);
}

HostTensor ValueReader::readArray(File& file, std::optional<ElementType> type, const PortT* port) {
  if (!file.arrays.empty()) return readMember(arrayFor(file.arrays, port), type);
  if (file.offset == 0 && !isNpy(file.bytes)) refuseKnownFormat(file.bytes, "it");
  return readNpy(file.bytes, file.offset, type);
}

HostTensor ValueReader::readTyped(File& file, const ValueType& type, const PortT* port) {
  const size_t left = file.bytes.size() - file.offset;
  if (!file.arrays.empty() || isNpy(file.bytes.slice(file.offset, left))) {
    HostTensor tensor = readArray(file, type.element, port);
    if (type.signless && sameWidthIntegers(tensor.type, type.element)) tensor.type = type.element;
    if (tensor.type != type.element || tensor.shape != type.shape)
      fail("the file holds {}", typeText(tensor.type, tensor.shape));
    return tensor;
  }
  const size_t count = denseByteSize(type.element, type.shape) / byteSize(type.element);
  const size_t size = packedSize(type.element, count);
  // A model that takes bytes may well be given text.
  const bool isMisreadText = byteSize(type.element) > 1 && isLinesOfAscii(file.bytes.text());
  if (size > left || isMisreadText) refuseKnownFormat(file.bytes, "it");
  if (isMisreadText)
    fail("it is text, not raw bytes; write the values after the '=', or save them as .npy");
  if (size > left) fail("the file is cut short: it has {} of the {} bytes needed", left, size);
  const Bytes bytes = file.bytes.slice(std::exchange(file.offset, file.offset + size), size);
  file.rawEnd = std::max(file.rawEnd, file.offset);
  return {type.element, type.shape,
          normalizeElements(type.element, unpackElements(type.element, bytes, count))};
}

}  // namespace ingot::tools

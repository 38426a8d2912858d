// The readers of the file formats that hold named weights. They copy none of the weights.
#pragma once

#include <cstring>
#include <optional>
#include <string>
#include <vector>

#include "format/bytes.h"
#include "format/element_type.h"

namespace ingot::runtime {

class OpenFile;

struct ParameterEntry {
  std::string key;
  /// A part of the file: the whole value, or a pattern to repeat until there are `size` bytes.
  Bytes bytes;
  size_t size = 0;
  /// Absent when the file does not say, or names a type that Ingot lacks.
  std::optional<ElementType> type;
  std::vector<int64_t> shape;
  /// The file's name for a type that Ingot lacks. A model can take such a tensor only as integers.
  std::string foreignType;
  /// Why it cannot be read, if so. That is an error only for a model that needs it.
  std::string problem;
  /// The file that `bytes` are mapped from, if any.
  std::shared_ptr<const OpenFile> file;
  /// For converting: GGUF's number for its type, and what an IRPA file's writer has noted.
  std::optional<uint32_t> ggufType;
  Bytes note;
};

/// What a file says beside its tensors.
struct ParameterFact {
  std::string key;
  /// If it is a string.
  std::optional<std::string> text;
  /// Otherwise its type and value, as GGUF stores them.
  Bytes stored;
};
using ParameterFacts = std::vector<ParameterFact>;

/// Tells the format by the content. Each reader adds to `facts`, unless that is null.
std::vector<ParameterEntry> readEntries(const Bytes& file, const std::string& path,
                                        ParameterFacts* facts = nullptr);

std::vector<ParameterEntry> readSafetensors(const Bytes& file, ParameterFacts* facts = nullptr);
/// From the JSON index of a sharded checkpoint, whose shards lie beside `path`.
std::vector<ParameterEntry> readShards(const Bytes& index, const std::string& path,
                                       ParameterFacts* facts = nullptr);
std::vector<ParameterEntry> readGguf(const Bytes& file, ParameterFacts* facts = nullptr);
std::vector<ParameterEntry> readIrpa(const Bytes& file);

/// Nothing for a type that the format lacks.
std::optional<std::string_view> safetensorsNameOf(ElementType type);
std::optional<uint32_t> ggufNumberOf(ElementType type);

/// The whole value. With `copies`, later writes to its file do not reach it.
Bytes expand(const ParameterEntry& entry, bool copies);

/// Reads little-endian fields one after another, and fails at the end of the bytes.
class FieldReader {
 public:
  explicit FieldReader(Bytes bytes) : bytes_(std::move(bytes)) {}

  size_t position() const { return position_; }

  Bytes take(size_t size) {
    Bytes taken = bytes_.slice(position_, size);
    position_ += size;
    return taken;
  }

  template <typename Number>
  Number next() {
    Number value;
    std::memcpy(&value, take(sizeof(value)).data(), sizeof(value));
    return value;
  }

 private:
  Bytes bytes_;
  size_t position_ = 0;
};

/// What follows the first `offset` bytes.
inline Bytes after(const Bytes& bytes, size_t offset) {
  return bytes.slice(offset, offset <= bytes.size() ? bytes.size() - offset : 0);
}

}  // namespace ingot::runtime

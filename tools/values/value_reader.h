// Reads one value of the command line, from its text or from the file that it names.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>

#include "format/host_tensor.h"
#include "tools/values/npz.h"
#include "tools/values/text.h"

namespace ingot::tools {

std::string_view trimmed(std::string_view text);

/// Remembers where each file was last read, for the values that continue there.
class ValueReader {
 public:
  /// `port` says what is expected, where that is known. A value that does not fit is returned as
  /// it is. For `*FILE` this reads the next array.
  std::optional<HostTensor> read(std::string_view text, const format::PortT* port);
  static HostTensor read(const NpzArray& array, const format::PortT* port);

  /// Whether the text is `*FILE` and that file has more arrays.
  bool continues(std::string_view text);
  /// Empty unless the text names an .npz archive and nothing else.
  std::span<const NpzArray> arraysIn(std::string_view text);

  /// Call it after the last value. Raw bytes that are left over suggest a misread file, so this
  /// fails if the file has a known format, and otherwise warns.
  void checkLeftovers() const;

 private:
  struct File {
    Bytes bytes;
    size_t offset = 0;
    /// The end of the furthest raw bytes that were read.
    size_t rawEnd = 0;
    std::vector<NpzArray> arrays;
  };

  File& open(std::string_view reference);
  HostTensor readTensor(std::string_view text, const format::PortT* port);
  static HostTensor readArray(File& file, std::optional<ElementType> type,
                              const format::PortT* port);
  static HostTensor readTyped(File& file, const ValueType& type, const format::PortT* port);

  std::map<std::string, File> files_;
};

}  // namespace ingot::tools

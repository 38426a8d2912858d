// Reads and writes the layout that file_header.h describes, for modules and for saved state.
#pragma once

#include <span>
#include <string>

#include "format/bytes.h"
#include "format/file_header.h"
#include "format/module_generated.h"

namespace ingot::format {

/// `contents` has the bytes of each of the constants, which have their offsets already. Returns the
/// pieces of the file.
std::vector<Bytes> writeContainer(FileHeader header, const ModuleT& metadata,
                                  std::span<const Bytes> contents);

class Container {
 public:
  /// Checks the header, apart from its magic. `file` is aligned to kBufferAlignment. Messages start
  /// with `name`, and may end with `advice`.
  Container(Bytes file, std::string name, uint32_t version, std::string advice);

  const Bytes& file() const { return file_; }
  Bytes data() const { return file_.slice(header_.dataOffset, header_.dataSize); }
  /// Checks its checksum and its structure, but not what it says.
  ModuleT metadata() const;
  [[noreturn]] void failAsDamaged(std::string_view problem) const;

 private:
  Bytes file_;
  std::string name_, advice_;
  FileHeader header_;
};

}  // namespace ingot::format

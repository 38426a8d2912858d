// Makes MLIR text ready for MLIR's parser, in one pass that keeps every line where it is.
#pragma once

#include <string>
#include <vector>

#include <llvm/ADT/StringMap.h>

#include "compiler/import/source.h"

namespace ingot::mlir_import {

struct OpSighting {
  std::string name;
  unsigned line, column;
};

struct SourceText {
  /// Ops are spelled as this MLIR does. Debug locations are dropped, so that ops get their own.
  std::string text;
  /// The data of `dense_resource`s, which `text` no longer has.
  llvm::StringMap<Bytes> resources;
  /// The first use of each name that stands where an op's does. These tell what is unsupported in
  /// a text that cannot be parsed for that very reason.
  std::vector<OpSighting> ops;
};

SourceText prepareText(const Source& source);

}  // namespace ingot::mlir_import

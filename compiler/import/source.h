// A model as the user gave it, and the choices that affect how it is read.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "format/bytes.h"
#include "format/element_type.h"

namespace ingot {

/// How the files of `ingot reduce` start. They hold a program of Ingot's own dialect.
inline constexpr std::string_view kReproducerStart = R"({"ingot-reproducer":)";

struct Source {
  std::string name;  ///< For messages.
  Bytes bytes;       ///< ONNX, TFLite, or MLIR as text or bytecode.
  /// Where external data is looked for. Empty when the model is not a file.
  std::filesystem::path folder;
};

/// Names an input, and the result that is its next value. A `*` in both stands for the same text.
struct StatePattern {
  std::string input, result;
};

struct ImportOptions {
  /// Sizes for named dynamic dimensions.
  std::map<std::string, int64_t> dims;
  /// Values of dynamic dimensions that get code of their own, for calls that have them all.
  std::map<std::string, int64_t> specialize;
  /// Values of dynamic dimensions that kernels are tuned for.
  std::map<std::string, std::vector<int64_t>> typical;
  /// Inputs and results that leave the signature, and are kept from call to call.
  std::vector<StatePattern> state;
  /// Initializers of an ONNX model that become inputs, after the others.
  std::vector<std::string> overrides;
  /// Each dynamic axis of an ONNX model's inputs is a size of its own, whatever its name.
  bool independentDims = false;
  /// Element types to replace in the inputs and results.
  std::map<ElementType, ElementType> retype;
  /// Hides constants from folding, so that tests run real kernels.
  bool opaqueConstants = false;
};

}  // namespace ingot

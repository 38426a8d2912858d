// Tells the kind of a file by its content, so that a reader can say what it was given.
#pragma once

#include <cstdint>
#include <string_view>

namespace ingot {

/// MLIR, binary ONNX and Ingot's modules are Unknown here: their own readers judge them.
enum class FileKind : uint8_t {
  Unknown,
  // What stands in for another file, or wraps one.
  LfsPointer,
  WebPage,
  Utf16,
  Compressed,
  Tar,
  Zip,
  LanguageModel,
  // Models.
  OnnxTextProto,
  OnnxJson,
  OnnxSyntax,
  Ort,
  JaxExport,
  Hlo,
  Tflite,
  ExecuTorch,
  TensorFlow,
  // Weights.
  Safetensors,
  SafetensorsIndex,
  Gguf,
  Irpa,
  // Other data.
  Npy,
  Npz,
  OnnxTensor,
  Pickle,
  Hdf5,
  Json,
  Xml,
  Picture,
  Riff,
};

FileKind kindOf(std::string_view content);

/// Completes "the file is ...", as in "a NumPy .npz archive".
std::string_view describe(FileKind kind);

/// Whether it starts as text does. A binary format has control characters among its first fields.
bool isText(std::string_view content);

}  // namespace ingot

#include "format/file_kind.h"

#include <algorithm>
#include <array>

namespace ingot {
namespace {

using namespace std::string_view_literals;

struct FileMagic {
  std::string_view start;
  FileKind kind;
};

constexpr auto kFileMagics = std::to_array<FileMagic>({
    {"version https://git-lfs", FileKind::LfsPointer},
    {"\xFF\xFE", FileKind::Utf16},
    {"\xFE\xFF", FileKind::Utf16},
    {"\x1F\x8B\x08", FileKind::Compressed},
    {"\x28\xB5\x2F\xFD", FileKind::Compressed},
    {"\xFD\x37zXZ", FileKind::Compressed},
    {"BZh9", FileKind::Compressed},
    {"GGUF", FileKind::Gguf},
    {"IRPA", FileKind::Irpa},
    {"\x93NUMPY", FileKind::Npy},
    {"\x80\x02\x8A\x0A", FileKind::Pickle},  // As PyTorch wrote before version 1.6.
    {"\x80\x02\x63numpy", FileKind::Pickle},
    {"\x80\x03\x63numpy", FileKind::Pickle},
    {"\x80\x04\x95", FileKind::Pickle},
    {"\x80\x05\x95", FileKind::Pickle},
    {"\x89HDF", FileKind::Hdf5},
    {"\x89PNG", FileKind::Picture},
    {"\xFF\xD8\xFF", FileKind::Picture},
    {"GIF8", FileKind::Picture},
    {"RIFF", FileKind::Riff},
});

bool holdsAt(std::string_view content, size_t offset, std::string_view part) {
  return content.size() >= offset && content.substr(offset).starts_with(part);
}

bool holdsAnywhere(std::string_view content, std::string_view part) {
  return content.find(part) != content.npos;
}

/// Skips white space, and the comments of protobuf's text format.
std::string_view fromFirstWord(std::string_view text) {
  for (;;) {
    text.remove_prefix(std::min(text.size(), text.find_first_not_of(" \t\r\n")));
    if (!text.starts_with("# ")) return text;
    text.remove_prefix(std::min(text.size(), text.find('\n')));
  }
}

bool startsWithOnnxField(std::string_view text) {
  return std::ranges::any_of(
      std::array{"ir_version", "opset_import", "producer_name", "graph {"},
      [text = fromFirstWord(text)](const char* field) { return text.starts_with(field); });
}

FileKind kindOfText(std::string_view text) {
  constexpr auto kByteOrderMark = "\xEF\xBB\xBF"sv;
  text = fromFirstWord(text.substr(text.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0));
  if (text.starts_with("HloModule")) return FileKind::Hlo;
  if (startsWithOnnxField(text)) return FileKind::OnnxTextProto;
  if (text.starts_with('<')) {
    if (startsWithOnnxField(text.substr(1))) return FileKind::OnnxSyntax;
    if (text.starts_with("<?xml")) return FileKind::Xml;
    if (text.starts_with("<!DOCTYPE") || text.starts_with("<!doctype") || text.starts_with("<html"))
      return FileKind::WebPage;
  }
  if (!text.starts_with('{') || !fromFirstWord(text.substr(1)).starts_with('"'))
    return FileKind::Unknown;
  if (holdsAnywhere(text, "\"weight_map\"")) return FileKind::SafetensorsIndex;
  const bool isOnnx =
      holdsAnywhere(text, "\"opset_import\"") || holdsAnywhere(text, "\"opsetImport\"");
  return isOnnx ? FileKind::OnnxJson : FileKind::Json;
}

/// By the name of its first member.
FileKind kindOfZip(std::string_view content) {
  constexpr size_t kNameSize = 26, kName = 30;
  if (content.size() < kName) return FileKind::Zip;
  const size_t size =
      static_cast<uint8_t>(content[kNameSize]) | static_cast<uint8_t>(content[kNameSize + 1]) << 8;
  if (content.substr(kName, size) == "language-model.json") return FileKind::LanguageModel;
  return content.substr(kName, size).ends_with(".npy") ? FileKind::Npz : FileKind::Zip;
}

/// A FlatBuffer starts with the small offset of its root, and then may name its schema.
FileKind kindOfFlatBuffer(std::string_view content) {
  if (holdsAt(content, 4, "TFL3")) return FileKind::Tflite;
  if (holdsAt(content, 4, "ORTM")) return FileKind::Ort;
  if (holdsAt(content, 4, "ET12")) return FileKind::ExecuTorch;
  return holdsAnywhere(content, "StableHLO_v") ? FileKind::JaxExport : FileKind::Unknown;
}

/// If `message` starts with this protobuf tag, skips it and its number or length.
bool skipTag(std::string_view& message, char tag) {
  if (!message.starts_with(tag)) return false;
  do message.remove_prefix(1);
  while (!message.empty() && (message[0] & 0x80) != 0);
  message.remove_prefix(message.empty() ? 0 : 1);
  return true;
}

/// By its first tags, which are none that an ONNX model can start with.
FileKind kindOfProtobuf(std::string_view message) {
  // A GraphDef has a node with a name.
  if (skipTag(message, '\x0A'))
    return skipTag(message, '\x0A') ? FileKind::TensorFlow : FileKind::Unknown;
  size_t numbers = 0;
  while (skipTag(message, '\x08')) ++numbers;
  // A TensorProto has its sizes, its type, and then its elements or its name.
  if (skipTag(message, '\x10'))
    return message.find_first_of("\x22\x2A\x3A\x42\x4A\x52\x5A") == 0 ? FileKind::OnnxTensor
                                                                      : FileKind::Unknown;
  // A SavedModel and a Core ML model have a version, and then a message where ONNX has a name.
  const bool isNested = numbers == 1 && skipTag(message, '\x12') && message.starts_with('\x0A');
  return isNested ? FileKind::TensorFlow : FileKind::Unknown;
}

}  // namespace

bool isText(std::string_view content) {
  return std::ranges::none_of(content.substr(0, 256),
                              [](unsigned char c) { return c < ' ' && (c < '\t' || c > '\r'); });
}

FileKind kindOf(std::string_view content) {
  for (const auto& [start, kind] : kFileMagics)
    if (content.starts_with(start)) return kind;
  if (isText(content)) return kindOfText(content);
  if (content.starts_with("PK\x03\x04")) return kindOfZip(content);
  if (holdsAt(content, 4, "\0\0\0\0{"sv)) return FileKind::Safetensors;
  if (holdsAt(content, 256, "\0ustar"sv) && holdsAt(content, 99, "\0"sv)) return FileKind::Tar;
  if (content[0] % 4 == 0 && holdsAt(content, 1, "\0\0\0"sv)) return kindOfFlatBuffer(content);
  return kindOfProtobuf(content);
}

std::string_view describe(FileKind kind) {
  using enum FileKind;
  // clang-format off
  switch (kind) {
    case Unknown: break;
    case LfsPointer: return "a Git LFS pointer (`git lfs pull` fetches the real file)";
    case WebPage: return "an HTML page (as a failed download leaves)";
    case Utf16: return "UTF-16 text (save it as UTF-8)";
    case Compressed: return "compressed with gzip, Zstandard, xz or bzip2 (unpack it first)";
    case Tar: return "a tar archive (unpack it first)";
    case Zip: return "a ZIP archive, such as a PyTorch checkpoint, a .pt2 file or a Keras model";
    case OnnxTextProto: return "an ONNX model in protobuf's text format";
    case OnnxJson: return "an ONNX model in JSON";
    case OnnxSyntax: return "a model in ONNX's own text syntax";
    case Ort: return "a model in ONNX Runtime's ORT format";
    case JaxExport: return "a function that jax.export has serialized";
    case Hlo: return "XLA's HLO text";
    case Tflite: return "a TFLite model";
    case LanguageModel: return "a saved language model, for `ingot chat`, `ingot serve` or LanguageModel";
    case ExecuTorch: return "an ExecuTorch program";
    case TensorFlow: return "a TensorFlow or Core ML model";
    case Safetensors: return "a safetensors file";
    case SafetensorsIndex: return "the index of a sharded safetensors checkpoint";
    case Gguf: return "a GGUF file";
    case Irpa: return "an IRPA file";
    case Npy: return "a NumPy .npy file";
    case Npz: return "a NumPy .npz archive";
    case OnnxTensor: return "an ONNX TensorProto";
    case Pickle: return "a Python pickle";
    case Hdf5: return "an HDF5 file";
    case Json: return "JSON";
    case Xml: return "XML, such as an OpenVINO model";
    case Picture: return "a PNG, JPEG or GIF picture";
    case Riff: return "a WAV, WebP or AVI file";
  }
  // clang-format on
  return "a file of an unknown kind";
}

}  // namespace ingot

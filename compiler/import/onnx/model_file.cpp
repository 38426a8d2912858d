#include "compiler/import/onnx/model_file.h"

#include <cstring>

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/wire_format_lite.h>

#include "compiler/import/onnx/inlining_limits.h"
#include "compiler/import/onnx/node.h"
#include "format/file_kind.h"
#include "format/narrow_elements.h"
#include "format/signature.h"
#include "runtime/system.h"

namespace ingot::onnx {
namespace {

namespace io = google::protobuf::io;
using Wire = google::protobuf::internal::WireFormatLite;

constexpr int kMaxMessageDepth = 100;  // Protobuf's own limit.
constexpr size_t kMaxFileSize = std::numeric_limits<int>::max();

enum class Message : uint8_t { Model, Function, Graph, Node, Attribute, Sparse, Tensor, RawData };

/// The fields that lead from a model to the raw data of its tensors.
std::optional<Message> fieldMessage(Message parent, int field) {
  using enum Message;
  static const std::map<std::pair<Message, int>, Message> kFields = {
      {{Model, 7}, Graph},         {{Model, 25}, Function},   {{Function, 7}, Node},
      {{Function, 11}, Attribute}, {{Graph, 1}, Node},        {{Graph, 5}, Tensor},
      {{Graph, 15}, Sparse},       {{Node, 5}, Attribute},    {{Attribute, 5}, Tensor},
      {{Attribute, 6}, Graph},     {{Attribute, 22}, Sparse}, {{Sparse, 1}, Tensor},
      {{Sparse, 2}, Tensor},       {{Tensor, 9}, RawData}};
  auto found = kFields.find({parent, field});
  return found == kFields.end() ? std::nullopt : std::optional(found->second);
}

[[noreturn]] void failAsDamaged() {
  fail("this is not a valid ONNX file: it is damaged, cut short, or of another format");
}

/// Counts the nodes of the graph or function that `input` is in, without reading them.
void refuseTooManyNodes(io::CodedInputStream& input, int nodeField) {
  const void* start = nullptr;
  int size = 0;
  if (!input.GetDirectBufferPointer(&start, &size) || size < kMaxInlinedNodes) return;
  io::CodedInputStream ahead(static_cast<const uint8_t*>(start), size);
  int nodes = 0;
  for (uint32_t tag = 0; (tag = ahead.ReadTag()) != 0 && Wire::SkipField(&ahead, tag);)
    if (Wire::GetTagFieldNumber(tag) == nodeField && ++nodes > kMaxInlinedNodes)
      failAsTooManyNodes();
}

/// Protobuf copies every field that it parses. So it gets this copy of the message instead, where
/// each tensor's raw data is replaced by its position in the file.
std::string withoutRawData(io::CodedInputStream& input, Message message, int depth) {
  if (depth > kMaxMessageDepth) fail("graphs are nested too deeply: the limit is about 30 levels");
  if (message == Message::Graph) refuseTooManyNodes(input, proto::Graph::kNodesFieldNumber);
  if (message == Message::Function) refuseTooManyNodes(input, proto::Function::kNodesFieldNumber);
  std::string copy;
  io::StringOutputStream stream(&copy);
  io::CodedOutputStream output(&stream);
  while (input.BytesUntilLimit() > 0) {
    uint32_t tag = input.ReadTag();
    int field = Wire::GetTagFieldNumber(tag);
    std::optional<Message> child = fieldMessage(message, field);
    int size = 0;
    if (!child || Wire::GetTagWireType(tag) != Wire::WIRETYPE_LENGTH_DELIMITED) {
      if (!Wire::SkipField(&input, tag, &output)) failAsDamaged();
    } else if (!input.ReadVarintSizeAsInt(&size) || size > input.BytesUntilLimit()) {
      failAsDamaged();
    } else if (child == Message::RawData) {
      Wire::WriteUInt64(proto::Tensor::kRawOffsetFieldNumber, input.CurrentPosition(), &output);
      Wire::WriteUInt64(proto::Tensor::kRawSizeFieldNumber, size, &output);
      input.Skip(size);
    } else {
      io::CodedInputStream::Limit outer = input.PushLimit(size);
      Wire::WriteBytes(field, withoutRawData(input, *child, depth + 1), &output);
      input.PopLimit(outer);
    }
  }
  output.Trim();
  return copy;
}

/// The low `width` bytes of each number. ONNX is little-endian, as are all of Ingot's hosts.
template <typename T>
Bytes lowBytes(const google::protobuf::RepeatedField<T>& numbers, size_t width) {
  width = std::min(width, sizeof(T));
  std::vector<std::byte> bytes(numbers.size() * width);
  for (int i = 0; i < numbers.size(); ++i) std::memcpy(&bytes[i * width], &numbers[i], width);
  return Bytes::holding(std::move(bytes));
}

/// What the raw data would be, for a tensor that lists its elements as numbers.
Bytes listedBytes(const proto::Tensor& tensor, ElementType type) {
  size_t width = byteSize(type);
  if (realType(type) == ElementType::F32) return lowBytes(tensor.floats(), width);
  if (realType(type) == ElementType::F64) return lowBytes(tensor.doubles(), width);
  if (type == ElementType::I64) return lowBytes(tensor.int64s(), width);
  if (isUnsigned(type) && width >= 4) return lowBytes(tensor.uint64s(), width);
  return lowBytes(tensor.int32s(), width);
}

size_t parseSize(const proto::Tensor::Entry& entry) {
  size_t size = 0;
  if (llvm::StringRef(entry.value()).getAsInteger(10, size))
    fail("the external data's {} is \"{}\", which is not a size", entry.key(), entry.value());
  return size;
}

/// A model may come from anyone, so it must not reach the user's other files. Links may lead to the
/// folder that the model itself is linked into, as they do in a Hugging Face cache.
std::filesystem::path externalPath(const Source& source, const std::string& location) {
  namespace fs = std::filesystem;
  if (source.folder.empty())
    fail("the model has external data, so it must be given as a file, with that data beside it");
  std::error_code error;
  fs::path path = source.folder / location;
  fs::path target = fs::canonical(path, error);
  fs::path folder = fs::canonical(source.folder, error);
  fs::path model = fs::canonical(source.folder / fs::path(source.name).filename(), error);
  auto isInside = [&](const fs::path& root) {
    return !root.empty() && std::ranges::mismatch(root, target).in1 == root.end();
  };
  bool leaves = fs::path(location).is_absolute() || llvm::is_contained(fs::path(location), "..");
  if (leaves || (!target.empty() && !isInside(folder) && !isInside(model.parent_path())))
    fail("the external data \"{}\" must lie inside the model's folder", location);
  if (!fs::is_regular_file(target, error))
    fail("the external data file {} is missing; put it beside the model", path.string());
  return target;
}

/// Weights may start with any bytes, so only the long marks of what stands in for a file count.
Bytes mapExternalData(const Source& source, const std::string& location) {
  Bytes file = runtime::mapFile(externalPath(source, location));
  const FileKind kind = isText(file.text()) ? kindOf(file.text()) : FileKind::Unknown;
  if (kind == FileKind::LfsPointer || kind == FileKind::WebPage)
    fail("the external data \"{}\" is {}", location, describe(kind));
  return file;
}

}  // namespace

ModelFile::ModelFile(const Source& source) : source_(source) {
  if (source.bytes.size() >= kMaxFileSize)
    fail("an ONNX file must be under 2 GiB; save the model with external data");
  int size = static_cast<int>(source.bytes.size());
  io::CodedInputStream input(reinterpret_cast<const uint8_t*>(source.bytes.data()), size);
  if (!model_.ParseFromString(withoutRawData(input, Message::Model, 0))) failAsDamaged();
  if (!model_.has_graph()) fail("this is not a valid ONNX file: it has no graph");
}

Bytes ModelFile::externalBytes(const proto::Tensor& tensor, size_t size) {
  std::string location;
  size_t offset = 0;
  for (const proto::Tensor::Entry& entry : tensor.external_data()) {
    if (entry.key() == "location") location = entry.value();
    if (entry.key() == "offset") offset = parseSize(entry);
    if (entry.key() == "length") size = parseSize(entry);
  }
  if (!externalFiles_.contains(location))
    externalFiles_.emplace(location, mapExternalData(source_, location));
  const Bytes& file = externalFiles_.at(location);
  if (offset > file.size() || size > file.size() - offset)
    fail("the external data \"{}\" is cut short: it has {} bytes, and {} are needed at offset {}",
         location, file.size(), size, offset);
  return file.slice(offset, size);
}

HostTensor ModelFile::read(const proto::Tensor& tensor) {
  ElementType type = elementType(tensor.element());
  std::vector<int64_t> shape(tensor.dims().begin(), tensor.dims().end());
  const size_t count = denseByteSize(type, shape) / byteSize(type);
  const size_t storedSize = packedSize(type, count);

  Bytes bytes;
  if (tensor.is_external())
    bytes = externalBytes(tensor, storedSize);
  else if (tensor.has_raw_size())
    bytes = source_.bytes.slice(tensor.raw_offset(), tensor.raw_size());
  else
    bytes = listedBytes(tensor, type);
  if (bytes.size() != storedSize)
    fail("a tensor of {} needs {} bytes of data, but has {}", typeText(type, shape), storedSize,
         bytes.size());

  return {type, shape, normalizeElements(type, unpackElements(type, bytes, count))};
}

HostTensor ModelFile::read(const proto::SparseTensor& tensor) {
  HostTensor values = read(tensor.values());
  HostTensor indices = read(tensor.indices());
  std::vector<int64_t> shape(tensor.dims().begin(), tensor.dims().end());
  size_t size = denseByteSize(values.type, shape);
  if (size >= kMaxFileSize) fail("a sparse tensor must be under 2 GiB once it is dense");

  // The indices are either coordinates or row-major positions.
  size_t width = byteSize(values.type);
  size_t count = values.bytes.size() / width;
  std::vector<int64_t> extents = shape;
  if (indices.shape.size() == 1) extents = {static_cast<int64_t>(size / width)};
  if (indices.type != ElementType::I64 || indices.bytes.size() != count * extents.size() * 8)
    fail("a sparse tensor's indices do not match its values");

  std::vector<std::byte> dense(size);
  const std::byte* next = indices.bytes.data();
  for (size_t i = 0; i < count; ++i) {
    size_t position = 0;
    for (int64_t extent : extents) {
      int64_t index = 0;
      std::memcpy(&index, std::exchange(next, next + sizeof index), sizeof index);
      if (index < 0 || index >= extent) fail("a sparse tensor's index {} is out of range", index);
      position = position * extent + index;
    }
    std::memcpy(&dense[position * width], values.bytes.data() + i * width, width);
  }
  return {values.type, shape, Bytes::holding(std::move(dense))};
}

}  // namespace ingot::onnx

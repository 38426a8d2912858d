// Walks a TFLite model: its signatures, subgraphs and constants.
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/SaveAndRestore.h>

#include "compiler/import/import.h"
#include "compiler/import/tflite/op_table.h"
#include "format/narrow_elements.h"
#include "format/signature.h"

namespace ingot::tflite {
namespace {

constexpr int kMaxDepth = 64, kMaxOps = 1'000'000;
constexpr flatbuffers::uoffset_t kMaxTables = 1 << 24;

/// An error that already names its operator.
struct OperatorError : Error {
  using Error::Error;
};

template <typename Table>
const Table& entry(const flatbuffers::Vector<flatbuffers::Offset<Table>>* list, int64_t index,
                   const char* what) {
  if (list == nullptr || index < 0 || index >= list->size()) fail("there is no {} {}", what, index);
  return *list->Get(index);
}

template <typename Table>
std::vector<const Table*> entries(const flatbuffers::Vector<flatbuffers::Offset<Table>>* list) {
  return list == nullptr ? std::vector<const Table*>()
                         : std::vector<const Table*>(list->begin(), list->end());
}

ElementType typeOf(const schema::Tensor& tensor) {
  static const std::map<int, ElementType> kTypes = {
      {0, F32},  {1, F16},  {2, I32}, {3, U8},    {4, I64},   {6, Bool},
      {7, I16},  {8, C64},  {9, I8},  {10, F64},  {11, C128}, {12, U64},
      {15, U32}, {16, U16}, {17, I4}, {18, BF16}, {19, I2},   {20, U4}};
  const auto found = kTypes.find(tensor.type());
  if (found == kTypes.end())
    fail("strings, resources, variants and 8-bit floats are not supported");
  return found->second;
}

Declared declarationOf(const schema::Tensor& tensor) {
  Declared declared{typeOf(tensor)};
  const schema::Quantization* given = tensor.quantization();
  if (given == nullptr || !isInteger(declared.type)) return declared;
  if (given->kind() != 0) fail("only affine quantization, by tensor or by channel, is supported");
  declared.scales = listOf(given->scales());
  if (declared.scales.empty()) return declared;
  declared.zeroPoints = listOf(given->zero_points());
  declared.zeroPoints.resize(declared.scales.size(),
                             declared.zeroPoints.empty() ? 0 : declared.zeroPoints[0]);
  // Converters give a bias the axis of its weights.
  if (declared.scales.size() > 1 && listOf(tensor.shape()).size() > 1)
    declared.axis = given->axis();
  if (!llvm::all_of(declared.scales,
                    [](float scale) { return scale > 0 && std::isfinite(scale); }) ||
      !llvm::all_of(declared.zeroPoints, llvm::isInt<32>))
    fail("a scale or a zero point is out of range");
  return declared;
}

std::vector<int32_t> sizesOf(const schema::Tensor& tensor) {
  const std::vector<int32_t> dynamic = listOf(tensor.signature());
  return dynamic.empty() ? listOf(tensor.shape()) : dynamic;
}

class ModelImporter {
 public:
  ModelImporter(const Source& source, const ImportOptions& options, Builder& builder)
      : source_(source), options_(options), builder_(builder) {
    const auto* bytes = reinterpret_cast<const uint8_t*>(source.bytes.data());
    flatbuffers::Verifier verifier(
        bytes, std::min<size_t>(source.bytes.size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1), kMaxDepth,
        kMaxTables);
    if (!schema::VerifyModelBuffer(verifier))
      fail("this is not a valid TFLite file: it is damaged or cut short");
    model_ = schema::GetModel(bytes);
  }

  void run() {
    refuseUnsupportedOps();
    const std::vector<const schema::Signature*> signatures = entries(model_->signatures());
    if (signatures.empty()) addFunction("main", nullptr);
    std::set<std::string> names;
    for (const schema::Signature* each : signatures) {
      const std::string name =
          signatures.size() == 1 ? "main" : flatbuffers::GetString(each->name());
      if (!names.insert(name).second) fail("two signatures are named \"{}\"", name);
      addFunction(name, each);
    }
    for (const auto& [name, size] : options_.dims)
      if (!dims_.contains(name))
        fail("there is no dynamic dimension \"{}\"; the model has {}", name,
             dims_.empty() ? "none" : llvm::join(dims_, ", "));
  }

 private:
  using Ports = flatbuffers::Vector<flatbuffers::Offset<schema::Port>>;

  static schema::Code codeOf(const schema::OperatorCode& code) {
    return std::max(code.code(), static_cast<schema::Code>(code.short_code()));
  }

  static std::string nameOfOp(schema::Code code) {
    const std::string name = EnumNameCode(code);
    return name.empty() ? fmt::format("number {}", static_cast<int>(code)) : name;
  }

  void refuseUnsupportedOps() const {
    std::set<std::string> names;
    for (const schema::OperatorCode* each : entries(model_->codes()))
      if (const schema::Code code = codeOf(*each); code != schema::Code::CUSTOM && !findOp(code))
        names.insert(nameOfOp(code));
    if (!names.empty()) fail("these TFLite ops are not supported: {}", fmt::join(names, ", "));
  }

  void addFunction(const std::string& name, const schema::Signature* signature) {
    const int64_t index = signature ? signature->subgraph() : 0;
    const schema::Subgraph& graph = entry(model_->subgraphs(), index, "subgraph");
    auto namesIn = [](const Ports* ports) {
      std::map<int64_t, std::string> names;
      for (const schema::Port* port : entries(ports))
        names[port->tensor()] = flatbuffers::GetString(port->name());
      return names;
    };
    auto portName = [&](const std::map<int64_t, std::string>& names, int64_t tensor) {
      const auto found = names.find(tensor);
      return found != names.end()
                 ? found->second
                 : flatbuffers::GetString(entry(graph.tensors(), tensor, "tensor").name());
    };
    const auto inputNames = namesIn(signature ? signature->inputs() : nullptr);
    const auto resultNames = namesIn(signature ? signature->outputs() : nullptr);
    std::vector<Input> inputs;
    for (const int32_t id : listOf(graph.inputs())) {
      const schema::Tensor& tensor = entry(graph.tensors(), id, "tensor");
      Input& input = inputs.emplace_back(PortInfo{portName(inputNames, id)}, typeOf(tensor));
      for (const int32_t size : sizesOf(tensor))
        input.shape.push_back(
            size >= 0 ? size : dimNamed(fmt::format("{}.{}", input.port.name, input.shape.size())));
    }
    setLocation(source_.name);
    builder_.function(name, inputs, [&](ArrayRef<Tensor> arguments) {
      std::vector<Result> results;
      for (const auto [id, tensor] :
           llvm::zip(listOf(graph.outputs()), buildSubgraph(index, arguments)))
        results.push_back({{portName(resultNames, id)}, tensor});
      return results;
    });
  }

  Dim dimNamed(const std::string& name) {
    dims_.insert(name);
    const auto given = options_.dims.find(name);
    return given != options_.dims.end() ? given->second : Dim::symbol(name);
  }

  Bytes dataAt(const flatbuffers::Vector<uint8_t>* inside, uint64_t offset, uint64_t size) const {
    if (offset <= 1) {
      if (inside == nullptr) return {};
      offset = reinterpret_cast<const std::byte*>(inside->data()) - source_.bytes.data();
      size = inside->size();
    }
    if (offset > source_.bytes.size() || size > source_.bytes.size() - offset)
      fail("the file is cut short");
    return source_.bytes.slice(offset, size);
  }

  Tensor constant(const schema::Tensor& tensor) {
    const std::string name = flatbuffers::GetString(tensor.name());
    if (tensor.is_variable() || tensor.sparsity() != nullptr || tensor.external_buffer() != 0)
      fail("\"{}\" is a variable, sparse or in another file, which is not supported", name);
    const schema::Buffer& buffer = entry(model_->buffers(), tensor.buffer(), "buffer");
    const std::vector<int32_t> sizes = listOf(tensor.shape());
    const std::vector<int64_t> shape(sizes.begin(), sizes.end());
    const ElementType type = typeOf(tensor);
    const Bytes bytes = dataAt(buffer.data(), buffer.offset(), buffer.size());
    const size_t count = denseByteSize(type, shape) / byteSize(type),
                 size = packedSize(type, count);
    if (bytes.size() < size)
      fail("\"{}\" is {}, but has {} bytes of data", name, typeText(type, shape), bytes.size());
    return builder_.constant(
        {type, shape, normalizeElements(type, unpackElements(type, bytes.slice(0, size), count))});
  }

  Tensors callCustomOp(const Operator& op, const schema::OperatorCode& code,
                       const schema::Subgraph& graph) {
    llvm::SmallVector<mlir::Type> types;
    for (const int32_t id : listOf(op.source.outputs())) {
      const schema::Tensor& tensor = entry(graph.tensors(), id, "tensor");
      Shape shape;
      for (const int32_t size : sizesOf(tensor))
        shape.push_back(size >= 0 ? size : op.stored(0).dim(std::ssize(shape)));
      types.push_back(builder_.tensorType(typeOf(tensor), shape));
    }
    const Bytes options =
        dataAt(op.source.custom_options(), op.source.custom_offset(), op.source.custom_size());
    const auto inputs =
        llvm::filter_to_vector(op.inputs, [](Tensor x) { return static_cast<bool>(x); });
    return builder_.call(flatbuffers::GetString(code.custom_name()), options.text(), inputs, types,
                         false);
  }

  Tensors buildSubgraph(int64_t index, ArrayRef<Tensor> arguments) {
    const llvm::SaveAndRestore deeper(depth_, depth_ + 1);
    if (depth_ > kMaxDepth) fail("subgraphs are nested more than {} deep", kMaxDepth);
    const schema::Subgraph& graph = entry(model_->subgraphs(), index, "subgraph");
    auto tensorAt = [&](int64_t id) -> const auto& { return entry(graph.tensors(), id, "tensor"); };
    std::map<int64_t, Tensor> values;
    auto valueOf = [&](int64_t id) {
      return values.contains(id) ? values[id] : values[id] = constant(tensorAt(id));
    };
    const std::vector<int32_t> inputs = listOf(graph.inputs());
    if (inputs.size() != arguments.size())
      fail("subgraph {} takes {} values", index, inputs.size());
    for (const auto [id, argument] : llvm::zip(inputs, arguments)) {
      if (!argument || argument.type() != typeOf(tensorAt(id)))
        fail("subgraph {} takes other types", index);
      values[id] = argument;
    }

    auto build = [&](const schema::Operator& source, const schema::OperatorCode& code) {
      if (++builtOps_ > kMaxOps)
        fail("with its subgraphs inlined, the model has over {} ops", kMaxOps);
      Operator op{builder_, source};
      op.subgraph = std::bind_front(&ModelImporter::buildSubgraph, this);
      for (const int32_t id : listOf(source.inputs())) {
        op.inputs.push_back(id == -1 ? Tensor() : valueOf(id));
        op.inputTypes.push_back(id == -1 ? Declared() : declarationOf(tensorAt(id)));
      }
      const std::vector<int32_t> outputs = listOf(source.outputs());
      for (const int32_t id : outputs) op.resultTypes.push_back(declarationOf(tensorAt(id)));
      const Build* known = findOp(codeOf(code));
      const Tensors results = known ? (*known)(op) : callCustomOp(op, code, graph);
      if (results.size() != outputs.size())
        fail("it gives {} results, but has {}", results.size(), outputs.size());
      for (const auto [id, result, type] : llvm::zip(outputs, results, op.resultTypes))
        values[id] = isFloat(result.type()) ? type.fromReal(result) : cast(result, type.type);
    };
    const mlir::Location outer = builder_.location();
    for (const schema::Operator* source : entries(graph.operators())) {
      const schema::OperatorCode& code = entry(model_->codes(), source->code_index(), "op code");
      if (listOf(source->outputs()).empty()) fail("an op has no result");
      const std::string place =
          fmt::format("{}: \"{}\" ({})", source_.name,
                      flatbuffers::GetString(tensorAt(source->outputs()->Get(0)).name()),
                      nameOfOp(codeOf(code)));
      setLocation(place);
      try {
        build(*source, code);
      } catch (const OperatorError&) {
        throw;
      } catch (const Error& error) {
        throw OperatorError(fmt::format("{}: {}", place, error.what()));
      }
    }
    builder_.setLocation(outer);
    return llvm::map_to_vector<2>(listOf(graph.outputs()), valueOf);
  }

  void setLocation(const std::string& name) {
    builder_.setLocation(
        mlir::NameLoc::get(mlir::StringAttr::get(builder_.program().context.get(), name)));
  }

  const Source& source_;
  const ImportOptions& options_;
  Builder& builder_;
  const schema::Model* model_ = nullptr;
  std::set<std::string> dims_;
  int depth_ = 0, builtOps_ = 0;
};

}  // namespace
}  // namespace ingot::tflite

void ingot::importTflite(const Source& source, const ImportOptions& options, Builder& builder) {
  try {
    tflite::ModelImporter(source, options, builder).run();
  } catch (const tflite::OperatorError&) {
    throw;
  } catch (const Error& error) {
    fail("{}: {}", source.name, error.what());
  }
}

#include "compiler/import/import.h"

#include "compiler/builder/elementwise.h"
#include "compiler/builder/random.h"
#include "compiler/import/onnx/text_model.h"
#include "compiler/import/specialize.h"
#include "compiler/import/state.h"
#include "compiler/import/typical_sizes.h"
#include "format/file_kind.h"

namespace ingot {
namespace {

using namespace std::string_view_literals;

constexpr auto kByteOrderMark = "\xEF\xBB\xBF"sv;
constexpr auto kMlirBytecode = "ML\xEFR"sv;

/// What to do with a file that was taken for a model. Empty where its description says so.
std::string_view adviceFor(FileKind kind) {
  using enum FileKind;
  switch (kind) {
    case LfsPointer:
    case WebPage:
    case Utf16:
    case Compressed:
    case Tar:
    case LanguageModel:
      return "";
    case OnnxSyntax:
      return "; convert it with `onnx.save(onnx.load(FILE, format='onnxtxt'), 'model.onnx')`";
    case Ort:
      return "; compile the .onnx file that it was made from";
    case JaxExport:
      return "; pass it to `ingot.compile` in Python with JAX installed, or save the text of "
             "`jax.export.deserialize(data).mlir_module()`";
    case Hlo:
      return "; save StableHLO instead, as JAX's `lowered.as_text()` gives it";
    case Zip:
      return "; pass a .pt2 file to `ingot.compile` in Python, or export the model to ONNX or MLIR";
    case Safetensors:
    case SafetensorsIndex:
    case Gguf:
    case Irpa:
      return ", with weights but no program; pass it with --parameters";
    case Npy:
    case Npz:
    case OnnxTensor:
    case Picture:
    case Riff:
      return ", with data but no program";
    default:
      return "; export the model to ONNX or MLIR";
  }
}

void read(Source source, const ImportOptions& options, Builder& builder) {
  if (source.bytes.text().starts_with(kByteOrderMark))
    source.bytes =
        source.bytes.slice(kByteOrderMark.size(), source.bytes.size() - kByteOrderMark.size());
  const std::string_view content = source.bytes.text();
  if (content.empty()) fail("{} is empty", source.name);
  if (content.starts_with(kReproducerStart))
    fail("{} is a reproducer, which only `ingot verify` and `ingot reduce` read", source.name);

  const FileKind kind = content.starts_with(kMlirBytecode) ? FileKind::Unknown : kindOf(content);
  const bool isMlir =
      kind == FileKind::Unknown && (content.starts_with(kMlirBytecode) || isText(content));
  const bool isForOnnx = !options.overrides.empty() || options.independentDims;
  if (isForOnnx && (kind == FileKind::Tflite || isMlir))
    fail("--override and --independent-dims are for ONNX models");
  if (kind == FileKind::Tflite) return importTflite(source, options, builder);
  if (kind == FileKind::OnnxTextProto)
    source.bytes = onnx::binaryFromTextProto(source);
  else if (kind == FileKind::OnnxJson)
    source.bytes = onnx::binaryFromJson(source);
  else if (kind != FileKind::Unknown)
    fail("{} is {}{}", source.name, describe(kind), adviceFor(kind));
  else if (isMlir)
    return importMlir(source, options, builder);
  importOnnx(source, options, builder);
}

/// Puts what `replace` builds between `value` and the uses that it has now.
void interpose(mlir::Value value, Builder& builder, function_ref<Tensor(Tensor)> replace) {
  const auto uses = llvm::to_vector(llvm::make_pointer_range(value.getUses()));
  builder.setLocation(value.getLoc());
  builder.tensorOps().setInsertionPointAfterValue(value);
  const mlir::Value replacement = replace(Tensor(builder, value)).value();
  for (mlir::OpOperand* use : uses) use->set(replacement);
}

void hideConstants(Builder& builder) {
  std::vector<mlir::Value> constants;
  builder.program().module->walk([&](mlir::Operation* op) {
    // A splat is a map of one literal.
    const bool isSplat =
        mlir::isa<ir::MapOp>(op) &&
        llvm::all_of(op->getRegion(0).front().without_terminator(), llvm::IsaPred<ir::LiteralOp>);
    if (isSplat || mlir::isa<ir::ConstantOp>(op)) llvm::append_range(constants, op->getResults());
  });
  for (mlir::Value constant : constants)
    interpose(constant, builder, [&](Tensor x) { return builder.opaque(x); });
}

/// Inputs and results are converted. What lies between keeps the model's own precision.
void retypeSignatures(Builder& builder, const std::map<ElementType, ElementType>& types) {
  auto retype = [&](format::PortT& port) {
    const auto found = types.find(port.type);
    if (found != types.end()) port.type = found->second;
    return found != types.end();
  };
  ir::Program& program = builder.program();
  for (auto [function, signature] : llvm::zip(program.functions, program.signatures)) {
    mlir::Block& body = function.getBody().front();
    for (auto [argument, port] : llvm::zip(body.getArguments(), signature.inputs)) {
      if (!retype(*port)) continue;
      const ElementType original = ir::elementOf(argument);
      argument.setType(builder.tensorType(port->type, ir::shapeOf(argument)));
      interpose(argument, builder, [&](Tensor x) { return cast(x, original); });
    }
    builder.tensorOps().setInsertionPoint(&body.back());
    builder.setLocation(body.back().getLoc());
    for (auto [result, port] : llvm::zip(body.back().getOpOperands(), signature.results))
      if (retype(*port)) result.set(cast(Tensor(builder, result.get()), port->type).value());
  }
}

}  // namespace

ir::Program importModel(const Source& source, const ImportOptions& options) {
  ir::Program program;
  Builder builder(program);
  read(source, options, builder);
  chooseDefaultSeed(builder, source.bytes.text());
  if (!options.typical.empty()) setTypicalSizes(program, options.typical);
  if (!options.state.empty()) keepState(builder, options.state);
  if (!options.specialize.empty()) specialize(builder, options.specialize);
  retypeSignatures(builder, options.retype);
  if (options.opaqueConstants) hideConstants(builder);
  return program;
}

}  // namespace ingot

// The torch dialect's types, and its ops gathered into one front end.
#include <llvm/ADT/StringExtras.h>
#include <mlir/AsmParser/AsmParser.h>

#include "compiler/builder/elementwise.h"
#include "compiler/import/mlir/front_ends.h"
#include "compiler/import/torch/onnx_operator.h"
#include "compiler/import/torch/op_table.h"

namespace ingot::torch_import {
namespace {

using mlir_import::Declared;
using mlir_import::Node;
using mlir_import::Syntax;
using mlir_import::Translator;

/// By the name in the dialect, less `torch.`.
const llvm::StringMap<Op>& allOps() {
  static const llvm::StringMap<Op> kOps = [] {
    llvm::StringMap<Op> ops;
    for (auto* family :
         {structureOps,   numberOps,    symbolicShapeOps, pointwiseOps,  mathOps,
          activationOps,  creationOps,  shapeOps,         slicingOps,    rearrangingOps,
          indexingOps,    reductionOps, sortingOps,       matrixOps,     solverOps,
          convolutionOps, poolingOps,   normalizationOps, resamplingOps, lossOps,
          fourierOps,     recurrentOps, quantizationOps,  ingotOps}) {
      for (const Op& op : family()) {
        for (const llvm::StringRef name : llvm::split(op.names, ' ')) {
          auto [space, rest] = name.contains("::") ? name.split("::") : std::pair("aten", name);
          const std::string full = space.empty() ? rest.str() : (space + "." + rest).str();
          if (!ops.try_emplace(full, op).second) fail("internal error: {} is listed twice", full);
        }
      }
    }
    return ops;
  }();
  return kOps;
}

Values runOp(const Op& op, Node& node) {
  Call call(node);
  Values results = op.handler(call);
  for (size_t i = 0; i < std::min(results.size(), node.resultCount()); ++i) {
    const Tensor* x = results[i].as<Tensor>();
    auto declared = node.translator().declared(node.op()->getResult(i).getType());
    if (x && declared && x->type() == computeType(declared->type))
      results[i] = cast(*x, declared->type);
  }
  return results;
}

Values runOperator(Node& node) {
  if (isOnnxOperator(node.op())) return importOnnxOperator(node);
  auto found = allOps().find(opName(node.op()));
  if (found == allOps().end() || !found->second.handler) fail("this op is not supported");
  return runOp(found->second, node);
}

std::optional<std::string> unsupportedOperator(mlir::Operation* op) {
  if (op->getName().getStringRef() != "torch.operator") return std::nullopt;
  if (isOnnxOperator(op) ? isSupportedOnnxOperator(op) : allOps().contains(opName(op)))
    return std::nullopt;
  return (isOnnxOperator(op) ? "" : "torch.") + opName(op).str();
}

void parseOperator(Syntax& syntax) {
  syntax.read("$name:word ( %* ) <attrs> : <signature>");
  do {
    std::unique_ptr<mlir::Region> region;
    const mlir::OptionalParseResult parsed = syntax.parser().parseOptionalRegion(region);
    if (!parsed.has_value()) return;
    Syntax::check(*parsed);
    syntax.state().addRegion(std::move(region));
  } while (syntax.accept(","));
}

/// From `*` or `[2,?]`, which it removes from the start of `text`.
std::optional<llvm::SmallVector<int64_t, 4>> readSizes(llvm::StringRef& text) {
  if (text.consume_front("*")) return std::nullopt;
  if (!text.consume_front("[") || !text.contains(']')) fail("a tensor type must list its sizes");
  llvm::StringRef list;
  std::tie(list, text) = text.split(']');
  llvm::SmallVector<int64_t, 4> sizes;
  if (list.trim().empty()) return sizes;
  for (const llvm::StringRef word : llvm::split(list, ',')) {
    int64_t& size = sizes.emplace_back(-1);
    if (word.trim() != "?" && (word.trim().getAsInteger(10, size) || size < 0))
      fail("'{}' is not a size", word.trim().str());
  }
  return sizes;
}

std::optional<Declared> declare(Translator& translator, llvm::StringRef text) {
  mlir::Builder types(translator.context());
  auto number = [&](mlir::Type type) {
    return Declared{translator.elementType(type), llvm::SmallVector<int64_t, 4>(), true};
  };
  if (text == "int") return number(types.getI64Type());
  if (text == "bool") return number(types.getI1Type());
  if (text == "float") return number(types.getF64Type());
  if (!text.consume_front("vtensor<") && !text.consume_front("tensor<")) return std::nullopt;

  text = text.drop_back().trim();
  auto sizes = readSizes(text);
  text = text.ltrim(" \t\r\n,");
  if (text == "unk") return std::nullopt;
  if (text.contains('#')) fail("sparse tensors are not supported");
  const mlir::ScopedDiagnosticHandler quiet(translator.context(), [](mlir::Diagnostic&) {});
  // Anything longer is no element type, and could nest deeply.
  constexpr size_t kLongestName = 32;
  const mlir::Type element =
      text.size() > kLongestName ? nullptr : mlir::parseType(text, translator.context());
  if (!element) fail("'{}' is not an element type", text.take_front(kLongestName).str());
  return Declared{translator.elementType(element), std::move(sizes)};
}

/// Between a builtin tensor or number and the torch dialect's, which differ only in signedness.
Values convertOperand(Node& node) {
  const Value value = node.value(0);
  const Tensor* x = value.as<Tensor>();
  const ElementType type = node.result().type;
  if (x && isInteger(x->type()) && isInteger(type) && bitWidth(type) == bitWidth(x->type()))
    return cast(*x, type);
  return value;
}

/// `torch_c.to_i64 %x` and its kin, which write no types.
mlir_import::OpSyntax numberConversion(const char* from, const char* to) {
  mlir_import::OpSyntax conversion;
  conversion.parse = [=](Syntax& syntax) {
    syntax.read("% <attrs>");
    mlir::MLIRContext* context = syntax.builder().getContext();
    auto typeNamed = [&](llvm::StringRef name) {
      return name.consume_front("!") ? torchType(context, name) : mlir::parseType(name, context);
    };
    syntax.typeOperand(typeNamed(from));
    syntax.state().addTypes(typeNamed(to));
  };
  return conversion;
}

}  // namespace
}  // namespace ingot::torch_import

namespace ingot::mlir_import {

FrontEnd torchFrontEnd() {
  using namespace torch_import;
  FrontEnd frontEnd;
  for (const auto& [name, op] : allOps()) {
    Handler handler;
    if (op.handler) handler = [row = &op](Node& node) { return runOp(*row, node); };
    frontEnd.ops.push_back({name.str(), std::move(handler), op.syntax});
  }
  frontEnd.ops.push_back({"operator", runOperator, parseOperator});
  frontEnd.syntax = "%* <attrs> (? : <types> ?) (? -> <results> ?)";
  frontEnd.declare = declare;
  frontEnd.unsupported = unsupportedOperator;
  frontEnd.refineInputs = nameInputSizes;
  frontEnd.exportResult = [](Translator&, const Value& value) { return withActualRank(value); };
  frontEnd.extraResults = overwrittenArguments;
  return frontEnd;
}

FrontEnd torchConversionFrontEnd() {
  using namespace torch_import;
  FrontEnd frontEnd;
  frontEnd.syntax = "% <attrs> : <type> -> <result>";
  frontEnd.ops = {
      {"from_builtin_tensor", convertOperand, {}},
      {"to_builtin_tensor", convertOperand, {}},
      {"from_i1", convertOperand, numberConversion("i1", "!bool")},
      {"to_i1", convertOperand, numberConversion("!bool", "i1")},
      {"from_i64", convertOperand, numberConversion("i64", "!int")},
      {"to_i64", convertOperand, numberConversion("!int", "i64")},
      {"from_f64", convertOperand, numberConversion("f64", "!float")},
      {"to_f64", convertOperand, numberConversion("!float", "f64")},
  };
  return frontEnd;
}

}  // namespace ingot::mlir_import

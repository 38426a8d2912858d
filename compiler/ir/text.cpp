#include "compiler/ir/text.h"

namespace ingot::ir {
namespace {

/// Without the dialect's wrapping: `#ingot.dims<[i0]>` becomes `[i0]`.
std::string bare(auto typeOrAttribute) {
  std::string text;
  llvm::raw_string_ostream(text) << typeOrAttribute;
  const size_t start = text.find('<') + 1;
  return start == 0 || text[0] == '"' ? text : text.substr(start, text.size() - start - 1);
}

/// Empty for a field that is left out.
std::string valueOf(mlir::Operation* op, mlir::NamedAttribute field) {
  const auto number = mlir::dyn_cast<mlir::IntegerAttr>(field.getValue());
  if (!number) {
    const std::string text = bare(field.getValue());
    return text == "[]" ? "" : text == "unit" ? "true" : text;
  }
  const uint64_t value = number.getValue().getZExtValue();
  if (auto literal = mlir::dyn_cast<LiteralOp>(op)) return fmt::format("{:#x}", literal.getBits());
  const bool isIdentity = field.getName() == "axis" || field.getName() == "index";
  if (!isIdentity && value == (field.getName() == "count" ? 1 : 0)) return "";
  if (auto map = mlir::dyn_cast<MapOp>(op)) return stringifyEnum(map.getRole()).str();
  if (auto attention = mlir::dyn_cast<AttentionOp>(op))
    return stringifyEnum(attention.getZeroedRows()).str();
  return fmt::to_string(value);
}

class Printer {
 public:
  void print(mlir::Operation* op, size_t indent) {
    text.append(indent, ' ');
    if (op->getNumResults() > 0) text += namesOf(op->getResults()) + " = ";
    text += op->getName().stripDialect();
    if (op->getNumOperands() > 0) text += ' ' + namesOf(op->getOperands());
    for (const mlir::NamedAttribute field : op->getAttrDictionary())
      if (const std::string value = valueOf(op, field); !value.empty())
        text += fmt::format(" {}={}", field.getName().str(), value);
    if (op->getNumResults() > 0) text += " : " + typesOf(op->getResults());
    for (mlir::Region& region : op->getRegions()) {
      const mlir::ValueRange arguments = region.getArguments();
      if (!arguments.empty())
        text += fmt::format(" ({} : {})", namesOf(arguments), typesOf(arguments));
      text += " {\n";
      for (mlir::Operation& inner : region.front())
        if (!mlir::isa<YieldOp>(inner) || inner.getNumOperands() > 0) print(&inner, indent + 2);
      text.append(indent, ' ') += '}';
    }
    text += '\n';
  }

  std::string text;

 private:
  std::string namesOf(mlir::ValueRange values) {
    auto nameOf = [&](mlir::Value value) {
      return fmt::format("%{}", numbers_.try_emplace(value, numbers_.size()).first->second);
    };
    return llvm::join(llvm::map_to_vector(values, nameOf), ", ");
  }

  static std::string typesOf(mlir::ValueRange values) {
    return llvm::join(llvm::map_to_vector(values.getTypes(), bare<mlir::Type>), ", ");
  }

  llvm::DenseMap<mlir::Value, size_t> numbers_;
};

}  // namespace

std::string toText(const Program& program) {
  std::string text;
  auto add = [&](std::string_view name, FunctionOp function) {
    Printer printer;
    printer.print(function, 0);
    text += fmt::format("{} = {}", name, printer.text);
  };
  if (!program.globals.empty()) add("initializer", program.initializer);
  for (auto [signature, function] : llvm::zip(program.signatures, program.functions))
    add(signature.name, function);
  return text;
}

}  // namespace ingot::ir

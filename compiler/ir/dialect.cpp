#include "compiler/ir/dialect.h"

#include <llvm/ADT/TypeSwitch.h>
#include <mlir/IR/DialectImplementation.h>

#include "compiler/ir/dialect.cpp.inc"
#include "compiler/ir/enums.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "compiler/ir/types.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "compiler/ir/attributes.cpp.inc"
#define GET_OP_CLASSES
#include "compiler/ir/ops.cpp.inc"

namespace ingot::ir {
namespace {

constexpr size_t kSmallBuffer = 256;

/// The dialect is printed for people to read, and is no input format.
template <typename Result>
Result refuse(mlir::AsmParser& parser) {
  parser.emitError(parser.getCurrentLocation(), "Ingot's own dialect cannot be read back");
  return {};
}

}  // namespace

bool operator==(const BufferKey& a, const BufferKey& b) {
  if (a.bytes.size() != b.bytes.size()) return false;
  return a.bytes.size() <= kSmallBuffer ? a.bytes.text() == b.bytes.text()
                                        : a.bytes.data() == b.bytes.data();
}

llvm::hash_code hash_value(const BufferKey& key) {
  return key.bytes.size() <= kSmallBuffer ? llvm::hash_value(llvm::StringRef(key.bytes.text()))
                                          : llvm::hash_value(key.bytes.data());
}

void IngotDialect::initialize() {
  addTypes<TensorType, ScalarType>();
  addAttributes<DimsAttr, DimAttr, BufferAttr, PrimitiveAttr>();
  addOperations<
#define GET_OP_LIST
#include "compiler/ir/ops.cpp.inc"
      >();
}

void TensorType::print(mlir::AsmPrinter& out) const {
  out << '<' << toString(getShape()) << ' ' << nameOf(getElement()) << '>';
}
void ScalarType::print(mlir::AsmPrinter& out) const { out << '<' << nameOf(getElement()) << '>'; }
void DimsAttr::print(mlir::AsmPrinter& out) const { out << '<' << toString(getValue()) << '>'; }
void DimAttr::print(mlir::AsmPrinter& out) const {
  const Dim value = getValue();
  const Atom* atom = value.asAtom();
  out << '<' << value.str();
  if (atom && atom->kind == Atom::Kind::Variable) out << " below " << atom->extent().str();
  out << '>';
}
void BufferAttr::print(mlir::AsmPrinter& out) const { out << '<' << getKey().bytes.size() << '>'; }
void PrimitiveAttr::print(mlir::AsmPrinter& out) const { out << '<' << nameOf(getValue()) << '>'; }

mlir::Type TensorType::parse(mlir::AsmParser& in) { return refuse<Type>(in); }
mlir::Type ScalarType::parse(mlir::AsmParser& in) { return refuse<Type>(in); }
mlir::Attribute DimsAttr::parse(mlir::AsmParser& in, mlir::Type) { return refuse<Attribute>(in); }
mlir::Attribute DimAttr::parse(mlir::AsmParser& in, mlir::Type) { return refuse<Attribute>(in); }
mlir::Attribute BufferAttr::parse(mlir::AsmParser& in, mlir::Type) { return refuse<Attribute>(in); }
mlir::Attribute PrimitiveAttr::parse(mlir::AsmParser& in, mlir::Type) {
  return refuse<Attribute>(in);
}

ElementType elementOf(mlir::Value value) {
  if (auto scalar = mlir::dyn_cast<ScalarType>(value.getType())) return scalar.getElement();
  return mlir::cast<TensorType>(value.getType()).getElement();
}

ArrayRef<Dim> shapeOf(mlir::Value tensor) {
  return mlir::cast<TensorType>(tensor.getType()).getShape();
}

std::optional<ElementType> weightTypeOf(AttentionOp op) {
  const std::optional<mlir::Type> type = op.getWeightType();
  return type ? std::optional(mlir::cast<ScalarType>(*type).getElement()) : std::nullopt;
}

Shape scoreShapeOf(AttentionOp op) {
  Shape shape(shapeOf(op));
  shape.back() = shapeOf(op.getKey()).drop_back().back();
  return shape;
}

mlir::OperandRange yieldedBy(mlir::Region& region) { return region.front().back().getOperands(); }

std::string describe(mlir::Location location) {
  if (auto name = mlir::dyn_cast<mlir::NameLoc>(location)) return name.getName().str();
  if (auto place = location->findInstanceOf<mlir::FileLineColLoc>())
    return fmt::format("{}:{}:{}", place.getFilename().str(), place.getLine(), place.getColumn());
  if (auto name = location->findInstanceOf<mlir::NameLoc>()) return name.getName().str();
  return "the model";
}

}  // namespace ingot::ir

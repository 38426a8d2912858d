#include "compiler/ir/primitive.h"

#include <llvm/ADT/ArrayRef.h>
#include <llvm/ADT/STLExtras.h>

namespace ingot {
namespace {

using enum Primitive;
using llvm::ArrayRef;

bool isNumberOrBool(ElementType type) { return isNumber(type) || type == ElementType::Bool; }

bool canConvert(ElementType from, ElementType to) {
  if (isNarrowFloat(from)) return to == ElementType::F32;
  return isNarrowFloat(to) ? isWideFloat(from) : isNumberOrBool(from) && isNumberOrBool(to);
}

}  // namespace

std::string_view nameOf(Primitive primitive) {
#define INGOT_NAME(name) #name,
  static constexpr std::string_view kNames[] = {INGOT_PRIMITIVES(INGOT_NAME)};
#undef INGOT_NAME
  return kNames[static_cast<size_t>(primitive)];
}

bool isWellTyped(Primitive primitive, std::span<const ElementType> operands, ElementType result) {
  const ArrayRef<ElementType> inputs(operands.data(), operands.size());
  auto takes = [&](size_t count, ElementType type) {
    return inputs.size() == count && llvm::count(inputs, type) == count;
  };
  if (inputs.empty()) return false;
  const ElementType first = inputs[0];
  // clang-format off
  switch (primitive) {
    case Add: case Sub: case Mul: case Min: case Max: case Div: case Rem:
      return isNumber(result) && takes(2, result);
    case Neg: case Abs:
      return isNumber(result) && takes(1, result);
    case MulAdd:
      return isWideFloat(result) && takes(3, result);
    case Dot2I16: case Dot4I8:
      return result == ElementType::I32 && takes(3, result);
    case Dot2Bf16:
      return result == ElementType::F32 &&
             inputs == ArrayRef{ElementType::I32, ElementType::I32, result};
    case Pow: case Atan2:
      return isWideFloat(result) && takes(2, result);
    case And: case Or: case Xor:
      return (isInteger(result) || result == ElementType::Bool) && takes(2, result);
    case ShiftLeft: case ShiftRight:
      return isInteger(result) && takes(2, result);
    case PopCount: case LeadingZeros:
      return isInteger(result) && takes(1, result);
    case Equal: case NotEqual: case Less: case LessEqual:
      return result == ElementType::Bool && isNumberOrBool(first) && takes(2, first);
    case Select:
      return inputs == ArrayRef{ElementType::Bool, result, result};
    case Convert:
      return takes(1, first) && canConvert(first, result);
    case Bitcast:
      return takes(1, first) && bitWidth(first) == bitWidth(result) && !isComplex(first) &&
             !isComplex(result);
    case MakeComplex:
      return isComplex(result) && takes(2, realType(result));
    case Real: case Imaginary:
      return takes(1, first) && isComplex(first) && result == realType(first);
    default:
      return isWideFloat(result) && takes(1, result);
  }
  // clang-format on
}

}  // namespace ingot

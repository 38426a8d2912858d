#include "compiler/codegen/gpu/primitives.h"

#include "compiler/codegen/gpu/float_bits.h"
#include "compiler/codegen/gpu/math_functions.h"

namespace ingot::gpu {
namespace {

using enum Primitive;

Type registerType(ElementType type) {
  if (type == ElementType::Bool) return Type::Bool;
  if (type == ElementType::F32) return Type::F32;
  if (type == ElementType::F64) return Type::F64;
  return bitWidth(type) == 64 ? Type::Long : Type::Word;
}

Value onFloats(Primitive primitive, ArrayRef<Value> x) {
  Value a = x[0], b = x.back();
  // clang-format off
  switch (primitive) {
    case Abs: return abs(a);
    case Div: return a / b;
    case Rem: return floatRemainder(a, b);
    case Sqrt: return apply(Op::Sqrt, a);
    case Floor: return apply(Op::Floor, a);
    case Ceil: return apply(Op::Ceil, a);
    case Trunc: return apply(Op::Trunc, a);
    case RoundEven: return apply(Op::RoundEven, a);
    case Less: return a < b;
    case LessEqual: return a <= b;
    case Min: case Max: break;
    default: return mathFunction(primitive, a, b);
  }
  // clang-format on
  // Both NaNs are tested in integers, since compilers turn a plain choice into their own min or
  // max.
  if (a.constant()) std::swap(a, b);
  return select(isNaN(a) | (~isNaN(b) & (primitive == Min ? a < b : b < a)), a, b);
}

/// The compilers behind Vulkan and WebGPU fold x * 0, x / 0 and x - x as if x were any finite
/// number. So such an operand gets to them by way of a zero that they cannot know.
Values hiddenFromFolding(Primitive primitive, ArrayRef<Value> inputs) {
  Values x(inputs);
  if (!x[0].code->target().assumesFinite || !isFloat(x[0]) ||
      !llvm::is_contained({Add, Sub, Mul, Div, MulAdd, Rem, Pow, Atan2}, primitive) ||
      llvm::all_of(x, std::mem_fn(&Value::constant)))
    return x;
  const bool cancels = (primitive == Sub || primitive == Div) && x[0].id == x[1].id;
  for (auto [i, value] : llvm::enumerate(x)) {
    const bool isSpecial =
        value.constant() && (isZero(value) | isBeyondFinite(value)).constant() == 1;
    if (isSpecial || (cancels && i == 0)) value = hidden(value);
  }
  return x;
}

Value divideIntegers(Primitive primitive, bool isSigned, Value a, Value b) {
  const Value byZero = eq(b, 0);
  auto isNegative = [&](Value x) { return isSigned ? lessSigned(x, 0) : x.code->truth(false); };
  auto size = [&](Value x) { return select(isNegative(x), -x, x); };
  const Value whole = size(a) / select(byZero, 1, size(b));
  const Value quotient = select(isNegative(a) ^ isNegative(b), -whole, whole);
  return primitive == Rem ? a - quotient * b : select(byZero, -1, quotient);
}

/// The caller drops the bits that the type lacks.
Value onIntegers(Primitive primitive, ElementType type, Value a, Value b) {
  const int bits = static_cast<int>(bitWidth(type));
  auto less = [&](Value x, Value y) { return isSigned(type) ? lessSigned(x, y) : x < y; };
  auto ownBits = [&](Value x) { return x & llvm::maskTrailingOnes<uint64_t>(bits); };
  auto amount = [&] { return resize(b, Type::Word); };
  // clang-format off
  switch (primitive) {
    case Abs: return select(less(a, a.like(0)), -a, a);
    case Min: return select(less(a, b), a, b);
    case Max: return select(less(a, b), b, a);
    case Div: case Rem: return divideIntegers(primitive, isSigned(type), a, b);
    case And: return a & b;
    case Or: return a | b;
    case Xor: return a ^ b;
    case ShiftLeft: return select(ownBits(b) < bits, a << amount(), 0);
    case ShiftRight:
      return isSigned(type) ? shiftRightSigned(a, select(ownBits(b) < bits, amount(), bits - 1))
                            : select(b < bits, a >> amount(), 0);
    case PopCount: return resize(popCount(ownBits(a)), a.type());
    case LeadingZeros: return resize(leadingZeros(ownBits(a)) - (widthOf(a) - bits), a.type());
    case Less: return less(a, b);
    case LessEqual: return ~less(b, a);
    default: fail("internal error: {} of {} on a GPU", nameOf(primitive), nameOf(type));
  }
  // clang-format on
}

Value convert(Value x, ElementType from, ElementType to) {
  if (isNarrowFloat(from)) return widenFloat(x, from);
  if (isNarrowFloat(to)) return narrowFloat(x, to);
  if (to == ElementType::Bool) return isFloat(x) ? ~isZero(x) : ne(x, 0);
  if (isFloat(x))
    return isFloat(to) ? convertFloat(x, registerType(to))
                       : toInteger(x, bitWidth(to), isSigned(to));
  if (from == ElementType::Bool) return select(x, x.code->constant(registerType(to), 0).like(1), 0);
  return isFloat(to) ? toFloat(x, registerType(to), isSigned(from))
                     : fromLowBits(resize(x, registerType(to), isSigned(from)), to);
}

}  // namespace

Value literal(ShaderBuilder& code, ElementType type, uint64_t bits) {
  if (!isComplex(type))
    return fromLowBits(code.constant(bitWidth(type) == 64 ? Type::Long : Type::Word, bits), type);
  const Value zero = literal(code, realType(type), 0);
  return code.pair(Type::Complex, zero, zero);
}

Value fromLowBits(Value bits, ElementType type) {
  if (type == ElementType::Bool) return ne(bits & 0xFF, 0);
  if (type == ElementType::F32 || type == ElementType::F64) return fromBits(bits);
  const int spare = widthOf(bits) - static_cast<int>(bitWidth(type));
  if (spare == 0) return bits;
  return isSigned(type) ? shiftRightSigned(bits << spare, spare) : bits & (UINT32_MAX >> spare);
}

Value apply(Primitive primitive, ElementType type, ElementType result, ArrayRef<Value> operands) {
  const Values inputs = hiddenFromFolding(primitive, operands);
  const Value a = inputs[0], b = inputs.back();
  auto wrapped = [&](Value x) { return isInteger(result) ? fromLowBits(x, result) : x; };
  // clang-format off
  switch (primitive) {
    case Add: return wrapped(a + b);
    case Sub: return wrapped(a - b);
    case Mul: return wrapped(a * b);
    case Neg: return wrapped(-a);
    case MulAdd: return wrapped(mulAdd(a, inputs[1], b));
    case Equal: return eq(a, b);
    case NotEqual: return ne(a, b);
    case Select: return select(a, inputs[1], b);
    case Convert: return convert(a, type, result);
    case Bitcast: return fromLowBits(isFloat(a) ? bitsOf(a) : a, result);
    case MakeComplex: return a.code->pair(Type::Complex, a, b);
    case Real: return a.part(0);
    case Imaginary: return a.part(1);
    default: return isFloat(a) ? onFloats(primitive, inputs) : wrapped(onIntegers(primitive, type, a, b));
  }
  // clang-format on
}

Value identity(ShaderBuilder& code, Primitive primitive, ElementType type) {
  if (primitive == Min) return literal(code, type, highestBits(type));
  if (primitive == Max) return literal(code, type, lowestBits(type));
  if (primitive == And) return literal(code, type, ~uint64_t{0});
  return literal(code, type, encode(primitive == Mul ? 1.0 : -0.0, type));
}

}  // namespace ingot::gpu

#include "compiler/codegen/cpu/arithmetic.h"

#include <llvm/Analysis/VectorUtils.h>

#include "compiler/builder/scalar.h"
#include "compiler/codegen/cpu/indexing.h"
#include "compiler/codegen/cpu/library_calls.h"
#include "compiler/codegen/cpu/vector_math.h"

namespace ingot::cpu {

using enum Primitive;
using llvm::ConstantFP;
using llvm::ConstantInt;
using llvm::Value;
namespace Intrinsic = llvm::Intrinsic;

llvm::Type* Arithmetic::registerType(ElementType type) {
  if (type == ElementType::F32) return ir_.getFloatTy();
  return type == ElementType::F64 ? ir_.getDoubleTy() : ir_.getIntNTy(bitWidth(type));
}

llvm::Type* Arithmetic::memoryType(ElementType type) {
  return bitWidth(type) < 8 ? ir_.getInt8Ty() : registerType(type);
}

llvm::Constant* Arithmetic::literal(ElementType type, uint64_t bits) {
  if (isComplex(type)) return llvm::Constant::getNullValue(registerType(type));
  const unsigned width = bitWidth(type);
  return llvm::ConstantExpr::getBitCast(
      ir_.getIntN(width, bits & llvm::maskTrailingOnes<uint64_t>(width)), registerType(type));
}

Value* Arithmetic::fromMemory(Value* value, ElementType type) {
  if (type == ElementType::Bool) return ir_.CreateIsNotNull(value);
  if (bitWidth(type) >= 8) return value;
  return ir_.CreateTrunc(value, value->getType()->getWithNewBitWidth(bitWidth(type)));
}

Value* Arithmetic::toMemory(Value* value, ElementType type) {
  if (bitWidth(type) >= 8) return value;
  return ir_.CreateIntCast(value, value->getType()->getWithNewBitWidth(8), isSigned(type));
}

Value* Arithmetic::apply(Primitive primitive, ElementType type, ElementType result,
                         ArrayRef<Value*> inputs) {
  Values x(inputs);
  unifyLanes(ir_, x);
  switch (primitive) {
    case Select:
      return ir_.CreateSelect(x[0], x[1], x[2]);
    case Convert:
      return convert(x[0], type, result);
    case Bitcast:
      return ir_.CreateBitCast(x[0], x[0]->getType()->getWithNewType(registerType(result)));
    case Dot2I16:
    case Dot4I8:
    case Dot2Bf16:
      return dot(ir_, target_, primitive, x, false);
    case MakeComplex:
      return makeComplex(x[0], x[1], result);
    case Real:
    case Imaginary:
      return partOf(x[0], primitive == Real ? 0 : 1, result);
    default:
      return isFloat(type) ? onFloats(primitive, x) : onIntegers(primitive, isSigned(type), x);
  }
}

Value* Arithmetic::makeComplex(Value* real, Value* imaginary, ElementType type) {
  auto asVector = [&](Value* x) { return lanesOf(x) > 0 ? x : ir_.CreateVectorSplat(1, x); };
  Value* pairs =
      ir_.CreateShuffleVector(asVector(real), asVector(imaginary),
                              llvm::createInterleaveMask(std::max(lanesOf(real), 1U), 2));
  return ir_.CreateBitCast(pairs, real->getType()->getWithNewType(registerType(type)));
}

Value* Arithmetic::partOf(Value* complex, unsigned part, ElementType type) {
  const unsigned lanes = lanesOf(complex);
  Value* pairs = ir_.CreateBitCast(
      complex, llvm::FixedVectorType::get(registerType(type), 2 * std::max(lanes, 1U)));
  return lanes > 0 ? ir_.CreateShuffleVector(pairs, llvm::createStrideMask(part, 2, lanes))
                   : ir_.CreateExtractElement(pairs, part);
}

Value* Arithmetic::multiplyAccumulate(Primitive product, bool smallFactors,
                                      ArrayRef<Value*> inputs) {
  Values x(inputs);
  unifyLanes(ir_, x);
  if (product != MulAdd) return dot(ir_, target_, product, x, smallFactors);
  return x[2]->getType()->isFPOrFPVectorTy() ? onFloats(MulAdd, x)
                                             : ir_.CreateAdd(ir_.CreateMul(x[0], x[1]), x[2]);
}

Value* Arithmetic::onFloats(Primitive primitive, ArrayRef<Value*> x) {
  auto intrinsic = [&](Intrinsic::ID id) { return ir_.CreateIntrinsic(id, x[0]->getType(), x); };
  // clang-format off
  switch (primitive) {
    case Add: return ir_.CreateFAdd(x[0], x[1]);
    case Sub: return ir_.CreateFSub(x[0], x[1]);
    case Mul: return ir_.CreateFMul(x[0], x[1]);
    case Div: return ir_.CreateFDiv(x[0], x[1]);
    case Neg: return ir_.CreateFNeg(x[0]);
    case Abs: return intrinsic(Intrinsic::fabs);
    case MulAdd: return intrinsic(Intrinsic::fmuladd);
    case Sqrt: return intrinsic(Intrinsic::sqrt);
    case Floor: return intrinsic(Intrinsic::floor);
    case Ceil: return intrinsic(Intrinsic::ceil);
    case Trunc: return intrinsic(Intrinsic::trunc);
    case RoundEven: return intrinsic(Intrinsic::rint);
    case Equal: return ir_.CreateFCmpOEQ(x[0], x[1]);
    case NotEqual: return ir_.CreateFCmpUNE(x[0], x[1]);
    case Less: return ir_.CreateFCmpOLT(x[0], x[1]);
    case LessEqual: return ir_.CreateFCmpOLE(x[0], x[1]);
    default: break;
  }
  // clang-format on
  if (primitive == Min || primitive == Max) {
    // The first select is one instruction, and gives b when either is NaN. The second folds away
    // for a constant a, and is otherwise an `or`, since it chooses the NaN whose bits are all set.
    // As b, a loop's running result need not wait for the test.
    const bool isRunning = llvm::isa<llvm::PHINode>(x[0]);
    const bool swapped = isRunning || llvm::isa<llvm::Constant>(x[1]);
    Value *a = x[swapped ? 1 : 0], *b = x[swapped ? 0 : 1];
    Value* wins = primitive == Max ? ir_.CreateFCmpOGT(a, b) : ir_.CreateFCmpOLT(a, b);
    Value* winner = ir_.CreateSelect(wins, a, b);
    // AVX-512 masks that instruction instead. It would mask a load of b too, and so delay it.
    if (isRunning && target_.has("avx512bw"))
      return ir_.CreateSelect(ir_.CreateFCmpORD(a, a), winner, a);
    return ir_.CreateSelect(ir_.CreateFCmpUNO(a, a), llvm::Constant::getAllOnesValue(a->getType()),
                            winner);
  }
  if (callsLibrary(
          primitive,
          x[0]->getType()->getScalarType()->isFloatTy() ? ElementType::F32 : ElementType::F64,
          target_))
    return callLibrary(ir_, primitive, x);
  return mathFunction(target_, primitive, {&ir_, x[0]}, {&ir_, x.back()}).value;
}

Value* Arithmetic::onIntegers(Primitive primitive, bool isSigned, ArrayRef<Value*> x) {
  llvm::Type* type = x[0]->getType();
  auto binary = [&](Intrinsic::ID id, Value* second) {
    return ir_.CreateBinaryIntrinsic(id, x[0], second);
  };
  // clang-format off
  switch (primitive) {
    case Add: return ir_.CreateAdd(x[0], x[1]);
    case Sub: return ir_.CreateSub(x[0], x[1]);
    case Mul: return ir_.CreateMul(x[0], x[1]);
    case Neg: return ir_.CreateNeg(x[0]);
    case Abs: return isSigned ? binary(Intrinsic::abs, ir_.getFalse()) : x[0];
    case Min: return binary(isSigned ? Intrinsic::smin : Intrinsic::umin, x[1]);
    case Max: return binary(isSigned ? Intrinsic::smax : Intrinsic::umax, x[1]);
    case Div: case Rem: return divideIntegers(primitive, isSigned, x[0], x[1]);
    case And: return ir_.CreateAnd(x[0], x[1]);
    case Or: return ir_.CreateOr(x[0], x[1]);
    case Xor: return ir_.CreateXor(x[0], x[1]);
    case PopCount: return ir_.CreateUnaryIntrinsic(Intrinsic::ctpop, x[0]);
    case LeadingZeros: return binary(Intrinsic::ctlz, ir_.getFalse());
    case Equal: return ir_.CreateICmpEQ(x[0], x[1]);
    case NotEqual: return ir_.CreateICmpNE(x[0], x[1]);
    case Less: return isSigned ? ir_.CreateICmpSLT(x[0], x[1]) : ir_.CreateICmpULT(x[0], x[1]);
    case LessEqual: return isSigned ? ir_.CreateICmpSLE(x[0], x[1]) : ir_.CreateICmpULE(x[0], x[1]);
    case ShiftLeft: case ShiftRight: break;
    default: fail("internal error: {} of integers", nameOf(primitive));
  }
  // clang-format on
  Value* most = ConstantInt::get(type, type->getScalarSizeInBits() - 1);
  Value* amount = ir_.CreateBinaryIntrinsic(Intrinsic::umin, x[1], most);
  if (primitive == ShiftRight && isSigned) return ir_.CreateAShr(x[0], amount);
  Value* shifted =
      primitive == ShiftLeft ? ir_.CreateShl(x[0], amount) : ir_.CreateLShr(x[0], amount);
  return ir_.CreateSelect(ir_.CreateICmpULE(x[1], most), shifted, ConstantInt::get(type, 0));
}

Value* Arithmetic::divideIntegers(Primitive primitive, bool isSigned, Value* a, Value* b) {
  Value* ones = llvm::Constant::getAllOnesValue(a->getType());
  Value* byZero = ir_.CreateIsNull(b);
  Value* negates = isSigned ? ir_.CreateICmpEQ(b, ones) : ConstantInt::getFalse(byZero->getType());
  Value* divisor =
      ir_.CreateSelect(ir_.CreateOr(byZero, negates), ConstantInt::get(a->getType(), 1), b);
  Value* quotient = isSigned ? ir_.CreateSDiv(a, divisor) : ir_.CreateUDiv(a, divisor);
  // Vectors have no integer division. Most numbers are small enough for a float of their width.
  const unsigned bits = a->getType()->getScalarSizeInBits();
  if (lanesOf(a) > 0 && !llvm::isa<llvm::Constant>(b) && (isSigned || bits <= 16)) {
    quotient = divideAsFloats(ir_, bits > 32 ? ir_.getDoubleTy() : ir_.getFloatTy(), isSigned, a,
                              bits > 32 ? divisor : b);
    if (bits >= 32) {
      const unsigned fits = bits > 32 ? 32 : 24;
      Value* half = ConstantInt::get(a->getType(), uint64_t{1} << (fits - 1));
      Value* shifted = ir_.CreateAdd(a, half);
      if (bits > 32) shifted = ir_.CreateOr(shifted, ir_.CreateAdd(divisor, half));
      quotient = callLibraryWhere(ir_, ir_.CreateIsNotNull(ir_.CreateLShr(shifted, fits)), Div,
                                  {a, divisor}, quotient);
    }
  }
  Value* whole = ir_.CreateSelect(negates, ir_.CreateNeg(a), quotient);
  return primitive == Rem ? ir_.CreateSub(a, ir_.CreateMul(whole, b))
                          : ir_.CreateSelect(byZero, ones, whole);
}

Value* Arithmetic::convert(Value* x, ElementType from, ElementType to) {
  if (isNarrowFloat(from)) return widenFloat(ir_, target_, x, from);
  if (isNarrowFloat(to)) return narrowFloat(ir_, target_, x, to);
  llvm::Type* type = x->getType()->getWithNewType(registerType(to));
  if (!isFloat(from)) {
    if (to == ElementType::Bool) return ir_.CreateIsNotNull(x);
    if (bitWidth(from) == 64 && to == ElementType::I32) return truncated(ir_, x, 32);
    if (!isFloat(to)) return ir_.CreateIntCast(x, type, isSigned(from));
    if (from == ElementType::Bool)
      return ir_.CreateSelect(x, ConstantFP::get(type, 1), ConstantFP::get(type, 0));
    if (Value* steps = to == ElementType::F32 ? quantizer_.fromCode(x, isSigned(from)) : nullptr)
      return steps;
    return isSigned(from) ? ir_.CreateSIToFP(x, type) : ir_.CreateUIToFP(x, type);
  }
  if (to == ElementType::Bool) return ir_.CreateFCmpUNE(x, ConstantFP::get(x->getType(), 0));
  if (isFloat(to)) return ir_.CreateFPCast(x, type);
  Value* code = quantizer_.toCode(x, to);
  return code ? code : saturate(x, to);
}

/// LLVM's own saturating conversions take vectors apart.
Value* Arithmetic::saturate(Value* x, ElementType to) {
  llvm::Type* type = x->getType()->getWithNewType(registerType(to));
  auto number = [&](double value) { return ConstantFP::get(x->getType(), value); };
  const double low = decode(lowestBits(to), to);
  const double beyond = std::ldexp(1.0, static_cast<int>(bitWidth(to)) - (isSigned(to) ? 1 : 0));
  if (low != 0) x = ir_.CreateSelect(ir_.CreateFCmpUNO(x, x), number(0), x);
  x = ir_.CreateSelect(ir_.CreateFCmpOGT(x, number(low)), x, number(low));
  if (bitWidth(to) < 32) {
    x = ir_.CreateSelect(ir_.CreateFCmpOLT(x, number(beyond - 1)), x, number(beyond - 1));
    Value* word = ir_.CreateFPToSI(x, type->getWithNewBitWidth(32));
    if (target_.has("avx512f")) return ir_.CreateTrunc(word, type);
    // Clamping again changes nothing, but lets LLVM narrow by saturating packs.
    for (const auto& [clamp, limit] :
         {std::pair(Intrinsic::smax, low), {Intrinsic::smin, beyond - 1}})
      word = ir_.CreateBinaryIntrinsic(
          clamp, word, ConstantInt::getSigned(word->getType(), static_cast<int64_t>(limit)));
    return ir_.CreateTrunc(word, type);
  }
  return ir_.CreateSelect(ir_.CreateFCmpOLT(x, number(beyond)),
                          isSigned(to) ? ir_.CreateFPToSI(x, type) : ir_.CreateFPToUI(x, type),
                          ConstantInt::get(type, highestBits(to)));
}

llvm::Constant* Arithmetic::identity(Primitive primitive, ElementType type) {
  if (primitive == Min) return literal(type, highestBits(type));
  if (primitive == Max) return literal(type, lowestBits(type));
  if (primitive == And) return literal(type, ~uint64_t{0});
  return literal(type, encode(primitive == Mul ? 1.0 : -0.0, type));
}

Value* Arithmetic::reduce(Primitive primitive, ElementType type, Value* vector) {
  for (int half = static_cast<int>(lanesOf(vector)) / 2; half > 0; half /= 2) {
    auto part = [&](int first) {
      return ir_.CreateShuffleVector(vector, llvm::to_vector(llvm::seq(first, first + half)));
    };
    vector = apply(primitive, type, type, {part(0), part(half)});
  }
  return ir_.CreateExtractElement(vector, uint64_t{0});
}

}  // namespace ingot::cpu

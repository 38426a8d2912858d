// Conversions between f32 and the narrow floats, in integer arithmetic.
#include "compiler/builder/scalar.h"
#include "compiler/codegen/cpu/arithmetic.h"
#include "compiler/codegen/narrow_format.h"

namespace ingot::cpu {
namespace {

using codegen::formatOf;
using llvm::Value;
using Format = codegen::NarrowFormat;

constexpr int kMantissa = 23, kBias = 127;
constexpr uint32_t kInfinity = 0x7F800000, kNaN = 0x7FC00000, kMagnitude = 0x7FFFFFFF;

bool convertsHalves(const CpuTarget& target) { return target.has("f16c") || target.is("aarch64"); }

/// Rounding an f64 this way first makes a second rounding, to fewer bits, the right one.
Value* roundToOdd(llvm::IRBuilder<>& ir, Value* x) {
  llvm::Type* words = x->getType()->getWithNewType(ir.getInt32Ty());
  Value* near = ir.CreateFPTrunc(x, words->getWithNewType(ir.getFloatTy()));
  auto size = [&](Value* value) { return ir.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, value); };
  Value *back = size(ir.CreateFPExt(near, x->getType())), *exact = size(x);
  Value* truncated = ir.CreateAdd(ir.CreateBitCast(near, words),
                                  ir.CreateSExt(ir.CreateFCmpOGT(back, exact), words));
  return ir.CreateBitCast(
      ir.CreateOr(truncated, ir.CreateZExt(ir.CreateFCmpONE(back, exact), words)), near->getType());
}

}  // namespace

Value* widenFloat(llvm::IRBuilder<>& ir, const CpuTarget& target, Value* bits, ElementType type) {
  llvm::Type* floats = bits->getType()->getWithNewType(ir.getFloatTy());
  if (type == ElementType::F16 && convertsHalves(target))
    return ir.CreateFPExt(ir.CreateBitCast(bits, floats->getWithNewType(ir.getHalfTy())), floats);
  llvm::Type* words = floats->getWithNewType(ir.getInt32Ty());
  auto word = [&](uint32_t value) { return llvm::ConstantInt::get(words, value); };
  auto replace = [&](Value* found, uint32_t code, uint32_t by, Value* otherwise) {
    return ir.CreateSelect(ir.CreateICmpEQ(found, word(code)), word(by), otherwise);
  };
  bits = ir.CreateZExt(bits, words);
  if (type == ElementType::BF16) return ir.CreateBitCast(ir.CreateShl(bits, 16), floats);
  if (type == ElementType::F8E8M0FNU)
    return ir.CreateBitCast(replace(bits, 0, 1U << (kMantissa - 1),
                                    replace(bits, 255, kNaN, ir.CreateShl(bits, kMantissa))),
                            floats);

  const Format format = formatOf(type);
  const uint32_t signBit = 1U << (bitWidth(type) - 1), top = signBit - 1;
  Value* magnitude = ir.CreateAnd(bits, top);
  Value* placed = ir.CreateShl(magnitude, kMantissa - format.mantissa);
  // Scaling makes normal numbers of the subnormal ones too.
  Value* result = ir.CreateBitCast(
      ir.CreateFMul(ir.CreateBitCast(placed, floats),
                    llvm::ConstantFP::get(floats, std::ldexp(1.0, kBias - format.bias))),
      words);
  if (format.specials == Format::Specials::Ieee)
    result = ir.CreateSelect(
        ir.CreateICmpUGE(magnitude, word(top >> format.mantissa << format.mantissa)),
        ir.CreateOr(placed, kInfinity), result);
  if (format.specials == Format::Specials::NaNAtTop) result = replace(magnitude, top, kNaN, result);
  if (format.specials == Format::Specials::NaNAtMinusZero)
    result = replace(bits, signBit, kNaN, result);
  return ir.CreateBitCast(
      ir.CreateOr(result, ir.CreateShl(ir.CreateAnd(bits, signBit), 32 - bitWidth(type))), floats);
}

Value* narrowFloat(llvm::IRBuilder<>& ir, const CpuTarget& target, Value* x, ElementType type) {
  if (x->getType()->getScalarType()->isDoubleTy()) x = roundToOdd(ir, x);
  llvm::Type *floats = x->getType(), *narrow = floats->getWithNewType(ir.getIntNTy(bitWidth(type)));
  if (type == ElementType::F16 && convertsHalves(target))
    return ir.CreateBitCast(ir.CreateFPTrunc(x, floats->getWithNewType(ir.getHalfTy())), narrow);
  llvm::Type* words = floats->getWithNewType(ir.getInt32Ty());
  auto word = [&](uint32_t value) { return llvm::ConstantInt::get(words, value); };
  auto atMost = [&](Value* value, uint32_t limit) {
    return ir.CreateBinaryIntrinsic(llvm::Intrinsic::umin, value, word(limit));
  };
  Value *bits = ir.CreateBitCast(x, words), *magnitude = ir.CreateAnd(bits, kMagnitude);
  if (type == ElementType::F8E8M0FNU) {
    Value* code = ir.CreateLShr(ir.CreateAdd(magnitude, word(1U << (kMantissa - 1))), kMantissa);
    Value* tiny = ir.CreateICmpULT(magnitude, word(3U << (kMantissa - 2)));
    return ir.CreateTrunc(ir.CreateSelect(tiny, word(0), atMost(code, 255)), narrow);
  }

  const Format format = formatOf(type);
  const int dropped = kMantissa - format.mantissa;
  Value* odd = ir.CreateAnd(ir.CreateLShr(magnitude, dropped), 1);
  Value* rounded = ir.CreateLShr(
      ir.CreateAdd(ir.CreateAdd(magnitude, odd), word((1U << (dropped - 1)) - 1)), dropped);
  Value* code = ir.CreateSub(rounded, word((kBias - format.bias) << format.mantissa));
  if (format.bias != kBias) {
    // Adding a number whose last bit is worth the smallest subnormal does the rounding.
    Value* magic = word((kBias + 1 - format.bias + dropped) << kMantissa);
    Value* sum =
        ir.CreateFAdd(ir.CreateBitCast(magnitude, floats), ir.CreateBitCast(magic, floats));
    code =
        ir.CreateSelect(ir.CreateICmpULT(magnitude, word((kBias + 1 - format.bias) << kMantissa)),
                        ir.CreateSub(ir.CreateBitCast(sum, words), magic), code);
  }
  const uint32_t signBit = 1U << (bitWidth(type) - 1), top = signBit - 1;
  Value* sign = ir.CreateAnd(ir.CreateLShr(bits, 32 - bitWidth(type)), signBit);
  Value* isNaN = ir.CreateICmpUGT(magnitude, word(kInfinity));
  const uint32_t infinity = top >> format.mantissa << format.mantissa;
  switch (format.specials) {
    case Format::Specials::Ieee:
      code = ir.CreateOr(ir.CreateSelect(isNaN, word(infinity | 1U << (format.mantissa - 1)),
                                         atMost(code, infinity)),
                         sign);
      break;
    case Format::Specials::NaNAtTop:
      code = ir.CreateOr(atMost(code, top), sign);
      break;
    case Format::Specials::NaNAtMinusZero:
      code = ir.CreateSelect(ir.CreateIsNull(code), code, ir.CreateOr(atMost(code, signBit), sign));
      break;
    case Format::Specials::None:
      code = ir.CreateSelect(isNaN, word(0), ir.CreateOr(atMost(code, top), sign));
      break;
  }
  return ir.CreateTrunc(code, narrow);
}

}  // namespace ingot::cpu

// The Dot primitives: one instruction where the target has it, and otherwise term by term.
#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/IntrinsicsAArch64.h>
#include <llvm/IR/IntrinsicsWebAssembly.h>
#include <llvm/IR/IntrinsicsX86.h>

#include "compiler/codegen/cpu/arithmetic.h"
#include "compiler/codegen/cpu/indexing.h"

namespace ingot::cpu {
namespace {

using enum Primitive;
using llvm::Value;
namespace Intrinsic = llvm::Intrinsic;

/// It takes the two operands, after the sum if it adds to one.
struct Instruction {
  Primitive primitive;
  unsigned lanes;
  std::string_view feature;
  Intrinsic::ID id;
  std::string_view secondFeature;

  bool suits(const CpuTarget& target, Value* x) const {
    return lanes == lanesOf(x) && target.has(feature) && target.has(secondFeature);
  }
};

// LLVM makes one VNNI instruction of a pmadd and the addition that follows.
constexpr auto kInstructions = std::to_array<Instruction>({
    {Dot2I16, 4, "ssse3", Intrinsic::x86_sse2_pmadd_wd},
    {Dot2I16, 8, "avx2", Intrinsic::x86_avx2_pmadd_wd},
    {Dot2I16, 16, "avx512bw", Intrinsic::x86_avx512_pmaddw_d_512},
    {Dot4I8, 8, "avxvnni", Intrinsic::x86_avx512_vpdpbusd_256},
    {Dot4I8, 8, "avx512vnni", Intrinsic::x86_avx512_vpdpbusd_256, "avx512vl"},
    {Dot4I8, 16, "avx512vnni", Intrinsic::x86_avx512_vpdpbusd_512},
    {Dot2Bf16, 8, "avx512bf16", Intrinsic::x86_avx512bf16_dpbf16ps_256, "avx512vl"},
    {Dot2Bf16, 16, "avx512bf16", Intrinsic::x86_avx512bf16_dpbf16ps_512},
});

/// These give the sums of neighbouring products as i16.
constexpr auto kSaturating = std::to_array<Instruction>({
    {Dot4I8, 4, "ssse3", Intrinsic::x86_ssse3_pmadd_ub_sw_128},
    {Dot4I8, 8, "avx2", Intrinsic::x86_avx2_pmadd_ub_sw},
    {Dot4I8, 16, "avx512bw", Intrinsic::x86_avx512_pmaddubs_w_512},
});

Value* call(llvm::IRBuilder<>& ir, Intrinsic::ID id, Values operands) {
  for (auto [operand, type] :
       llvm::zip(operands, Intrinsic::getType(ir.getContext(), id)->params()))
    operand = ir.CreateBitCast(operand, type);
  return ir.CreateIntrinsic(id, {}, operands);
}

Value* byInstruction(llvm::IRBuilder<>& ir, Intrinsic::ID id, ArrayRef<Value*> x) {
  const bool accumulates = Intrinsic::getType(ir.getContext(), id)->getNumParams() == 3;
  return accumulates ? call(ir, id, {x[2], x[0], x[1]})
                     : ir.CreateAdd(call(ir, id, {x[0], x[1]}), x[2]);
}

/// Arm multiplies by one lane of a register at no cost. LLVM would rather load a broadcast, which
/// takes a multiplier's turn, so a fence hides the load from it.
Value* fromFirstLane(llvm::IRBuilder<>& ir, Value* vector) {
  Value* scalar = llvm::getSplatValue(vector);
  if (!scalar) return vector;
  llvm::Type* floats = vector->getType()->getWithNewType(ir.getFloatTy());
  Value* first =
      ir.CreateInsertElement(floats, ir.CreateBitCast(scalar, ir.getFloatTy()), uint64_t{0});
  return ir.CreateShuffleVector(
      ir.CreateBitCast(ir.CreateArithmeticFence(first, floats), vector->getType()), {0, 0, 0, 0});
}

/// Arm's instructions for bytes and bf16, or null.
Value* onNeon(llvm::IRBuilder<>& ir, const CpuTarget& target, Primitive primitive,
              ArrayRef<Value*> x) {
  auto instruction = [&](Intrinsic::ID id, llvm::Type* element, Value* sum, Value* a, Value* b) {
    auto* parts = llvm::FixedVectorType::get(element, 128 / element->getPrimitiveSizeInBits());
    return ir.CreateIntrinsic(id, {sum->getType(), parts},
                              {sum, ir.CreateBitCast(a, parts), ir.CreateBitCast(b, parts)});
  };
  if (primitive == Dot2Bf16 && target.has("bf16"))
    return instruction(Intrinsic::aarch64_neon_bfdot, ir.getBFloatTy(), x[2], x[0], x[1]);
  if (primitive == Dot4I8 && target.has("i8mm"))
    return instruction(Intrinsic::aarch64_neon_usdot, ir.getInt8Ty(), x[2], x[0], x[1]);
  if (primitive != Dot4I8 || !target.has("dotprod")) return nullptr;
  // This one is for signed bytes, so 128 is taken from each unsigned one and put back.
  auto signedDot = [&](Value* sum, Value* a) {
    return instruction(Intrinsic::aarch64_neon_sdot, ir.getInt8Ty(), sum, a, x[1]);
  };
  Value* lowest = llvm::ConstantInt::get(x[0]->getType(), 0x80808080);
  Value* taken = signedDot(llvm::ConstantInt::get(x[0]->getType(), 0), lowest);
  return signedDot(ir.CreateSub(x[2], taken), ir.CreateXor(x[0], lowest));
}

Value* termByTerm(llvm::IRBuilder<>& ir, Primitive primitive, ArrayRef<Value*> x) {
  const int bits = 32 / productsIn(primitive);
  Value* sum = x[2];
  for (int above = 0; above < 32; above += bits) {
    Value *a = ir.CreateShl(x[0], above), *b = ir.CreateShl(x[1], above);
    if (primitive == Dot2Bf16) {
      auto top = [&](Value* word) {
        return ir.CreateBitCast(ir.CreateShl(ir.CreateLShr(word, bits), bits), sum->getType());
      };
      sum = ir.CreateIntrinsic(Intrinsic::fmuladd, sum->getType(), {top(a), top(b), sum});
    } else {
      a = primitive == Dot4I8 ? ir.CreateLShr(a, 32 - bits) : ir.CreateAShr(a, 32 - bits);
      sum = ir.CreateAdd(sum, ir.CreateMul(a, ir.CreateAShr(b, 32 - bits)));
    }
  }
  return sum;
}

}  // namespace

Value* dot(llvm::IRBuilder<>& ir, const CpuTarget& target, Primitive primitive, ArrayRef<Value*> x,
           bool smallFactors) {
  if (lanesOf(x[0]) == 4 && target.is("wasm32") && primitive == Dot2I16)
    return byInstruction(ir, Intrinsic::wasm_dot, x);
  if (lanesOf(x[0]) == 4 && target.is("aarch64"))
    if (Value* sum =
            onNeon(ir, target, primitive, {fromFirstLane(ir, x[0]), fromFirstLane(ir, x[1]), x[2]}))
      return sum;
  for (const Instruction& known : kInstructions)
    if (known.primitive == primitive && known.suits(target, x[0]))
      return byInstruction(ir, known.id, x);
  for (const Instruction& known : kSaturating)
    if (smallFactors && known.suits(target, x[0])) {
      Value* halves = ir.CreateBitCast(call(ir, known.id, {x[0], x[1]}), x[2]->getType());
      Value* ones = llvm::ConstantInt::get(halves->getType(), 0x10001);
      return dot(ir, target, Dot2I16, {halves, ones, x[2]}, false);
    }
  return termByTerm(ir, primitive, x);
}

}  // namespace ingot::cpu

// The Dot primitives: one instruction where the target has it, and otherwise term by term.
#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/IntrinsicsAArch64.h>
#include <llvm/IR/IntrinsicsARM.h>
#include <llvm/IR/IntrinsicsWebAssembly.h>
#include <llvm/IR/IntrinsicsX86.h>
#include <llvm/IR/PatternMatch.h>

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

Value* onDspExtension(llvm::IRBuilder<>& ir, ArrayRef<Value*> x) {
  if (lanesOf(x[0]) == 0) return ir.CreateIntrinsic(Intrinsic::arm_smlad, {}, x);
  Value* sums = x[2];
  for (uint64_t lane = 0; lane < lanesOf(x[0]); ++lane) {
    const auto own =
        llvm::map_to_vector(x, [&](Value* v) { return ir.CreateExtractElement(v, lane); });
    sums = ir.CreateInsertElement(sums, onDspExtension(ir, own), lane);
  }
  return sums;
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

Value* withoutBitcasts(Value* x) {
  while (auto* cast = llvm::dyn_cast<llvm::BitCastInst>(x)) x = cast->getOperand(0);
  return x;
}

/// The most that an element of `halves` can be in size, if it is a sum of results of kSaturating
/// whose unsigned bytes are masked.
int64_t boundOf(Value* halves) {
  using namespace llvm::PatternMatch;
  Value *left = nullptr, *right = nullptr;
  if (match(halves, m_Add(m_Value(left), m_Value(right)))) return boundOf(left) + boundOf(right);
  auto* product = llvm::dyn_cast<llvm::IntrinsicInst>(halves);
  const llvm::APInt* mask = nullptr;
  if (!product || !std::ranges::count(kSaturating, product->getIntrinsicID(), &Instruction::id) ||
      !match(withoutBitcasts(product->getOperand(0)), m_And(m_Value(), m_APInt(mask))) ||
      !mask->isSplat(8))
    return INT16_MAX + 1;
  return 2 * static_cast<int64_t>(mask->getZExtValue() & UINT8_MAX) * -INT8_MIN;
}

/// Products of 4-bit codes can be added in 16 bits several times before they are widened. Takes new
/// ones and the total so far, and gives the halves that are still to be added, and what to.
std::pair<Value*, Value*> joinHalves(llvm::IRBuilder<>& ir, Value* halves, Value* total) {
  using namespace llvm::PatternMatch;
  Value *widened = total, *rest = llvm::Constant::getNullValue(total->getType());
  if (Value* left = nullptr, *right = nullptr; match(total, m_Add(m_Value(left), m_Value(right))))
    widened = left, rest = right;
  auto* last = llvm::dyn_cast<llvm::IntrinsicInst>(widened);
  auto isItsInstruction = [&](const Instruction& known) {
    return known.primitive == Dot2I16 && known.id == last->getIntrinsicID();
  };
  if (!last || llvm::none_of(kInstructions, isItsInstruction) ||
      last->getOperand(1) !=
          ir.CreateBitCast(llvm::ConstantInt::get(total->getType(), 0x10001), halves->getType()))
    return {halves, total};
  Value* earlier = withoutBitcasts(last->getOperand(0));
  if (boundOf(earlier) + boundOf(halves) > INT16_MAX) return {halves, total};
  return {ir.CreateAdd(earlier, halves), rest};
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
  if (target.has("dsp") && primitive == Dot2I16) return onDspExtension(ir, x);
  for (const Instruction& known : kInstructions)
    if (known.primitive == primitive && known.suits(target, x[0]))
      return byInstruction(ir, known.id, x);
  for (const Instruction& known : kSaturating)
    if (smallFactors && known.suits(target, x[0])) {
      const auto [halves, total] = joinHalves(ir, call(ir, known.id, {x[0], x[1]}), x[2]);
      Value* ones = llvm::ConstantInt::get(total->getType(), 0x10001);
      return dot(ir, target, Dot2I16, {ir.CreateBitCast(halves, total->getType()), ones, total},
                 false);
    }
  return termByTerm(ir, primitive, x);
}

}  // namespace ingot::cpu

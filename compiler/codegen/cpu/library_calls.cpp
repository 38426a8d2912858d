#include "compiler/codegen/cpu/library_calls.h"

#include <llvm/IR/MDBuilder.h>
#include <llvm/IR/Module.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>

#include "compiler/codegen/cpu/indexing.h"

namespace ingot::cpu {
namespace {

using llvm::Value;

constexpr llvm::StringLiteral kMark = "rare.";

llvm::CallInst* callPure(llvm::IRBuilder<>& ir, const std::string& name, llvm::Type* result,
                         ArrayRef<Value*> x) {
  const auto types = llvm::map_to_vector(x, [](Value* each) { return each->getType(); });
  llvm::FunctionCallee callee = ir.GetInsertBlock()->getModule()->getOrInsertFunction(
      name, llvm::FunctionType::get(result, types, false));
  auto* function = llvm::cast<llvm::Function>(callee.getCallee());
  function->setDoesNotAccessMemory();
  function->addFnAttr(llvm::Attribute::NoBuiltin);
  return ir.CreateCall(callee, x);
}

void expand(llvm::CallInst* mark) {
  const Values x(llvm::drop_begin(mark->args(), 3));
  Value *isRare = mark->getArgOperand(0), *usual = mark->getArgOperand(1);
  const auto primitive =
      static_cast<Primitive>(llvm::cast<llvm::ConstantInt>(mark->getArgOperand(2))->getZExtValue());
  llvm::IRBuilder<> ir(mark);
  llvm::BasicBlock* before = mark->getParent();
  llvm::Instruction* rare = llvm::SplitBlockAndInsertIfThen(
      lanesOf(isRare) > 0 ? ir.CreateOrReduce(isRare) : isRare, mark, false,
      llvm::MDBuilder(ir.getContext()).createUnlikelyBranchWeights());
  ir.SetInsertPoint(rare);
  // The other lanes keep their values, which must not depend on their neighbours.
  Value* mixed = ir.CreateSelect(isRare, callLibrary(ir, primitive, x), usual);
  ir.SetInsertPoint(mark);
  llvm::PHINode* result = ir.CreatePHI(usual->getType(), 2);
  result->addIncoming(usual, before);
  result->addIncoming(mixed, rare->getParent());
  mark->replaceAllUsesWith(result);
  mark->eraseFromParent();
}

}  // namespace

Value* divideAsFloats(llvm::IRBuilder<>& ir, llvm::Type* real, bool isSigned, Value* a, Value* b) {
  llvm::Type* words = a->getType()->getWithNewBitWidth(32);
  auto converted = [&](Value* x) {
    return ir.CreateSIToFP(ir.CreateIntCast(x, words, isSigned), words->getWithNewType(real));
  };
  Value* dividend = converted(a);
  Value* ratio = ir.CreateFDiv(dividend, converted(b));
  return ir.CreateSExtOrTrunc(ir.CreateFreeze(ir.CreateFPToSI(ratio, words)), a->getType());
}

Value* callLibrary(llvm::IRBuilder<>& ir, Primitive primitive, ArrayRef<Value*> x) {
  llvm::Type* type = x[0]->getType()->getScalarType();
  if (type->isIntegerTy(32)) return divideAsFloats(ir, ir.getDoubleTy(), true, x[0], x[1]);
  if (type->isIntegerTy()) return ir.CreateSDiv(x[0], x[1]);
  std::string name =
      primitive == Primitive::Rem ? "fmod" : llvm::StringRef(nameOf(primitive)).lower();
  if (type->isFloatTy()) name += 'f';
  if (lanesOf(x[0]) == 0) return callPure(ir, name, type, x);
  Value* result = llvm::PoisonValue::get(x[0]->getType());
  for (uint64_t lane = 0; lane < lanesOf(x[0]); ++lane) {
    const auto parts =
        llvm::map_to_vector(x, [&](Value* v) { return ir.CreateExtractElement(v, lane); });
    result = ir.CreateInsertElement(result, callPure(ir, name, type, parts), lane);
  }
  return result;
}

Value* callLibraryWhere(llvm::IRBuilder<>& ir, Value* isRare, Primitive primitive,
                        ArrayRef<Value*> x, Value* usual) {
  const std::string name = fmt::format("{}{}.{}x{}{}", kMark.data(), x.size(), lanesOf(usual),
                                       usual->getType()->isFPOrFPVectorTy() ? 'f' : 'i',
                                       usual->getType()->getScalarSizeInBits());
  Values operands = {isRare, usual, ir.getInt32(static_cast<uint32_t>(primitive))};
  llvm::append_range(operands, x);
  return callPure(ir, name, usual->getType(), operands);
}

void expandRareCalls(llvm::Module& module) {
  for (llvm::Function& function : llvm::make_early_inc_range(module)) {
    if (!function.getName().starts_with(kMark)) continue;
    while (!function.use_empty()) expand(llvm::cast<llvm::CallInst>(function.user_back()));
    function.eraseFromParent();
  }
}

}  // namespace ingot::cpu

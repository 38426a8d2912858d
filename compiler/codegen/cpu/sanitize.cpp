#include "compiler/codegen/cpu/sanitize.h"

#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/IntrinsicsX86.h>

namespace ingot::cpu {
namespace {

using llvm::Value;

struct Access {
  /// A pointer, or one for each lane.
  Value* address;
  llvm::Type* type;
  Value* mask;
  bool stores;
};

std::optional<Access> accessOf(llvm::Instruction& instruction) {
  if (Value* address = llvm::getLoadStorePointerOperand(&instruction))
    return Access{address, llvm::getLoadStoreType(&instruction), nullptr,
                  llvm::isa<llvm::StoreInst>(instruction)};
  auto* call = llvm::dyn_cast<llvm::IntrinsicInst>(&instruction);
  switch (call ? call->getIntrinsicID() : llvm::Intrinsic::not_intrinsic) {
    case llvm::Intrinsic::masked_load:
    case llvm::Intrinsic::masked_gather:
      return Access{call->getArgOperand(0), call->getType(), call->getArgOperand(1), false};
    case llvm::Intrinsic::x86_avx512_mask_gather_dpi_512:
      return Access{
          llvm::IRBuilder<>(call).CreateGEP(call->getType()->getScalarType(),
                                            call->getArgOperand(1), call->getArgOperand(2)),
          call->getType(), call->getArgOperand(3), false};
    case llvm::Intrinsic::masked_store:
    case llvm::Intrinsic::masked_scatter:
      return Access{call->getArgOperand(1), call->getArgOperand(0)->getType(),
                    call->getArgOperand(2), true};
    default:
      return std::nullopt;
  }
}

void expose(llvm::Function& function) {
  std::vector<std::pair<llvm::Instruction*, Access>> accesses;
  const llvm::DataLayout& layout = function.getDataLayout();
  uint64_t largest = 1;
  for (llvm::Instruction& instruction : llvm::instructions(function))
    if (const std::optional<Access> access = accessOf(instruction)) {
      accesses.emplace_back(&instruction, *access);
      largest = std::max<uint64_t>(largest, layout.getTypeStoreSize(access->type));
    }

  llvm::IRBuilder<> ir(&function.getEntryBlock().front());
  Value* spare = ir.CreateAlloca(llvm::ArrayType::get(ir.getInt8Ty(), largest));
  llvm::IntegerType* sizeType = ir.getIntPtrTy(layout);
  auto sizeOf = [&](llvm::Type* type) {
    return llvm::ConstantInt::get(sizeType, layout.getTypeStoreSize(type));
  };
  auto touch = [&](Value* address, Value* size, bool stores) {
    const llvm::FunctionCallee copy = function.getParent()->getOrInsertFunction(
        stores ? "memmove" : "memcpy", ir.getPtrTy(), ir.getPtrTy(), ir.getPtrTy(), sizeType);
    ir.CreateCall(copy, {stores ? address : spare, address, size})
        ->addFnAttr(llvm::Attribute::NoBuiltin);
  };
  for (const auto& [instruction, access] : accesses) {
    ir.SetInsertPoint(instruction);
    if (!access.mask) {
      touch(access.address, sizeOf(access.type), access.stores);
      continue;
    }
    llvm::Type* element = access.type->getScalarType();
    for (unsigned lane = 0; lane < llvm::cast<llvm::FixedVectorType>(access.type)->getNumElements();
         ++lane) {
      Value* address = access.address->getType()->isVectorTy()
                           ? ir.CreateExtractElement(access.address, lane)
                           : ir.CreateConstGEP1_64(element, access.address, lane);
      touch(ir.CreateSelect(ir.CreateExtractElement(access.mask, lane), address, spare),
            sizeOf(element), access.stores);
    }
  }
}

}  // namespace

void exposeAccesses(llvm::Module& module) {
  for (llvm::Function& function : module)
    if (!function.isDeclaration()) expose(function);
}

}  // namespace ingot::cpu

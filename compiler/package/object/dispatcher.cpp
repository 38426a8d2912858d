#include "compiler/package/object/dispatcher.h"

#include <llvm/IR/IRBuilder.h>

namespace ingot::object {
namespace {

using llvm::Value;

/// The fields of a job. Each worker gets `share` tasks, and the first `extra` one more.
enum Field : uint8_t { Kernel, Bindings, Scalars, Scratch, Share, Extra, Status };

llvm::Function* start(llvm::IRBuilder<>& ir, llvm::Module& module, const char* name,
                      llvm::Type* result, llvm::ArrayRef<llvm::Type*> arguments) {
  auto* function = llvm::Function::Create(llvm::FunctionType::get(result, arguments, false),
                                          llvm::Function::InternalLinkage, name, module);
  function->setDoesNotThrow();
  ir.SetInsertPoint(llvm::BasicBlock::Create(ir.getContext(), "", function));
  return function;
}

llvm::Function* emitWork(llvm::Module& module, llvm::StructType* job, int64_t scratchBytes) {
  llvm::IRBuilder<> ir(module.getContext());
  llvm::Function* work =
      start(ir, module, "work", ir.getVoidTy(), {ir.getPtrTy(), ir.getInt32Ty()});
  auto address = [&](Field field) { return ir.CreateStructGEP(job, work->getArg(0), field); };
  auto load = [&](Field field) {
    return ir.CreateLoad(job->getElementType(field), address(field));
  };
  Value* own = ir.CreateSExt(work->getArg(1), ir.getInt64Ty());
  auto firstOf = [&](Value* worker) {
    return ir.CreateAdd(ir.CreateMul(worker, load(Share)),
                        ir.CreateBinaryIntrinsic(llvm::Intrinsic::smin, worker, load(Extra)));
  };
  Value* scratch = ir.CreatePtrAdd(load(Scratch), ir.CreateMul(own, ir.getInt64(scratchBytes)));
  Value* status = ir.CreateCall(kernelType(ir.getContext()), load(Kernel),
                                {load(Bindings), load(Scalars), scratch, firstOf(own),
                                 firstOf(ir.CreateAdd(own, ir.getInt64(1)))});
  auto *failed = llvm::BasicBlock::Create(ir.getContext(), "", work),
       *done = llvm::BasicBlock::Create(ir.getContext(), "", work);
  ir.CreateCondBr(ir.CreateIsNull(status), done, failed);
  ir.SetInsertPoint(failed);
  // An aligned word is written at once on every target, and any one of the failures will do.
  ir.CreateStore(status, address(Status), true);
  ir.CreateBr(done);
  ir.SetInsertPoint(done);
  ir.CreateRetVoid();
  return work;
}

}  // namespace

llvm::FunctionType* kernelType(llvm::LLVMContext& context) {
  llvm::IRBuilder<> ir(context);
  llvm::Type *pointer = ir.getPtrTy(), *index = ir.getInt64Ty();
  return llvm::FunctionType::get(ir.getInt32Ty(), {pointer, pointer, pointer, index, index}, false);
}

llvm::Function* emitDispatcher(llvm::Module& module, int64_t scratchBytes) {
  llvm::IRBuilder<> ir(module.getContext());
  llvm::Type *pointer = ir.getPtrTy(), *index = ir.getInt64Ty(), *word = ir.getInt32Ty();
  auto* job = llvm::StructType::get(pointer, pointer, pointer, pointer, index, index, word);
  auto* workersType = llvm::StructType::get(pointer, pointer, word);
  llvm::Function* work = emitWork(module, job, scratchBytes);
  llvm::Function* function =
      start(ir, module, "dispatch", word, {pointer, pointer, pointer, pointer, pointer, index});
  Value *workers = function->getArg(0), *tasks = function->getArg(5), *own = ir.CreateAlloca(job);
  auto newBlock = [&] { return llvm::BasicBlock::Create(ir.getContext(), "", function); };
  auto goOnIf = [&](Value* condition, llvm::BasicBlock* otherwise) {
    llvm::BasicBlock* next = newBlock();
    ir.CreateCondBr(condition, next, otherwise);
    ir.SetInsertPoint(next);
  };
  auto field = [&](unsigned i) {
    return ir.CreateLoad(workersType->getElementType(i),
                         ir.CreateStructGEP(workersType, workers, i));
  };
  llvm::BasicBlock *alone = newBlock(), *idle = newBlock();
  goOnIf(ir.CreateICmpSGT(tasks, ir.getInt64(0)), idle);
  goOnIf(ir.CreateIsNotNull(workers), alone);
  Value* count =
      ir.CreateBinaryIntrinsic(llvm::Intrinsic::smin, ir.CreateSExt(field(2), index), tasks);
  goOnIf(ir.CreateICmpSGT(count, ir.getInt64(1)), alone);
  // No object has more tasks than its target can address, so 32-bit cores divide natively.
  llvm::Type* size = module.getDataLayout().getIntPtrType(ir.getContext());
  Value* share =
      ir.CreateZExt(ir.CreateUDiv(ir.CreateTrunc(tasks, size), ir.CreateTrunc(count, size)), index);
  const std::array<Value*, 7> values = {function->getArg(1),
                                        function->getArg(2),
                                        function->getArg(3),
                                        function->getArg(4),
                                        share,
                                        ir.CreateSub(tasks, ir.CreateMul(share, count)),
                                        ir.getInt32(0)};
  for (const auto [i, value] : llvm::enumerate(values))
    ir.CreateStore(value, ir.CreateStructGEP(job, own, i));
  ir.CreateCall(llvm::FunctionType::get(ir.getVoidTy(), {pointer, pointer, pointer, word}, false),
                field(0), {field(1), work, own, ir.CreateTrunc(count, word)});
  ir.CreateRet(ir.CreateLoad(word, ir.CreateStructGEP(job, own, Status)));

  ir.SetInsertPoint(alone);
  ir.CreateRet(ir.CreateCall(
      kernelType(ir.getContext()), function->getArg(1),
      {function->getArg(2), function->getArg(3), function->getArg(4), ir.getInt64(0), tasks}));
  ir.SetInsertPoint(idle);
  ir.CreateRet(ir.getInt32(0));
  return function;
}

}  // namespace ingot::object

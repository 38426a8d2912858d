// The function of an object that shares a kernel's tasks among the caller's workers.
#pragma once

#include <llvm/IR/Module.h>

namespace ingot::object {

/// A format::CpuKernel's type.
llvm::FunctionType* kernelType(llvm::LLVMContext& context);

/// It takes an ingot_workers or null, a kernel, its bindings, its scalars, the first worker's
/// scratch memory, and the number of tasks. It gives the status of a task that has failed, or 0.
llvm::Function* emitDispatcher(llvm::Module& module, int64_t scratchBytes);

}  // namespace ingot::object

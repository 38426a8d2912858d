// What is done one lane at a time: calls to the C math library, and division of signed integers.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include "compiler/ir/dialect.h"

namespace ingot::cpu {

/// Whether a primitive is always done by the library.
inline bool callsLibrary(Primitive primitive, ElementType type) {
  return (primitive == Primitive::Rem || primitive == Primitive::Pow) && type == ElementType::F64;
}

llvm::Value* callLibrary(llvm::IRBuilder<>& ir, Primitive primitive, ArrayRef<llvm::Value*> x);

/// The library's result in the lanes where `isRare` holds, and otherwise `usual`. It leaves a mark
/// in place of a branch, so that its block stays whole while the kernel is written.
llvm::Value* callLibraryWhere(llvm::IRBuilder<>& ir, llvm::Value* isRare, Primitive primitive,
                              ArrayRef<llvm::Value*> x, llvm::Value* usual);
/// Makes branches of those marks.
void expandRareCalls(llvm::Module& module);

}  // namespace ingot::cpu

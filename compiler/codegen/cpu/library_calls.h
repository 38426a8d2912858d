// The slow ways, for rare operands: calls to the C math library, and division of large integers.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include "compiler/ir/dialect.h"
#include "compiler/target/cpu.h"

namespace ingot::cpu {

/// Whether a primitive is always done by the library.
inline bool callsLibrary(Primitive primitive, ElementType type, const CpuTarget& target) {
  return type == ElementType::F64 &&
         (primitive == Primitive::Pow || (primitive == Primitive::Rem && !target.fusesMulAdd));
}

/// The quotient of the low words of two integers. It is exact if `a` has fewer bits than `real` has
/// digits, since it then never rounds to a whole number. One that is no word is arbitrary.
llvm::Value* divideAsFloats(llvm::IRBuilder<>& ir, llvm::Type* real, bool isSigned, llvm::Value* a,
                            llvm::Value* b);

llvm::Value* callLibrary(llvm::IRBuilder<>& ir, Primitive primitive, ArrayRef<llvm::Value*> x);

/// The library's result in the lanes where `isRare` holds, and otherwise `usual`. It leaves a mark
/// in place of a branch, so that its block stays whole while the kernel is written.
llvm::Value* callLibraryWhere(llvm::IRBuilder<>& ir, llvm::Value* isRare, Primitive primitive,
                              ArrayRef<llvm::Value*> x, llvm::Value* usual);
/// Makes branches of those marks.
void expandRareCalls(llvm::Module& module);

}  // namespace ingot::cpu

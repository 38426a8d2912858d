// Rearranges the lanes of several vectors. Blends are cheaper than permutations, so these functions
// blend first where they can.
#pragma once

#include "compiler/codegen/cpu/indexing.h"
#include "compiler/target/cpu.h"

namespace ingot::cpu {

/// A lane of one of several vectors.
struct Pick {
  size_t vector;
  int lane;
};
llvm::Value* pickLanes(llvm::IRBuilder<>& ir, ArrayRef<llvm::Value*> vectors, ArrayRef<Pick> picks);

/// Whether one instruction does `permuteByData`.
bool canPermute(const CpuTarget& target, llvm::FixedVectorType* type);
/// The lanes of `vector` that the low bits of 32-bit `indices` name.
llvm::Value* permuteByData(llvm::IRBuilder<>& ir, llvm::Value* vector, llvm::Value* indices);

/// As many vectors again, which hold the first lane of each, then the second of each, and so on.
Values zipVectors(llvm::IRBuilder<>& ir, ArrayRef<llvm::Value*> vectors);

/// For as many vectors as each has lanes.
void transposeSquare(llvm::IRBuilder<>& ir, Values& vectors);

}  // namespace ingot::cpu

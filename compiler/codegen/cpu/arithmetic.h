// The primitives, on scalars and on vectors alike. In registers a narrow float is its bits, an
// integer has its own width, and a complex number is one integer that holds both parts.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include "compiler/codegen/cpu/quantizing.h"
#include "compiler/ir/dialect.h"

namespace ingot::cpu {

class Arithmetic {
 public:
  Arithmetic(llvm::IRBuilder<>& ir, const CpuTarget& target)
      : ir_(ir), target_(target), quantizer_(ir, target) {}

  llvm::Type* registerType(ElementType type);
  llvm::Type* memoryType(ElementType type);
  llvm::Constant* literal(ElementType type, uint64_t bits);
  llvm::Value* fromMemory(llvm::Value* value, ElementType type);
  llvm::Value* toMemory(llvm::Value* value, ElementType type);

  /// `type` is that of the last input. Scalars are broadcast where another input is a vector.
  llvm::Value* apply(Primitive primitive, ElementType type, ElementType result,
                     ArrayRef<llvm::Value*> inputs);
  /// The step of a tile, on two fragments and an accumulator. See `accumulate` in ops.td.
  llvm::Value* multiplyAccumulate(Primitive product, bool smallFactors,
                                  ArrayRef<llvm::Value*> inputs);
  /// What a reduction by `primitive` can start from.
  llvm::Constant* identity(Primitive primitive, ElementType type);
  /// Folds the lanes of a vector.
  llvm::Value* reduce(Primitive primitive, ElementType type, llvm::Value* vector);

 private:
  llvm::Value* onFloats(Primitive primitive, ArrayRef<llvm::Value*> x);
  llvm::Value* onIntegers(Primitive primitive, bool isSigned, ArrayRef<llvm::Value*> x);
  llvm::Value* divideIntegers(Primitive primitive, bool isSigned, llvm::Value* a, llvm::Value* b);
  llvm::Value* makeComplex(llvm::Value* real, llvm::Value* imaginary, ElementType type);
  llvm::Value* partOf(llvm::Value* complex, unsigned part, ElementType type);
  llvm::Value* convert(llvm::Value* x, ElementType from, ElementType to);
  llvm::Value* saturate(llvm::Value* x, ElementType to);

  llvm::IRBuilder<>& ir_;
  const CpuTarget& target_;
  Quantizer quantizer_;
};

// ---- dots.cpp

llvm::Value* dot(llvm::IRBuilder<>& ir, const CpuTarget& target, Primitive primitive,
                 ArrayRef<llvm::Value*> x, bool smallFactors);

// ---- narrow_floats.cpp

llvm::Value* widenFloat(llvm::IRBuilder<>& ir, const CpuTarget& target, llvm::Value* bits,
                        ElementType type);
/// From f32 or f64.
llvm::Value* narrowFloat(llvm::IRBuilder<>& ir, const CpuTarget& target, llvm::Value* x,
                         ElementType type);

}  // namespace ingot::cpu

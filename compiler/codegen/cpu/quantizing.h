// Conversions between f32 and the codes of a quantized tensor, in fewer and faster instructions
// than their ops one by one, and with the same bits. After a short dot product they take most of
// the time.
#pragma once

#include <map>

#include <llvm/IR/IRBuilder.h>

#include "compiler/target/cpu.h"
#include "format/element_type.h"

namespace ingot::cpu {

/// Each function gives null unless its operand was computed in the way that it knows.
class Quantizer {
 public:
  Quantizer(llvm::IRBuilder<>& ir, const CpuTarget& target) : ir_(ir), target_(target) {}

  /// Converts `roundEven(x / scale) + zero` to a narrow integer, with or without scale and zero.
  llvm::Value* toCode(llvm::Value* steps, ElementType type);
  /// Converts `code - zero` to f32, for a code that `toCode` made.
  llvm::Value* fromCode(llvm::Value* difference, bool isSigned);

 private:
  struct Code {
    /// The code less `zero`, plus kMagic.
    llvm::Value* biased;
    int64_t zero;
    bool isSigned;
  };

  llvm::Value* withoutDivision(llvm::Value* quotient, int64_t low, int64_t high);

  llvm::IRBuilder<>& ir_;
  const CpuTarget& target_;
  llvm::DenseMap<llvm::Value*, Code> codes_;
  /// By divisor and range of steps: whether multiplying gives the same codes.
  std::map<std::tuple<float, int64_t, int64_t>, bool> verdicts_;
};

}  // namespace ingot::cpu

// The one form of a GPU kernel: structured code on 32-bit words and floats, which every target has.
// Narrow and 64-bit types, math functions and tiles are all spelt out in it, so the SPIR-V writer
// and the printer only translate.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include <llvm/ADT/SmallVector.h>

#include "compiler/target/gpu.h"

namespace ingot::gpu {

enum class Type : uint8_t {
  Bool,
  /// Unsigned, and wraps. Ops that read it as signed say so.
  Word,
  F32,
  F64,
  /// Four words, on their way to or from memory.
  Vec4,
  /// Matrices that a subgroup holds together: a matrix unit's two factors, and its sums.
  RowFragment,
  ColumnFragment,
  SumFragment,
  /// Two words as one number, for CUDA and HIP. It is only moved, divided, or given to assembly.
  Vec2,
  // These are pairs of the others, and appear in no instruction.
  Long,
  Complex
};

// clang-format off
enum class Op : uint8_t {
  // Word `number` of the parameters, the thread within its workgroup, and the workgroup.
  Parameter, Thread, GroupX, GroupY,
  // Words and floats. A word is never divided by zero.
  Add, Sub, Mul, Div, Equal, Less,
  // Words and bools.
  And, Or, Xor,
  // Words. Shifts are by less than 32.
  ShiftLeft, ShiftRight, ShiftRightSigned, LessSigned, PopCount, LeadingZeros,
  // Floats. MulAdd may round once or twice.
  LessEqual, MulAdd, Sqrt, Floor, Ceil, Trunc, RoundEven,
  Not, Select,
  // Between words and floats, for values in range. Bitcast is between a word and an f32.
  Convert, ConvertSigned, Bitcast,
  // Between an f32 and the bits of an f16, in a word.
  WidenHalf, NarrowToHalf,
  // Join makes an f64, a vec4 or a vec2 of words, low first, and Part takes word `number` out of one.
  Join, Part,
  // On memory `number`. The first input counts what is moved.
  Load, Store, AtomicAnd, AtomicOr, AtomicMax,
  // The same, but the first input counts bytes or halves of words.
  StoreByte, StoreHalf,
  // The same, with vec4s. The second input is the stride of a line. A factor's lines are along its
  // terms, unless the third is true.
  LoadFragment, StoreFragment,
  // Starts to fill a vec4 with another, or if the third input is false with zeros. The fourth is
  // the number of the buffer that it comes from.
  Copy,
  // For CUDA: where workgroup memory `number` starts, and assembly `number`.
  Address, Assembly,
  // The last gives sums, from rows, columns and sums.
  ZeroFragment, MultiplyFragments,
  // The word of the thread whose number differs in the bits `number`, within a subgroup.
  Shuffle,
  // Waits for the workgroup's threads, and for their stores to workgroup memory.
  Barrier,
  // On variable `number`.
  Get, Set,
  // A loop repeats its block until a BreakUnless, which stands directly in it, finds false.
  If, Loop, BreakUnless
};
// clang-format on

inline bool isOnMemory(Op op) { return op >= Op::Load && op <= Op::Copy; }

/// The number of a value. It can be used in the rest of the block that defines it.
using Id = uint32_t;

struct Instruction {
  Op op;
  std::optional<Id> result;
  llvm::SmallVector<Id, 4> inputs;
  uint32_t number = 0;
  std::vector<std::vector<Instruction>> blocks;
};
using Instructions = std::vector<Instruction>;

/// An array of words.
struct Memory {
  enum class Kind : uint8_t { Buffer, Workgroup, Table };
  Kind kind;
  /// Of a buffer: see format/gpu_abi.h.
  uint32_t argument = 0;
  bool writable = false;
  /// Of workgroup memory.
  uint32_t words = 0;
  /// Of a table.
  std::vector<uint32_t> contents;
  /// An array of vec4s takes no store of one word. An atomic one moves no vec4s.
  bool vec4s = false, atomic = false;
  bool used = false;
};

/// An instruction of PTX. Its operands count from %0: the result, the variables, and the inputs.
struct Assembly {
  std::string text;
  /// It reads and changes them.
  std::vector<uint32_t> variables;
};

struct Shader {
  struct Value {
    Type type;
    /// Its bits. No instruction defines a constant.
    std::optional<uint64_t> constant;
  };

  std::string name;
  uint32_t threads = 1;
  uint32_t parameterWords = 0;
  /// How many workgroups must fit on a core at once. With 0 the vendor's compiler chooses.
  uint32_t residentGroups = 0;
  std::vector<Memory> memories;
  std::vector<Value> values;
  std::vector<Type> variables;
  std::vector<Assembly> assemblies;
  Instructions body;
  bool usesFloat64 = false, copiesAsynchronously = false;
  /// Zero unless it uses subgroups.
  uint32_t subgroupSize = 0;
  std::optional<MatrixUnit> matrixUnit;

  Type typeOf(Id id) const { return values[id].type; }
  uint32_t workgroupBytes() const {
    uint32_t words = 0;
    for (const Memory& memory : memories) words += memory.words;
    return words * sizeof(uint32_t);
  }
};

}  // namespace ingot::gpu

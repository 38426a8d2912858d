// Writes a Shader. It folds constants, shares equal computations, and moves them out of loops, so
// that emitters can spell out each point of a tile by itself.
#pragma once

#include <deque>
#include <map>

#include "compiler/builder/scalar.h"
#include "compiler/codegen/gpu/shader.h"
#include "compiler/target/gpu.h"

namespace ingot::gpu {

class ShaderBuilder;

/// A value of the shader, or a pair of them: a Long, a Complex, or an f64 where the target has
/// none.
struct Value {
  ShaderBuilder* code = nullptr;
  Id id = 0;

  explicit operator bool() const { return code != nullptr; }
  Type type() const;
  bool isPair() const;
  /// The low word or the real part is 0.
  Value part(unsigned number) const;
  /// The bits of a constant that is no pair.
  std::optional<uint64_t> constant() const;
  /// Its two inputs, if it is the result of that op.
  std::optional<std::array<Value, 2>> inputsOf(Op op) const;
  /// A constant of this one's type.
  Value like(Number number) const;
};
using Values = llvm::SmallVector<Value, 4>;

class ShaderBuilder {
 public:
  ShaderBuilder(const GpuTarget& target, std::string name, uint32_t threads);

  const GpuTarget& target() const { return target_; }
  bool hasVec2s() const { return target_.language >= ShaderLanguage::Cuda; }
  Value constant(Type type, uint64_t bits);
  Value word(uint64_t bits) { return constant(Type::Word, bits); }
  Value truth(bool holds) { return constant(Type::Bool, holds); }
  /// A word that is 3, which no compiler can know.
  Value unknownThree();
  Value pair(Type type, Value first, Value second);
  /// An op whose result depends on its inputs alone. None of them is a pair.
  Value compute(Op op, Type type, ArrayRef<Value> inputs = {}, uint32_t number = 0);
  /// How many loops and branches are around its definition.
  size_t depthOf(Value value) const { return origins_[value.id].depth; }

  uint32_t declare(Memory memory);
  Memory& memory(uint32_t number) { return shader_.memories[number]; }
  /// Equal tables are one memory.
  uint32_t table(std::vector<uint32_t> contents);
  /// A word, a vec2 or a vec4.
  Value load(uint32_t memory, Type type, Value index);
  /// A Store or an atomic op.
  void write(Op op, uint32_t memory, Value index, Value value);
  Value shuffle(Value word, uint32_t bits);
  void barrier();
  void copyAsynchronously(uint32_t memory, Value index, uint32_t source, Value from, Value wanted);
  /// Shares code with branches or loops, as `compute` shares an op. `write` runs only if it has not
  /// run for the same `op`, inputs and number on the way to here.
  Value once(Op op, ArrayRef<Value> inputs, uint32_t number, function_ref<Value()> write);

  /// A variable, which assembly changes in place.
  using Register = uint32_t;
  std::vector<Register> hold(ArrayRef<Value> values);
  Value read(Register held);
  void assemble(std::string text, ArrayRef<Register> changed = {}, ArrayRef<Value> inputs = {});
  /// An instruction whose result depends on its inputs alone.
  Value computeBy(std::string text, Type type, ArrayRef<Value> inputs);

  /// A shader uses only one unit.
  void use(const MatrixUnit& unit);
  Value zeroFragment();
  Value loadFragment(Type type, uint32_t memory, Value index, uint32_t stride, bool isAcross);
  Value multiplyFragments(Value rows, Value columns, Value sums);
  void storeFragment(uint32_t memory, Value index, uint32_t stride, Value sums);

  using Step = function_ref<Values(ArrayRef<Value>)>;
  void when(Value condition, function_ref<void()> then);
  Values branch(Value condition, function_ref<Values()> then, function_ref<Values()> otherwise);
  Values repeat(ArrayRef<Value> inits, function_ref<Value(ArrayRef<Value>)> condition, Step step);
  /// For the words first, first + stride, ... that are below `end`, read as signed. The first
  /// is not negative.
  Values loop(Value first, Value end, uint32_t stride, ArrayRef<Value> inits,
              function_ref<Values(Value, ArrayRef<Value>)> step);

  /// Without what has no effect.
  Shader finish(uint32_t parameterWords) &&;

 private:
  friend struct Value;
  /// The op, type and number, then the inputs.
  using Key = std::array<uint32_t, 7>;
  struct Origin {
    std::optional<Op> op;
    llvm::SmallVector<Id, 2> inputs;
    size_t depth = 0;
    bool isPair = false;
  };
  struct Scope {
    /// Nothing moves out of a branch, which may be there to spare the work.
    bool isBranch = false;
    Instructions block;
    std::map<Key, Id> known;
  };
  /// A value with its leaves kept in consecutive variables.
  struct Variable {
    Value model;
    uint32_t first;
  };

  Value define(Type type, Origin origin);
  Value append(Op op, Type type, ArrayRef<Value> inputs, uint32_t number, size_t depth);
  void perform(Op op, ArrayRef<Value> inputs, uint32_t number = 0);
  Value share(Op op, Type type, ArrayRef<Value> inputs, uint32_t number, size_t depth,
              function_ref<Value()> write = {});
  Value simplify(Op op, Type type, ArrayRef<Value> inputs, uint32_t number);
  Instructions inScope(bool isBranch, function_ref<void()> body);
  std::vector<Variable> variablesFor(ArrayRef<Value> values);
  void set(ArrayRef<Variable> variables, ArrayRef<Value> values);
  Values get(ArrayRef<Variable> variables);

  const GpuTarget& target_;
  Shader shader_;
  std::vector<Origin> origins_;
  std::deque<Scope> scopes_;
  std::map<std::pair<Type, uint64_t>, Id> constants_;
};

/// `value` with `change` applied to each of its parts that is no pair, in order.
Value mapLeaves(Value value, function_ref<Value(Value)> change);

/// The bits that an op gives for constant inputs of type `from` (fold.cpp).
uint64_t fold(Op op, Type from, Type to, ArrayRef<uint64_t> inputs, uint32_t number);

}  // namespace ingot::gpu

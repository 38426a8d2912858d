// A kernel as the code generators see it: what is computed, over flat buffers, with nothing of
// where in the model it stands. Equal kernels have equal text, and are compiled once.
#pragma once

#include <llvm/ADT/SmallBitVector.h>

#include "compiler/ir/dialect.h"

namespace ingot::codegen {

/// The number of a scalar value.
using ValueId = unsigned;
struct Statement;

struct Block {
  llvm::SmallVector<ValueId, 2> arguments;
  std::vector<Statement> statements;
  llvm::SmallVector<ValueId, 2> yields;
};

/// One of the scalar ops of ops.td. The variable of a Let or a Loop is an axis too, numbered after
/// the domain's.
struct Statement {
  enum class Kind : uint8_t { Literal, Apply, Index, Let, Load, Store, Loop, If, While };
  Kind kind;
  llvm::SmallVector<ValueId, 3> inputs;
  llvm::SmallVector<ValueId, 1> results;
  Primitive primitive = {};
  /// An Index's value, the position that is loaded or stored, or the extent of `axis`.
  Dim dim;
  Indices guards;
  /// A Literal's, a Load's fill, the number of a Let's error, whether an Apply has small factors,
  /// or whether a Loop attends.
  uint64_t bits = 0;
  unsigned binding = 0;
  unsigned axis = 0;
  std::vector<Block> blocks;
  /// The axes that it depends on, through its inputs too.
  llvm::SmallBitVector uses;
  /// Whether its place in the order matters: it stores, or loads what the kernel stores.
  bool ordered = false;

  bool dependsOn(unsigned other) const { return other < uses.size() && uses[other]; }
  /// Whether it is a loop that stands for a branch: it runs once or not at all.
  bool isConditional() const {
    return kind == Kind::Loop && dim.varies() && rangeOf(dim).high == 1;
  }
  /// See kAttends.
  bool attends() const { return kind == Kind::Loop && bits != 0; }
};

struct Binding {
  ElementType type;
  Dim count;
  bool read = false, written = false;
  /// See kLocalResults.
  bool local = false;
};

struct Kernel {
  /// With no axes of size 1, and with neighbours merged where nothing tells them apart.
  Shape domain;
  /// The domain's axes, then the variables.
  Indices axes;
  Block body;
  std::vector<ElementType> types;
  std::vector<Binding> bindings;
  /// Its own symbols, whose values it is passed.
  Shape symbols;
  std::vector<std::string> errors;

  std::string str() const;
};

/// A kernel, and what one nest gives it for its bindings and symbols.
struct KernelCall {
  Kernel kernel;
  std::vector<mlir::Value> tensors;
  Shape sizes;

  /// From the kernel's symbols to the model's.
  Dim inModel(const Dim& dim) const;
};
KernelCall extractKernel(ir::NestOp nest);

/// Visits outer statements before inner ones.
void forEachStatement(const Block& block, function_ref<void(const Statement&)> visit);
/// Arithmetic operations in all, for profiles.
Dim countOperations(const Kernel& kernel);

/// For a loop that only folds a value into each of its arguments, the associative and commutative
/// primitive that does so for each. Empty for any other loop.
llvm::SmallVector<Primitive, 2> reductionsOf(const Statement& loop);

}  // namespace ingot::codegen

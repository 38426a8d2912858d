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
  enum class Kind : uint8_t {
    Literal,
    Apply,
    Index,
    Let,
    Load,
    Store,
    Loop,
    If,
    While,
    Accumulate,
    OnlineSoftmax
  };
  Kind kind;
  llvm::SmallVector<ValueId, 3> inputs;
  llvm::SmallVector<ValueId, 1> results;
  /// An Apply's, or the product of an Accumulate.
  Primitive primitive = {};
  /// An Index's value, the position that is loaded or stored, or the extent of `axis`.
  Dim dim;
  Indices guards;
  /// A Literal's, a Load's fill, or the number of a Let's error.
  uint64_t bits = 0;
  // These are the ops' own.
  unsigned count = 1, panelWidth = 0;
  bool smallFactors = false, finiteRhs = false, parallel = false;
  /// Whether an Accumulate's panels are written in each call, by an earlier kernel.
  bool freshPanels = false;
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
  bool isAccess() const { return kind == Kind::Load || kind == Kind::Store; }
};

using Statements = std::vector<const Statement*>;
Statements statementsOf(const Block& block);
/// The one statement with a body, if there is just one and it is a loop.
const Statement* soleLoopOf(ArrayRef<const Statement*> statements);

struct Binding {
  ElementType type;
  Dim count;
  bool read = false, written = false;
  /// Whether it is a `scratch` tensor, which the host does not pass.
  bool isScratch = false;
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
  /// With other Dims in the places of its symbols.
  Kernel withSymbols(ArrayRef<Dim> values) const;
};

/// What one nest gives its kernel.
struct Arguments {
  /// For each binding. Null for scratch.
  std::vector<mlir::Value> tensors;
  /// For each symbol.
  Shape sizes;
};
std::pair<Kernel, Arguments> extractKernel(ir::NestOp nest);
/// `dim` with `values` in the places of `symbols`.
Dim substitute(const Dim& dim, ArrayRef<Dim> symbols, ArrayRef<Dim> values);

/// Visits outer statements before inner ones.
void forEachStatement(const Block& block, function_ref<void(const Statement&)> visit);
void changeEachStatement(Block& block, function_ref<void(Statement&)> change);
/// Arithmetic operations in all, for profiles.
Dim countOperations(const Kernel& kernel);

/// For a loop that only folds a value into each of its arguments, the associative and commutative
/// primitive that does so for each. Empty for any other loop.
llvm::SmallVector<Primitive, 2> reductionsOf(const Statement& loop);

}  // namespace ingot::codegen

// Writes a function's loops and its arithmetic on Dims. Each part of a Dim is computed once, in the
// outermost scope where its variables have values.
#pragma once

#include <unordered_map>

#include <llvm/IR/IRBuilder.h>

#include "compiler/ir/dim.h"

namespace ingot::cpu {

using Values = llvm::SmallVector<llvm::Value*, 4>;

class Indexing {
 public:
  explicit Indexing(llvm::IRBuilder<>& ir) : ir_(ir), scopes_(1) {}

  void bindSymbol(const Dim& symbol, llvm::Value* value) { symbols_[symbol.asAtom()->id] = value; }
  /// A variable of this scope for an i64, or a vector of them, that is in [0, extent).
  Dim bind(llvm::Value* value, const Dim& extent);

  /// An i64, or a vector of them when one of the variables is.
  llvm::Value* emit(const Dim& dim);
  /// The address of element `position`, which is no vector, of an array at `base`.
  llvm::Value* address(llvm::Type* element, llvm::Value* base, const Dim& position);
  /// Whether all of `guards` are >= 0.
  llvm::Value* holds(ArrayRef<Dim> guards);

  /// The guards of the `when`s that enclose the current place.
  ArrayRef<Dim> facts() const { return facts_; }
  /// Returns `status` from the function if `condition` holds in any lane.
  void failIf(llvm::Value* condition, llvm::Value* status);

  bool isVector(const Dim& dim) const;
  /// The number of the scope that it can be computed in.
  size_t depthOf(const Dim& dim) const;
  /// The terms that can be computed at `depth`, with no offset.
  Dim outerPart(const Dim& dim, size_t depth) const;
  /// Emits what `make` does at the end of an enclosing scope.
  llvm::Value* at(size_t depth, function_ref<llvm::Value*()> make);

  /// Runs `body` for each index in [begin, end), a part of [0, extent). It updates `carried`.
  void loop(const Dim& begin, const Dim& end, const Dim& extent, Values& carried,
            function_ref<void(const Dim&)> body);
  /// Both branches update `carried`.
  void branch(llvm::Value* condition, Values& carried, function_ref<void()> then,
              function_ref<void()> otherwise);
  /// Runs `body` if `guard` >= 0.
  void when(const Dim& guard, Values& carried, function_ref<void()> body);
  /// Repeats `body` while `condition` is true.
  void repeat(Values& carried, function_ref<llvm::Value*()> condition, function_ref<void()> body);

 private:
  struct Variable {
    llvm::Value* value;
    size_t depth;
  };
  struct Scope {
    /// While an inner scope is open: the block that leads into it.
    llvm::BasicBlock* tail = nullptr;
    std::unordered_map<Dim, llvm::Value*> values;
  };

  llvm::BasicBlock* newBlock();
  /// Continues in `first`, which the block `tail` has branched to, in a scope of its own.
  void inScope(llvm::BasicBlock* tail, llvm::BasicBlock* first, function_ref<void()> body);
  Values phis(const Values& incoming, llvm::BasicBlock* from);
  static void addIncoming(const Values& phis, const Values& incoming, llvm::BasicBlock* from);
  llvm::Value* compute(const Dim& dim);
  llvm::Value* compute(const Atom& atom);
  llvm::Value* divide(const Atom& atom, llvm::Value* a, llvm::Value* b);
  /// For lanes that lie close together and share a dynamic divisor. Null for others.
  llvm::Value* divideNeighbours(const Atom& atom);

  llvm::IRBuilder<>& ir_;
  std::vector<Scope> scopes_;
  std::vector<Variable> variables_;
  Indices facts_;
  llvm::DenseMap<uint64_t, llvm::Value*> symbols_;
};

/// 0 for a scalar.
unsigned lanesOf(llvm::Value* value);
/// The low bits of an integer. Sums and products of vectors are computed anew in that width.
llvm::Value* truncated(llvm::IRBuilder<>& ir, llvm::Value* x, unsigned bits);
/// Makes vectors of the scalars among `values` if any of them is one.
void unifyLanes(llvm::IRBuilder<>& ir, llvm::MutableArrayRef<llvm::Value*> values);
/// Room in the frame of the function that is being written.
llvm::Value* stackArray(llvm::IRBuilder<>& ir, llvm::Type* element, int64_t count);

}  // namespace ingot::cpu

// Puts values in the place of symbols, throughout the types and attributes of ops.
#pragma once

#include "compiler/ir/dialect.h"

namespace ingot::ir {

/// A symbol that is not set, and every variable, is replaced by a new one. So copies of ops define
/// symbols of their own once they are rewritten.
class Substitution {
 public:
  void set(const Dim& symbol, const Dim& value) { leaves_[symbol.asAtom()->id] = value; }

  Dim of(const Dim& dim);
  Shape of(ArrayRef<Dim> dims);
  /// A size that has become negative is 0: it fails a `require` before it is used.
  Shape sizesOf(ArrayRef<Dim> shape);
  /// Changes `root` and the ops in its regions.
  void rewrite(mlir::Operation* root);

 private:
  llvm::DenseMap<uint64_t, Dim> leaves_;
};

}  // namespace ingot::ir

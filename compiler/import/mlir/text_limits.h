// Refuses MLIR text that would exhaust the stack or never finish. MLIR's parser and printer recurse
// with no limits of their own.
#pragma once

#include <llvm/ADT/StringMap.h>
#include <llvm/ADT/StringRef.h>

namespace ingot::mlir_import {

/// Counts the lines that define a value, which takes far less time than parsing them.
bool hasTooManyOps(llvm::StringRef text);

class TextLimits {
 public:
  /// Takes each token but spaces and comments. Fails, with no location, beyond a limit.
  void observe(llvm::StringRef token, llvm::StringRef following);
  /// Of all kinds of brackets together.
  unsigned depth() const { return depth_; }

 private:
  /// An alias with those that it uses written out.
  struct Expansion {
    unsigned depth = 0;
    size_t aliases = 1;
  };
  void observeAlias(llvm::StringRef name, llvm::StringRef following);

  llvm::StringMap<Expansion> aliases_;
  Expansion* defined_ = nullptr;
  unsigned depth_ = 0;
  /// Within an affine map or set: the depth outside it, and its tokens so far.
  std::optional<unsigned> affineDepth_;
  unsigned affineTokens_ = 0;
};

}  // namespace ingot::mlir_import

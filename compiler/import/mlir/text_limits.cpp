#include "compiler/import/mlir/text_limits.h"

#include <llvm/ADT/StringExtras.h>

#include "compiler/import/mlir/inlining_limits.h"

namespace ingot::mlir_import {
namespace {

constexpr unsigned kMaxDepth = 500;
constexpr unsigned kMaxAffineTokens = 2000;
constexpr size_t kMaxAliasesInOne = 100'000;

/// MLIR reads the sizes of a type, as in `2x3x4xf32`, in a time that grows with their square.
bool listsTooManySizes(llvm::StringRef token) {
  const bool isSizes = token.size() > 2 * kMaxRank && llvm::isDigit(token[token[0] == 'x' ? 1 : 0]);
  return isSizes && token.count('x') > 2 * kMaxRank;
}

}  // namespace

bool hasTooManyOps(llvm::StringRef text) {
  size_t count = 0;
  // The shortest such line is like `%0 = a.b`. The function around them is one more op.
  for (bool mayHave = text.size() > 8 * kMaxInlinedOps; mayHave && !text.empty();) {
    const auto [line, rest] = text.split('\n');
    const char* first = line.begin();
    while (first != line.end() && *first == ' ') ++first;
    if (first != line.end() && *first == '%' && ++count >= kMaxInlinedOps) return true;
    text = rest;
  }
  return false;
}

void TextLimits::observe(llvm::StringRef token, llvm::StringRef following) {
  if (token.size() == 1 && llvm::StringRef("([{<").contains(token)) {
    if (++depth_ > kMaxDepth) fail("brackets are nested more than {} deep", kMaxDepth);
    if (defined_) defined_->depth = std::max(defined_->depth, depth_);
  } else if (token.size() == 1 && llvm::StringRef(")]}>").contains(token)) {
    if (depth_ > 0) --depth_;
    if (depth_ == 0) defined_ = nullptr;
    if (depth_ == affineDepth_) affineDepth_.reset();
  } else if (token.front() == '#' || token.front() == '!') {
    observeAlias(token, following);
  } else if (depth_ == 0 && (token == "module" || token.ends_with("func") || token == "loc")) {
    defined_ = nullptr;
  } else if (listsTooManySizes(token)) {
    fail("a type's rank is beyond the limit of {}", kMaxRank);
  } else if (!affineDepth_ && (token == "affine_map" || token == "affine_set")) {
    affineDepth_ = depth_;
    affineTokens_ = 0;
  }
  if (affineDepth_ && ++affineTokens_ > kMaxAffineTokens)
    fail("an affine map has more than {} terms and operators", kMaxAffineTokens);
}

void TextLimits::observeAlias(llvm::StringRef name, llvm::StringRef following) {
  if (depth_ == 0 && following.ltrim().starts_with("=")) {
    defined_ = &aliases_[name];
    return;
  }
  auto used = aliases_.find(name);
  if (!defined_ || used == aliases_.end()) return;
  defined_->depth = std::max(defined_->depth, depth_ + used->second.depth);
  defined_->aliases += used->second.aliases;
  if (defined_->depth > kMaxDepth || defined_->aliases > kMaxAliasesInOne)
    fail("an alias is made of too many others");
}

}  // namespace ingot::mlir_import

#include "compiler/import/mlir/source_text.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringSet.h>

#include "compiler/import/mlir/inlining_limits.h"
#include "compiler/import/mlir/spellings.h"
#include "compiler/import/mlir/text_limits.h"

namespace ingot::mlir_import {
namespace {

using llvm::StringRef;

bool isNamePart(char c) { return llvm::isAlnum(c) || c == '_' || c == '.' || c == '$'; }
bool isBlank(StringRef token) { return llvm::isSpace(token.front()) || token.starts_with("//"); }

/// Takes the `2x3x` of a type, and returns the product.
uint64_t takeSizes(StringRef& type) {
  uint64_t count = 1;
  for (uint64_t size = 0; !type.consumeInteger(10, size) && type.consume_front("x");)
    count = llvm::SaturatingMultiply(count, size);
  return count;
}

class Scanner {
 public:
  explicit Scanner(const Source& source) : name_(source.name), input_(source.bytes.text()) {
    result_.text.reserve(input_.size());
  }

  SourceText scan() && {
    while (position_ < input_.size()) {
      size_t start = position_;
      StringRef token = next();
      if (isBlank(token)) continue;
      if (token == "loc" && followsSomethingWithALocation() && rest().starts_with("("))
        dropLocation(start);
      else if (llvm::isAlpha(token.front()) && token.contains('.'))
        inspectName(token, start);
      else if (token.front() == '"' && rest().starts_with("("))
        inspectName(token.trim('"'), start + 1);
      else if (token.starts_with("\"0x") && previous_ == "<")
        packBools(token.drop_front(3).drop_back(token.size() > 3), start + 3);
      else if (token.starts_with("\"0x") && previous_ == ":" && inResources_)
        takeResource(token, start);
      else if (token == "=" && beforePrevious_ == ")" &&
               (previous_ == "dimensions" || previous_ == "permutation"))
        expectListOfAxes();
      // MLIR's parser would crash.
      else if (token == "index" && previous_ == "<" && beforePrevious_ == "array")
        fail("{}:{}: an array cannot hold `index`; write array<i64: ...>", name_, line_);
      if (token.front() == '%')
        namesResults_ = true;
      else if (token != "=" && token != ":" && !llvm::isDigit(token.front()))
        namesResults_ = false;
      inResources_ |= token == "dialect_resources";
      beforePrevious_ = std::exchange(previous_, token);
      startsLine_ = false;
    }
    replace(input_.size(), input_.size(), "");
    return std::move(result_);
  }

 private:
  StringRef rest() const { return input_.substr(position_); }

  /// A name, a number, a string, a comment, an arrow, or one character.
  StringRef next() {
    StringRef text = rest();
    char first = text.front();
    size_t length = 1;
    if (first == '"') {
      length = stringLength(text);
    } else if (text.starts_with("//")) {
      length = text.find('\n');
    } else if (text.starts_with("->") || text.starts_with(">=") || text.starts_with("<=") ||
               text.starts_with("=>")) {
      length = 2;
    } else if (isNamePart(first) || StringRef("%#!@^").contains(first)) {
      length = text.find_if_not(isNamePart, 1);
    } else if (first == '\n') {
      ++line_;
      lineStart_ = position_ + 1;
      startsLine_ = true;
    }
    StringRef token = text.take_front(length);
    position_ += token.size();
    try {
      if (!isBlank(token)) limits_.observe(token, rest());
    } catch (const Error& error) {
      fail("{}:{}: {}", name_, line_, error.what());
    }
    return token;
  }

  static size_t stringLength(StringRef text) {
    for (size_t end = text.find('"', 1); end != StringRef::npos; end = text.find('"', end + 1)) {
      size_t backslashes = end - text.take_front(end).rtrim('\\').size();
      if (backslashes % 2 == 0) return end + 1;
    }
    return text.size();
  }

  /// The parsers of linalg's reduce, broadcast and transpose crash on anything else.
  void expectListOfAxes() const {
    StringRef list = rest().ltrim();
    bool valid = list.consume_front("[");
    for (bool more = !list.ltrim().starts_with("]"); valid && more;
         more = list.consume_front(",")) {
      int64_t axis = 0;
      list = list.ltrim();
      valid = !list.consumeInteger(10, axis);
      list = list.ltrim();
    }
    if (!valid || !list.ltrim().starts_with("]"))
      fail("{}:{}: `{}` must be a list of integers", name_, line_, previous_.str());
  }

  /// Elsewhere `loc(...)` is an attribute's value.
  bool followsSomethingWithALocation() const {
    return !previous_.empty() && !StringRef("=[(,<").contains(previous_);
  }

  void dropLocation(size_t start) {
    unsigned outside = limits_.depth();
    do next();
    while (limits_.depth() > outside && position_ < input_.size());
    if (limits_.depth() > outside) return;
    std::string blank = input_.slice(start, position_).str();
    std::ranges::replace_if(blank, [](char c) { return c != '\n'; }, ' ');
    replace(start, position_, blank);
  }

  /// Releases after MLIR 22 write a byte for each element of an i1 tensor, and 22 reads a bit.
  void packBools(StringRef hex, size_t start) {
    StringRef type = rest();
    if (!type.consume_front("> : tensor<")) return;
    const uint64_t count = takeSizes(type);
    std::string bytes;
    if (!type.starts_with("i1>") || count < 2 || !llvm::tryGetFromHex(hex, bytes) ||
        bytes.size() != count)
      return;
    std::vector<uint8_t> bits((count + 7) / 8);
    for (size_t i = 0; i < count; ++i) bits[i / 8] |= (bytes[i] & 1) << (i % 8);
    replace(start, start + hex.size(), llvm::toHex(bits));
  }

  /// Decodes weights from where they lie, so that their digits are never copied. The first four
  /// bytes state an alignment, and are left for the parser.
  void takeResource(StringRef token, size_t start) {
    constexpr size_t kHeader = std::string_view("\"0x04000000").size();
    std::string bytes;
    if (token.size() <= kHeader || token.size() % 2 != 0 || !isNamePart(beforePrevious_.front()) ||
        !llvm::tryGetFromHex(token.drop_front(kHeader).drop_back(), bytes))
      return;
    result_.resources[beforePrevious_] = Bytes::holding(std::move(bytes));
    replace(start + kHeader, position_ - 1, "");
  }

  void inspectName(StringRef name, size_t start) {
    bool generic = input_[position_ - 1] == '"';
    // Its parser makes room for as many operands as the type has elements, before it counts them.
    if (name == "tensor.from_elements" && !generic) {
      StringRef type = rest().split(':').second.ltrim();
      if (type.consume_front("tensor<") && takeSizes(type) > input_.size())
        fail("{}:{}: tensor.from_elements has too few operands for its type", name_, line_);
    }
    if (std::optional<Respelling> current = respell(name, rest(), generic)) {
      replace(start, start + name.size() + current->extra, current->text);
      position_ += current->extra;
      return;
    }
    StringRef after = rest().ltrim(" \t");
    bool isAttribute =
        after.empty() || StringRef("=,}").contains(after.front()) || previous_ == ",";
    bool isOp = previous_ == "=" ? namesResults_ : startsLine_ && !isAttribute;
    if (isOp && name.contains('.') && seen_.insert(name).second)
      result_.ops.push_back({name.str(), line_, static_cast<unsigned>(start - lineStart_ + 1)});
  }

  void replace(size_t start, size_t end, std::string_view replacement) {
    result_.text += input_.slice(copied_, start);
    result_.text += replacement;
    copied_ = end;
  }

  std::string_view name_;
  StringRef input_;
  SourceText result_;
  llvm::StringSet<> seen_;
  TextLimits limits_;
  StringRef previous_, beforePrevious_;
  size_t position_ = 0, copied_ = 0, lineStart_ = 0;
  unsigned line_ = 1;
  bool startsLine_ = true, namesResults_ = false, inResources_ = false;
};

}  // namespace

SourceText prepareText(const Source& source) {
  if (hasTooManyOps(source.bytes.text()))
    fail("{}: the model has more than {} ops", source.name, kMaxInlinedOps);
  return Scanner(source).scan();
}

}  // namespace ingot::mlir_import

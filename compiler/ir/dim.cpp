#include "compiler/ir/dim.h"

#include <atomic>

#include "compiler/ir/polynomial.h"
#include "format/error.h"

namespace ingot {
namespace {

using Kind = Atom::Kind;

int64_t checkedAdd(int64_t a, int64_t b) {
  if (__builtin_add_overflow(a, b, &a)) fail("a size or an index overflows 64 bits");
  return a;
}

int64_t checkedMultiply(int64_t a, int64_t b) {
  if (__builtin_mul_overflow(a, b, &a)) fail("a size or an index overflows 64 bits");
  return a;
}

/// Unlike LLVM's hashes it is the same in every run, and so is the order of terms.
uint64_t mix(uint64_t hash, uint64_t value) {
  hash = (hash ^ value) * 0x9E3779B97F4A7C15;
  return hash ^ (hash >> 29);
}

/// These bits of an atom's hash order terms. They leave out the ids of symbols and variables, which
/// depend on what other threads have made meanwhile.
constexpr uint64_t kOrderingBits = 0xFFFFFFFF00000000;

uint64_t stableHash(const Dim& dim, uint64_t bits = ~uint64_t{0}) {
  uint64_t hash = mix(1, dim.offset());
  for (const Term& term : dim.terms()) {
    hash = mix(hash, term.coefficient);
    for (const auto& factor : term.factors) hash = mix(hash, factor->hash & bits);
  }
  return hash;
}

template <typename T>
int order(T a, T b) {
  return a < b ? -1 : static_cast<int>(a > b);
}

int compareFactors(const Term& a, const Term& b) {
  if (int result = order(b.factors.size(), a.factors.size())) return result;
  for (auto [x, y] : llvm::zip(a.factors, b.factors))
    if (int result = compare(*x, *y)) return result;
  return 0;
}

bool comesBefore(const Term& a, const Term& b) { return compareFactors(a, b) < 0; }

uint64_t freshId() {
  static std::atomic<uint64_t> next = 0;
  return next++;
}

Interval below(const Dim& extent) { return {0, std::max<int64_t>(rangeOf(extent).high, 1) - 1}; }

std::string atomText(const Atom& atom) {
  switch (atom.kind) {
    case Kind::Symbol:
      return atom.name;
    case Kind::Axis:
      return fmt::format("i{}", atom.id);
    case Kind::Variable:
      return fmt::format("v{}", atom.id);
    case Kind::FloorDiv:
    case Kind::Mod: {
      auto wrap = [](const Dim& dim) {
        return dim.isConstant() || dim.asAtom() ? dim.str() : "(" + dim.str() + ")";
      };
      return fmt::format("({}{}{})", wrap(atom.left), atom.kind == Kind::Mod ? "%" : "/",
                         wrap(atom.right));
    }
    default:
      return fmt::format("{}({}, {})", atom.kind == Kind::Min ? "min" : "max", atom.left.str(),
                         atom.right.str());
  }
}

}  // namespace

int compare(const Atom& a, const Atom& b) {
  if (&a == &b) return 0;
  if (int result = order(std::tuple(a.kind, a.id, a.hash & kOrderingBits),
                         std::tuple(b.kind, b.id, b.hash & kOrderingBits)))
    return result;
  if (int result = compare(a.left, b.left)) return result;
  return compare(a.right, b.right);
}

int compare(const Dim& a, const Dim& b) {
  if (int result = order(b.terms().size(), a.terms().size())) return result;
  if (a.terms().data() != b.terms().data())
    for (auto [x, y] : llvm::zip(a.terms(), b.terms())) {
      if (int result = compareFactors(x, y)) return result;
      if (int result = order(x.coefficient, y.coefficient)) return result;
    }
  return order(a.offset(), b.offset());
}

Dim Polynomial::make(int64_t offset, std::vector<Term> terms) {
  if (!std::ranges::is_sorted(terms, comesBefore)) llvm::sort(terms, comesBefore);
  std::vector<Term> merged;
  merged.reserve(terms.size());
  for (Term& term : terms) {
    if (term.factors.empty())
      offset = checkedAdd(offset, term.coefficient);
    else if (!merged.empty() && compareFactors(merged.back(), term) == 0)
      merged.back().coefficient = checkedAdd(merged.back().coefficient, term.coefficient);
    else
      merged.push_back(std::move(term));
  }
  std::erase_if(merged, [](const Term& term) { return term.coefficient == 0; });
  Dim result(offset);
  if (!merged.empty()) result.terms_ = std::make_shared<const std::vector<Term>>(std::move(merged));
  return result;
}

Dim Polynomial::withOffset(Dim dim, int64_t offset) {
  dim.constant_ = offset;
  return dim;
}

Dim Polynomial::atom(Atom atom) {
  if (!atom.isLeaf()) {
    atom.varies = atom.left.varies() || atom.right.varies();
    atom.range = rangeOfOperator(atom.kind, atom.left, atom.right);
    if (atom.range.low == atom.range.high) return atom.range.low;
  }
  auto hashOf = [&](uint64_t id, uint64_t bits) {
    return mix(mix(mix(static_cast<uint64_t>(atom.kind), id), stableHash(atom.left, bits)),
               stableHash(atom.right, bits));
  };
  atom.hash = (hashOf(atom.kind == Kind::Axis ? atom.id : 0, kOrderingBits) & kOrderingBits) |
              (hashOf(atom.id, ~uint64_t{0}) & ~kOrderingBits);
  return toDim(std::make_shared<const Atom>(std::move(atom)));
}

Dim toDim(const std::shared_ptr<const Atom>& atom) { return toDim(Term{1, {atom}}); }
Dim toDim(const Term& term) { return Polynomial::make(0, {term}); }

Dim cofactor(const Term& term, size_t factor) {
  Term rest = term;
  rest.factors.erase(rest.factors.begin() + factor);
  return toDim(rest);
}

Dim Dim::symbol(std::string name, Interval range, std::vector<int64_t> typical) {
  return Polynomial::atom(
      {.kind = Kind::Symbol, .id = freshId(), .name = name, .range = range, .typical = typical});
}

Dim Dim::axis(unsigned position, const Dim& extent) {
  if (extent == 1) return 0;
  return Polynomial::atom(
      {.kind = Kind::Axis, .id = position, .left = extent, .range = below(extent), .varies = true});
}

Dim Dim::variable(const Dim& extent) {
  return Polynomial::atom({.kind = Kind::Variable,
                           .id = freshId(),
                           .left = extent,
                           .range = below(extent),
                           .varies = true});
}

std::optional<int64_t> Dim::constant() const {
  return isConstant() ? std::optional(constant_) : std::nullopt;
}

int64_t Dim::value() const {
  if (!isConstant()) fail("`{}` is only known at run time, but must be a constant here", str());
  return constant_;
}

ArrayRef<Term> Dim::terms() const { return terms_ ? ArrayRef<Term>(*terms_) : ArrayRef<Term>(); }

const Atom* Dim::asAtom() const {
  if (constant_ != 0 || terms().size() != 1) return nullptr;
  const Term& term = terms()[0];
  return term.coefficient == 1 && term.factors.size() == 1 ? term.factors[0].get() : nullptr;
}

bool Dim::varies() const {
  return llvm::any_of(terms(), [](const Term& term) {
    return llvm::any_of(term.factors, [](const auto& factor) { return factor->varies; });
  });
}

bool Dim::dependsOn(const Dim& leaf) const {
  const Atom* wanted = leaf.asAtom();
  if (!wanted) return false;
  for (const Term& term : terms())
    for (const auto& factor : term.factors) {
      if (wanted->varies && !factor->varies) continue;
      if (factor->isLeaf() ? factor->kind == wanted->kind && factor->id == wanted->id
                           : factor->left.dependsOn(leaf) || factor->right.dependsOn(leaf))
        return true;
    }
  return false;
}

void Dim::forEachLeaf(function_ref<void(const Dim&)> visit) const {
  for (const Term& term : terms())
    for (const auto& factor : term.factors) {
      if (factor->isLeaf()) {
        visit(toDim(factor));
      } else {
        factor->left.forEachLeaf(visit);
        factor->right.forEachLeaf(visit);
      }
    }
}

Dim Dim::substitute(function_ref<std::optional<Dim>(const Atom&)> replacement) const {
  auto replace = [&](const Atom& atom) -> std::optional<Dim> {
    if (atom.isLeaf()) return replacement(atom);
    const Dim left = atom.left.substitute(replacement), right = atom.right.substitute(replacement);
    if (left == atom.left && right == atom.right) return std::nullopt;
    return applyOperator(atom.kind, left, right);
  };
  int64_t offset = constant_;
  std::vector<Term> all;
  bool changed = false;
  for (const Term& term : terms()) {
    Term kept{term.coefficient, {}};
    Dim replaced = 1;
    for (const auto& factor : term.factors) {
      if (std::optional<Dim> value = replace(*factor))
        replaced *= *value;
      else
        kept.factors.push_back(factor);
    }
    if (kept.factors.size() == term.factors.size()) {
      all.push_back(std::move(kept));
      continue;
    }
    changed = true;
    replaced *= toDim(kept);
    offset = checkedAdd(offset, replaced.constant_);
    llvm::append_range(all, replaced.terms());
  }
  return changed ? Polynomial::make(offset, std::move(all)) : *this;
}

Dim Dim::at(ArrayRef<Dim> indices) const {
  if (!varies()) return *this;
  return substitute([&](const Atom& atom) {
    return atom.kind == Kind::Axis ? std::optional(indices[atom.id]) : std::nullopt;
  });
}

int64_t Dim::evaluate(function_ref<int64_t(const Atom&)> leaf) const {
  int64_t sum = constant_;
  for (const Term& term : terms()) {
    int64_t value = term.coefficient;
    for (const auto& atom : term.factors)
      value = checkedMultiply(value, atom->isLeaf()
                                         ? leaf(*atom)
                                         : applyOperator(atom->kind, atom->left.evaluate(leaf),
                                                         atom->right.evaluate(leaf))
                                               .constant_);
    sum = checkedAdd(sum, value);
  }
  return sum;
}

std::string Dim::str() const {
  std::string text;
  for (const Term& term : terms()) {
    if (term.coefficient > 0 && !text.empty()) text += '+';
    if (term.coefficient == -1) text += '-';
    if (term.coefficient != 1 && term.coefficient != -1)
      text += fmt::format("{}*", term.coefficient);
    for (const auto& factor : term.factors) text += atomText(*factor) + '*';
    text.pop_back();
  }
  if (text.empty()) return std::to_string(constant_);
  return constant_ == 0 ? text : fmt::format("{}{:+}", text, constant_);
}

bool operator==(const Dim& a, const Dim& b) { return compare(a, b) == 0; }
llvm::hash_code hash_value(const Dim& dim) { return {stableHash(dim)}; }

Dim operator+(const Dim& a, const Dim& b) {
  const int64_t offset = checkedAdd(a.offset(), b.offset());
  if (a.isConstant() || b.isConstant())
    return Polynomial::withOffset(a.isConstant() ? b : a, offset);
  std::vector<Term> terms;
  terms.reserve(a.terms().size() + b.terms().size());
  std::ranges::merge(a.terms(), b.terms(), std::back_inserter(terms), comesBefore);
  return Polynomial::make(offset, std::move(terms));
}

Dim operator-(const Dim& a) { return a * -1; }
Dim operator-(const Dim& a, const Dim& b) { return a + -b; }

Dim operator*(const Dim& a, const Dim& b) {
  const int64_t offset = checkedMultiply(a.offset(), b.offset());
  if (a.isConstant() && b.isConstant()) return offset;
  if (a == 1 || b == 1) return a == 1 ? b : a;
  std::vector<Term> terms;
  auto scale = [&](const Dim& dim, int64_t by) {
    if (by == 0) return;
    for (const Term& term : dim.terms())
      terms.push_back({checkedMultiply(term.coefficient, by), term.factors});
  };
  scale(a, b.offset());
  scale(b, a.offset());
  for (const Term& x : a.terms())
    for (const Term& y : b.terms()) {
      terms.push_back({checkedMultiply(x.coefficient, y.coefficient), {}});
      std::ranges::merge(x.factors, y.factors, std::back_inserter(terms.back().factors),
                         [](const auto& p, const auto& q) { return compare(*p, *q) < 0; });
    }
  return Polynomial::make(offset, std::move(terms));
}

}  // namespace ingot

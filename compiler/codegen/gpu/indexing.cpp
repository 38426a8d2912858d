#include "compiler/codegen/gpu/indexing.h"

#include "format/gpu_abi.h"

namespace ingot::gpu {
namespace {

constexpr int64_t kHalfWord = int64_t{1} << 31, kLimit = kHalfWord / 2;

bool isWithin(Interval range, int64_t end) { return range.low > -end && range.high < end; }

}  // namespace

Dim Indexing::bind(Value word, const Dim& extent) {
  if (word.constant()) return static_cast<int32_t>(*word.constant());
  variables_.push_back(word);
  return Dim::axis(variables_.size() - 1, extent);
}

Value Indexing::parameter(const Dim& dim) {
  const size_t number = llvm::find(parameters_, dim) - parameters_.begin();
  if (number == parameters_.size()) parameters_.push_back(dim);
  return code_.compute(Op::Parameter, Type::Word, {}, format::gpu::kFirstScalarWord + number);
}

Shape Indexing::scalars() const {
  // A scalar that does not fit a word fails the call.
  Dim largest;
  for (const Dim& limit : limits_) largest = max(largest, limit);
  Shape all = parameters_;
  if (largest != 0) all.push_back(2 * largest);
  return all;
}

bool Indexing::fitsUsually(const Dim& dim) try {
  bool ofSizes = true;
  const std::array bounds = {upperBound(dim), -lowerBound(dim)};
  for (const Dim& each : {dim, bounds[0], bounds[1]})
    each.forEachLeaf([&](const Dim& leaf) {
      ofSizes &= leaf.varies() || isWithin(rangeOf(leaf), 2 * kMaxSize);
    });
  if (!ofSizes || llvm::any_of(bounds, [](const Dim& bound) {
        return estimate(bound) >= kLimit || bound.offset() >= kLimit;
      }))
    return false;
  for (const Dim& bound : bounds)
    if (const Dim limit = bound - bound.offset();
        rangeOf(limit).high >= kLimit && !llvm::is_contained(limits_, limit))
      limits_.push_back(limit);
  return true;
} catch (const Error&) {  // A bound overflows.
  return false;
}

Type Indexing::typeFor(const Dim& dim) {
  if (isWithin(rangeOf(dim), kHalfWord) || (dim.varies() && dim.asAtom() && dim.asAtom()->isLeaf()))
    return Type::Word;
  const auto [entry, isNew] = types_.try_emplace(dim);
  if (isNew) entry->second = fitsUsually(dim) ? Type::Word : Type::Long;
  return entry->second;
}

Value Indexing::count(const Dim& dim) {
  if (!dim.varies() && !dim.isConstant()) return parameter(dim);
  if (typeFor(dim) == Type::Long)
    fail("it repeats a step {} times, and a GPU counts only to {}", dim.str(), INT32_MAX);
  return wrapped(dim);
}

Value Indexing::holds(ArrayRef<Dim> guards) {
  Value all = code_.truth(true);
  for (const Dim& guard : guards)
    if (!provablyNonNegative(guard)) all = all & ~lessSigned(evaluate(guard, typeFor(guard)), 0);
  return all;
}

/// Outer terms are added first, so that their sums can leave the loops.
Value Indexing::evaluate(const Dim& dim, Type type) {
  if (const Interval range = rangeOf(dim); type == Type::Long && isWithin(range, kHalfWord))
    return resize(wrapped(dim), type, range.low < 0);
  auto join = [&](Values values, Value first, Value (*combine)(Any, Any)) {
    std::ranges::sort(values, {}, [&](Value x) { return std::pair(code_.depthOf(x), x.id); });
    for (const Value value : values) first = combine(first, value);
    return first;
  };
  Values terms;
  for (const Term& term : dim.terms())
    terms.push_back(
        join(llvm::map_to_vector<4>(term.factors, [&](auto& atom) { return evaluate(atom, type); }),
             code_.constant(type, term.coefficient), operator*));
  return join(terms, code_.constant(type, 0), operator+) + dim.offset();
}

Value Indexing::evaluate(const std::shared_ptr<const Atom>& atom, Type type) {
  if (!atom->varies) {
    const Dim dim = toDim(atom);
    if (isWithin(atom->range, type == Type::Word ? 2 * kMaxSize : kHalfWord))
      return resize(parameter(dim), type, true);
    const Value low = parameter(mod(dim, 2 * kHalfWord) - kHalfWord) ^ kHalfWord;
    return type == Type::Word ? low
                              : code_.pair(type, low, parameter(floorDiv(dim, 2 * kHalfWord)));
  }
  if (atom->isLeaf()) return resize(variables_[atom->id], type);
  const Type own = std::max(typeFor(atom->left), typeFor(atom->right));
  const Value a = evaluate(atom->left, own), b = evaluate(atom->right, own);
  return resize(atom->kind == Atom::Kind::Min   ? minSigned(a, b)
                : atom->kind == Atom::Kind::Max ? maxSigned(a, b)
                                                : divide(*atom, a, b),
                type, atom->range.low < 0);
}

Value Indexing::divide(const Atom& atom, Value a, Value b) {
  const bool wantsQuotient = atom.kind == Atom::Kind::FloorDiv;
  if (const std::optional<int64_t> known = atom.right.constant();
      known && llvm::isPowerOf2_64(*known))
    return wantsQuotient ? shiftRightSigned(a, llvm::Log2_64(*known)) : a & (*known - 1);
  Value dividend = a, divisor = b;
  const bool maybeNegated = rangeOf(atom.right).low < 0;
  if (maybeNegated) {
    dividend = select(lessSigned(b, 0), -a, a);
    divisor = select(lessSigned(b, 0), -b, b);
  }
  // For a negative x, floor(x / d) is ~(~x / d).
  const Value flip = maybeNegated || rangeOf(atom.left).low < 0
                         ? shiftRightSigned(dividend, widthOf(a) - 1)
                         : a.like(0);
  const Value quotient = ((dividend ^ flip) / select(eq(b, 0), 1, divisor)) ^ flip;
  return wantsQuotient ? quotient : a - quotient * b;
}

}  // namespace ingot::gpu

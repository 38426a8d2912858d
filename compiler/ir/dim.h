// Symbolic integers, for both sizes and indices: polynomials over symbols, loop variables, and
// floorDiv, mod, min and max of other polynomials. They are always kept simplified.
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <llvm/ADT/ArrayRef.h>
#include <llvm/ADT/Hashing.h>
#include <llvm/ADT/STLFunctionalExtras.h>
#include <llvm/ADT/SmallVector.h>

namespace ingot {

using llvm::ArrayRef;
using llvm::function_ref;

/// The largest size of a dimension, and of a tensor in bytes.
inline constexpr int64_t kMaxSize = int64_t{1} << 48;

/// Inclusive. The ends of int64_t stand for "unbounded".
struct Interval {
  int64_t low = std::numeric_limits<int64_t>::min();
  int64_t high = std::numeric_limits<int64_t>::max();
};

struct Atom;
struct Term;

class Dim {
 public:
  Dim(int64_t constant = 0) : constant_(constant) {}

  /// A new integer that is known when the program runs. It gets its value from the first input,
  /// global or control-flow value whose shape has it, or from a `measure` or `define` op. `range`
  /// is checked there.
  static Dim symbol(std::string name, Interval range = {0, kMaxSize},
                    std::vector<int64_t> typical = {});
  /// Index number `position` of the enclosing op, in [0, extent). It is 0 when `extent` is 1.
  static Dim axis(unsigned position, const Dim& extent);
  /// A new variable in [0, extent), bound inside a body by a `loop` or `let` op.
  static Dim variable(const Dim& extent);

  bool isConstant() const { return !terms_; }
  std::optional<int64_t> constant() const;
  /// The constant. Fails, with a message for the user, when this is only known at run time.
  int64_t value() const;

  /// This is offset() plus the sum of terms().
  int64_t offset() const { return constant_; }
  ArrayRef<Term> terms() const;
  /// Non-null when this is exactly one atom.
  const Atom* asAtom() const;

  /// Whether an axis or a variable occurs in it.
  bool varies() const;
  /// `leaf` is a symbol, an axis or a variable.
  bool dependsOn(const Dim& leaf) const;
  /// Visits every symbol, axis and variable, but does not look into extents.
  void forEachLeaf(function_ref<void(const Dim&)> visit) const;
  /// Replaces the leaves for which `replacement` gives a value, all at once.
  Dim substitute(function_ref<std::optional<Dim>(const Atom&)> replacement) const;
  /// Replaces axis n by indices[n].
  Dim at(ArrayRef<Dim> indices) const;
  /// Overflow fails.
  int64_t evaluate(function_ref<int64_t(const Atom&)> leaf) const;

  std::string str() const;
  /// The same expression. False means "not known to be equal".
  friend bool operator==(const Dim& a, const Dim& b);
  friend llvm::hash_code hash_value(const Dim& dim);

 private:
  friend struct Polynomial;
  int64_t constant_;
  std::shared_ptr<const std::vector<Term>> terms_;
};

/// A factor of a term.
struct Atom {
  enum class Kind : uint8_t { Symbol, Axis, Variable, FloorDiv, Mod, Min, Max };
  Kind kind;
  uint64_t id = 0;  ///< An axis's position. Unique for each symbol and variable.
  std::string name;
  Dim left;   ///< The first operand, or the extent of an axis or a variable.
  Dim right;  ///< The second operand.
  Interval range;
  bool varies = false;
  uint64_t hash = 0;
  /// The values of a symbol that code is tuned for, in ascending order. Empty if none are known.
  std::vector<int64_t> typical;

  bool isLeaf() const { return kind <= Kind::Variable; }
  const Dim& extent() const { return left; }
};

struct Term {
  int64_t coefficient;
  llvm::SmallVector<std::shared_ptr<const Atom>, 2> factors;
};

/// One atom, or one term, as a Dim.
Dim toDim(const std::shared_ptr<const Atom>& atom);
Dim toDim(const Term& term);

// Overflow of a coefficient fails.
Dim operator+(const Dim& a, const Dim& b);
Dim operator-(const Dim& a, const Dim& b);
Dim operator-(const Dim& a);
Dim operator*(const Dim& a, const Dim& b);
inline Dim& operator+=(Dim& a, const Dim& b) { return a = a + b; }
inline Dim& operator*=(Dim& a, const Dim& b) { return a = a * b; }
/// Rounds towards minus infinity. A divisor of zero gives some value, and no error.
Dim floorDiv(const Dim& a, const Dim& b);
Dim ceilDiv(const Dim& a, const Dim& b);
/// a - b * floorDiv(a, b).
Dim mod(const Dim& a, const Dim& b);
Dim min(const Dim& a, const Dim& b);
Dim max(const Dim& a, const Dim& b);
/// 1 when a < b, otherwise 0. Multiply by it to choose between two Dims.
Dim lessThan(const Dim& a, const Dim& b);
/// 1 when a == b, otherwise 0.
Dim equalTo(const Dim& a, const Dim& b);

// ---- Proofs (dim_bounds.cpp). False means "not proved".

Interval rangeOf(const Dim& dim);
/// Bounds that do not vary, for all values of the axes and variables. They are exact when each of
/// these occurs once, in an affine term.
Dim lowerBound(const Dim& dim);
Dim upperBound(const Dim& dim);
bool provablyNonNegative(const Dim& dim);
bool provablyLess(const Dim& a, const Dim& b);

// ---- Shapes and indices (shape.cpp)

using Shape = llvm::SmallVector<Dim, 4>;
using Indices = llvm::SmallVector<Dim, 4>;
inline llvm::hash_code hash_value(const Shape& shape) { return llvm::hash_combine_range(shape); }

/// How many divisions, remainders, minima and maxima it takes.
size_t countOperators(const Dim& dim);
/// A likely value, for choices that affect only speed. A symbol counts as its largest typical
/// value, and without one as large enough to fill any tile.
double estimate(const Dim& size);
/// An estimate for each of its symbols' typical values, the smallest with each other, and so on.
std::vector<int64_t> typicalValues(const Dim& size);
/// How far `position` moves when `axis` goes from 0 to 1, by `estimate`.
double estimateStride(const Dim& position, const Dim& axis);

Dim product(ArrayRef<Dim> shape);
bool isStatic(ArrayRef<Dim> shape);
/// One list after another.
Indices join(std::initializer_list<ArrayRef<Dim>> parts);
/// `dims` with another at one position.
Indices with(ArrayRef<Dim> dims, size_t position, const Dim& replacement);
/// One axis for each dimension.
Indices axesOf(ArrayRef<Dim> shape);
/// The row-major position of an element.
Dim linearize(ArrayRef<Dim> indices, ArrayRef<Dim> shape);
Indices delinearize(const Dim& position, ArrayRef<Dim> shape);
/// `Dim::at` of each.
Indices compose(ArrayRef<Dim> dims, ArrayRef<Dim> indices);
/// Joins what delinearize took apart: c * floorDiv(x, c) + mod(x, c) becomes x.
Dim recombine(const Dim& dim);
/// s when `dim` is s * leaf plus something that does not depend on `leaf`.
std::optional<Dim> strideOf(const Dim& dim, const Dim& leaf);
/// Such as `[batch, 3, 224]`.
std::string toString(ArrayRef<Dim> shape);

}  // namespace ingot

template <>
struct std::hash<ingot::Dim> {
  size_t operator()(const ingot::Dim& dim) const { return hash_value(dim); }
};

// Shapes, and the conversions between an element's indices and its position.
#include "compiler/ir/polynomial.h"
#include "format/error.h"

namespace ingot {
namespace {

/// `dim` with one remainder spelt out as x - c * (x / c), if that makes it simpler.
std::optional<Dim> cancelOneRemainder(const Dim& dim) {
  const size_t before = countOperators(dim);
  if (before < 2) return std::nullopt;
  for (const Term& term : dim.terms())
    for (const auto& remainder : term.factors) {
      if (remainder->kind != Atom::Kind::Mod) continue;
      Dim scale;
      for (const Term& other : dim.terms())
        for (auto [i, factor] : llvm::enumerate(other.factors))
          if (compare(*factor, *remainder) == 0) {
            scale += cofactor(other, i);
            break;
          }
      const Dim &x = remainder->left, &c = remainder->right;
      Dim result = dim + scale * (x - c * floorDiv(x, c) - toDim(remainder));
      // Both the remainder and a quotient must go.
      if (countOperators(result) + 2 <= before) return result;
    }
  return std::nullopt;
}

}  // namespace

size_t countOperators(const Dim& dim) {
  size_t count = 0;
  for (const Term& term : dim.terms())
    for (const auto& factor : term.factors)
      if (!factor->isLeaf())
        count += 1 + countOperators(factor->left) + countOperators(factor->right);
  return count;
}

double estimate(const Dim& size) {
  // The widest tile, in elements. Kernels that gain from less have versions for it.
  constexpr int64_t kLarge = 64;
  try {
    const Dim guess = size.substitute([&](const Atom& atom) -> Dim {
      if (atom.varies) return static_cast<int64_t>(estimate(atom.extent()) / 2);
      return std::clamp(atom.typical.empty() ? kLarge : atom.typical.back(), atom.range.low,
                        atom.range.high);
    });
    return static_cast<double>(guess.offset() > 0 || size.isConstant() ? guess.offset() : kLarge);
  } catch (const Error&) {  // It overflows.
    return kMaxSize;
  }
}

std::vector<int64_t> typicalValues(const Dim& size) {
  size_t count = 0;
  size.forEachLeaf(
      [&](const Dim& leaf) { count = std::max(count, leaf.asAtom()->typical.size()); });
  std::vector<int64_t> values;
  for (size_t i = 0; i < count; ++i) {
    const Dim one = size.substitute([&](const Atom& atom) -> std::optional<Dim> {
      if (atom.typical.empty()) return std::nullopt;
      return Dim::symbol({}, atom.range, {atom.typical[std::min(i, atom.typical.size() - 1)]});
    });
    values.push_back(static_cast<int64_t>(estimate(one)));
  }
  return values;
}

double estimateStride(const Dim& position, const Dim& axis) {
  if (!position.dependsOn(axis)) return 0;
  const Atom& moving = *axis.asAtom();
  auto at = [&](int64_t index) {
    return position.substitute([&](const Atom& atom) -> std::optional<Dim> {
      if (!atom.varies) return static_cast<int64_t>(estimate(toDim(std::make_shared<Atom>(atom))));
      return atom.kind == moving.kind && atom.id == moving.id ? index : 0;
    });
  };
  // An axis that is divided may not move the position at its first step.
  const double extent = std::max(estimate(moving.extent()), 2.0);
  try {
    const Dim step = at(1) - at(0);
    if (step != 0) return std::abs(static_cast<double>(step.offset()));
    return std::abs(static_cast<double>((at(static_cast<int64_t>(extent) - 1) - at(0)).offset())) /
           (extent - 1);
  } catch (const Error&) {  // It overflows.
    return kMaxSize;
  }
}

Dim product(ArrayRef<Dim> shape) {
  if (llvm::is_contained(shape, 0)) return 0;
  Dim result = 1;
  for (const Dim& size : shape) result *= size;
  return result;
}

bool isStatic(ArrayRef<Dim> shape) { return llvm::all_of(shape, std::mem_fn(&Dim::isConstant)); }

Indices join(std::initializer_list<ArrayRef<Dim>> parts) {
  Indices all;
  for (const ArrayRef<Dim> part : parts) llvm::append_range(all, part);
  return all;
}

Indices with(ArrayRef<Dim> dims, size_t position, const Dim& replacement) {
  Indices result(dims);
  result[position] = replacement;
  return result;
}

Indices axesOf(ArrayRef<Dim> shape) {
  Indices axes;
  for (const Dim& size : shape) axes.push_back(Dim::axis(axes.size(), size));
  return axes;
}

Dim linearize(ArrayRef<Dim> indices, ArrayRef<Dim> shape) {
  Dim position;
  for (auto [index, size] : llvm::zip(indices, shape)) position = position * size + index;
  return recombine(position);
}

Indices delinearize(const Dim& position, ArrayRef<Dim> shape) {
  Indices indices(shape.size());
  const size_t first = llvm::find_if(shape, [](const Dim& d) { return d != 1; }) - shape.begin();
  Dim rest = position;
  for (size_t i = shape.size(); i-- > first;) {
    indices[i] = i == first ? rest : mod(rest, shape[i]);
    if (i != first) rest = floorDiv(rest, shape[i]);
  }
  return indices;
}

Indices compose(ArrayRef<Dim> dims, ArrayRef<Dim> indices) {
  Indices result;
  for (const Dim& dim : dims) result.push_back(recombine(dim.at(indices)));
  return result;
}

Dim recombine(const Dim& dim) {
  Dim result = dim;
  try {
    while (std::optional<Dim> simpler = cancelOneRemainder(result)) result = *simpler;
  } catch (const Error&) {  // A coefficient overflows, and the form that was given is right too.
    return dim;
  }
  return result;
}

std::optional<Dim> strideOf(const Dim& dim, const Dim& leaf) {
  Dim stride;
  for (const Term& term : dim.terms())
    for (auto [i, factor] : llvm::enumerate(term.factors)) {
      if (!toDim(factor).dependsOn(leaf)) continue;
      if (!factor->isLeaf()) return std::nullopt;
      stride += cofactor(term, i);
    }
  return stride.dependsOn(leaf) ? std::nullopt : std::optional(stride);
}

std::string toString(ArrayRef<Dim> shape) {
  return fmt::format("[{}]", fmt::join(llvm::map_to_vector(shape, std::mem_fn(&Dim::str)), ", "));
}

}  // namespace ingot

#include "compiler/optimize/memory_order.h"

namespace ingot {
namespace {

bool hasDynamicDivisor(const Dim& dim) {
  for (const Term& term : dim.terms())
    for (const auto& factor : term.factors) {
      if (factor->isLeaf() || !factor->varies) continue;
      const bool divides = factor->kind <= Atom::Kind::Mod;
      if ((divides && !factor->right.isConstant()) || hasDynamicDivisor(factor->left)) return true;
    }
  return false;
}

}  // namespace

Axes inverse(ArrayRef<int64_t> order) {
  Axes result(order.size());
  for (auto [i, axis] : llvm::enumerate(order)) result[axis] = static_cast<int64_t>(i);
  return result;
}

Dim sizeDividing(const Dim& dim, const Dim& axis) {
  for (const Term& term : dim.terms())
    for (const auto& factor : term.factors) {
      if (factor->isLeaf()) continue;
      if (factor->left == axis && factor->kind <= Atom::Kind::Mod && !factor->right.varies())
        return factor->right;
      if (Dim inner = sizeDividing(factor->left, axis); inner != 0) return inner;
    }
  return 0;
}

int64_t divisorOf(const Dim& dim, const Dim& axis) {
  return sizeDividing(dim, axis).constant().value_or(0);
}

Indices splitAxis(Shape& domain, size_t i, const Dim& inner) {
  domain[i] = floorDiv(domain[i], inner);
  domain.insert(domain.begin() + i + 1, inner);
  Indices old = axesOf(domain);
  old[i] = old[i] * inner + old[i + 1];
  old.erase(old.begin() + i + 1);
  return old;
}

Axes orderByStride(ArrayRef<Dim> shape, const Dim& position) {
  const auto strides = llvm::map_to_vector(
      axesOf(shape), [&](const Dim& axis) { return estimateStride(position, axis); });
  Axes order = axisRange(0, static_cast<int64_t>(shape.size()));
  auto moving = llvm::filter_to_vector(order, [&](int64_t i) { return strides[i] >= 1; });
  std::ranges::sort(moving, {}, [&](int64_t i) { return std::pair(-strides[i], i); });
  const int64_t* next = moving.begin();
  for (int64_t& axis : order)
    if (strides[axis] >= 1) axis = *next++;
  return order;
}

MemoryOrder::MemoryOrder(ArrayRef<Dim> domain, const Dim& position, double leastSpan)
    : original_(domain), split_(domain), merged_(axesOf(domain)) {
  Dim own = position;
  for (size_t i = 0; i < split_.size();) {
    const Dim inner = sizeDividing(own, Dim::axis(i, split_[i]));
    const Indices origin(split_.size());
    const bool isMerged = estimate(inner) > 1 && mod(split_[i], inner) == 0 && split_[i] != inner;
    if (!isMerged ||
        std::abs(estimate(own.at(with(origin, i, split_[i] - 1)) - own.at(origin))) < leastSpan) {
      ++i;
      continue;
    }
    const Indices old = splitAxis(split_, i, inner);
    own = recombine(own.at(old));
    merged_ = compose(merged_, old);
  }
  dividesSlowly_ = hasDynamicDivisor(own);
  order_ = orderByStride(split_, own);
  if (!isPlain()) return;
  split_ = original_;
  merged_ = axesOf(domain);
  order_ = axisRange(0, std::ssize(domain));
}

Shape MemoryOrder::shape() const { return permuted<Shape>(split_, order_); }

Indices MemoryOrder::originalOf(ArrayRef<Dim> at) const {
  return compose(merged_, permuted<Indices>(at, inverse(order_)));
}

Tensor MemoryOrder::restore(Tensor x) const {
  return reshape(transpose(reshape(x, shape()), inverse(order_)), original_);
}

}  // namespace ingot

// The order in which to go through a domain, so that a tensor is read as it lies.
#pragma once

#include "compiler/builder/views.h"

namespace ingot {

template <typename List>
List permuted(ArrayRef<typename List::value_type> items, ArrayRef<int64_t> order) {
  List result;
  for (const int64_t i : order) result.push_back(items[i]);
  return result;
}
Axes inverse(ArrayRef<int64_t> order);

/// A size that `dim` divides `axis` by, or 0.
Dim sizeDividing(const Dim& dim, const Dim& axis);
/// The same if it is a constant, and otherwise 0.
int64_t divisorOf(const Dim& dim, const Dim& axis);

/// Makes two axes of axis `i`, of which the second has the size `inner`. Returns the old axes in
/// terms of the new.
Indices splitAxis(Shape& domain, size_t i, const Dim& inner);

/// The axes of `shape`, from the longest stride in `position` to the shortest. Those that it does
/// not move with keep their places.
Axes orderByStride(ArrayRef<Dim> shape, const Dim& position);

/// The same, after splitting each axis that merges several of the tensor's, if those then change
/// places.
class MemoryOrder {
 public:
  /// An axis along which the position moves by less than `leastSpan` stays whole.
  MemoryOrder(ArrayRef<Dim> domain, const Dim& position, double leastSpan = 0);

  bool isPlain() const { return llvm::is_sorted(order_); }
  /// Whether the position still divides an index by a dynamic size, as after a reshape whose sizes
  /// are not known to match. That takes dozens of instructions for each element.
  bool dividesSlowly() const { return dividesSlowly_; }
  /// The new domain.
  Shape shape() const;
  /// The original axes at a point of the new domain.
  Indices originalOf(ArrayRef<Dim> at) const;
  /// A view with the original domain, of elements that are in the new order.
  Tensor restore(Tensor x) const;

 private:
  Shape original_, split_;
  /// The original axes in terms of those of `split_`.
  Indices merged_;
  Axes order_;
  bool dividesSlowly_;
};

}  // namespace ingot

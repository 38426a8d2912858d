#include "compiler/optimize/access.h"

namespace ingot {

Access Access::of(ir::LoadOp load) {
  return {load.getSource(), Indices(load.getIndices()), Indices(load.getGuards()), load.getFill()};
}

Access Access::of(ir::ViewOp view) {
  return {view.getSource(), Indices(view.getIndices()), Indices(view.getGuards()), view.getFill()};
}

Access Access::resolved() const {
  Access outer = *this;
  while (auto view = outer.source.getDefiningOp<ir::ViewOp>()) {
    Access inner = of(view).at(outer.indices);
    if (inner.guards.empty()) inner.fill = outer.fill;
    if (!outer.guards.empty() && inner.fill != outer.fill) break;
    inner.guards.append(outer.guards);
    if (countOperators(inner.indices) + countOperators(inner.guards) > 4 * kMaxOperators) break;
    outer = std::move(inner);
  }
  return outer;
}

Access Access::at(ArrayRef<Dim> axes) const {
  Access result{source, compose(indices, axes), compose(guards, axes), fill};
  llvm::erase_if(result.guards, provablyNonNegative);
  return result;
}

Dim Access::position() const { return linearize(indices, ir::shapeOf(source)); }

bool Access::dependsOn(const Dim& axis) const {
  return llvm::any_of(llvm::concat<const Dim>(indices, guards),
                      [&](const Dim& dim) { return dim.dependsOn(axis); });
}

bool Access::isGuardedAlong(const Dim& axis) const {
  return llvm::any_of(guards, [&](const Dim& guard) { return guard.dependsOn(axis); });
}

bool Access::isContiguous(const Dim& axis) const {
  return strideOf(position(), axis) == Dim(1) && !isGuardedAlong(axis);
}

std::optional<size_t> Access::soleIndexOf(const Dim& axis) const {
  auto moves = [&](const Dim& index) { return index.dependsOn(axis); };
  const Dim* index = llvm::find_if(indices, moves);
  if (llvm::count_if(indices, moves) != 1 || strideOf(*index, axis) != Dim(1)) return std::nullopt;
  return index - indices.begin();
}

bool Access::isInRange() const {
  return llvm::all_of_zip(indices, ir::shapeOf(source), [](const Dim& index, const Dim& size) {
    return provablyNonNegative(index) && provablyLess(index, size);
  });
}

Scalar Access::load(Builder& builder, unsigned count) const {
  const auto type = builder.scalarType(count == 1 ? ir::elementOf(source) : ElementType::I32);
  return {builder, ir::LoadOp::create(builder.scalarOps(), builder.location(), type, source,
                                      indices, guards, guards.empty() ? 0 : fill, count)};
}

size_t countOperators(ArrayRef<Dim> dims) {
  size_t count = 0;
  for (const Dim& dim : dims) count += countOperators(dim);
  return count;
}

}  // namespace ingot

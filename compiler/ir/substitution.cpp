#include "compiler/ir/substitution.h"

namespace ingot::ir {

Dim Substitution::of(const Dim& dim) {
  return recombine(dim.substitute([&](const Atom& atom) -> Dim {
    if (atom.kind == Atom::Kind::Axis) return Dim::axis(atom.id, of(atom.extent()));
    if (const auto found = leaves_.find(atom.id); found != leaves_.end()) return found->second;
    const Dim fresh = atom.varies ? Dim::variable(of(atom.extent()))
                                  : Dim::symbol(atom.name, atom.range, atom.typical);
    return leaves_[atom.id] = fresh;
  }));
}

Shape Substitution::of(ArrayRef<Dim> dims) {
  return llvm::map_to_vector<4>(dims, [&](const Dim& dim) { return of(dim); });
}

Shape Substitution::sizesOf(ArrayRef<Dim> shape) {
  Shape sizes = of(shape);
  for (Dim& size : sizes)
    if (size.isConstant()) size = max(size, 0);
  return sizes;
}

void Substitution::rewrite(mlir::Operation* root) {
  mlir::MLIRContext* context = root->getContext();
  auto retype = [&](mlir::Value value) {
    if (auto type = mlir::dyn_cast<TensorType>(value.getType()))
      value.setType(TensorType::get(context, type.getElement(), sizesOf(type.getShape())));
  };
  root->walk<mlir::WalkOrder::PreOrder>([&](mlir::Operation* op) {
    for (const mlir::NamedAttribute named : llvm::to_vector(op->getAttrs())) {
      if (auto one = mlir::dyn_cast<DimAttr>(named.getValue()))
        op->setAttr(named.getName(), DimAttr::get(context, of(one.getValue())));
      if (auto many = mlir::dyn_cast<DimsAttr>(named.getValue()))
        op->setAttr(named.getName(), DimsAttr::get(context, of(many.getValue())));
    }
    llvm::TypeSwitch<mlir::Operation*>(op).Case<ViewOp, LoadOp>([](auto read) {
      read.setGuards(llvm::filter_to_vector(read.getGuards(), std::not_fn(provablyNonNegative)));
      if (read.getGuards().empty()) read.setFill(0);
    });
    llvm::for_each(op->getResults(), retype);
    for (mlir::Region& region : op->getRegions()) llvm::for_each(region.getArguments(), retype);
  });
}

}  // namespace ingot::ir

#include "compiler/optimize/raise/expression.h"

namespace ingot {

std::optional<Expression> Expression::of(const Access& access) {
  auto map = access.source.getDefiningOp<ir::MapOp>();
  // A `let` has a variable that means nothing outside the body.
  if (!map || map.getNumResults() != 1 ||
      map.walk([](ir::LetOp) { return mlir::WalkResult::interrupt(); }).wasInterrupted())
    return std::nullopt;
  return Expression{ir::yieldedBy(map.getBody())[0], access.indices};
}

std::optional<double> Expression::asLiteral() const {
  auto literal = defined().scalar.getDefiningOp<ir::LiteralOp>();
  return literal ? std::optional(decode(literal.getBits(), type())) : std::nullopt;
}

std::optional<Access> Expression::asLoad() const {
  auto load = scalar.getDefiningOp<ir::LoadOp>();
  if (!load || !load.getGuards().empty()) return std::nullopt;
  Access access = Access::of(load);
  for (Dim& index : access.indices)
    index = recombine(index.substitute([&](const Atom& atom) -> std::optional<Dim> {
      if (atom.kind == Atom::Kind::Axis) return axes[atom.id];
      for (auto [variable, value] :
           llvm::zip(variables, ArrayRef(axes).take_back(variables.size())))
        if (variable.asAtom()->id == atom.id) return value;
      return std::nullopt;
    }));
  access = access.resolved();
  return access.guards.empty() ? std::optional(access) : std::nullopt;
}

Expression Expression::defined() const {
  const std::optional<Access> load = asLoad();
  return (load ? of(*load) : std::nullopt).value_or(*this);
}

llvm::SmallVector<Expression, 3> Expression::operandsOf(Primitive primitive) const {
  const Expression own = defined();
  auto op = own.scalar.getDefiningOp<ir::ApplyOp>();
  if (!op || op.getPrimitive() != primitive) return {};
  return llvm::map_to_vector<3>(
      op.getInputs(), [&](mlir::Value x) { return Expression{x, own.axes, own.variables}; });
}

Expression Expression::withoutMaxOfLowest() const {
  if (const auto both = operandsOf(Primitive::Max); !both.empty())
    for (const size_t side : {0, 1})
      if (both[side].asLiteral() == -INFINITY) return both[1 - side];
  return *this;
}

std::optional<Expression> Expression::termOf(Primitive primitive, double start, size_t firstAxis,
                                             Shape& extents) const {
  Expression inner = defined();
  auto loop = inner.scalar.getDefiningOp<ir::LoopOp>();
  if (!loop || Expression{loop.getInits()[0], inner.axes, inner.variables}.asLiteral() != start)
    return std::nullopt;
  mlir::Value carried = loop.getInits()[0];
  for (; loop; loop = inner.scalar.getDefiningOp<ir::LoopOp>()) {
    const Dim extent = loop.getVariable().asAtom()->extent();
    if (loop.getNumResults() != 1 || loop.getInits()[0] != carried || extent.varies() ||
        !provablyNonNegative(extent))
      return std::nullopt;
    inner.axes.push_back(Dim::axis(firstAxis + extents.size(), extent));
    inner.variables.push_back(loop.getVariable());
    extents.push_back(extent);
    carried = loop.getBody().getArgument(0);
    inner.scalar = ir::yieldedBy(loop.getBody())[0];
    if (!carried.hasOneUse()) return std::nullopt;
  }
  auto step = inner.scalar.getDefiningOp<ir::ApplyOp>();
  if (!step || step.getPrimitive() != primitive || !llvm::is_contained(step.getInputs(), carried))
    return std::nullopt;
  inner.scalar = step.getInputs()[step.getInputs()[0] == carried ? 1 : 0];
  return inner;
}

bool isSameElement(const std::optional<Access>& a, const std::optional<Access>& b) {
  return a && b && a->source == b->source && a->position() == b->position();
}

}  // namespace ingot

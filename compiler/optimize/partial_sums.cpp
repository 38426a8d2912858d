#include "compiler/optimize/partial_sums.h"

#include <mlir/IR/PatternMatch.h>

#include "compiler/builder/reductions.h"
#include "compiler/ir/rewriting.h"

namespace ingot {
namespace {

Scalar identityOf(Builder& builder, Primitive primitive, ElementType type) {
  if (primitive == Primitive::Min) return identityOf(builder, Reduction::Min, type);
  if (primitive == Primitive::Max) return identityOf(builder, Reduction::Max, type);
  if (primitive == Primitive::And) return builder.literalBits(type, encode(-1, type));
  return builder.literal(type, -0.0);
}

/// Gives `loop` a variable that counts to `trips`, of which `indexOf` makes the old one.
void recount(ir::LoopOp loop, const Dim& trips, function_ref<Dim(const Dim&)> indexOf) {
  const uint64_t old = loop.getVariable().asAtom()->id;
  loop.setVariable(Dim::variable(trips));
  const Dim index = indexOf(loop.getVariable());
  auto moved = [&](const Atom& atom) {
    return atom.kind == Atom::Kind::Variable && atom.id == old ? std::optional(index)
                                                               : std::nullopt;
  };
  loop.getBody().walk([&](mlir::Operation* op) {
    ir::changeIndices(op, [&](const Dim& dim) { return dim.substitute(moved); });
  });
}

/// Writes the map's body at `at` up to the end of the sum, which then starts from nothing.
ReductionLoops copyOfSum(Builder& builder, ir::MapOp map, const ReductionLoops& sum,
                         ArrayRef<Dim> at) {
  mlir::Block& body = *builder.scalarOps().getInsertionBlock();
  ir::inlineBody(builder.scalarOps(), map.getBody(), at);
  ReductionLoops copy{{*body.getOps<ir::LoopOp>().begin()}, sum.primitive};
  while (copy.loops.size() < sum.loops.size())
    copy.loops.push_back(*copy.loops.back().getBody().getOps<ir::LoopOp>().begin());
  while (&body.back() != copy.loops[0]) body.back().erase();
  const mlir::OpBuilder::InsertionGuard guard(builder.scalarOps());
  builder.scalarOps().setInsertionPoint(copy.loops[0]);
  const ElementType type = ir::elementOf(copy.loops[0].getResult(0));
  copy.loops[0]->setOperand(0, identityOf(builder, sum.primitive, type).value());
  return copy;
}

/// Before the sum, folds its start with `count` parts.
mlir::Value foldParts(Builder& builder, ReductionLoops sum, const Dim& count,
                      function_ref<Scalar(const Dim&)> partAt) {
  builder.scalarOps().setInsertionPoint(sum.loops[0]);
  auto add = [&](const Dim& part, ArrayRef<Scalar> total) {
    return Scalars{builder.apply(sum.primitive, total[0].type(), {total[0], partAt(part)})};
  };
  return builder.loop(count, Scalar(builder, sum.loops[0].getInits()[0]), add)[0].value();
}

/// Puts that in the sum's place. Returns the map of the parts, which is then a kernel of its own.
ir::MapOp replaceByParts(Builder& builder, ReductionLoops sum, Tensor partials, const Dim& count,
                         function_ref<Scalar(const Dim&)> partAt) {
  sum.loops[0].getResult(0).replaceAllUsesWith(foldParts(builder, sum, count, partAt));
  sum.loops[0].erase();
  auto parts = partials.value().getDefiningOp<ir::MapOp>();
  parts.setRole(ir::MapRole::Packing);
  return parts;
}

/// Makes a copy of the sum's loops run over one part of the loop `level`. With `inStep` all parts
/// make as many trips: beyond the end of that loop the last term is read again, and counts for
/// nothing.
void restrictToPart(Builder& builder, ReductionLoops copy, size_t level, const Dim& part,
                    int64_t length, bool inStep) {
  ir::LoopOp loop = copy.loops[level];
  const Dim extent = ReductionLoops::extentOf(loop), first = part * length;
  const bool isEven = mod(extent, length) == 0, isWhole = isEven || !inStep;
  recount(loop, isEven || inStep ? length : min(extent - first, length),
          [&](const Dim& i) { return isWhole ? first + i : min(first + i, extent - 1); });
  if (isWhole) return;
  const Dim index = first + loop.getVariable();
  const mlir::OpBuilder::InsertionGuard guard(builder.scalarOps());
  mlir::Region& body = copy.loops.back().getBody();
  mlir::Operation* step = ir::yieldedBy(body)[0].getDefiningOp();
  builder.scalarOps().setInsertionPoint(step);
  for (mlir::OpOperand& operand : step->getOpOperands()) {
    if (operand.get() == body.getArgument(0)) continue;
    const Scalar term(builder, operand.get());
    const Scalar nothing = identityOf(builder, copy.primitive, term.type());
    operand.set(select(builder.index(extent - 1 - index) < 0, nothing, term).value());
  }
}

}  // namespace

size_t columnOf(ArrayRef<Dim> shape) {
  while (shape.size() > 1 && shape.back() == 1) shape.consume_back();
  return shape.size() - 1;
}

void sumInParts(Builder& builder, ir::MapOp map, ReductionLoops sum, size_t level, int64_t length,
                bool inStep) {
  const ArrayRef<Dim> shape = ir::shapeOf(map.getResult(0));
  const Dim parts = ceilDiv(max(sum.extents()[level], 0), length);
  const Tensor partials = builder.generate(join({parts, shape}), [&](ArrayRef<Dim> at) {
    ReductionLoops copy = copyOfSum(builder, map, sum, at.drop_front());
    restrictToPart(builder, copy, level, at[0], length, inStep);
    return Scalar(builder, copy.loops[0].getResult(0));
  });
  auto partAt = [&](const Dim& part) { return partials(join({part, axesOf(shape)})); };
  replaceByParts(builder, sum, partials, parts, partAt);
  // As the start of a reader's row, it would keep that row in one task.
  if (!inStep) map.setRole(ir::MapRole::Packing);
}

ir::MapOp interleave(Builder& builder, ir::MapOp map, ReductionLoops sum, int64_t count) {
  const ArrayRef<Dim> shape = ir::shapeOf(map.getResult(0));
  const Dim width = shape[columnOf(shape)], extent = max(sum.extents()[0], 0);
  const Dim trips = floorDiv(extent, count);
  const size_t last = columnOf(shape);
  const Tensor partials = builder.generate(with(shape, last, count * width), [&](ArrayRef<Dim> at) {
    ReductionLoops copy = copyOfSum(builder, map, sum, with(at, last, mod(at[last], width)));
    recount(copy.loops[0], trips,
            [&](const Dim& trip) { return trip * count + floorDiv(at[last], width); });
    return Scalar(builder, copy.loops[0].getResult(0));
  });
  auto parts = partials.value().getDefiningOp<ir::MapOp>();
  parts.setRole(ir::MapRole::Packing);

  const Indices axes = axesOf(shape);
  const mlir::Value total = foldParts(builder, sum, count, [&](const Dim& part) {
    return partials(with(axes, last, part * width + axes[last]));
  });
  ir::LoopOp rest = sum.loops[0];
  if (mod(extent, count) == 0) {
    rest.getResult(0).replaceAllUsesWith(total);
    rest.erase();
  } else {
    rest->setOperand(0, total);
    recount(rest, mod(extent, count), [&](const Dim& i) { return trips * count + i; });
  }
  return parts;
}

ir::MapOp sumByColumns(Builder& builder, ir::MapOp map, ReductionLoops sum) {
  const ArrayRef<Dim> shape = ir::shapeOf(map.getResult(0));
  const Dim run = sum.extents().back();
  const size_t last = columnOf(shape);
  const Tensor partials =
      builder.generate(with(shape, last, shape[last] * run), [&](ArrayRef<Dim> at) {
        ReductionLoops copy = copyOfSum(builder, map, sum, with(at, last, floorDiv(at[last], run)));
        ir::LoopOp inner = copy.loops.back();
        recount(inner, run, [&](const Dim&) { return mod(at[last], run); });
        mlir::IRRewriter rewriter(inner);
        mlir::Block& step = inner.getBody().front();
        mlir::Operation* end = step.getTerminator();
        rewriter.inlineBlockBefore(&step, inner, inner.getInits());
        rewriter.replaceOp(inner, end->getOperands());
        end->erase();
        return Scalar(builder, copy.loops[0].getResult(0));
      });
  const Indices axes = axesOf(shape);
  auto partAt = [&](const Dim& part) {
    return partials(with(axes, last, axes[last] * run + part));
  };
  return replaceByParts(builder, sum, partials, run, partAt);
}

}  // namespace ingot

// Wide integers usually hold small numbers, which a CPU multiplies several times as fast in 16
// bits. So a large contraction of them tests its operands in each call, and takes the narrow form
// whenever that gives the same result.
#include "compiler/builder/contractions.h"
#include "compiler/builder/elementwise.h"
#include "compiler/builder/reductions.h"
#include "compiler/ir/rewriting.h"
#include "compiler/optimize/contraction.h"
#include "compiler/optimize/value_range.h"

namespace ingot {
namespace {

using enum ElementType;

/// Whether the narrow form would be faster, and the test is short beside the sums.
bool isWorthTesting(Lowering& lowering, const Contraction& c) {
  const Target& target = lowering.target;
  const ElementType type = ir::elementOf(c.operands[0].source);
  auto isNarrow = [](const Access& x) { return fits(rangeOfElements(x), I16); };
  auto isReused = [&](const Access& x) {
    return lowering.isFixed(x) || c.reuseOf(x) >= target.costs.usesToTestRange;
  };
  return isInteger(type) && bitWidth(type) >= (target.hasDot(Primitive::Dot2I16) ? 32 : 64) &&
         !c.reduction().empty() && !lowering.isFixed(c.operands[0]) &&
         ir::estimateCount(c.domain) >= target.costs.productsToTestRange &&
         llvm::all_of(c.operands, isReused) && !llvm::all_of(c.operands, isNarrow);
}

/// 0 in a call whose sizes give an operand too few uses for that. Otherwise 1.
Dim isTested(Lowering& lowering, const Contraction& c) {
  const int64_t enough = lowering.target.costs.usesToTestRange;
  Dim fewest = enough;
  for (const Access& operand : c.operands)
    if (!lowering.isFixed(operand)) fewest = min(fewest, productUpTo(c.sharersOf(operand), enough));
  return lowering.builder.define("tested", 1 - lessThan(fewest, enough), {0, 1}, {1});
}

/// The largest magnitude in `x`, or else one that an i16 cannot hold. An unsigned number counts as
/// the signed one with its bits, whose products wrap around to the same result.
Tensor magnitudeOf(Tensor x, const Dim& tested) {
  const Tensor sizes = x.builder().generate(join({tested, x.shape()}), [&](ArrayRef<Dim> at) {
    const Scalar number = cast(x(at.drop_front()), integerType(bitWidth(x.type()), true));
    return abs(cast(clamp(number, INT16_MIN, -INT16_MIN), I32));
  });
  return reduce(sizes, Reduction::Max, axisRange(0, sizes.rank()));
}

Tensor inNarrowestForm(Lowering& lowering, ir::ContractOp op, const Dim& tested) {
  Builder& builder = lowering.builder;
  const Tensor lhs(builder, op.getLhs()), rhs(builder, op.getRhs());
  const ArrayRef<Dim> shape = ir::shapeOf(op);
  auto measured = [&](Tensor x) {
    return magnitudeOf(x, lowering.constness.isFixed(x.value()) ? 1 : tested);
  };
  const Tensor isExact = map(measured(lhs), measured(rhs), [&](Scalar a, Scalar b) {
    const Scalar fit = (builder.index(tested) > 0) & (maximum(a, b) <= INT16_MAX);
    // The narrow form sums in 32 bits, so a wider result must not overflow those.
    if (bitWidth(lhs.type()) == 32) return fit;
    const Scalar terms = maximum(builder.index(product(op.getReduction())), 1);
    return fit & (cast(a * b, I64) <= INT32_MAX / terms);
  });
  auto sum = [&](Tensor a, Tensor b, ElementType type) {
    return Tensors{cast(contract(join({shape, op.getReduction()}), shape.size(), a,
                                 op.getLhsIndices(), b, op.getRhsIndices(), type),
                        lhs.type())};
  };
  return builder.ifElse(
      isExact, [&] { return sum(cast(lhs, I16), cast(rhs, I16), I32); },
      [&] { return sum(lhs, rhs, lhs.type()); })[0];
}

}  // namespace

void narrowIntegers(ir::Program& program, const Target& target) {
  // On a GPU the host would have to wait for the test, and a bare core has no room for two forms.
  if (!target.cpu || target.cpu->architecture->isBare) return;
  Lowering lowering(program, target);
  std::vector<ir::ContractOp> chosen;
  program.module->walk([&](ir::ContractOp op) {
    if (isWorthTesting(lowering, Contraction::of(op, lowering.constness))) chosen.push_back(op);
  });
  for (ir::ContractOp op : chosen) {
    lowering.moveTo(op);
    const Dim tested = isTested(lowering, Contraction::of(op, lowering.constness));
    op.replaceAllUsesWith(inNarrowestForm(lowering, op, tested).value());
  }
  ir::removeDeadCode(program);
}

}  // namespace ingot

// Looks for log(sum(exp(x - largest x))). As written, the largest element's 1 rounds tiny terms
// away, and the logarithm of a nearly certain class comes out as 0.
#include "compiler/builder/reductions.h"
#include "compiler/optimize/raise/raise.h"

namespace ingot {

void raiseLogSoftmax(Builder& builder, ir::MapOp logarithm) {
  using enum Primitive;
  const Tensor result(builder, logarithm.getResult(0));
  const size_t rank = result.rank();
  const std::optional<Expression> element = Expression::of(Access::whole(result.value()));
  if (!element || element->scalar != element->defined().scalar) return;
  const auto total = element->operandsOf(Log);
  Shape length, same;
  const auto weight = total.empty() ? std::nullopt : total[0].termOf(Add, 0, rank, length);
  if (!weight || length.size() != 1) return;
  const auto exponent = weight->operandsOf(Exp);
  const auto sides = exponent.empty() ? exponent : exponent[0].operandsOf(Sub);
  if (sides.empty()) return;

  const Expression base = sides[1].withoutMaxOfLowest();
  const Dim along = Dim::axis(rank, length[0]);
  if (llvm::any_of(base.defined().axes, [&](const Dim& i) { return i.dependsOn(along); })) return;
  const auto candidate = base.termOf(Max, -INFINITY, rank, same);
  const std::optional<Access> x = sides[0].asLoad(), largest = base.asLoad();
  if (!candidate || same != length || !x || !largest || !isSameElement(candidate->asLoad(), x))
    return;
  const auto last = static_cast<int64_t>(rank);
  const Shape rows = join({result.shape(), length});
  result.value().replaceAllUsesWith(
      logOfWeights(x->view(builder, rows), largest->view(builder, rows), last, false).value());
}

}  // namespace ingot

// A contraction of two dequantized operands becomes one of their integers. Its scales, and the
// zero point of the operand that is not the weights, are applied to the sums:
//
//   sum (a - z) s * w t  =  (sum a w - z * sum w) s t
#include "compiler/builder/contractions.h"
#include "compiler/ir/rewriting.h"
#include "compiler/optimize/encoding.h"
#include "compiler/optimize/products.h"
#include "compiler/optimize/value_range.h"

namespace ingot {
namespace {

using enum ElementType;

class IntegerSum {
 public:
  IntegerSum(Lowering& lowering, Contraction c, Encoding rows, Encoding weights)
      : lowering_(lowering),
        builder_(lowering.builder),
        c_(std::move(c)),
        a_(std::move(rows)),
        w_(std::move(weights)) {}

  /// Whether the sums are right, and whether the dot instructions can make them.
  bool applies() {
    if (!a_.hasIntegers() || !w_.hasIntegers() || !w_.codes.guards.empty()) return false;
    for (const auto& part : {a_.zero, a_.scale, w_.scale})
      if (part && c_.reachOf(*part) > c_.rank) return false;
    for (const auto& zero : {a_.zero, w_.zero})
      if (const Interval range = rangeOfZero(zero); range.low < INT8_MIN || range.high > UINT8_MAX)
        return false;
    // Padding must hold the zero point.
    const Interval zero = rangeOfZero(a_.zero);
    if (!a_.codes.guards.empty() && zero.low != zero.high) return false;
    constexpr int64_t kLargestProduct = int64_t{383} * 383;
    if (type() == F32 && rangeOf(product(c_.reduction())).high > INT32_MAX / kLargestProduct)
      return false;

    const Indices axes = axesOf(c_.domain);
    auto isColumn = [&](const Dim& i) { return w_.codes.dependsOn(i) && !a_.codes.dependsOn(i); };
    auto hasRuns = [&](const Dim& i) {
      return i != 0 && estimate(i.asAtom()->extent()) >= 3 && a_.codes.soleIndexOf(i);
    };
    return llvm::any_of(ArrayRef(axes).take_front(c_.rank), isColumn) &&
           llvm::any_of(ArrayRef(axes).drop_front(c_.rank), hasRuns) &&
           isWorthCopying(c_, c_.columns());
  }

  Interval rangeOfWeights() const {
    const Interval zero = rangeOfZero(w_.zero);
    return w_.hasIntegers() && fits(zero, I16)
               ? Interval{w_.range.low - zero.high, w_.range.high - zero.low}
               : Interval();
  }

  /// The rows' codes are moved by 128 if they do not fit `rowType`.
  Tensor rewrite(ElementType rowType) {
    const int64_t raised = fits(a_.range, rowType) ? 0 : rowType == U8 ? -INT8_MIN : INT8_MIN;
    Access rows = a_.codes;
    const Tensor codes(builder_, rows.source);
    rows.source =
        lowering_
            .prepared(rows.source, builder_.tensorOps().getIndexAttr(raised),
                      [&] {
                        return builder_.generate(codes.shape(), [&](ArrayRef<Dim> at) {
                          return raised != 0 ? cast(codes(at), I32) + raised : cast(codes(at), I32);
                        });
                      })
            .value();
    const Tensor padded =
        builder_.view({builder_, rows.source}, c_.domain, rows.indices, rows.guards,
                      encode(rangeOfZero(a_.zero).low + raised, I32));
    const Access weights =
        tabulate(builder_, c_.domain, c_.domain.size(), c_.columns(), [&](const Indices& at) {
          const Scalar code = load(w_.codes, at, I32);
          return w_.zero ? code - load(*w_.zero, at, I32) : code;
        });
    const Tensor sums = contract(c_.domain, c_.rank, padded, axesOf(c_.domain),
                                 {builder_, weights.source}, weights.indices);

    const Access totals = totalsOf(weights);
    return builder_.generate(c_.shape(), [&](ArrayRef<Dim> at) {
      Scalar result = sums(at);
      if (a_.zero || raised != 0) {
        const Scalar zero = a_.zero ? load(*a_.zero, at, I32) + raised : result.like(raised);
        result = result - zero * load(totals, at, I32);
      }
      Scalar scale;
      for (const auto& part : {a_.scale, w_.scale})
        if (part) scale = scale ? scale * load(*part, at, F32) : load(*part, at, F32);
      return scale ? cast(result, F32) * scale : cast(result, type());
    });
  }

 private:
  ElementType type() { return ir::elementOf(c_.rows().source); }
  static Interval rangeOfZero(const std::optional<Access>& zero) {
    return zero ? rangeOfElements(*zero) : Interval{0, 0};
  }
  Scalar load(const Access& access, ArrayRef<Dim> at, ElementType as) {
    return cast(access.at(at).load(builder_), as);
  }

  Access totalsOf(const Access& weights) {
    return tabulate(builder_, c_.domain, c_.rank, weights, [&](Indices at) {
      auto step = [&](ArrayRef<Dim> inner, ArrayRef<Scalar> total) {
        llvm::copy(inner, at.begin() + c_.rank);
        return Scalars{total[0] + load(weights, at, I32)};
      };
      return builder_.loops(c_.reduction(), builder_.literal(I32, 0), step)[0];
    });
  }

  Lowering& lowering_;
  Builder& builder_;
  Contraction c_;
  Encoding a_, w_;
};

}  // namespace

void sumAsIntegers(ir::Program& program, const Target& target) {
  if (target.cpu && target.cpu->dots.empty()) return;
  Lowering lowering(program, target);
  ir::forEachHostBlock(program, [&](mlir::Block& block) {
    for (ir::ContractOp op : llvm::to_vector(block.getOps<ir::ContractOp>())) {
      lowering.moveTo(op);
      Contraction c = Contraction::of(op, lowering.constness);
      const bool packsInEachCall = target.cpu && c.reuseOf(c.columns()) >= target.costs.rowsToPack;
      if (!lowering.isFixed(c.columns()) && !packsInEachCall) continue;
      const std::optional<Encoding> rows = encodingOf(c.rows());
      const auto weights = rows ? encodingOf(c.columns()) : std::nullopt;
      if (!rows || !weights) continue;
      IntegerSum sum(lowering, c, *rows, *weights);
      const bool inBytes =
          target.gpu ? fits(sum.rangeOfWeights(), I8) : takesDot4(target, sum.rangeOfWeights());
      // An i16 holds a difference as well as it holds a code.
      const bool inHalves = ir::elementOf(op) == F32 && target.hasDot(Primitive::Dot2I16);
      if ((inBytes || inHalves) && sum.applies())
        op.replaceAllUsesWith(sum.rewrite(!inBytes ? I16 : target.gpu ? I8 : U8).value());
    }
  });
  ir::removeDeadCode(program);
}

}  // namespace ingot

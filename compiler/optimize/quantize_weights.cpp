#include "compiler/optimize/quantize_weights.h"

#include "compiler/builder/elementwise.h"
#include "compiler/builder/quantize.h"
#include "compiler/builder/reductions.h"
#include "compiler/ir/rewriting.h"
#include "compiler/optimize/constness.h"
#include "compiler/optimize/encoding.h"
#include "compiler/optimize/lookups.h"

namespace ingot {
namespace {

using enum ElementType;

/// With fewer weights for each scale, as in a depthwise convolution, little is saved.
constexpr int64_t kFewestTerms = 16;
/// A smaller table that is only looked up may well be no weights, but anchors or frequencies.
constexpr int64_t kFewestInTable = 1 << 16;
constexpr int64_t kBlock = 32, kLowestCode = -8, kHighestCode = 7;
/// The largest weight of a block is tried at so many places, this far apart, around the lowest
/// code.
constexpr int64_t kTrials = 13;
constexpr double kTrialStep = 0.15;

/// The float constant behind an operand.
std::optional<Access> storedWeights(const Access& operand) {
  Access stored = beforeWidening(operand);
  const ElementType type = ir::elementOf(stored.source);
  if (!stored.source.getDefiningOp<ir::ConstantOp>() || (type != F32 && !isSixteenBitFloat(type)))
    return std::nullopt;
  return stored;
}

/// The axes of its source along which an operand of `op` moves in the course of one sum.
Axes summedAxes(ir::ContractOp op, const Access& operand) {
  const Indices axes = axesOf(join({ir::shapeOf(op), op.getReduction()}));
  return llvm::filter_to_vector<4>(axisRange(0, std::ssize(operand.indices)), [&](int64_t index) {
    return llvm::any_of(ArrayRef(axes).drop_front(ir::shapeOf(op).size()),
                        [&](const Dim& axis) { return operand.indices[index].dependsOn(axis); });
  });
}

Tensor largestOf(Tensor x, ArrayRef<int64_t> axes) {
  return reduce(map(x, [](Scalar each) { return abs(each); }), Reduction::Max, axes, true);
}

/// Zero where the scale is.
Scalar inverseOf(Scalar scale) { return select(eq(scale, 0), 0, 1 / scale); }

Scalar fourBitCode(Scalar steps) { return clamp(roundEven(steps), kLowestCode, kHighestCode); }

/// For each trial, the codes decide the scale of least squares. The trial that fits best wins.
Tensor searchScales(Tensor weights, int64_t axis) {
  Builder& b = weights.builder();
  const Shape shape = with(weights.shape(), axis, floorDiv(weights.dim(axis), kBlock));
  const Tensor blocks = reshape(moveAxis(weights, axis, -1), {product(shape), kBlock});
  const Tensor high = reduce(blocks, Reduction::Max, 1), low = reduce(blocks, Reduction::Min, 1);
  const Tensor scales = b.generate({product(shape)}, [&](ArrayRef<Dim> at) {
    const Scalar peak = select(high(at) > -low(at), high(at), low(at)), zero = peak.like(0);
    const Scalar inverse = inverseOf(peak);
    auto trial = [&](const Dim& number, ArrayRef<Scalar> best) {
      const Scalar place = cast(b.index(number - kTrials / 2), F32) * kTrialStep + kLowestCode;
      const Scalars sums = b.loop(kBlock, {zero, zero}, [&](const Dim& i, ArrayRef<Scalar> old) {
        const Scalar x = blocks({at[0], i}) * inverse, code = fourBitCode(x * place);
        // An error in a large weight harms a model more than one in a small weight.
        const Scalar weighted = code * (abs(x) + 0.25);
        return Scalars{old[0] + weighted * x, old[1] + weighted * code};
      });
      const Scalar step = sums[0] / sums[1], fit = step * sums[0];
      return Scalars{select(fit > best[0], fit, best[0]), select(fit > best[0], step, best[1])};
    };
    return cast(b.loop(kTrials, {zero, zero}, trial)[1] * peak, BF16);
  });
  Shape moved = shape;
  std::rotate(&moved[axis], &moved[axis] + 1, moved.end());
  return moveAxis(reshape(scales, moved), -1, axis);
}

Tensor spread(Tensor like, Tensor scales, const Grouping& grouping) {
  return grouping.block > 0 ? spreadOver(like, scales, grouping.axes[0], grouping.block) : scales;
}

}  // namespace

FloatWeights findFloatWeights(const ir::Program& program) {
  FloatWeights found;
  Constness constness;
  program.module.get().walk([&](ir::ContractOp op) {
    const std::array operands = {Access{op.getLhs(), Indices(op.getLhsIndices())}.resolved(),
                                 Access{op.getRhs(), Indices(op.getRhsIndices())}.resolved()};
    for (const unsigned side : {0, 1}) {
      const std::optional<Access> weights = storedWeights(operands[1 - side]);
      if (!weights || ir::elementOf(op) != F32 || constness.isFixed(operands[side].source))
        continue;
      const Axes summed = summedAxes(op, *weights);
      int64_t terms = 1;
      for (const int64_t axis : summed) terms *= ir::shapeOf(weights->source)[axis].value();
      if (terms < kFewestTerms) continue;
      found.tensors.try_emplace(weights->source, summed);
      found.sums.push_back({op, weights->source, side, operands[side]});
    }
  });
  for (ir::LoadOp load : lookupsIn(program)) {
    const std::optional<Access> table = storedWeights(Access::of(load).resolved());
    const ArrayRef<Dim> shape = table ? ir::shapeOf(table->source) : ArrayRef<Dim>();
    if (shape.size() == 2 && shape[1].value() >= kFewestTerms &&
        (found.tensors.contains(table->source) || product(shape).value() >= kFewestInTable))
      found.tensors[table->source].isLookedUp = true;
  }
  return found;
}

Grouping Grouping::of(ArrayRef<Dim> shape, const WeightUse& use, bool wantsFourBits) {
  const Axes axes = use.summed.empty() ? Axes{1} : use.summed;
  // Tied embeddings are in every step of a language model twice, and suffer most from 4 bits.
  if (wantsFourBits && (!use.isLookedUp || use.summed.empty()))
    for (const int64_t axis : llvm::reverse(axes))
      if (mod(shape[axis], kBlock) == 0) return {{axis}, kBlock};
  return {axes};
}

std::pair<Tensor, Tensor> quantizeWeights(Tensor weights, const Grouping& grouping) {
  weights = cast(weights, F32);
  if (grouping.block == 0) {
    const Tensor scales = largestOf(weights, grouping.axes) / INT8_MAX;
    return {quantize(weights, scales, {}, I8), scales};
  }
  const Tensor scales = searchScales(weights, grouping.axes[0]);
  auto code = [](Scalar x, Scalar scale) {
    return cast(fourBitCode(x * inverseOf(cast(scale, F32))), I8);
  };
  return {map(weights, spread(weights, scales, grouping), code), scales};
}

Tensor dequantizeWeights(Tensor codes, Tensor scales, const Grouping& grouping) {
  return dequantize(codes, spread(codes, scales, grouping), {}, F32);
}

void quantizeActivations(Builder& builder, ArrayRef<WeightedSum> sums,
                         const llvm::DenseMap<mlir::Value, std::pair<double, double>>& ranges) {
  llvm::DenseMap<mlir::Value, Tensor> rounded;
  for (const WeightedSum& sum : sums) {
    const Tensor x(builder, sum.activations.source);
    ir::ContractOp op = sum.op;
    builder.setLocation(op.getLoc());
    Tensor& result = rounded[x.value()];
    if (!result) {
      builder.tensorOps().setInsertionPointAfterValue(x.value());
      if (const auto range = ranges.find(x.value()); range != ranges.end()) {
        const auto [low, high] = range->second;
        const double step = high > low ? (high - low) / UINT8_MAX : 1;
        const Tensor scale = builder.full({}, F32, step);
        const Tensor zero = builder.full({}, U8, std::round(-low / step));
        result = dequantize(quantize(x, scale, zero, U8), scale, zero, F32);
      } else {
        const Tensor scale = largestOf(x, summedAxes(op, sum.activations)) / INT8_MAX;
        result = dequantize(quantize(x, scale, {}, I8), scale, {}, F32);
      }
    }
    builder.tensorOps().setInsertionPoint(op);
    const Shape domain = join({ir::shapeOf(op), op.getReduction()});
    Access access = sum.activations;
    access.source = result.value();
    op->setOperand(sum.side, access.view(builder, domain).value());
    sum.side == 0 ? op.setLhsIndices(axesOf(domain)) : op.setRhsIndices(axesOf(domain));
  }
}

}  // namespace ingot

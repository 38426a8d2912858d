#include "compiler/optimize/stored_operands.h"

#include "compiler/optimize/products.h"
#include "compiler/optimize/value_range.h"

namespace ingot {
namespace {

using enum ElementType;

constexpr int64_t kWordBits = 32;
/// Rows that do not lie along the sum are transposed if this many columns read them, and the
/// innermost loop has at least this many terms.
constexpr double kColumnsToTranspose = 128, kTermsToTranspose = 16;

}  // namespace

StoredOperands::StoredOperands(Lowering& lowering, Contraction c, bool mayCopy)
    : lowering_(lowering), c_(std::move(c)), sumType_(ir::elementOf(c_.rows().source)) {
  const bool fitBytes = sumType_ == I32 && llvm::all_of(c_.operands, [](const Access& operand) {
                          return fits(rangeOfElements(operand), I8);
                        });
  for (auto [operand, wide] : llvm::zip(operands_, c_.operands)) {
    operand.access = fitBytes ? narrowed(lowering, wide, I8) : beforeWidening(wide);
    operand.type = ir::elementOf(operand.access.source);
    if (!mayCopy) continue;
    const Dim inner = c_.reduction().empty() ? 0 : c_.axis(c_.domain.size() - 1);
    if (lowering.isFixed(wide))
      storeWeights(operand);
    else if (&operand == operands_.data() && c_.reuseOf(wide) >= kColumnsToTranspose &&
             inner != 0 && estimate(c_.domain.back()) >= kTermsToTranspose)
      operand.access = withColumnLast(lowering, operand.access, inner);
  }
  const ElementType type = operands_[0].type;
  const bool isNarrow = sumType_ == F32 ? isSixteenBitFloat(type) : sumType_ == I32 && type == I8;
  factorType_ = isNarrow && operands_[1].type == type ? type : sumType_;
}

void StoredOperands::storeWeights(Operand& weights) {
  Builder& builder = lowering_.builder;
  Access& access = weights.access;
  if (!isWorthCopying(c_, access)) return;
  if (access.guards.empty() && isFloat(weights.type))
    weights.encoding =
        isSixteenBitFloat(weights.type) ? encodingBeforeRounding(access) : encodingOf(access);
  if (weights.encoding &&
      (!weights.encoding->hasIntegers() || !weights.encoding->codes.guards.empty()))
    weights.encoding.reset();
  if (weights.encoding) access = weights.encoding->codes;

  // In a depthwise convolution both operands move along the columns, and so do neighbouring
  // threads.
  const Dim column = c_.rank == 0 ? 0 : c_.axis(c_.rank - 1);
  const bool isDepthwise =
      column != 0 && c_.rows().dependsOn(column) && c_.columns().dependsOn(column);
  if (!isDepthwise && isInteger(ir::elementOf(access.source))) packCodes(weights);
  if (weights.fields > 1) return;
  if (weights.encoding)
    access = narrowed(lowering_, access, weights.encoding->range.low < 0 ? I8 : U8);
  access = isDepthwise ? inPanels(builder, c_, access, panelWidth(lowering_.target, c_))
                       : inLoopOrder(builder, c_, access);
}

void StoredOperands::packCodes(Operand& weights) {
  Builder& builder = lowering_.builder;
  const Interval range =
      weights.encoding ? weights.encoding->range : rangeOfElements(weights.access);
  if (!fits(range, I16) || range.high - range.low >= 16 || !weights.access.guards.empty() ||
      c_.reduction().empty())
    return;
  const int64_t fields = kWordBits / (range.high - range.low < 4 ? 2 : 4);
  const size_t last = c_.domain.size() - 1;
  if (mod(c_.domain[last], fields) != 0 || !weights.access.dependsOn(c_.axis(last))) return;
  if (!weights.encoding) weights.encoding = Encoding{weights.access, range};

  const Shape domain = with(c_.domain, last, floorDiv(c_.domain[last], fields));
  const Indices axes = axesOf(domain);
  const Access first = weights.access.at(with(axes, last, axes[last] * fields));
  const Access words = tabulate(builder, domain, domain.size(), first, [&](const Indices& at) {
    return word(fields, [&](int64_t i) {
      return cast(weights.access.at(with(at, last, at[last] * fields + i)).load(builder), I32) -
             range.low;
    });
  });
  words.source.getDefiningOp<ir::MapOp>().setRole(ir::MapRole::Packing);
  weights.access = words.at(with(axesOf(c_.domain), last, floorDiv(c_.axis(last), fields)));
  weights.fields = fields;
}

Scalar StoredOperands::load(const Operand& operand, ArrayRef<Dim> at) const {
  Builder& builder = lowering_.builder;
  Scalar x = operand.access.at(at).load(builder);
  if (const std::optional<Encoding>& encoding = operand.encoding) {
    if (operand.fields > 1) {
      const int64_t bits = kWordBits / operand.fields;
      const Scalar shift = cast(builder.index(mod(at.back(), operand.fields) * bits), I32);
      x = ((x >> shift) & ((1 << bits) - 1)) + encoding->range.low;
    }
    auto part = [&](const std::optional<Access>& access) {
      return access ? access->at(at).load(builder) : Scalar();
    };
    const Scalar zero = part(encoding->zero), scale = part(encoding->scale);
    x = cast(dequantized(x, zero, scale, isFloat(operand.type) ? F32 : I32), operand.type);
  }
  return cast(x, factorType_);
}

Scalar StoredOperands::sumAt(ArrayRef<Dim> at) const {
  Builder& builder = lowering_.builder;
  auto step = [&](ArrayRef<Dim> inner, ArrayRef<Scalar> total) {
    const Indices all = join({at, inner});
    const Scalar row = load(operands_[0], all), column = load(operands_[1], all);
    return Scalars{accumulate(Primitive::MulAdd, row, column, total[0], 0)};
  };
  return builder.loops(c_.reduction(), builder.literal(sumType_, 0), step)[0];
}

Tensor sumFromStoredTypes(Lowering& lowering, const Contraction& c) {
  const StoredOperands operands(lowering, c, true);
  return lowering.builder.generate(c.shape(), [&](ArrayRef<Dim> at) { return operands.sumAt(at); });
}

}  // namespace ingot

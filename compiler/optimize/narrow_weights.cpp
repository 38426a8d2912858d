// Weights that stay in their few bits, and are dequantized in registers. Each block of terms that
// share a scale is summed by itself, and then scaled.
#include "compiler/ir/rewriting.h"
#include "compiler/optimize/dequantized.h"
#include "compiler/optimize/products.h"
#include "compiler/optimize/value_range.h"

namespace ingot {
namespace {

using enum ElementType;
constexpr int64_t kWordBits = 32, kHalfBits = 16, kByteBits = 8, kQuad = 4;
/// With fewer terms for each scale, weights are dequantized once and for all.
constexpr double kShortBlock = 8;

class BlockSum : TiledSum {
 public:
  BlockSum(const TiledSum& sum, Dequantized weights)
      : TiledSum(sum), w_(std::move(weights)), x_(asDequantized(builder, c.rows())) {}

  Tensor run() {
    for (const Access* shared : w_.parts(false)) follow(c.splitFor(*shared, last()));
    inner_ = c.rank;
    for (const Access* shared : w_.parts(false)) inner_ = std::max(inner_, c.reachOf(*shared));
    if (ir::estimateCount(ArrayRef(c.domain).drop_front(inner_)) < kShortBlock) return {};

    for (Access* shared : w_.parts(false)) *shared = packed(*shared);
    const int64_t span = w_.hasIntegers() ? w_.range.high - w_.range.low : INT64_MAX;
    bits_ = span < 4 ? 2 : 4;
    if (span >= 16 || mod(c.domain.back(), kWordBits / bits_) != 0 || !c.rows().guards.empty() ||
        !c.rows().dependsOn(c.axis(last())) || !isWorthCopying(c, c.rows()))
      return overElements();
    follow(c.split(last(), kWordBits / bits_));
    return hasIntegerRows() ? overQuads() : overFields();
  }

 private:
  void follow(ArrayRef<Dim> oldAxes) {
    for (Access* part : w_.parts()) *part = part->at(oldAxes);
    if (x_)
      for (Access* part : x_->parts()) *part = part->at(oldAxes);
  }

  /// Whether the rows are signed bytes, with one scale for each block.
  bool hasIntegerRows() const {
    return x_ && x_->hasIntegers() && fits(x_->range, I8) && !x_->zero && x_->scale &&
           c.reachOf(*x_->scale) <= inner_ && takesQuads(target, {0, 15});
  }

  Scalar real(const Access& access, ArrayRef<Dim> at) { return cast(load(access, at), F32); }
  Scalar integer(const Dim& value) { return cast(builder.index(value), I32); }
  /// A code from 0 up.
  Scalar field(ArrayRef<Dim> at) { return cast(load(w_.codes, at), I32) - w_.range.low; }

  Tensor sumOfBlocks(function_ref<Scalar(Indices)> block) {
    return sumUpTo(builder, c, inner_, F32, [&](const Indices& at, Scalar total) {
      const Scalar sum = block(at);
      if (inner_ == c.rank) return w_.scale ? sum * real(*w_.scale, at) : sum;
      return w_.scale ? mulAdd(sum, real(*w_.scale, at), total) : sum + total;
    });
  }

  Tensor overElements() {
    c.rows() = withoutInnerGuards(builder, c, c.rows());
    ElementType type = ir::elementOf(w_.codes.source);
    if (w_.hasIntegers()) type = w_.range.low < 0 ? I8 : U8;
    auto code = [&](const Indices& at) { return cast(load(w_.codes, at), type); };
    const Access codes = packed(tabulate(builder, c.domain, c.domain.size(), w_.codes, code));
    return sumOfBlocks([&](const Indices& block) {
      const Scalar zero = w_.zero ? real(*w_.zero, block) : Scalar();
      auto step = [&](const Indices& at, Scalar total) {
        const Scalar weight = zero ? real(codes, at) - zero : real(codes, at);
        return mulAdd(load(c.rows(), at), weight, total);
      };
      return sumOver(c, inner_, c.domain.size(), block, builder.literal(F32, 0), step);
    });
  }

  /// What `tabulate` makes of the rows, shared with other contractions that read them alike.
  Access fromRows(llvm::StringRef purpose, size_t axes, function_ref<Scalar(Indices)> element) {
    Access table = tabulate(builder, c.domain, axes, c.rows(), element);
    mlir::OpBuilder& ops = builder.tensorOps();
    const mlir::Attribute recipe = ops.getArrayAttr(
        {ops.getStringAttr(purpose), ops.getAttr<ir::DimsAttr>(c.rows().indices),
         ops.getAttr<ir::DimsAttr>(table.indices), ops.getAttr<ir::DimsAttr>(c.reduction())});
    auto made = [&] { return Tensor(builder, table.source); };
    table.source = derived(builder, c.rows().source, recipe, made).value();
    return table;
  }

  Access sumsOfRows() {
    return fromRows("summed", inner_, [&](const Indices& block) {
      auto step = [&](const Indices& at, Scalar total) { return total + real(c.rows(), at); };
      return sumOver(c, inner_, c.domain.size(), block, builder.literal(F32, 0), step);
    });
  }

  /// What a field of 0 stands for, before it is scaled.
  Scalar least(ArrayRef<Dim> block) {
    const Scalar low = builder.literal(F32, w_.range.low);
    return w_.zero ? low - real(*w_.zero, block) : low;
  }

  /// A field is masked where it lies in its half of a word, which makes it too large by a power of
  /// two. The rows are divided by that beforehand.
  Tensor overFields() {
    const Access words = wordsOf(w_.codes, [&](const Indices& at) { return field(at); });
    const Access sums = sumsOfRows();
    const Access rows = fromRows("divided", c.domain.size(), [&](const Indices& at) {
      constexpr int kMantissa = 23, kBias = 127;
      const Scalar exponent = kBias - (integer(at.back() * bits_) & (kHalfBits - 1));
      return load(c.rows(), at) * bitcast(exponent << kMantissa, F32);
    });
    auto addWord = [&](const Indices& outer, Scalar start) {
      const Scalar whole = load(words, outer);
      return sumOver(c, last(), last() + 1, outer, start, [&](const Indices& at, Scalar total) {
        const Dim shift = at.back() * bits_, within = mod(shift, kHalfBits);
        const Scalar mask = whole.like((1 << bits_) - 1) << integer(within);
        const Scalar code = (whole >> integer(shift - within)) & mask;
        return mulAdd(load(rows, at), cast(code, F32), total);
      });
    };
    return sumOfBlocks([&](const Indices& block) {
      return sumOver(c, inner_, last(), block, least(block) * load(sums, block), addWord);
    });
  }

  /// The same field of each byte of a word makes four neighbouring codes.
  Tensor overQuads() {
    const int64_t perByte = kByteBits / bits_;
    const Access words = wordsOf(w_.codes, [&](Indices at) {
      at.back() = mod(at.back(), perByte) * kQuad + floorDiv(at.back(), perByte);
      return field(at);
    });
    c.rows() = x_->codes;
    c.rows() = narrowed(builder, c.rows(), I8);
    const Access sums = sumsOfRows();
    auto addWord = [&](Indices at, Scalar start) {
      const Scalar whole = load(words, at);
      return builder.loop(perByte, start, [&](const Dim& i, ArrayRef<Scalar> total) {
        at.back() = i * kQuad;
        const Scalar codes = (whole >> integer(i * bits_)) & (((1 << bits_) - 1) * 0x01010101);
        return Scalars{dot(Primitive::DotQuads, codes, loadWord(c.rows(), at, kQuad), total[0])};
      })[0];
    };
    return sumOfBlocks([&](const Indices& block) {
      const Scalar sum = sumOver(c, inner_, last(), block, builder.literal(I32, 0), addWord);
      return mulAdd(least(block), load(sums, block), cast(sum, F32)) * real(*x_->scale, block);
    });
  }

  Dequantized w_;
  std::optional<Dequantized> x_;
  /// The first axis of the domain that is within a block.
  size_t inner_ = 0;
  /// Of a field.
  int64_t bits_ = 0;
};

}  // namespace

Tensor sumOverNarrowWeights(const TiledSum& sum) {
  const Access& weights = sum.c.operands[1];
  if (ir::elementOf(weights.source) != F32 || !sum.target.narrowWeights || !weights.guards.empty())
    return {};
  const std::optional<Dequantized> found = asDequantized(sum.builder, weights);
  if (!found || (!found->hasIntegers() && sum.target.roundsToBf16())) return {};
  return BlockSum(sum, *found).run();
}

}  // namespace ingot

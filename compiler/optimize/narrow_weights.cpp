// Weights that stay in their few bits, and are dequantized in registers to the very floats that the
// model has. Integer sums, and all under `--precision=fast`, are instead scaled once for each
// block. That flag also rounds what blocks of integers multiply to bytes.
#include "compiler/builder/splat.h"
#include "compiler/ir/rewriting.h"
#include "compiler/optimize/encoding.h"
#include "compiler/optimize/products.h"
#include "compiler/optimize/value_range.h"

namespace ingot {
namespace {

using enum ElementType;
using enum Primitive;
constexpr int64_t kWordBits = 32, kHalfBits = 16, kByteBits = 8;
/// With fewer terms for each scale, weights are dequantized once and for all.
constexpr double kShortBlock = 8;
/// With more, rounding the rows would lose far more than 8-bit weights have.
constexpr int64_t kLongestBlockOfBytes = 256;

class BlockSum : TiledSum {
 public:
  BlockSum(const TiledSum& sum, Encoding weights)
      : TiledSum(sum), w_(std::move(weights)), x_(encodingOf(c.rows())) {}

  Tensor run() {
    for (const Access* shared : w_.parts(false)) follow(c.splitFor(*shared, last()));
    inner_ = c.rank;
    for (const Access* shared : w_.parts(false)) inner_ = std::max(inner_, c.reachOf(*shared));
    const Dim block = product(ArrayRef(c.domain).drop_front(inner_));
    if (estimate(block) < kShortBlock) return {};

    for (Access* shared : w_.parts(false)) *shared = packed(*shared);
    const int64_t span = w_.hasIntegers() ? w_.range.high - w_.range.low : INT64_MAX;
    bits_ = span < 4 ? 2 : span < 16 ? 4 : kByteBits;
    const bool roundsRows = lowering.tradesAccuracy() && !(x_ && x_->hasIntegers()) &&
                            takesDot4(lowering.target, {0, 15});
    const bool takesWords = bits_ < kByteBits || (w_.hasIntegers() && roundsRows &&
                                                  provablyLess(block, kLongestBlockOfBytes + 1));
    if (!takesWords || mod(c.domain.back(), kWordBits / bits_) != 0 || !c.rows().guards.empty() ||
        !c.rows().dependsOn(c.axis(last())) || !isWorthCopying(c, c.rows()))
      return overElements();
    if (roundsRows) roundRows();
    return hasIntegerRows() ? overIntegers(span) : overFields();
  }

 private:
  void follow(ArrayRef<Dim> oldAxes) {
    for (Access* part : w_.parts()) *part = part->at(oldAxes);
    if (x_)
      for (Access* part : x_->parts()) *part = part->at(oldAxes);
  }

  /// Whether the zero points are known to be small whole numbers.
  bool hasWholeZero() const {
    if (!w_.zero) return true;
    const Tensor zero(builder, w_.zero->source);
    if (isInteger(zero.type())) return fits(rangeOfElements(*w_.zero), I16);
    const std::optional<uint64_t> bits = splatBits(zero);
    const double value = bits ? decode(*bits, zero.type()) : NAN;
    return value == std::trunc(value) && std::abs(value) <= INT16_MAX;
  }

  /// Whether the rows are signed bytes, with one scale for each block.
  bool hasIntegerRows() const {
    return x_ && x_->hasIntegers() && fits(x_->range, I8) && !x_->zero && x_->scale &&
           c.reachOf(*x_->scale) <= inner_ && takesDot4(lowering.target, {0, 15});
  }

  Scalar real(const Access& access, ArrayRef<Dim> at) { return cast(load(access, at), F32); }
  Scalar integer(const Dim& value) { return cast(builder.index(value), I32); }
  /// A code from 0 up.
  Scalar field(ArrayRef<Dim> at) { return cast(load(w_.codes, at), I32) - w_.range.low; }

  /// `place` is that of a code among the fields of its word.
  void note(const Access& words, const Dim& place) {
    lowering.packedFields.push_back(
        {c.domain, w_.codes, words, place * bits_, bits_, w_.range.low});
  }

  /// `block` gives the sum of a block's terms without their scale.
  Tensor scaleBlocks(function_ref<Scalar(Indices)> block) {
    return sumUpTo(builder, c, inner_, F32, [&](const Indices& at, Scalar total) {
      const Scalar sum = block(at);
      if (inner_ == c.rank) return w_.scale ? sum * real(*w_.scale, at) : sum;
      return w_.scale ? mulAdd(sum, real(*w_.scale, at), total) : sum + total;
    });
  }

  /// Adds the term at some indices to a total, given its weight's code less the zero point.
  using AddTerm = function_ref<Scalar(const Indices&, Scalar steps, Scalar total)>;

  /// `addBlock` adds each of a block's terms to a total. Scaling their sum, and not each weight,
  /// saves a product, but huge activations can then overflow.
  Tensor sumOfBlocks(function_ref<Scalar(const Indices&, Scalar total, AddTerm)> addBlock) {
    auto addUnscaled = [&](const Indices& at, Scalar weight, Scalar total) {
      return accumulate(MulAdd, load(c.rows(), at), weight, total);
    };
    if (lowering.tradesAccuracy() || !w_.scale)
      return scaleBlocks(
          [&](const Indices& at) { return addBlock(at, builder.literal(F32, 0), addUnscaled); });
    return sumUpTo(builder, c, inner_, F32, [&](const Indices& block, Scalar start) {
      const Scalar scale = real(*w_.scale, block);
      return addBlock(block, start, [&](const Indices& at, Scalar steps, Scalar total) {
        return addUnscaled(at, steps * scale, total);
      });
    });
  }

  Tensor overElements() {
    c.rows() = withoutInnerGuards(lowering, c, c.rows());
    ElementType type = ir::elementOf(w_.codes.source);
    if (w_.hasIntegers()) type = w_.range.low < 0 ? I8 : U8;
    auto code = [&](const Indices& at) { return cast(load(w_.codes, at), type); };
    const Access codes = packed(tabulate(builder, c.domain, c.domain.size(), w_.codes, code));
    return sumOfBlocks([&](const Indices& block, Scalar start, AddTerm add) {
      const Scalar zero = w_.zero ? real(*w_.zero, block) : Scalar();
      auto step = [&](const Indices& at, Scalar total) {
        return add(at, zero ? real(codes, at) - zero : real(codes, at), total);
      };
      return sumOver(c, inner_, c.domain.size(), block, start, step);
    });
  }

  /// A function of the rows and the first `axes` axes. Contractions that read them alike share it.
  Access tableOfRows(llvm::StringRef name, size_t axes, function_ref<Scalar(Indices)> element) {
    Access table = tabulate(builder, c.domain, axes, c.rows(), element);
    mlir::OpBuilder& ops = builder.tensorOps();
    const mlir::Attribute recipe = ops.getArrayAttr(
        {ops.getStringAttr(name), ops.getAttr<ir::DimsAttr>(c.rows().indices),
         ops.getAttr<ir::DimsAttr>(table.indices), ops.getAttr<ir::DimsAttr>(c.reduction())});
    auto made = [&] { return Tensor(builder, table.source); };
    table.source = lowering.prepared(c.rows().source, recipe, made).value();
    return table;
  }

  Access sumsOfRows() {
    return tableOfRows("sums", inner_, [&](const Indices& block) {
      auto step = [&](const Indices& at, Scalar total) { return total + real(c.rows(), at); };
      return sumOver(c, inner_, c.domain.size(), block, builder.literal(F32, 0), step);
    });
  }

  /// Rounds each block of the rows to the multiples of a 127th of its largest element.
  void roundRows() {
    const Access scales = tableOfRows("scales", inner_, [&](const Indices& block) {
      auto step = [&](const Indices& at, Scalar most) {
        return maximum(most, abs(real(c.rows(), at)));
      };
      return sumOver(c, inner_, c.domain.size(), block, builder.literal(F32, 0), step) / INT8_MAX;
    });
    const Access codes = tableOfRows("codes", c.domain.size(), [&](const Indices& at) {
      return cast(roundEven(real(c.rows(), at) / real(scales, at)), I8);
    });
    x_ = Encoding{codes, {-INT8_MAX, INT8_MAX}, {}, scales};
  }

  /// What a field of 0 stands for, before it is scaled.
  Scalar least(ArrayRef<Dim> block) {
    const Scalar low = builder.literal(F32, w_.range.low);
    return w_.zero ? low - real(*w_.zero, block) : low;
  }

  /// A field becomes a float where it lies in its half of a word. With all bits of the exponent set
  /// first, one mask picks both the field and the exponent at which its lowest bit counts 1. That
  /// gives a power of two plus the field, and subtracting the power and the zero point is exact.
  Tensor overFields() {
    constexpr int kMantissa = 23, kBias = 127;
    follow(c.split(last(), kWordBits / bits_));
    const Access words = wordsOf(w_.codes, [&](const Indices& at) { return field(at); });
    note(words, c.axis(last()));
    // As a literal, LLVM would set it after each mask instead.
    const Tensor exponentBits = builder.opaque(builder.integers(0xFF << kMantissa));
    return sumOfBlocks([&](const Indices& block, Scalar start, AddTerm add) {
      const Scalar offset = hasWholeZero() ? least(block) : builder.literal(F32, w_.range.low);
      const Scalar fraction = hasWholeZero() ? Scalar() : real(*w_.zero, block);
      const Scalar exponents = cast(exponentBits({0}), I32);
      auto addWord = [&](const Indices& outer, Scalar before) {
        const Scalar whole = load(words, outer);
        return sumOver(c, last(), last() + 1, outer, before, [&](const Indices& at, Scalar total) {
          const Dim shift = at.back() * bits_, within = mod(shift, kHalfBits);
          const Scalar power = (kBias + kMantissa - integer(within)) << kMantissa;
          const Scalar mask = (whole.like((1 << bits_) - 1) << integer(within)) | power;
          const Scalar raised = ((whole >> integer(shift - within)) | exponents) & mask;
          const Scalar steps = bitcast(raised, F32) - (bitcast(power, F32) - offset);
          return add(at, fraction ? steps - fraction : steps, total);
        });
      };
      return sumOver(c, inner_, last(), block, start, addWord);
    });
  }

  /// The same field of each byte of a word makes four neighbouring codes. Where the products of
  /// bytes could saturate, halves of words make two.
  Tensor overIntegers(int64_t span) {
    const bool inBytes = lowering.target.hasDot(Dot4I8) || takesDot4(lowering.target, {0, span});
    const Primitive dot = inBytes ? Dot4I8 : Dot2I16;
    const int64_t parts = productsIn(dot), perPart = kWordBits / parts / bits_;
    c.rows() = x_->codes;
    const Access sums = sumsOfRows();
    c.rows() = narrowed(lowering, c.rows(), inBytes ? I8 : I16);
    follow(c.split(last(), kWordBits / bits_));
    const Access words = wordsOf(w_.codes, [&](Indices at) {
      at.back() = mod(at.back(), perPart) * parts + floorDiv(at.back(), perPart);
      return field(at);
    });
    const Dim own = c.axis(last());
    note(words, mod(own, parts) * perPart + floorDiv(own, parts));
    // Even with one field in each byte, the mask tells the code generator how large a sum can get.
    const auto mask =
        static_cast<int32_t>((llvm::NextPowerOf2(span) - 1) * (inBytes ? 0x01010101 : 0x00010001));
    auto addWord = [&](Indices at, Scalar start) {
      const Scalar whole = load(words, at);
      return builder.loop(perPart, start, [&](const Dim& i, ArrayRef<Scalar> total) {
        at.back() = i * parts;
        const Scalar codes = (whole >> integer(i * bits_)) & mask;
        // The unsigned operand goes first.
        return Scalars{accumulate(dot, codes, loadWord(c.rows(), at, parts), total[0])};
      })[0];
    };
    return scaleBlocks([&](const Indices& block) {
      const Scalar sum = sumOver(c, inner_, last(), block, builder.literal(I32, 0), addWord);
      return mulAdd(least(block), load(sums, block), cast(sum, F32)) * real(*x_->scale, block);
    });
  }

  Encoding w_;
  std::optional<Encoding> x_;
  /// The first axis of the domain that is within a block.
  size_t inner_ = 0;
  /// Of a field.
  int64_t bits_ = 0;
};

}  // namespace

Tensor sumOverNarrowWeights(const TiledSum& sum) {
  const Access& weights = sum.c.operands[1];
  if (ir::elementOf(weights.source) != F32 || !weights.guards.empty()) return {};
  const std::optional<Encoding> found = encodingOf(weights);
  if (!found || (!found->hasIntegers() && sum.lowering.roundsToBf16())) return {};
  return BlockSum(sum, *found).run();
}

}  // namespace ingot

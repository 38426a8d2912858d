#include "compiler/codegen/gpu/float_bits.h"

namespace ingot::gpu {
namespace {

/// Leaves the last bit set if any that were shifted out were.
Value shiftRightSticky(Value x, Value amount) {
  amount = minSigned(amount, widthOf(x) - 1);
  const Value kept = x >> amount;
  return kept | resize(ne(kept << amount, x), x.type());
}

Value infinityWithSign(Value negative, Value like) {
  return negateIf(negative, like.like(INFINITY));
}

Value add(Value x, Value y) {
  constexpr int kGuardBits = 9;
  const Value swapped = bitsOf(abs(x)) < bitsOf(abs(y));
  const Value larger = select(swapped, y, x), smaller = select(swapped, x, y);
  const Unpacked a = Unpacked::of(larger), b = Unpacked::of(smaller);
  const Value aligned = shiftRightSticky(b.mantissa << kGuardBits, a.exponent - b.exponent);
  const Value opposite = a.negative ^ b.negative;
  const Value total = (a.mantissa << kGuardBits) + select(opposite, -aligned, aligned);
  const Unpacked sum{a.negative & ~(opposite & eq(total, 0)), total, a.exponent - kGuardBits};
  return select(isBeyondFinite(larger), select(isBeyondFinite(smaller) & opposite, NAN, larger),
                sum.rounded(Type::F64));
}

Value multiply(Value x, Value y) {
  const Unpacked a = Unpacked::of(x).normalized(), b = Unpacked::of(y).normalized();
  const Value high = multiplyHigh(a.mantissa, b.mantissa);
  const Unpacked product{a.negative ^ b.negative,
                         high | resize(ne(a.mantissa * b.mantissa, 0), Type::Long),
                         a.exponent + b.exponent + 64};
  const Value invalid = isNaN(x) | isNaN(y) | isZero(x) | isZero(y);
  return select(isBeyondFinite(x) | isBeyondFinite(y),
                select(invalid, NAN, infinityWithSign(product.negative, x)),
                product.rounded(Type::F64));
}

/// Long division of normalized mantissas. Gives `steps` bits of the quotient, and the remainder
/// times 2^steps / 2.
Values divideMantissas(const Unpacked& a, const Unpacked& b, Value steps) {
  const Value divisor = b.mantissa >> 1;
  return steps.code->loop(steps.like(0), steps, 1, {divisor.like(0), a.mantissa >> 1},
                          [&](Value, auto state) {
                            const Value fits = state[1] >= divisor;
                            return Values{state[0] << 1 | resize(fits, divisor.type()),
                                          select(fits, state[1] - divisor, state[1]) << 1};
                          });
}

Value divide(Value x, Value y) {
  constexpr int kSteps = 60;
  const Unpacked a = Unpacked::of(x).normalized(), b = Unpacked::of(y).normalized();
  const Values parts = divideMantissas(a, b, x.code->word(kSteps));
  const Unpacked quotient{
      a.negative ^ b.negative,
      select(isBeyondFinite(y), 0, parts[0] | resize(ne(parts[1], 0), Type::Long)),
      a.exponent - b.exponent - (kSteps - 1)};
  const Value invalid =
      isNaN(x) | isNaN(y) | (isZero(x) & isZero(y)) | (isBeyondFinite(x) & isBeyondFinite(y));
  return select(invalid, NAN,
                select(isBeyondFinite(x) | isZero(y), infinityWithSign(quotient.negative, x),
                       quotient.rounded(Type::F64)));
}

Value squareRoot(Value x) {
  constexpr int kSteps = 58;
  ShaderBuilder& code = *x.code;
  const Unpacked a = Unpacked::of(x).normalized();
  const Value odd = a.exponent & 1, zero = a.mantissa.like(0);
  const Values parts = code.loop(
      code.word(0), code.word(kSteps), 1, {zero, zero, a.mantissa >> odd}, [&](Value, auto state) {
        const Value rest = state[1] << 2 | state[2] >> 62, trial = state[0] << 2 | 1;
        const Value fits = rest >= trial;
        return Values{state[0] << 1 | resize(fits, Type::Long), select(fits, rest - trial, rest),
                      state[2] << 2};
      });
  const Unpacked root{code.truth(false), parts[0] | resize(ne(parts[1], 0), Type::Long),
                      shiftRightSigned(a.exponent + odd, 1) - (kSteps - 32)};
  return select(x < 0, NAN, select(isZero(x) | isBeyondFinite(x), x, root.rounded(Type::F64)));
}

Value roundToWhole(Op op, Value x) {
  const Unpacked a = Unpacked::of(x);
  const Value one = a.mantissa.like(1), places = -a.exponent, size = bitsOf(abs(x));
  const Value isSmall = size < bitsOf(x.like(1)), unit = one << places;
  const Value whole = select(isSmall, 0, size & -unit), rest = size - whole;
  Value away = x.code->truth(false);
  if (op == Op::Floor || op == Op::Ceil)
    away = ne(rest, 0) & (op == Op::Floor ? a.negative : ~a.negative);
  if (op == Op::RoundEven)
    away = select(isSmall, size > bitsOf(x.like(0.5)),
                  rest + (a.mantissa >> places & one) > unit >> 1);
  const Value result = select(away, select(isSmall, bitsOf(x.like(1)), whole + unit), whole);
  return select(lessSigned(0, places), negateIf(a.negative, fromBits(result)), x);
}

}  // namespace

Unpacked Unpacked::of(Value x) {
  const int stored = mantissaBits(x.type());
  const Value size = bitsOf(abs(x)), field = resize(size >> stored, Type::Word);
  const Value hidden = size.like(1) << stored;
  return {signBit(x), select(eq(field, 0), size, (size & (hidden - 1)) | hidden),
          maxSigned(field, 1) - (exponentBias(x.type()) + stored)};
}

Unpacked Unpacked::normalized() const {
  const Value zeros = leadingZeros(mantissa);
  return {negative, mantissa << zeros, exponent - zeros};
}

Value Unpacked::rounded(Type type, bool toOdd) const {
  const Type bits = type == Type::F32 ? Type::Word : Type::Long;
  const Unpacked full =
      Unpacked{negative, bits == Type::Long ? resize(mantissa, bits) : mantissa, exponent}
          .normalized();
  const int top = widthOf(full.mantissa) - 1, dropped = top - mantissaBits(type);
  const Value field = full.exponent + (top + exponentBias(type));
  const Value placed = shiftRightSticky(full.mantissa, maxSigned(1 - field, 0));
  const Value kept = placed >> dropped, rest = placed ^ kept << dropped;
  const Value digits =
      toOdd ? kept | resize(ne(rest, 0), kept.type())
            : kept + resize((rest | (kept & 1)) > (int64_t{1} << (dropped - 1)), kept.type());
  // The hidden bit adds one to the exponent's field, and so may the rounding.
  const Value size = fromBits((resize(maxSigned(field - 1, 0), bits) << mantissaBits(type)) +
                              resize(digits, bits));
  return negateIf(negative,
                  select(eq(mantissa, 0), 0,
                         select(lessSigned(2 * exponentBias(type), field), INFINITY, size)));
}

Value convertFloat(Value x, Type type, bool toOdd) {
  if (x.type() == type) return x;
  if (x.code->target().hasFloat64 && !toOdd) return x.code->compute(Op::Convert, type, x);
  const Value finite = Unpacked::of(x).rounded(type, toOdd);
  return select(isBeyondFinite(x),
                negateIf(signBit(x), select(isNaN(x), finite.like(NAN), INFINITY)), finite);
}

namespace {

/// A number as the difference of an f32 and a constant.
struct Biased {
  Value value;
  double bias;
};

/// Some bits of a word, such as a quantized weight. They are given the exponent under which the
/// lowest is worth 1. That is one instruction, where a shift, a mask and a conversion are three.
std::optional<Biased> fieldAsFloat(Value x) {
  constexpr uint64_t kWidest = 0xFF, kHalf = 16, kMantissa = 23, kAndOr = 0xEA;
  const auto masked = x.inputsOf(Op::And);
  const uint64_t mask = masked ? (*masked)[1].constant().value_or(UINT32_MAX) : UINT32_MAX;
  if (!masked || mask > kWidest) return std::nullopt;
  Value word = (*masked)[0];
  uint64_t shift = 0;
  for (const Op op : {Op::ShiftRight, Op::ShiftRightSigned})
    if (const auto shifted = (*masked)[0].inputsOf(op); shifted && (*shifted)[1].constant()) {
      const uint64_t places = (*shifted)[1].constant().value();
      shift = places % kHalf;
      word = x.code->compute(op, Type::Word, {(*shifted)[0], x.like(places - shift)});
      if (mask << places > UINT32_MAX) return std::nullopt;
    }
  const double bias = std::ldexp(1.0, static_cast<int>(kMantissa - shift));
  const Value exponent = bitsOf(x.code->constant(Type::F32, 0).like(bias));
  return Biased{fromBits(x.code->computeBy(fmt::format("lop3.b32 %0, %1, %2, %3, {}", kAndOr),
                                           Type::Word, {word, x.like(mask << shift), exponent})),
                bias};
}

/// For such bits, less a small constant or other such bits. Null for any other word.
Value codeAsFloat(Value x) {
  constexpr uint64_t kLargestZero = 0xFF;
  const auto [code, zero] = x.inputsOf(Op::Sub).value_or(std::array{x, x.like(0)});
  const std::optional<Biased> field = fieldAsFloat(code);
  if (!field) return {};
  if (const uint64_t known = zero.constant().value_or(UINT32_MAX); known <= kLargestZero)
    return field->value - (field->bias + static_cast<double>(known));
  const auto masked = zero.inputsOf(Op::And);
  if (!masked || (*masked)[1].constant().value_or(UINT32_MAX) > kLargestZero) return {};
  return field->value - (x.code->compute(Op::Convert, Type::F32, zero) + field->bias);
}

}  // namespace

Value toFloat(Value x, Type type, bool isSigned) {
  if (isSigned && type == Type::F32 && x.code->target().language == ShaderLanguage::Cuda)
    if (const Value exact = codeAsFloat(x)) return exact;
  if (x.isPair() && x.part(1).constant() == 0) return toFloat(x.part(0), type, false);
  if (x.isPair() && isSigned && x.part(1).id == shiftRightSigned(x.part(0), 31).id) x = x.part(0);
  if (!x.isPair() && (type == Type::F32 || x.code->target().hasFloat64))
    return x.code->compute(isSigned ? Op::ConvertSigned : Op::Convert, type, x);
  const Value negative = isSigned ? lessSigned(x, 0) : x.code->truth(false);
  return Unpacked{negative, select(negative, -x, x), x.code->word(0)}.rounded(type);
}

Value toInteger(Value x, unsigned bits, bool isSigned) {
  const unsigned digits = isSigned ? bits - 1 : bits;
  const uint64_t highest = llvm::maskTrailingOnes<uint64_t>(digits);
  if (x.type() == Type::F32 && bits <= 32) {
    const double end = std::ldexp(1.0, static_cast<int>(digits)), low = isSigned ? -end : 0;
    const Value below = x < low, within = select(below, low, select(x < end, x, 0));
    const Value whole =
        x.code->compute(isSigned ? Op::ConvertSigned : Op::Convert, Type::Word, within);
    return select(x >= end, highest, whole);
  }
  Unpacked a = Unpacked::of(x);
  a.mantissa = resize(a.mantissa, Type::Long);
  a = a.normalized();
  const Value limit = select(a.negative, a.mantissa.like(isSigned ? highest + 1 : 0), highest);
  const Value whole = select(lessSigned(a.exponent, -63), 0, a.mantissa >> -a.exponent);
  const Value size = select(lessSigned(0, a.exponent) | (whole > limit), limit, whole);
  return resize(select(isNaN(x), 0, select(a.negative, -size, size)),
                bits == 64 ? Type::Long : Type::Word);
}

Value floatRemainder(Value x, Value y) {
  const Unpacked a = Unpacked::of(x).normalized(), b = Unpacked::of(y).normalized();
  const Value rest = divideMantissas(a, b, a.exponent - b.exponent + 1)[1];
  return select(isBeyondFinite(x) | isNaN(y) | isZero(y), NAN,
                select(bitsOf(abs(x)) < bitsOf(abs(y)), x,
                       Unpacked{a.negative, rest, b.exponent}.rounded(x.type())));
}

Value emulate(Op op, Value a, Value b) {
  // clang-format off
  switch (op) {
    case Op::Add: return add(a, b);
    case Op::Sub: return add(a, -b);
    case Op::Mul: return multiply(a, b);
    case Op::Div: return divide(a, b);
    case Op::Sqrt: return squareRoot(a);
    default: return roundToWhole(op, a);
  }
  // clang-format on
}

}  // namespace ingot::gpu

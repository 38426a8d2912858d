#include "compiler/codegen/gpu/operators.h"

#include "compiler/codegen/gpu/float_bits.h"

namespace ingot::gpu {
namespace {

std::pair<Value, Value> unify(const Any& a, const Any& b) {
  if (!a.value) return {b.value.like(a.number), b.value};
  return {a.value, b.value ? b.value : a.value.like(b.number)};
}

Value longOf(const std::array<Value, 2>& words) {
  return words[0].code->pair(Type::Long, words[0], words[1]);
}

Value divideLongs(Value a, Value b) {
  ShaderBuilder& code = *a.code;
  if (code.hasVec2s()) {
    auto joined = [&](Value x) {
      return code.compute(Op::Join, Type::Vec2, {x.part(0), x.part(1)});
    };
    const Value quotient =
        code.compute(Op::Div, Type::Vec2, {joined(a), joined(select(eq(b, 0), 1, b))});
    return longOf({quotient.part(0), quotient.part(1)});
  }
  auto bitByBit = [&] {
    return code.loop(code.word(0), code.word(64), 1, {a, a.like(0)}, [&](Value, auto state) {
      const Value quotient = state[0], rest = state[1] << 1 | quotient >> 63;
      const Value fits = lessSigned(state[1], 0) | (rest >= b);
      return Values{quotient << 1 | resize(fits, Type::Long), select(fits, rest - b, rest)};
    });
  };
  // It may be computed outside the branch, where the divisor's low word can be zero.
  auto inWords = [&] {
    return resize(a.part(0) / select(eq(b.part(0), 0), 1, b.part(0)), Type::Long);
  };
  return code.once(Op::Div, {a.part(0), a.part(1), b.part(0), b.part(1)}, 0, [&] {
    return code.branch(
        eq(a.part(1) | b.part(1), 0), [&] { return Values{inWords()}; },
        [&] { return Values{bitByBit()[0]}; })[0];
  });
}

Value arithmetic(Op op, const Any& first, const Any& second) {
  const auto [a, b] = unify(first, second);
  if (!a.isPair()) return a.code->compute(op, a.type(), {a, b});
  if (isFloat(a)) return emulate(op, a, b);
  const Value a0 = a.part(0), a1 = a.part(1), b0 = b.part(0), b1 = b.part(1);
  switch (op) {
    case Op::Add:
      return longOf({a0 + b0, a1 + b1 + resize(a0 + b0 < b0, Type::Word)});
    case Op::Sub:
      return longOf({a0 - b0, a1 - b1 - resize(a0 < b0, Type::Word)});
    case Op::Mul:
      return longOf({a0 * b0, multiplyHigh(a0, b0) + a0 * b1 + a1 * b0});
    case Op::Div:
      return divideLongs(a, b);
    default:
      return longOf({arithmetic(op, a0, b0), arithmetic(op, a1, b1)});
  }
}

Value compare(Op op, const Any& first, const Any& second) {
  const auto [a, b] = unify(first, second);
  if (isFloat(a)) {
    if (a.id == b.id && op != Op::Less) return ~isNaN(a);
    if (!a.isPair() && a.code->target().followsIeee) return a.code->compute(op, Type::Bool, {a, b});
    const Value numbers = ~(isNaN(a) | isNaN(b));
    if (!a.isPair()) return numbers & a.code->compute(op, Type::Bool, {a, b});
    auto key = [](Value x) { return select(signBit(x), -bitsOf(abs(x)), bitsOf(abs(x))); };
    return numbers & (op == Op::Equal  ? eq(key(a), key(b))
                      : op == Op::Less ? lessSigned(key(a), key(b))
                                       : ~lessSigned(key(b), key(a)));
  }
  if (op == Op::LessEqual) return ~(b < a);
  if (a.type() == Type::Bool) return op == Op::Equal ? ~(a ^ b) : ~a & b;
  if (!a.isPair()) return a.code->compute(op, Type::Bool, {a, b});
  const Value low = compare(op == Op::Equal ? op : Op::Less, a.part(0), b.part(0));
  if (op == Op::Equal) return low & eq(a.part(1), b.part(1));
  return compare(op, a.part(1), b.part(1)) | (eq(a.part(1), b.part(1)) & low);
}

Value shift(Op op, Value x, const Any& given) {
  const Value amount = given.value ? given.value : x.code->word(0).like(given.number);
  if (!x.isPair()) return x.code->compute(op, Type::Word, {x, amount & 31});
  const Value low = x.part(0), high = x.part(1), far = ne(amount & 32, 0);
  if (op == Op::ShiftLeft)
    return longOf({select(far, 0, low << amount),
                   select(far, low << amount, high << amount | (low >> 1) >> ~amount)});
  const Value moved = shift(op, high, amount);
  const Value fill = op == Op::ShiftRight ? high.like(0) : shift(op, high, 31);
  return longOf(
      {select(far, moved, low >> amount | (high << 1) << ~amount), select(far, fill, moved)});
}

Value signMask(Value bits) { return bits.like(1) << (widthOf(bits) - 1); }

}  // namespace

Value operator+(Any a, Any b) { return arithmetic(Op::Add, a, b); }
Value operator-(Any a, Any b) { return arithmetic(Op::Sub, a, b); }
Value operator*(Any a, Any b) { return arithmetic(Op::Mul, a, b); }
Value operator/(Any a, Any b) { return arithmetic(Op::Div, a, b); }
Value operator&(Any a, Any b) { return arithmetic(Op::And, a, b); }
Value operator|(Any a, Any b) { return arithmetic(Op::Or, a, b); }
Value operator^(Any a, Any b) { return arithmetic(Op::Xor, a, b); }
Value operator-(Value x) { return isFloat(x) ? negateIf(x.code->truth(true), x) : 0 - x; }

Value operator~(Value x) {
  return x.type() == Type::Bool ? x.code->compute(Op::Not, Type::Bool, x) : x ^ -1;
}

Value select(Value condition, Any first, Any second) {
  const auto [a, b] = unify(first, second);
  if (!a.isPair()) return a.code->compute(Op::Select, a.type(), {condition, a, b});
  const Value low = select(condition, a.part(0), b.part(0));
  return a.code->pair(a.type(), low, select(condition, a.part(1), b.part(1)));
}

Value eq(Any a, Any b) { return compare(Op::Equal, a, b); }
Value ne(Any a, Any b) { return ~eq(a, b); }
Value operator<(Any a, Any b) { return compare(Op::Less, a, b); }
Value operator<=(Any a, Any b) { return compare(Op::LessEqual, a, b); }
Value lessSigned(Any a, Any b) { return compare(Op::LessSigned, a, b); }
Value minSigned(Any a, Any b) { return select(lessSigned(a, b), a, b); }
Value maxSigned(Any a, Any b) { return select(lessSigned(a, b), b, a); }

Value operator<<(Value x, Any amount) { return shift(Op::ShiftLeft, x, amount); }
Value operator>>(Value x, Any amount) { return shift(Op::ShiftRight, x, amount); }
Value shiftRightSigned(Value x, Any amount) { return shift(Op::ShiftRightSigned, x, amount); }

Value popCount(Value x) {
  return x.isPair() ? popCount(x.part(0)) + popCount(x.part(1))
                    : x.code->compute(Op::PopCount, Type::Word, x);
}

Value leadingZeros(Value x) {
  if (!x.isPair()) return x.code->compute(Op::LeadingZeros, Type::Word, x);
  return select(eq(x.part(1), 0), leadingZeros(x.part(0)) + 32, leadingZeros(x.part(1)));
}

Value resize(Value x, Type type, bool isSigned) {
  if (x.type() == Type::Bool) x = select(x, x.code->word(1), 0);
  if (x.type() == type) return x;
  return x.isPair() ? x.part(0) : longOf({x, isSigned ? shiftRightSigned(x, 31) : x.like(0)});
}

Value multiplyHigh(Value a, Value b) {
  const int half = widthOf(a) / 2;
  const Value mask = a.like(-1) >> half;
  const Value a0 = a & mask, a1 = a >> half, b0 = b & mask, b1 = b >> half;
  const Value middle = a1 * b0 + (a0 * b0 >> half);
  return a1 * b1 + (middle >> half) + ((a0 * b1 + (middle & mask)) >> half);
}

Value mulAdd(Any a, Any b, Any c) {
  const auto [x, y] = unify(a, b);
  if (x.isPair() || !isFloat(x)) return x * y + c;
  return x.code->compute(Op::MulAdd, x.type(), {x, y, unify(x, c).second});
}

Value apply(Op op, Value x) {
  // Lavapipe rounds large f64 wrongly, and on most GPUs integers are the faster way.
  if (op == Op::Sqrt ? x.isPair() : x.type() == Type::F64) return emulate(op, x, x);
  const Value result = x.code->compute(op, x.type(), x);
  if (!x.code->target().assumesFinite) return result;
  const Value size = select(isBeyondFinite(x), abs(x), select(isZero(x), 0, abs(result)));
  const Value withSign = negateIf(signBit(x), size);
  return op == Op::Sqrt ? select(signBit(x) & ~isZero(x), NAN, withSign) : withSign;
}

Value bitsOf(Value x) {
  return x.type() == Type::F32 ? x.code->compute(Op::Bitcast, Type::Word, x)
                               : longOf({x.part(0), x.part(1)});
}

Value fromBits(Value bits) {
  return bits.isPair() ? bits.code->pair(Type::F64, bits.part(0), bits.part(1))
                       : bits.code->compute(Op::Bitcast, Type::F32, bits);
}

Value abs(Value x) { return fromBits(bitsOf(x) & ~signMask(bitsOf(x))); }
Value signBit(Value x) { return lessSigned(bitsOf(x), 0); }

Value negateIf(Value condition, Value x) {
  return fromBits(bitsOf(x) ^ select(condition, signMask(bitsOf(x)), 0));
}

// In integers, which no compiler may assume to be finite or flush to zero.
Value isNaN(Value x) { return bitsOf(abs(x)) > bitsOf(x.like(INFINITY)); }
Value isBeyondFinite(Value x) { return bitsOf(abs(x)) >= bitsOf(x.like(INFINITY)); }
Value isZero(Value x) { return eq(bitsOf(abs(x)), 0); }

Values wordsOf(Value x) {
  if (x.type() == Type::F32) return {bitsOf(x)};
  if (x.type() <= Type::Word) return {resize(x, Type::Word)};
  Values words = wordsOf(x.part(0));
  words.append(wordsOf(x.part(1)));
  return words;
}

Value fromWords(Value model, ArrayRef<Value>& words) {
  if (model.type() == Type::Bool) return ne(words.consume_front(), 0);
  if (model.type() == Type::Word) return words.consume_front();
  if (model.type() == Type::F32) return fromBits(words.consume_front());
  const Value low = fromWords(model.part(0), words);
  return model.code->pair(model.type(), low, fromWords(model.part(1), words));
}

}  // namespace ingot::gpu

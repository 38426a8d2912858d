#include "compiler/codegen/gpu/polynomial.h"

#include "compiler/codegen/gpu/float_bits.h"

namespace ingot::gpu {

Value approximateSlope(Value z, Curve curve) {
  const auto terms =
      llvm::map_to_vector<4>(llvm::reverse(polynomialFor(curve, mantissaBits(z.type())).slope),
                             [&](double coefficient) { return z.like(coefficient); });
  Value sum = terms[0];
  if (!z.isPair()) {
    for (const Value term : llvm::drop_begin(terms)) sum = mulAdd(sum, z, term);
    return sum;
  }
  // An emulated step is long, so there is only one, in a loop.
  ShaderBuilder& code = *z.code;
  std::vector<uint32_t> words;
  for (const Value term : terms)
    for (const Value word : wordsOf(term)) words.push_back(*word.constant());
  const uint32_t table = code.table(words);
  return code.loop(code.word(2), code.word(words.size()), 2, sum, [&](Value i, auto before) {
    const Value low = code.load(table, Type::Word, i);
    return Values{
        mulAdd(before[0], z, code.pair(Type::F64, low, code.load(table, Type::Word, i + 1)))};
  })[0];
}

Value approximate(Value z, Curve curve) {
  return mulAdd(approximateSlope(z, curve), z, polynomialFor(curve, mantissaBits(z.type())).start);
}

}  // namespace ingot::gpu

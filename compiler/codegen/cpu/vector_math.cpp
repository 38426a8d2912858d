// The f32 functions that networks spend time in. Each polynomial is a minimax fit of the relative
// error over the range stated beside it, with its coefficients from the lowest power up.
#include <numbers>

#include <llvm/IR/IntrinsicsX86.h>

#include "compiler/codegen/cpu/arithmetic.h"
#include "compiler/codegen/cpu/indexing.h"

namespace ingot::cpu {
namespace {

using llvm::Value;
namespace Intrinsic = llvm::Intrinsic;

constexpr int kMantissa = 23, kBias = 127;
/// Adding it rounds a small number to a whole one, which is left in the low bits.
constexpr double kRounder = 0x1.8p23;
/// ln 2 in two parts, of which the first has so few bits that its small multiples are exact.
constexpr double kLn2High = 0x1.62ep-1, kLn2Low = std::numbers::ln2 - kLn2High;

/// For each power, its coefficients in Taylor's series of erf around 0, 1/8, 2/8 and so on.
/// Around the last point it is the constant 1, which erf must reach and is within 1.2 ULP of there.
auto seriesOfErf() {
  constexpr int kPoints = 32, kTerms = 6;
  std::array<std::array<float, kPoints>, kTerms> terms{};
  terms[0].back() = 1;
  for (int i = 0; i + 1 < kPoints; ++i) {
    const double at = i / 8.0;
    double before = 0, term = 2 * std::numbers::inv_sqrtpi * std::exp(-at * at);
    terms[0][i] = static_cast<float>(std::erf(at));
    for (int n = 1; n < kTerms; ++n) {
      terms[n][i] = static_cast<float>(term);
      before = std::exchange(term, -2 * (at * n * term + (n - 1) * before) / (n * (n + 1)));
    }
  }
  return terms;
}

class Math {
 public:
  Math(llvm::IRBuilder<>& ir, const CpuTarget& target, llvm::Type* floats)
      : ir_(ir),
        target_(target),
        floats_(floats),
        words_(floats->getWithNewType(ir.getInt32Ty())) {}

  Value* exp(Value* x) {
    x = atMost(atLeast(x, -104), 89);
    Value* shifted = mulAdd(x, number(std::numbers::log2e), number(kRounder));
    Value* n = ir_.CreateFSub(shifted, number(kRounder));
    Value* r = mulAdd(n, number(-kLn2Low), mulAdd(n, number(-kLn2High), x));
    // |r| <= ln 2 / 2.
    Value* power =
        polynomial(r, {1, 1, 0.49999994, 0.166665211, 0.0416682698, 0.00836868025, 0.0013820437});
    if (isAvx512(x))
      return ir_.CreateIntrinsic(Intrinsic::x86_avx512_mask_scalef_ps_512, {},
                                 {power, n, power, ir_.getInt16(0xFFFF), ir_.getInt32(4)});
    // In two steps, so that results overflow and become subnormal as they should.
    Value* whole = ir_.CreateSub(bitsOf(shifted), bitsOf(number(kRounder)));
    Value* half = ir_.CreateAShr(whole, 1);
    return ir_.CreateFMul(ir_.CreateFMul(power, twoToThe(half)),
                          twoToThe(ir_.CreateSub(whole, half)));
  }

  Value* log(Value* x) {
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    Value* subnormal = ir_.CreateFCmpOLT(x, number(0x1p-126));
    Value* bits = bitsOf(ir_.CreateSelect(subnormal, ir_.CreateFMul(x, number(0x1p23)), x));
    Value* exponent =
        ir_.CreateAShr(ir_.CreateSub(bits, bitsOf(number(std::numbers::sqrt2 / 2))), kMantissa);
    Value* f = ir_.CreateFSub(fromBits(ir_.CreateSub(bits, ir_.CreateShl(exponent, kMantissa))),
                              number(1));
    Value* n = ir_.CreateFSub(ir_.CreateSIToFP(exponent, floats_),
                              ir_.CreateSelect(subnormal, number(23), number(0)));
    // sqrt(1/2) <= 1 + f < sqrt(2).
    Value* curve = polynomial(f, {-0.5, 0.333333313, -0.250008225, 0.200012505, -0.166233167,
                                  0.142012626, -0.131601483, 0.12764892, -0.0763854906});
    Value* small = mulAdd(ir_.CreateFMul(f, f), curve, ir_.CreateFMul(n, number(kLn2Low)));
    Value* result = mulAdd(n, number(kLn2High), ir_.CreateFAdd(f, small));
    result = ir_.CreateSelect(ir_.CreateFCmpOEQ(x, number(kInfinity)), x, result);
    result = ir_.CreateSelect(ir_.CreateFCmpOEQ(x, number(0)), number(-kInfinity), result);
    return ir_.CreateSelect(ir_.CreateFCmpULT(x, number(0)), llvm::ConstantFP::getNaN(floats_),
                            result);
  }

  Value* tanh(Value* x) {
    Value *size = abs(x), *square = ir_.CreateFMul(x, x);
    // |x| < 0.625.
    Value* curve = polynomial(
        square, {-0.333332837, 0.133314848, -0.0537429973, 0.0206490625, -0.00571544282});
    Value* near = mulAdd(ir_.CreateFMul(curve, square), size, size);
    Value* grown = ir_.CreateFAdd(exp(ir_.CreateFAdd(size, size)), number(1));
    Value* far = ir_.CreateFSub(number(1), ir_.CreateFDiv(number(2), grown));
    return withSignOf(x, ir_.CreateSelect(ir_.CreateFCmpOLT(size, number(0.625)), near, far));
  }

  Value* erf(Value* x) {
    if (isAvx512(x)) return erfByTable(x);
    Value* size = abs(x);
    // |x| < 1.
    Value* curve = polynomial(
        ir_.CreateFMul(x, x),
        {0.128379121, -0.37612325, 0.112801753, -0.0267112274, 0.00491748378, -0.000563121634});
    // log2 erfc(1 + t) for t <= 3, beyond which erf rounds to 1.
    Value* power = polynomial(
        ir_.CreateFSub(atMost(size, 4), number(1)),
        {-2.66841674, -3.80721498, -1.21650302, -0.0592258535, 0.0130571481, -0.00167080131});
    Value* shifted = ir_.CreateFAdd(power, number(kRounder));
    // 2^r for |r| <= 1/2.
    Value* fraction =
        polynomial(ir_.CreateFSub(power, ir_.CreateFSub(shifted, number(kRounder))),
                   {1, 0.693147004, 0.240222469, 0.0555071123, 0.00967129413, 0.0013269406});
    Value* tail =
        fromBits(ir_.CreateAdd(bitsOf(fraction), ir_.CreateShl(bitsOf(shifted), kMantissa)));
    return withSignOf(
        x, ir_.CreateSelect(ir_.CreateFCmpULT(size, number(1)), mulAdd(curve, size, size),
                            ir_.CreateFSub(number(1), tail)));
  }

 private:
  /// Taylor's series around the nearest eighth.
  Value* erfByTable(Value* x) {
    static const auto terms = seriesOfErf();
    Value* size = atMost(abs(x), 3.93);
    Value* shifted = ir_.CreateFAdd(size, number(kRounder / 8));
    Value* rest = ir_.CreateFSub(size, ir_.CreateFSub(shifted, number(kRounder / 8)));
    Value* sum = lookUp(terms.back(), bitsOf(shifted));
    for (const auto& term : llvm::drop_begin(llvm::reverse(terms)))
      sum = mulAdd(sum, rest, lookUp(term, bitsOf(shifted)));
    return withSignOf(x, sum);
  }

  bool isAvx512(Value* x) const { return lanesOf(x) == 16 && target_.has("avx512f"); }
  /// In a table of two vectors, by the low five bits of `index`.
  Value* lookUp(ArrayRef<float> table, Value* index) {
    auto vector = [&](ArrayRef<float> half) {
      return llvm::ConstantDataVector::get(ir_.getContext(), half);
    };
    return ir_.CreateIntrinsic(Intrinsic::x86_avx512_vpermi2var_ps_512, {},
                               {vector(table.take_front(16)), index, vector(table.take_back(16))});
  }

  Value* number(double value) { return llvm::ConstantFP::get(floats_, value); }
  Value* bitsOf(Value* x) { return ir_.CreateBitCast(x, words_); }
  Value* fromBits(Value* bits) { return ir_.CreateBitCast(bits, floats_); }
  Value* abs(Value* x) { return ir_.CreateUnaryIntrinsic(Intrinsic::fabs, x); }
  Value* withSignOf(Value* x, Value* size) { return ir_.CreateCopySign(size, x); }
  Value* mulAdd(Value* a, Value* b, Value* c) {
    return ir_.CreateIntrinsic(Intrinsic::fmuladd, floats_, {a, b, c});
  }

  // These two keep a NaN.
  Value* atLeast(Value* x, double low) {
    return ir_.CreateSelect(ir_.CreateFCmpOGT(number(low), x), number(low), x);
  }
  Value* atMost(Value* x, double high) {
    return ir_.CreateSelect(ir_.CreateFCmpOLT(number(high), x), number(high), x);
  }

  Value* twoToThe(Value* whole) {
    return fromBits(
        ir_.CreateShl(ir_.CreateAdd(whole, llvm::ConstantInt::get(words_, kBias)), kMantissa));
  }

  Value* polynomial(Value* x, ArrayRef<double> coefficients) {
    Value* sum = number(coefficients.back());
    for (const double coefficient : llvm::reverse(coefficients.drop_back()))
      sum = mulAdd(sum, x, number(coefficient));
    return sum;
  }

  llvm::IRBuilder<>& ir_;
  const CpuTarget& target_;
  llvm::Type *floats_, *words_;
};

}  // namespace

bool isApproximated(Primitive primitive) {
  using enum Primitive;
  return llvm::is_contained({Exp, Log, Tanh, Erf}, primitive);
}

Value* approximate(llvm::IRBuilder<>& ir, const CpuTarget& target, Primitive primitive, Value* x) {
  Math math(ir, target, x->getType());
  if (primitive == Primitive::Exp) return math.exp(x);
  if (primitive == Primitive::Log) return math.log(x);
  return primitive == Primitive::Tanh ? math.tanh(x) : math.erf(x);
}

}  // namespace ingot::cpu

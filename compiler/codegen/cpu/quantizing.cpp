#include "compiler/codegen/cpu/quantizing.h"

#include <llvm/IR/PatternMatch.h>

#include "compiler/builder/scalar.h"

namespace ingot::cpu {
namespace {

using namespace llvm::PatternMatch;  // NOLINT(google-build-using-namespace)
using llvm::ConstantFP;
using llvm::Value;

/// Adding it rounds a small f32 to the nearest even integer, which is then in the sum's low bits.
constexpr double kMagic = 3 << 22;
/// Of the widest codes for which all steps are tried.
constexpr int64_t kMostSteps = 256;

/// In two parts, of which neither is negative. So multiplying by it never reverses an order.
struct Reciprocal {
  explicit Reciprocal(float divisor) : high(1 / divisor) {
    if (high > 1.0 / divisor) high = std::nextafter(high, 0.0F);
    low = static_cast<float>(1.0 / divisor - high);
  }
  float times(float x) const { return std::fma(x, high, x * low); }

  float high, low;
};

/// Both ways keep the order of their inputs, so they agree everywhere if they do around each step.
bool roundsAlike(float divisor, int64_t low, int64_t high) {
  constexpr int kNeighbours = 4;
  const Reciprocal reciprocal(divisor);
  if (!std::isnormal(reciprocal.high) || !std::isnormal(reciprocal.low)) return false;
  for (int64_t step = low; step < high; ++step) {
    const auto below = static_cast<float>(step);
    float x = (below + 0.5F) * divisor;
    for (int i = 0; i < kNeighbours; ++i) x = std::nextafter(x, -INFINITY);
    if (std::rint(x / divisor) != below) return false;
    for (int i = 0; i < 2 * kNeighbours; ++i, x = std::nextafter(x, INFINITY))
      if (std::rint(x / divisor) != std::rint(reciprocal.times(x))) return false;
    x = std::nextafter(x, -INFINITY);
    if (std::rint(x / divisor) != below + 1) return false;
  }
  return true;
}

}  // namespace

Value* Quantizer::withoutDivision(Value* quotient, int64_t low, int64_t high) {
  Value* x = nullptr;
  const llvm::APFloat* constant = nullptr;
  if (!target_.fusesMulAdd || high - low >= kMostSteps ||
      !match(quotient, m_FDiv(m_Value(x), m_APFloat(constant))) || constant->isNegative())
    return quotient;
  const float divisor = constant->convertToFloat();
  if (!std::isnormal(divisor)) return quotient;
  const auto [verdict, isNew] = verdicts_.try_emplace({divisor, low, high});
  if (isNew) verdict->second = roundsAlike(divisor, low, high);
  if (!verdict->second) return quotient;
  const Reciprocal reciprocal(divisor);
  return ir_.CreateFMA(x, ConstantFP::get(x->getType(), reciprocal.high),
                       ir_.CreateFMul(x, ConstantFP::get(x->getType(), reciprocal.low)));
}

Value* Quantizer::toCode(Value* steps, ElementType type) {
  llvm::Type* floats = steps->getType();
  if (!floats->getScalarType()->isFloatTy() || bitWidth(type) > 16) return nullptr;
  double offset = 0;
  Value *x = nullptr, *rounded = nullptr;
  if (const llvm::APFloat* constant = nullptr;
      match(steps, m_FAdd(m_Value(rounded), m_APFloat(constant))))
    offset = constant->convertToFloat(), steps = rounded;
  const double lowest = decode(lowestBits(type), type), highest = decode(highestBits(type), type);
  if (!match(steps, m_Intrinsic<llvm::Intrinsic::rint>(m_Value(x))) ||
      offset != std::rint(offset) || offset < lowest || offset > highest)
    return nullptr;

  const int64_t zero = std::lround(offset);
  x = withoutDivision(x, std::lround(lowest) - zero, std::lround(highest) - zero);
  Value *low = ConstantFP::get(floats, lowest - offset),
        *high = ConstantFP::get(floats, highest - offset);
  // A NaN becomes the code 0.
  if (lowest != 0)
    x = ir_.CreateSelect(ir_.CreateFCmpUNO(x, x), ConstantFP::get(floats, -offset), x);
  x = ir_.CreateSelect(ir_.CreateFCmpOGT(x, low), x, low);
  x = ir_.CreateSelect(ir_.CreateFCmpOLT(x, high), x, high);
  Value* biased = ir_.CreateFAdd(x, ConstantFP::get(floats, kMagic));
  llvm::Type* words = floats->getWithNewType(ir_.getInt32Ty());
  Value* code = ir_.CreateTrunc(
      ir_.CreateAdd(ir_.CreateBitCast(biased, words), llvm::ConstantInt::getSigned(words, zero)),
      words->getWithNewBitWidth(bitWidth(type)));
  codes_[code] = {biased, zero, isSigned(type)};
  return code;
}

Value* Quantizer::fromCode(Value* difference, bool isSigned) {
  int64_t zero = 0;
  Value* wide = nullptr;
  if (const llvm::APInt* constant = nullptr;
      isSigned && difference->getType()->isIntOrIntVectorTy(32) &&
      match(difference, m_Sub(m_Value(wide), m_APInt(constant))) && constant->isSignedIntN(18))
    zero = constant->getSExtValue(), difference = wide;
  if (Value* narrow = nullptr; isSigned && match(difference, m_ZExtOrSExt(m_Value(narrow))))
    isSigned = llvm::isa<llvm::SExtInst>(difference), difference = narrow;
  const auto found = codes_.find(difference);
  if (found == codes_.end() || found->second.isSigned != isSigned) return nullptr;
  const Code& code = found->second;
  return ir_.CreateFSub(
      code.biased,
      ConstantFP::get(code.biased->getType(), kMagic + static_cast<double>(zero - code.zero)));
}

}  // namespace ingot::cpu

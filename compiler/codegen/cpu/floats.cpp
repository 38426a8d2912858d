#include "compiler/codegen/cpu/floats.h"

namespace ingot::cpu {
namespace {

using llvm::Instruction;
namespace Intrinsic = llvm::Intrinsic;

bool isFloat(Term x) { return x.value->getType()->isFPOrFPVectorTy(); }

std::pair<Term, Term> unify(const AnyTerm& a, const AnyTerm& b) {
  if (!a.value) return {b.value.like(a.number), b.value};
  return {a.value, b.value ? b.value : a.value.like(b.number)};
}

Term binary(Instruction::BinaryOps onFloats, Instruction::BinaryOps onIntegers,
            const AnyTerm& first, const AnyTerm& second) {
  const auto [a, b] = unify(first, second);
  return a.with(a.ir->CreateBinOp(isFloat(a) ? onFloats : onIntegers, a.value, b.value));
}

Term retyped(Term x, llvm::Type* element) {
  return x.with(x.ir->CreateBitCast(x.value, x.value->getType()->getWithNewType(element)));
}

}  // namespace

Term Term::like(Number number) const {
  if (!isFloat(*this))
    return with(llvm::ConstantInt::getSigned(value->getType(), std::get<int64_t>(number.value)));
  const double real = std::visit([](auto x) { return static_cast<double>(x); }, number.value);
  return with(llvm::ConstantFP::get(value->getType(), real));
}

Term operator+(AnyTerm a, AnyTerm b) { return binary(Instruction::FAdd, Instruction::Add, a, b); }
Term operator-(AnyTerm a, AnyTerm b) { return binary(Instruction::FSub, Instruction::Sub, a, b); }
Term operator*(AnyTerm a, AnyTerm b) { return binary(Instruction::FMul, Instruction::Mul, a, b); }
Term operator/(AnyTerm a, AnyTerm b) { return binary(Instruction::FDiv, Instruction::UDiv, a, b); }
Term operator&(AnyTerm a, AnyTerm b) { return binary(Instruction::And, Instruction::And, a, b); }
Term operator|(AnyTerm a, AnyTerm b) { return binary(Instruction::Or, Instruction::Or, a, b); }
Term operator^(AnyTerm a, AnyTerm b) { return binary(Instruction::Xor, Instruction::Xor, a, b); }
Term operator-(Term x) { return x.with(x.ir->CreateFNeg(x.value)); }
Term operator~(Term x) { return x.with(x.ir->CreateNot(x.value)); }
Term operator<<(Term x, int amount) { return x.with(x.ir->CreateShl(x.value, amount)); }
Term operator>>(Term x, int amount) { return x.with(x.ir->CreateLShr(x.value, amount)); }

Term mulAdd(AnyTerm a, AnyTerm b, AnyTerm c) {
  const auto [x, y] = unify(a, b);
  return x.with(x.ir->CreateIntrinsic(Intrinsic::fmuladd, x.value->getType(),
                                      {x.value, y.value, unify(x, c).second.value}));
}

Term select(Term condition, AnyTerm first, AnyTerm second) {
  const auto [a, b] = unify(first, second);
  return a.with(a.ir->CreateSelect(condition.value, a.value, b.value));
}

Term eq(AnyTerm first, AnyTerm second) {
  const auto [a, b] = unify(first, second);
  return a.with(a.ir->CreateCmp(isFloat(a) ? llvm::CmpInst::FCMP_OEQ : llvm::CmpInst::ICMP_EQ,
                                a.value, b.value));
}

Term operator<(AnyTerm first, AnyTerm second) {
  const auto [a, b] = unify(first, second);
  return a.with(a.ir->CreateFCmpOLT(a.value, b.value));
}

Term isNaN(Term x) { return x.with(x.ir->CreateFCmpUNO(x.value, x.value)); }
Term abs(Term x) { return x.with(x.ir->CreateUnaryIntrinsic(Intrinsic::fabs, x.value)); }
Term sqrt(Term x) { return x.with(x.ir->CreateUnaryIntrinsic(Intrinsic::sqrt, x.value)); }
Term withSignOf(Term x, Term size) { return x.with(x.ir->CreateCopySign(size.value, x.value)); }
Term signBit(Term x) { return x.with(x.ir->CreateIsNeg(bitsOf(x).value)); }

Term otherWidth(Term x) {
  llvm::Type* element = x.isF32() ? x.ir->getDoubleTy() : x.ir->getFloatTy();
  return x.with(x.ir->CreateFPCast(x.value, x.value->getType()->getWithNewType(element)));
}

Term bitsOf(Term x) { return retyped(x, x.ir->getIntNTy(x.isF32() ? 32 : 64)); }
Term fromBits(Term bits) {
  return retyped(bits, bits.isF32() ? bits.ir->getFloatTy() : bits.ir->getDoubleTy());
}

Term polynomial(Term x, ArrayRef<double> coefficients) {
  Term sum = x.like(coefficients.back());
  for (const double coefficient : llvm::reverse(coefficients.drop_back()))
    sum = mulAdd(sum, x, coefficient);
  return sum;
}

Term slopeAt(Term z, codegen::Curve curve, int bits) {
  return polynomial(z, polynomialFor(curve, bits).slope);
}

Term valueAt(Term z, codegen::Curve curve, int bits) {
  return mulAdd(slopeAt(z, curve, bits), z, polynomialFor(curve, bits).start);
}

Rounded::Rounded(Term x, double factor, int bias) {
  // Beside this number, a float's last place is 1.
  const double rounder = std::ldexp(1.5, x.mantissaBits()) + bias;
  const Term shifted = factor == 1 ? x + rounder : mulAdd(x, factor, rounder);
  whole = shifted - rounder;
  bits = bitsOf(shifted);
}

}  // namespace ingot::cpu

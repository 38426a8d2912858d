#include "reference/scalars.h"

#include <bit>
#include <cmath>

#include "format/error.h"
#include "reference/narrow_floats.h"

namespace ingot::reference {
namespace {

using enum Primitive;

[[noreturn]] void failUndefined(const Operation& operation) {
  fail("internal error: {} is not defined for {}", nameOf(operation.primitive),
       nameOf(operation.from.type()));
}

/// f32 goes through here too. Double has more than twice its digits, so that rounding a second time
/// cannot change a sum, product, quotient or root.
double onFloats(const Operation& operation, double a, double b, double c) {
  // clang-format off
  switch (operation.primitive) {
    case Add: return a + b;
    case Sub: return a - b;
    case Mul: return a * b;
    case Neg: return -a;
    case Abs: return std::abs(a);
    case Min: return std::isnan(a) || a < b ? a : b;
    case Max: return std::isnan(a) || a > b ? a : b;
    case Div: return a / b;
    case Rem: return std::fmod(a, b);
    case MulAdd: return std::fma(a, b, c);
    case Sqrt: return std::sqrt(a);
    case Floor: return std::floor(a);
    case Ceil: return std::ceil(a);
    case Trunc: return std::trunc(a);
    case RoundEven: return std::nearbyint(a);
    case Exp: return std::exp(a);
    case Expm1: return std::expm1(a);
    case Log: return std::log(a);
    case Log1p: return std::log1p(a);
    case Sin: return std::sin(a);
    case Cos: return std::cos(a);
    case Tan: return std::tan(a);
    case Asin: return std::asin(a);
    case Acos: return std::acos(a);
    case Atan: return std::atan(a);
    case Sinh: return std::sinh(a);
    case Cosh: return std::cosh(a);
    case Tanh: return std::tanh(a);
    case Asinh: return std::asinh(a);
    case Acosh: return std::acosh(a);
    case Atanh: return std::atanh(a);
    case Erf: return std::erf(a);
    case Erfc: return std::erfc(a);
    case Cbrt: return std::cbrt(a);
    case Pow: return std::pow(a, b);
    case Atan2: return std::atan2(a, b);
    default: failUndefined(operation);
  }
  // clang-format on
}

/// The caller drops the bits that the type lacks.
uint64_t onIntegers(const Operation& operation, Cell first, Cell second) {
  const Encoding& type = operation.from;
  const bool isSigned = type.kind() == ElementKind::Signed;
  const uint64_t a = type.zeroExtended(first), b = type.zeroExtended(second);
  // Wide enough for the values of every type, and for lowest / -1.
  const __int128 x = isSigned ? __int128{type.signExtended(first)} : __int128{a};
  const __int128 y = isSigned ? __int128{type.signExtended(second)} : __int128{b};
  // clang-format off
  switch (operation.primitive) {
    case Add: return a + b;
    case Sub: return a - b;
    case Mul: return a * b;
    case Neg: return 0 - a;
    case Abs: return x < 0 ? 0 - a : a;
    case Min: return x < y ? a : b;
    case Max: return x > y ? a : b;
    case Div: return y == 0 ? ~uint64_t{0} : static_cast<uint64_t>(x / y);
    case Rem: return y == 0 ? a : static_cast<uint64_t>(x % y);
    case And: return a & b;
    case Or: return a | b;
    case Xor: return a ^ b;
    case ShiftLeft: return b >= type.bits() ? 0 : a << b;
    case ShiftRight: return static_cast<uint64_t>(x >> std::min<uint64_t>(b, type.bits()));
    case PopCount: return std::popcount(a);
    case LeadingZeros: return type.bits() - std::bit_width(a);
    default: failUndefined(operation);
  }
  // clang-format on
}

template <typename T>
bool holds(Primitive comparison, T a, T b) {
  if (comparison == Equal) return a == b;
  if (comparison == NotEqual) return a != b;
  return comparison == Less ? a < b : a <= b;
}

bool compare(Primitive comparison, const Encoding& type, Cell a, Cell b) {
  if (type.kind() == ElementKind::Float)
    return holds(comparison, type.toDouble(a), type.toDouble(b));
  if (type.kind() == ElementKind::Signed)
    return holds(comparison, type.signExtended(a), type.signExtended(b));
  return holds(comparison, type.zeroExtended(a), type.zeroExtended(b));
}

Cell convert(Cell cell, const Encoding& from, const Encoding& to) {
  if (from.kind() == ElementKind::Float || to.kind() == ElementKind::Bool)
    return to.fromDouble(from.toDouble(cell));
  const bool isSigned = from.kind() == ElementKind::Signed;
  if (to.kind() != ElementKind::Float) return to.fromBits(from.toInteger(cell));
  if (to.type() != ElementType::F32) return to.fromDouble(from.toDouble(cell));
  // By way of double, a 64-bit integer would be rounded twice.
  return to.fromDouble(isSigned ? static_cast<float>(from.signExtended(cell))
                                : static_cast<float>(from.zeroExtended(cell)));
}

uint64_t saturate(double value, unsigned bits, bool isSigned) {
  if (std::isnan(value)) return 0;
  const unsigned digits = isSigned ? bits - 1 : bits;
  const double end = std::ldexp(1.0, static_cast<int>(digits));
  if (value >= end) return ~uint64_t{0} >> (64 - digits);
  if (isSigned) return static_cast<int64_t>(std::max(value, -end));
  return static_cast<uint64_t>(std::max(value, 0.0));
}

}  // namespace

uint64_t Encoding::zeroExtended(Cell cell) const {
  return cell.low & (~uint64_t{0} >> (64 - bits_));
}

int64_t Encoding::signExtended(Cell cell) const {
  return static_cast<int64_t>(cell.low << (64 - bits_)) >> (64 - bits_);
}

int64_t Encoding::toInteger(Cell cell) const {
  return kind_ == ElementKind::Signed ? signExtended(cell)
                                      : static_cast<int64_t>(zeroExtended(cell));
}

Cell Encoding::fromBits(uint64_t bits) const {
  if (kind_ == ElementKind::Complex) return {};
  if (kind_ == ElementKind::Signed && bits_ < 8)
    return {static_cast<uint8_t>(signExtended({bits}))};
  return {zeroExtended({bits})};
}

Cell Encoding::fromDouble(double value) const {
  if (type_ == ElementType::F32) return {std::bit_cast<uint32_t>(static_cast<float>(value))};
  if (type_ == ElementType::F64) return {std::bit_cast<uint64_t>(value)};
  if (kind_ == ElementKind::Float) return {narrow(value, type_)};
  if (kind_ == ElementKind::Bool) return {value != 0};
  return fromBits(saturate(value, bits_, kind_ == ElementKind::Signed));
}

double Encoding::toDouble(Cell cell) const {
  if (type_ == ElementType::F32) return std::bit_cast<float>(static_cast<uint32_t>(cell.low));
  if (type_ == ElementType::F64) return std::bit_cast<double>(cell.low);
  if (kind_ == ElementKind::Float) return widen(zeroExtended(cell), type_);
  return kind_ == ElementKind::Signed ? static_cast<double>(signExtended(cell))
                                      : static_cast<double>(zeroExtended(cell));
}

Cell Operation::operator()(const Cell& a, const Cell& b, const Cell& c) const {
  switch (primitive) {
    case Equal:
    case NotEqual:
    case Less:
    case LessEqual:
      return {compare(primitive, from, a, b)};
    case Select:
      return a.low != 0 ? b : c;
    case Dot2I16: {
      auto product = [&](int shift) {
        return int64_t{static_cast<int16_t>(a.low >> shift)} * static_cast<int16_t>(b.low >> shift);
      };
      return to.fromBits(product(0) + product(16) + c.low);
    }
    case Dot4I8: {
      int64_t sum = 0;
      for (const int shift : {0, 8, 16, 24})
        sum += int64_t{static_cast<uint8_t>(a.low >> shift)} * static_cast<int8_t>(b.low >> shift);
      return to.fromBits(sum + c.low);
    }
    case Dot2Bf16: {
      auto half = [](const Cell& pair, int shift) {
        return double{std::bit_cast<float>(static_cast<uint32_t>(pair.low >> shift) << 16)};
      };
      return to.fromDouble(half(a, 0) * half(b, 0) + half(a, 16) * half(b, 16) + to.toDouble(c));
    }
    case Convert:
      return convert(a, from, to);
    case Bitcast:
      return to.fromBits(a.low);
    case MakeComplex:
      return from.bits() == 32 ? Cell{a.low | b.low << 32} : Cell{a.low, b.low};
    case Real:
      return to.fromBits(a.low);
    case Imaginary:
      return {to.bits() == 32 ? a.low >> 32 : a.high};
    default:
      break;
  }
  if (from.kind() == ElementKind::Complex) failUndefined(*this);
  if (from.kind() != ElementKind::Float) return to.fromBits(onIntegers(*this, a, b));
  if (from.bits() < 32) failUndefined(*this);
  return to.fromDouble(onFloats(*this, from.toDouble(a), from.toDouble(b), from.toDouble(c)));
}

}  // namespace ingot::reference

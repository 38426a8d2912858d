// The scalar operations. Unlike `arith`, each is defined for every input, so that all targets and
// the reference interpreter agree.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "format/element_type.h"

namespace ingot {

// Operands and result have one type unless noted. "Floats" are f32 and f64: narrow floats and
// complex numbers only pass through Select, and the conversions that name them.
// clang-format off
#define INGOT_PRIMITIVES(X)                                                                       \
  /* Floats, and integers, which wrap. Min and Max propagate NaN; a zero has either sign. */      \
  X(Add) X(Sub) X(Mul) X(Neg) X(Abs) X(Min) X(Max)                                                \
  /* Rem has the dividend's sign. Integers truncate; x / 0 has all bits set, x % 0 is x, and */   \
  /* lowest / -1 is lowest. */                                                                    \
  X(Div) X(Rem)                                                                                   \
  /* Floats. MulAdd is a * b + c, rounded once or twice. */                                       \
  X(MulAdd) X(Sqrt) X(Floor) X(Ceil) X(Trunc) X(RoundEven)                                        \
  /* Floats, as in C. */                                                                          \
  X(Exp) X(Expm1) X(Log) X(Log1p) X(Sin) X(Cos) X(Tan) X(Asin) X(Acos) X(Atan) X(Sinh) X(Cosh)    \
  X(Tanh) X(Asinh) X(Acosh) X(Atanh) X(Erf) X(Erfc) X(Cbrt) X(Pow) X(Atan2)                       \
  /* Integers and bools. */                                                                       \
  X(And) X(Or) X(Xor)                                                                             \
  /* Integers. The amount of a shift is read as unsigned, and may exceed the width. ShiftRight */ \
  /* is arithmetic for signed types. */                                                           \
  X(ShiftLeft) X(ShiftRight) X(PopCount) X(LeadingZeros)                                          \
  /* i32. a and b each hold two i16: the products of the low ones and of the high ones, plus c. */ \
  X(Dot2I16)                                                                                     \
  /* i32. The same for four u8 in a and four i8 in b. */                                          \
  X(Dot4I8)                                                                                     \
  /* The same for two bf16 in each of two i32, and an f32. Subnormals may count as zero. */       \
  X(Dot2Bf16)                                                                                      \
  /* Floats, integers and bools, giving a bool. With a NaN, only NotEqual holds. */               \
  X(Equal) X(NotEqual) X(Less) X(LessEqual)                                                       \
  /* A bool, then two values of any type. */                                                      \
  X(Select)                                                                                       \
  /* Between bools, integers and floats; from a narrow float to f32; from a float to a narrow */  \
  /* float. To a bool it is x != 0. Integers wrap. Floats truncate to integers and saturate, */   \
  /* and NaN gives 0. Rounding is to nearest even. Overflow gives infinity; in a type without */  \
  /* it NaN; in one without either the largest value, and NaN gives zero. To f8E8M0FNU the */     \
  /* sign is dropped, ties round up, and what is too small gives the smallest value. */           \
  X(Convert)                                                                                      \
  /* Between integers and any floats of one width. */                                             \
  X(Bitcast)                                                                                      \
  X(MakeComplex) X(Real) X(Imaginary)
// clang-format on

enum class Primitive : uint8_t {
#define INGOT_ENUMERATOR(name) name,
  INGOT_PRIMITIVES(INGOT_ENUMERATOR)
#undef INGOT_ENUMERATOR
};

std::string_view nameOf(Primitive primitive);

/// The types that arithmetic is done in.
inline bool isWideFloat(ElementType type) { return isFloat(type) && !isNarrowFloat(type); }
inline bool isSixteenBitFloat(ElementType type) { return isFloat(type) && bitWidth(type) == 16; }
inline bool isNumber(ElementType type) { return isWideFloat(type) || isInteger(type); }
bool isWellTyped(Primitive primitive, std::span<const ElementType> operands, ElementType result);

/// How many products it adds to its last operand. Zero for one that does no such thing.
inline int productsIn(Primitive primitive) {
  if (primitive == Primitive::Dot4I8) return 4;
  if (primitive == Primitive::Dot2I16 || primitive == Primitive::Dot2Bf16) return 2;
  return primitive == Primitive::MulAdd ? 1 : 0;
}

/// Whether it is one of those that C's math library approximates.
inline bool isTranscendental(Primitive primitive) {
  return primitive >= Primitive::Exp && primitive <= Primitive::Atan2;
}

}  // namespace ingot

// The math functions, written out in arithmetic so that they run in vectors. They are within 3 ULP
// in f32, and 8 in f64.
#pragma once

#include "compiler/codegen/cpu/floats.h"
#include "compiler/target/cpu.h"

namespace ingot::cpu {

/// For Rem and the primitives that are transcendental, unless `callsLibrary`. Only those of two
/// operands read `y`.
Term mathFunction(const CpuTarget& target, Primitive primitive, Term x, Term y);

// ---- trigonometry.cpp

/// Sin, Cos and Tan.
Term circularFunction(Primitive primitive, Term x);
/// Asin and Acos.
Term inverseCircularFunction(Primitive primitive, Term x);
Term atan2(Term y, Term x);

}  // namespace ingot::cpu

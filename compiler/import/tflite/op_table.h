// The table of TFLite's ops. Each family is a file with its rows at its end.
#pragma once

#include "compiler/import/tflite/operator.h"

namespace ingot {
namespace tflite {

/// Floats that it gives for a quantized result are quantized afterwards.
using Build = std::function<Tensors(const Operator&)>;

struct Op {
  Op(schema::Code code, Tensors (*build)(const Operator&)) : code(code), build(build) {}
  Op(schema::Code code, Tensor (*build)(const Operator&))
      : code(code), build([build](const Operator& op) { return Tensors{build(op)}; }) {}
  // Formulas of the real values of the inputs.
  Op(schema::Code code, Scalar (*formula)(Scalar));
  Op(schema::Code code, Scalar (*formula)(ScalarOperand, ScalarOperand));

  schema::Code code;
  Build build;
};
using Ops = std::vector<Op>;

Ops arithmeticOps();
Ops layerOps();
Ops layoutOps();

/// Null for an op that is not supported.
const Build* findOp(schema::Code code);

}  // namespace tflite

std::vector<std::string> supportedTfliteOps();

}  // namespace ingot

// Builds a function from a few lines of a test, and runs it in every way that there is.
#pragma once

#include <gmock/gmock.h>

#include "compiler/builder/builder.h"
#include "compiler/pipeline.h"

namespace ingot {

/// A complex array has two values for each element.
struct Array {
  std::vector<int64_t> shape;
  std::vector<double> values;
  ElementType type = ElementType::F32;
  /// As an input, its sizes are never symbols.
  bool fixed = false;

  HostTensor toHost() const;
  static Array from(const HostTensor& tensor);
  /// Types and shapes are equal, and values agree to 5 digits of the largest, or are both NaN.
  friend bool operator==(const Array& a, const Array& b);
  friend std::ostream& operator<<(std::ostream& out, const Array& array);
};
using Arrays = std::vector<Array>;

/// Holds first, first + 1, ...
Array counting(std::vector<int64_t> shape, double first = 0, ElementType type = ElementType::F32);
/// Small whole numbers in no evident order.
Array scrambled(std::vector<int64_t> shape, ElementType type = ElementType::F32);
inline Array integers(std::vector<int64_t> shape, std::vector<double> values) {
  return {std::move(shape), std::move(values), ElementType::I64};
}

using FunctionBody = std::function<Tensors(Builder&, ArrayRef<Tensor>)>;

/// With `dynamic`, each size of an input is a symbol of its own.
ir::Program buildProgram(const Arrays& inputs, const FunctionBody& body, bool dynamic = false);
std::vector<HostTensor> interpret(const ir::Program& program, std::span<const HostTensor> inputs);
/// `machine` is one of cpusToTest(), or a device's name.
std::vector<HostTensor> compileAndRun(ir::Program program, std::span<const HostTensor> inputs,
                                      const std::string& machine = "host");
/// The files with that extension that compiling dumps, one after another.
std::string dumpOf(ir::Program program, CompileOptions options, std::string_view extension);
/// One for each width of vector that this machine has.
std::vector<std::string> cpusToTest();

/// The reference's results. The test fails unless the CPU agrees, for static and dynamic shapes.
Arrays run(const Arrays& inputs, const FunctionBody& body);
/// The reference's error. The test fails unless the CPU fails too.
std::string failureOf(const Arrays& inputs, const FunctionBody& body);

}  // namespace ingot

/// A FunctionBody, from the expressions of its results in the builder `b` and the inputs `x`.
#define RESULTS(...) [&](Builder& b, ArrayRef<Tensor> x) { return Tensors{__VA_ARGS__}; }

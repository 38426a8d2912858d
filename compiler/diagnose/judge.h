// Decides whether a device computes a function as the reference interpreter does.
#pragma once

#include "compiler/ir/program.h"
#include "reference/interpreter.h"

namespace ingot {

/// A program of one function, and inputs for it.
struct Case {
  ir::Program program;
  std::vector<HostTensor> inputs;
};

/// The initializer and one function of `program`.
ir::Program copyFunction(const ir::Program& program, size_t function);

struct DeviceRun {
  std::vector<HostTensor> results;
  /// Their names, in the order of dispatch.
  std::vector<std::string> kernels;
};
/// Compiles a program of one function, and calls it.
using Device = std::function<DeviceRun(ir::Program, std::span<const HostTensor>)>;

struct Finding {
  enum class Kind : uint8_t { Agrees, ReferenceFails, DeviceFails, Crashes, Differs };
  Kind kind;
  std::string text;
};

struct Judge {
  Device device;
  ParameterLookup parameters;
  /// Whether the device may take subnormal numbers for zero.
  bool flushes = false;

  /// In a process of its own.
  Finding operator()(const Case& tried) const;
};

}  // namespace ingot

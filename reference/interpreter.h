// The reference interpreter: the plainest reading of the dialect, and the oracle for every target.
// It shares no code with the optimizer, the planner or the code generators.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "compiler/ir/program.h"
#include "format/host_tensor.h"
#include "format/parameter_lookup.h"

namespace ingot::reference {

class RoundingNoise;
class Symbols;
/// Sees each tensor that an op makes.
using Watcher = std::function<void(mlir::Value, const HostTensor&, const Symbols&)>;

class Interpreter {
 public:
  /// Runs the initializer. `program` must outlive this. A copy has globals of its own.
  Interpreter(const ir::Program& program, ParameterLookup parameters,
              RoundingNoise* noise = nullptr);

  /// The inputs have the signature's count, types, ranks and static sizes.
  std::vector<HostTensor> call(size_t function, std::span<const HostTensor> inputs,
                               const Watcher& watcher = nullptr, RoundingNoise* noise = nullptr);
  /// Restarts the random ops from `seed`. Fails if there are none.
  void seed(uint64_t seed);

 private:
  const ir::Program& program_;
  ParameterLookup parameters_;
  std::vector<std::optional<HostTensor>> globals_;
};

/// The value of a tensor that depends on constants alone, or nothing when it does not. Its ops
/// need not be part of a finished function.
std::optional<HostTensor> evaluateConstant(mlir::Value tensor);

}  // namespace ingot::reference

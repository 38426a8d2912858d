// The passes between import and planning. Each is in the file of its name.
#pragma once

#include "compiler/ir/program.h"
#include "format/host_tensor.h"

namespace ingot {

/// What the optimizer needs to know of the target. By default it asks for nothing special.
struct Capabilities {
  /// Of one vector register.
  int64_t vectorBytes;
  /// The most vectors across a contraction's tile.
  int64_t tileVectors;
  /// The f32 products that one multiplier makes in a cycle.
  int64_t multiplierLanes = 0;
  /// The Dot primitives that it is fast at.
  llvm::SmallVector<Primitive, 3> dots;
  /// Whether it is fast at DotQuads with small factors, if not at all of them.
  bool smallQuads = false;
  /// Whether contractions may round their f32 operands to bf16.
  bool bf16Products = false;
  /// Whether a result may be less accurate than its own terms allow: `--precision=fast`.
  bool tradesAccuracy = false;
  bool winograd = false;
  /// Whether quantized and 16-bit weights stay so, and are widened in registers.
  bool narrowWeights = false;
  /// The most that one panel of packed weights should take. Zero for no limit.
  int64_t panelBytes = 0;
  /// As in CompileOptions.
  bool ignoreCosts = false;

  bool has(Primitive dot) const { return llvm::is_contained(dots, dot); }
  bool roundsToBf16() const { return bf16Products && has(Primitive::DotBf16); }
  int64_t lanes(ElementType type) const {
    return vectorBytes / std::max<int64_t>(byteSize(type), 4);
  }
};

/// Makes contractions of dequantized operands multiply the integers behind them.
void sumAsIntegers(ir::Program& program, const Capabilities& target);

/// Folds views into the loads that read them, turns contractions into maps over packed operands,
/// and orders each tensor's axes as suits its producer. Channels-last follows from that.
void chooseLayouts(ir::Program& program, const Capabilities& target);

/// Runs the one function of a program.
using Evaluator = function_ref<std::vector<HostTensor>(ir::Program, std::span<const HostTensor>)>;
/// Computes now what depends on constants alone, and moves to the initializer what depends on
/// parameters too.
void foldConstants(ir::Program& program, Evaluator evaluate);

}  // namespace ingot

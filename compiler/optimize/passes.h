// The passes between import and planning. Each is in the file of its name.
#pragma once

#include "compiler/ir/program.h"
#include "compiler/optimize/precision.h"
#include "compiler/target/target.h"
#include "format/host_tensor.h"

namespace ingot {

/// Finds the attention, the matmuls and the quantized operands that a model has written out in
/// smaller ops. No later pass looks for patterns.
void raiseStructure(ir::Program& program);

/// Gives a large contraction of wide integers a second form, for the calls whose numbers are small.
void narrowIntegers(ir::Program& program, const Target& target);

/// Where the best form of an op depends on a dynamic number of rows, makes two ops of it: one for
/// a few rows and one for many. In each call one of the two is empty.
void versionByRows(ir::Program& program, const Target& target);

/// Writes in plainer ops each structured op that the target has no form of its own for.
void decompose(ir::Program& program, const Target& target);

/// Makes contractions of dequantized operands multiply the integers behind them.
void sumAsIntegers(ir::Program& program, const Target& target);

/// Makes a lookup in quantized weights, such as an embedding, dequantize only what it finds.
void lookUpCodes(ir::Program& program);

/// Folds views into the loads that read them, turns contractions and attention into loops over
/// packed operands, and orders each tensor's axes as suits its producer. Channels-last follows.
void chooseLayouts(ir::Program& program, const Target& target, Precision precision);

/// Splits each long sum that has too few results to fill the device: one map sums the parts, and
/// another adds them up. For a contraction on a GPU that is split-K.
void splitLongSums(ir::Program& program, const Target& target);

/// Runs the one function of a program.
using Evaluator = function_ref<std::vector<HostTensor>(ir::Program, std::span<const HostTensor>)>;
/// Computes now what depends on constants alone, and moves to the initializer what depends on
/// parameters too.
void foldConstants(ir::Program& program, Evaluator evaluate);

}  // namespace ingot

// Finds a model's float weights, and rounds them and their activations to a few bits.
#pragma once

#include <llvm/ADT/MapVector.h>

#include "compiler/builder/views.h"
#include "compiler/optimize/access.h"

namespace ingot {

/// How one tensor of weights is used.
struct WeightUse {
  /// The axes that a result's terms differ in. Empty for a table that is only looked up.
  Axes summed;
  bool isLookedUp = false;
};

/// A contraction of such weights.
struct WeightedSum {
  ir::ContractOp op;
  mlir::Value weights;
  /// The other operand: its number, and what it reads in the axes of the contraction.
  unsigned side;
  Access activations;
};

struct FloatWeights {
  /// Constants, in the order of the model.
  llvm::MapVector<mlir::Value, WeightUse> tensors;
  std::vector<WeightedSum> sums;
};
FloatWeights findFloatWeights(const ir::Program& program);

/// Each scale serves the elements that differ in `axes`, or with `block` so many along the one
/// axis.
struct Grouping {
  Axes axes;
  int64_t block = 0;

  static Grouping of(ArrayRef<Dim> shape, const WeightUse& use, bool wantsFourBits);
};

/// The codes, and the scales that come closest to the weights.
std::pair<Tensor, Tensor> quantizeWeights(Tensor weights, const Grouping& grouping);
/// In f32.
Tensor dequantizeWeights(Tensor codes, Tensor scales, const Grouping& grouping);

/// Rounds the activations of the sums to 8 bits. Those with a range have a fixed scale, and the
/// others find one for each row in each call.
void quantizeActivations(Builder& builder, ArrayRef<WeightedSum> sums,
                         const llvm::DenseMap<mlir::Value, std::pair<double, double>>& ranges);

}  // namespace ingot

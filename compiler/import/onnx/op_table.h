// The table of ONNX ops. Each file in ops/ holds one family: its functions, then its rows.
#pragma once

#include "compiler/builder/elementwise.h"
#include "compiler/builder/evaluate.h"
#include "compiler/builder/views.h"
#include "compiler/import/onnx/node.h"

namespace ingot::onnx {

using enum ElementType;

inline constexpr size_t kVariadic = std::numeric_limits<size_t>::max();

struct Op {
  std::string_view name;
  size_t maxInputs;
  /// Gives at least the outputs that the node wants.
  Values (*build)(Node&);
};
using Ops = std::vector<Op>;

Ops activationOps();
Ops arithmeticOps();
Ops attentionOps();
Ops castOps();
Ops controlFlowOps();
Ops convolutionOps();
Ops creationOps();
Ops detectionOps();
Ops featureOps();
Ops fusedAttentionOps();
Ops indexingOps();
Ops linearModelOps();
Ops matrixOps();
Ops normalizationOps();
Ops packingOps();
Ops poolingOps();
Ops quantizationOps();
Ops randomOps();
Ops recurrentOps();
Ops reductionOps();
Ops resamplingOps();
Ops sequenceOps();
Ops shapeOps();
Ops signalOps();
Ops slicingOps();
Ops textOps();
Ops trainingOps();
Ops treeOps();

/// The first output of another op, which reads its attributes from `node`.
Tensor buildAs(std::string_view op, Node& node, Values inputs);

/// An activation that an attribute names, in any letter case. If it has parameters, it removes them
/// from the fronts of the lists, or takes its defaults.
Tensor activationNamed(std::string_view name, Tensor x, ArrayRef<double>& alphas,
                       ArrayRef<double>& betas);

/// Narrow floats as f32, so that a composite op rounds only once.
inline Tensor widen(Tensor x) { return cast(x, computeType(x.type())); }
/// Fails unless `x` has a float type.
Tensor floats(Tensor x);
/// Gives `values` trailing axes, so that its first lines up with axis 1 of `x`.
Tensor perChannel(Tensor values, Tensor x);

}  // namespace ingot::onnx

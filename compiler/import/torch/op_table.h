// The ops of the torch dialect, by family. Each family is a file with a table at its end.
#pragma once

#include <vector>

#include "compiler/import/mlir/front_end.h"
#include "compiler/import/torch/call.h"
#include "compiler/import/torch/conventions.h"

namespace ingot::torch_import {

/// A row of a table. `names` has spaces between names that share a handler. They are written as in
/// PyTorch: `prims::iota`, or without `aten::` just `add.Tensor`. The dialect's own are `::name`.
struct Op {
  Op(const char* names, Values (*handler)(Call&), mlir_import::OpSyntax syntax = {});
  Op(const char* names, Tensor (*handler)(Call&), mlir_import::OpSyntax syntax = {});
  /// For a terminator.
  Op(const char* names, std::nullptr_t, mlir_import::OpSyntax syntax);
  // A formula of the first few arguments, for Call::pointwise.
  Op(const char* names, Scalar (*formula)(Scalar));
  Op(const char* names, Scalar (*formula)(Scalar, Scalar), UnroundedFrom unrounded = {});
  Op(const char* names, Scalar (*formula)(ScalarOperand, ScalarOperand),
     UnroundedFrom unrounded = {});
  Op(const char* names, Scalar (*formula)(Scalar, Scalar, Scalar), UnroundedFrom unrounded = {});
  Op(const char* names, Scalar (*formula)(Scalar, Scalar, Scalar, Scalar),
     UnroundedFrom unrounded = {});

  const char* names;
  std::function<Values(Call&)> handler;
  mlir_import::OpSyntax syntax;
};
using Ops = std::vector<Op>;

Ops structureOps();
Ops numberOps();
Ops symbolicShapeOps();
Ops pointwiseOps();
Ops mathOps();
Ops activationOps();
Ops creationOps();
Ops shapeOps();
Ops slicingOps();
Ops rearrangingOps();
Ops indexingOps();
Ops reductionOps();
Ops sortingOps();
Ops matrixOps();
Ops solverOps();
Ops convolutionOps();
Ops poolingOps();
Ops normalizationOps();
Ops resamplingOps();
Ops lossOps();
Ops fourierOps();
Ops recurrentOps();
Ops quantizationOps();
Ops ingotOps();

/// `!torch.NAME`.
mlir::Type torchType(mlir::MLIRContext* context, const llvm::Twine& name);
/// What follows `!torch.`, or nothing for another dialect's type.
llvm::StringRef torchTypeName(mlir::Type type);
/// The name in the tables of an op of the source, such as `aten.add.Tensor`.
llvm::StringRef opName(mlir::Operation* op);

/// FrontEnd::refineInputs: names and bounds sizes as `torch.bind_symbolic_shape` says.
void nameInputSizes(mlir_import::Translator& translator, mlir::Region& body,
                    llvm::MutableArrayRef<Input> inputs);

/// FrontEnd::extraResults: a call never writes its inputs, so their new contents are returned.
std::vector<Result> overwrittenArguments(mlir_import::Translator& translator, mlir::Region& body);

}  // namespace ingot::torch_import

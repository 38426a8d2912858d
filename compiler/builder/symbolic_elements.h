// Works out single elements of tensors while importing, as constants or as formulas of sizes.
#pragma once

#include <unordered_map>

#include "compiler/builder/builder.h"
#include "reference/scalars.h"

namespace ingot {

class SymbolicElements {
 public:
  /// With `areSizes`, a large element is the size of a tensor, so it is not meant to wrap.
  explicit SymbolicElements(bool areSizes = false) : areSizes_(areSizes) {}

  /// Of an integer or bool tensor.
  std::optional<Dim> dim(mlir::Value tensor, ArrayRef<Dim> indices);
  std::optional<reference::Cell> constant(mlir::Value tensor, ArrayRef<Dim> indices);

  /// Dims never wrap. Arithmetic that may well wrap is left for run time, and the rest is taken not
  /// to overflow. This makes a call fail where it does.
  void requireAssumptions(Builder& builder) const;

  /// Unknown, a constant of any type, or an integer or bool that depends on symbols.
  using Known = std::variant<std::monostate, reference::Cell, Dim>;

 private:
  /// One run of a map's body.
  struct Frame {
    ArrayRef<Dim> axes;
    llvm::SmallDenseMap<uint64_t, Dim> variables;
    llvm::SmallDenseMap<mlir::Value, Known> values;

    Dim resolve(const Dim& dim) const;
  };
  using Element = std::pair<mlir::Value, Indices>;
  struct ElementHash {
    size_t operator()(const Element& element) const;
  };

  Known tryElement(mlir::Value tensor, ArrayRef<Dim> indices);
  Known element(mlir::Value tensor, ArrayRef<Dim> indices);
  Known compute(mlir::Value tensor, ArrayRef<Dim> indices);
  Known fromWholeTensor(mlir::Value tensor, ArrayRef<Dim> indices);
  template <typename Op>
  Known read(Op op, const Frame& frame);
  /// False when it cannot tell what the ops do.
  bool run(mlir::Region& body, Frame& frame);
  bool run(ir::LoopOp loop, Frame& frame);
  Known apply(ir::ApplyOp op, const Frame& frame);
  Known fit(const Dim& value, ElementType type);

  std::unordered_map<Element, Known, ElementHash> elements_;
  llvm::DenseMap<mlir::Value, std::optional<HostTensor>> wholeTensors_;
  bool areSizes_;
  /// Values that must fit in a type.
  std::vector<std::pair<Dim, ElementType>> assumptions_;
  unsigned depth_ = 0;
  int64_t steps_ = 0;
};

}  // namespace ingot

// The builder that all importers share. It makes the dialect's ops; the other headers of this
// folder build NumPy-like functions on it. Bad operands throw Error, with no location in the
// message: the importer, which knows the source op, adds that.
//
// Callbacks that take indices build a scalar body, and run once. Tensor ops that are made during
// one are placed before the op that is being built, so they cannot use its indices.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "compiler/builder/scalar.h"
#include "compiler/ir/program.h"
#include "format/error.h"
#include "format/host_tensor.h"

namespace ingot {

inline constexpr size_t kMaxRank = 64;

class Tensor {
 public:
  Tensor() = default;
  Tensor(Builder& builder, mlir::Value value) : builder_(&builder), value_(value) {}

  explicit operator bool() const { return static_cast<bool>(value_); }
  Builder& builder() const { return *builder_; }
  mlir::Value value() const { return value_; }
  ElementType type() const { return ir::elementOf(value_); }
  /// Stays valid as long as the program.
  ArrayRef<Dim> shape() const { return ir::shapeOf(value_); }
  int64_t rank() const { return static_cast<int64_t>(shape().size()); }
  /// Counts a negative axis from the end, and fails for one that is out of range.
  int64_t axis(int64_t axis) const;
  Dim dim(int64_t axis) const { return shape()[this->axis(axis)]; }
  Dim count() const { return product(shape()); }

  /// In a body: an element. The caller makes sure that the indices are in range.
  Scalar operator()(ArrayRef<Dim> indices) const;
  /// In a nest's body, on one of its results.
  void store(ArrayRef<Dim> indices, Scalar value) const;

 private:
  Builder* builder_ = nullptr;
  mlir::Value value_;
};
using Tensors = llvm::SmallVector<Tensor, 2>;

llvm::SmallVector<mlir::Value, 2> valuesOf(ArrayRef<Tensor> tensors);
/// The element types of `tensors`, `times` over.
llvm::SmallVector<ElementType> typesOf(ArrayRef<Tensor> tensors, int times = 1);

/// How an input or a result is shown to the user.
struct PortInfo {
  std::string name;
  bool plainScalar = false;
  bool signless = false;
};
struct Input {
  PortInfo port;
  ElementType type;
  /// Each is a constant or a Dim::symbol. Inputs that share a symbol must agree on it.
  Shape shape;
};
struct Result {
  PortInfo port;
  Tensor tensor;
};

class Builder {
 public:
  explicit Builder(ir::Program& program);

  ir::Program& program() const { return program_; }
  /// Where the ops that follow come from: a FileLineColLoc, or a NameLoc for a named node.
  void setLocation(mlir::Location location) { location_ = location; }
  mlir::Location location() const { return location_; }

  // ---- Functions and state

  void function(std::string name, ArrayRef<Input> inputs,
                function_ref<std::vector<Result>(ArrayRef<Tensor>)> body);
  /// Adds to the program's initializer.
  void initialize(function_ref<void()> body);
  /// Declares a global, which `initialize` must set. Any non-constant dimension is dynamic.
  unsigned global(std::string name, ElementType type, ArrayRef<Dim> shape);
  Tensor getGlobal(unsigned global);
  void setGlobal(unsigned global, Tensor value);
  /// Adds a `check.*` assertion to the function, outside control flow. Its result numbers and
  /// location are filled in. `expected` is null for True and False.
  void check(format::AssertionT assertion, Tensor actual, Tensor expected);

  // ---- Sizes

  /// Makes sure that `condition` >= 0: now when that can be decided, otherwise at run time. Each
  /// `{}` in `message` stands for one of `values`. Under control flow it fails only if reached.
  void require(const Dim& condition, std::string_view message, ArrayRef<Dim> values = {});
  /// The message reads "`what`: 3 and 4 must be equal". Returns the simpler of the two.
  Dim requireEqual(const Dim& a, const Dim& b, std::string_view what);
  /// Makes sure that an affine `index` stays in [0, extent), unless `domain` is empty.
  void requireInRange(const Dim& index, const Dim& extent, ArrayRef<Dim> domain,
                      std::string_view what);
  /// A symbol with the given value, which must lie in `range`.
  Dim define(std::string name, const Dim& value, Interval range = {0, kMaxSize},
             std::vector<int64_t> typical = {});
  /// `size`, or a symbol for it if its formula is long. Formulas would otherwise double in length
  /// with each op that uses a size twice.
  Dim abbreviate(const Dim& size);
  /// The elements of an integer tensor of static shape, read when the program runs. Importers call
  /// `toDims` (evaluate.h), which does this only when it must.
  Shape measure(Tensor integers, Interval range = {});

  // ---- Tensors

  Tensor constant(const HostTensor& data);
  /// An i64 tensor of rank 1.
  Tensor integers(ArrayRef<int64_t> values);
  Tensor parameter(std::string_view scope, std::string_view key, ElementType type,
                   ArrayRef<Dim> shape);
  Tensor full(ArrayRef<Dim> shape, ElementType type, Number value);
  /// Each element is its index along `axis`.
  Tensor iota(ArrayRef<Dim> shape, int64_t axis, ElementType type);
  /// An i64 tensor of rank 1, and one of rank 0.
  Tensor fromDims(ArrayRef<Dim> dims);
  Tensor fromDim(const Dim& dim);
  /// Only for `nest` to fill.
  Tensor empty(ArrayRef<Dim> shape, ElementType type);
  Tensor opaque(Tensor x);
  /// See `view` in ops.td. `indices` and `guards` are written in axesOf(shape).
  Tensor view(Tensor source, ArrayRef<Dim> shape, ArrayRef<Dim> indices, ArrayRef<Dim> guards = {},
              uint64_t fill = 0);
  /// The tensor whose element at each index is what `element` gives. Like every function that
  /// takes a shape, it requires the sizes not to be negative.
  Tensor generate(ArrayRef<Dim> shape, function_ref<Scalar(ArrayRef<Dim>)> element);
  Tensors generateAll(ArrayRef<Dim> shape, function_ref<Scalars(ArrayRef<Dim>)> elements);
  /// See `nest` in ops.td. `body` takes the results, to read and store to, and a point of `domain`.
  Tensors nest(ArrayRef<Tensor> inits, ArrayRef<Dim> domain,
               function_ref<void(ArrayRef<Tensor>, ArrayRef<Dim>)> body);

  /// See `call` in ops.td.
  Tensors call(std::string_view name, std::string_view config, ArrayRef<Tensor> inputs,
               ArrayRef<mlir::Type> results, bool hasEffects);

  // ---- Control flow on the host. A condition is a bool tensor of one element.

  /// The branches agree in types and ranks, but may differ in sizes.
  Tensors ifElse(Tensor condition, function_ref<Tensors()> then, function_ref<Tensors()> otherwise);
  /// When `body` changes a size, both callbacks run again with a symbol for it. `varying` lists
  /// (value, axis) pairs that are known to change, to start with.
  Tensors whileLoop(ArrayRef<Tensor> inits, function_ref<Tensor(ArrayRef<Tensor>)> condition,
                    function_ref<Tensors(ArrayRef<Tensor>)> body,
                    ArrayRef<std::pair<size_t, size_t>> varying = {});

  // ---- Inside a body

  Scalar literal(ElementType type, Number value);
  Scalar literalBits(ElementType type, uint64_t bits);
  /// As an i64.
  Scalar index(const Dim& value);
  /// An integer as an index. The call fails, naming the source op, unless it is in [0, extent).
  Dim checkedIndex(Scalar value, const Dim& extent);
  Scalar apply(Primitive primitive, ElementType result, ArrayRef<Scalar> inputs);
  /// Runs `step` for each index in [0, extent), in order. `extent` may vary.
  Scalars loop(const Dim& extent, ArrayRef<Scalar> inits,
               function_ref<Scalars(const Dim&, ArrayRef<Scalar>)> step);
  /// One loop inside another for each of `extents`.
  Scalars loops(ArrayRef<Dim> extents, ArrayRef<Scalar> inits,
                function_ref<Scalars(ArrayRef<Dim>, ArrayRef<Scalar>)> step);
  /// Fills a region of a structured op, which takes scalars of the types `arguments`.
  Scalars scalarRegion(mlir::Region& region, ArrayRef<ElementType> arguments,
                       function_ref<Scalars(ArrayRef<Scalar>)> body);
  /// These two keep a kernel from being vectorised: prefer `select` and `loop`.
  Scalars branch(Scalar condition, function_ref<Scalars()> then, function_ref<Scalars()> otherwise);
  Scalars repeatWhile(ArrayRef<Scalar> inits, function_ref<Scalar(ArrayRef<Scalar>)> condition,
                      function_ref<Scalars(ArrayRef<Scalar>)> step);

  // ---- For the builder's own files, and for passes

  /// Copies a region into the current body. Returns what it yields for these axes and arguments.
  Scalars inlineRegion(mlir::Region& region, ArrayRef<Dim> axes, ArrayRef<Scalar> arguments = {});
  /// Where tensor ops go, and where scalar ops go.
  mlir::OpBuilder& tensorOps() { return tensorOps_; }
  mlir::OpBuilder& scalarOps() { return scalarOps_; }
  /// Checks the limits on rank and size, and that no size is negative.
  ir::TensorType tensorType(ElementType type, ArrayRef<Dim> shape);
  ir::ScalarType scalarType(ElementType type) { return scalarOps_.getType<ir::ScalarType>(type); }
  Tensors resultsOf(mlir::Operation* op);

 private:
  struct PendingCheck {
    format::AssertionT assertion;
    Tensor actual, expected;
  };

  ir::Program& program_;
  mlir::OpBuilder tensorOps_;
  mlir::OpBuilder scalarOps_;
  mlir::Location location_;
  std::vector<PendingCheck> checks_;
  std::unordered_map<Dim, Dim> abbreviations_;
  unsigned controlDepth_ = 0;
};

}  // namespace ingot

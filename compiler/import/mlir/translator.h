// Walks parsed MLIR as an interpreter would, and calls the builder where that would compute. Calls
// are inlined, so a region may be run many times, each time with other values.
#pragma once

#include <any>
#include <map>
#include <memory>
#include <set>
#include <typeindex>

#include "compiler/import/mlir/value.h"
#include "compiler/import/source.h"

namespace ingot::mlir_import {

class ParsedModel;

/// Of regions and calls together.
inline constexpr unsigned kMaxNesting = 200;

class Translator {
 public:
  Translator(std::shared_ptr<ParsedModel> model, const ImportOptions& options, Builder& builder);

  Builder& builder() const { return builder_; }
  const ImportOptions& options() const { return options_; }
  const ParsedModel& model() const { return *model_; }
  /// The source's context, which is not the program's.
  mlir::MLIRContext* context() const;
  /// A front end's own data, made on first use. It lasts for the whole model.
  template <typename State>
  State& state() {
    std::any& held = states_[typeid(State)];
    return held.has_value() ? std::any_cast<State&>(held) : held.emplace<State>();
  }
  /// The size that the user gave with `--dim`, if any. A name that nobody asks for is an error.
  std::optional<int64_t> givenSize(const std::string& name);
  void checkGivenSizesWereUsed() const;

  // ---- Running

  /// Runs a region on the host or, when called in a body, there. Gives the terminator's operands.
  /// Arguments and results are not converted.
  Values run(mlir::Region& region, ArrayRef<Value> arguments);
  /// The same, for the callbacks of Builder::ifElse and whileLoop.
  Tensors runTensors(mlir::Region& region, ArrayRef<Tensor> arguments);
  /// Runs a region inside a scalar body. Its values may be declared as tensors of rank 0.
  Scalars runScalars(mlir::Region& region, ArrayRef<Value> arguments);
  /// The same for some of a region's ops, whose arguments have been bound.
  void runScalarOps(ArrayRef<mlir::Operation*> ops);
  /// Runs the ops of a block up to its terminator, which it returns: null if there is none.
  mlir::Operation* runBlock(mlir::Block& block, ArrayRef<Value> arguments);
  void runOp(mlir::Operation* op);
  /// Whether a region is being run by `runScalars`.
  bool inBody() const { return inBody_; }
  /// The op with this `sym_name` in the module around `user`.
  mlir::Operation* symbol(mlir::Operation* user, std::string_view name);
  Values call(mlir::Operation* caller, std::string_view function, ArrayRef<Value> arguments);

  // ---- Values

  Value lookup(mlir::Value source) const;
  /// Later uses of `source` see `value`, such as the same tensor under better names for its sizes.
  void bind(mlir::Value source, Value value);
  /// `value` checked against a type, and with the static sizes that it declares.
  Value conform(const Value& value, mlir::Type type);

  /// A Dim becomes a tensor of rank 0, or a scalar, of `type`. Other values keep their own type.
  Tensor tensor(const Value& value, ElementType type = ElementType::I64);
  /// In a body. A tensor must have one element.
  Scalar scalar(const Value& value, ElementType type = ElementType::I64);
  /// The same for an op's operand, whose declared type a Dim takes.
  Tensor tensor(mlir::Operation* op, size_t operand);
  Scalar scalar(mlir::Operation* op, size_t operand);
  /// An integer or bool on the host. What is data is read when the program runs.
  Dim dim(const Value& value);
  Shape dims(const Value& value);
  /// Applies `function` directly when the inputs are scalars of a body, and otherwise as a map.
  Value elementwise(ArrayRef<Value> inputs, function_ref<Scalar(ArrayRef<Scalar>)> function);

  // ---- Types and constants. These honour ImportOptions::retype.

  /// Signless integers count as signed, and `index` as i64.
  ElementType elementType(mlir::Type type);
  /// Nothing for a type that is not a tensor or a number.
  std::optional<Declared> declared(mlir::Type type);
  /// From dense, splat or sparse elements, a `dense_resource`, or one number.
  Tensor constant(mlir::Attribute attribute);
  /// The same for a constant op: it is opaque when the options say so.
  Tensor data(mlir::Attribute attribute);
  /// Undoes what `data` hid, for an operand that is needed while importing. `dim`, `dims` and
  /// `scalar` do so themselves.
  Tensor reveal(Tensor x) const;

 private:
  std::shared_ptr<ParsedModel> model_;
  const ImportOptions& options_;
  Builder& builder_;
  llvm::DenseMap<mlir::Value, Value> values_;
  llvm::DenseMap<mlir::Type, std::optional<Declared>> declared_;
  llvm::DenseSet<mlir::Value> hidden_;
  mlir::SymbolTableCollection symbols_;
  llvm::SmallVector<mlir::Operation*> calls_;
  std::map<std::type_index, std::any> states_;
  std::set<std::string> askedSizes_;
  size_t opsRun_ = 0;
  unsigned depth_ = 0;
  bool inBody_ = false;
};

}  // namespace ingot::mlir_import

// A whole model in the dialect, as it passes from stage to stage.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "compiler/ir/dialect.h"

namespace ingot::ir {

struct Global {
  std::string name;
  ElementType type;
  /// A dimension that is not a constant may change with each `set_global`.
  Shape shape;
  /// For a flat global that stands for a tensor of the model: that tensor's shape, and the axis of
  /// it that is stored outermost.
  std::optional<std::pair<Shape, int64_t>> standsFor;
  /// For the global that holds the values of the symbols in those shapes, as its own sizes after
  /// the first: the symbols.
  std::optional<Shape> remembers;
};

struct Program {
  Program();
  /// An empty program that can take copies of the ops of another in `shared`.
  explicit Program(std::shared_ptr<mlir::MLIRContext> shared);

  /// The initializer, then the entry points.
  std::vector<FunctionOp> allFunctions() const;

  std::shared_ptr<mlir::MLIRContext> context;
  mlir::OwningOpRef<mlir::ModuleOp> module;
  std::string name = "module";
  /// See `Module` in module.fbs.
  std::string description;
  std::vector<FunctionOp> functions;
  /// One for each function.
  std::vector<format::SignatureT> signatures;
  /// Takes and returns nothing, and sets every global.
  FunctionOp initializer;
  std::vector<Global> globals;
  /// How many of the last functions read and write the state, and are not the model's own.
  size_t stateFunctions = 0;
};

/// Checks the rules of ops.td. A breach is a fault of the compiler, and the error says so.
void verify(const Program& program, std::string_view stage);

}  // namespace ingot::ir

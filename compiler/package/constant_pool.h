// The constants of a module, each stored once, in the order of their first use.
#pragma once

#include "compiler/ir/dialect.h"

namespace ingot {

class ConstantPool {
 public:
  /// The number of a `constant` or `parameter` op's tensor. Nothing for any other tensor.
  std::optional<uint32_t> numberOf(mlir::Value tensor);

  /// The bytes of each. A parameter has none.
  ArrayRef<Bytes> contents() const { return contents_; }

  /// Adds the constants to `module`, and returns the pieces of its file.
  std::vector<Bytes> writeModule(format::ModuleT module) &&;

 private:
  uint32_t add(const Bytes& bytes);
  uint32_t add(ir::ParameterOp parameter);

  llvm::DenseMap<mlir::Value, uint32_t> numbers_;
  std::unordered_multimap<uint64_t, uint32_t> byChecksum_;
  std::vector<std::unique_ptr<format::ConstantT>> constants_;
  /// One for each constant. A parameter's is empty.
  std::vector<Bytes> contents_;
  uint64_t dataSize_ = 0;
};

}  // namespace ingot

// The tensors and symbols that have values at some point of a call.
#pragma once

#include <llvm/ADT/DenseMap.h>

#include "compiler/ir/dialect.h"
#include "format/host_tensor.h"
#include "reference/formula.h"
#include "reference/scalars.h"

namespace ingot::reference {

class RoundingNoise;

/// A tensor that is still being written.
struct NewTensor {
  HostTensor tensor;
  std::byte* data;

  void set(int64_t position, Cell element) const {
    const size_t size = byteSize(tensor.type);
    element.write(data + position * size, size);
  }
};

inline Cell elementAt(const HostTensor& tensor, int64_t position) {
  const size_t size = byteSize(tensor.type);
  return Cell::read(tensor.bytes.data() + position * size, size);
}

/// Full of zeros.
NewTensor allocate(ElementType type, std::vector<int64_t> shape);
NewTensor copyOf(const HostTensor& tensor);
std::vector<HostTensor> finish(ArrayRef<NewTensor> tensors);

struct Environment {
  Symbols symbols;
  llvm::DenseMap<mlir::Value, HostTensor> tensors;
  /// Null in an exact run.
  RoundingNoise* noise = nullptr;

  const HostTensor& operator[](mlir::Value value) const;
  std::vector<HostTensor> operator[](mlir::ValueRange values) const;
  /// The sizes that a tensor's type says it has.
  std::vector<int64_t> shapeOf(mlir::Value value) const {
    return symbols.evaluate(ir::shapeOf(value));
  }
  NewTensor allocate(mlir::Value value) const {
    return reference::allocate(ir::elementOf(value), shapeOf(value));
  }
  /// Checks that `tensor` is what the value's type says.
  void set(mlir::Value value, HostTensor tensor);
};

}  // namespace ingot::reference

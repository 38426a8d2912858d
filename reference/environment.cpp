#include "reference/environment.h"

#include <cstdlib>
#include <cstring>

#include "format/signature.h"

namespace ingot::reference {

NewTensor allocate(ElementType type, std::vector<int64_t> shape) {
  const size_t size = denseByteSize(type, shape);
  const std::shared_ptr<void> memory(std::calloc(std::max<size_t>(size, 1), 1), std::free);
  if (!memory) fail("there is not enough memory for a tensor of {}", typeText(type, shape));
  return {{type, std::move(shape), Bytes(memory, memory.get(), size)},
          static_cast<std::byte*>(memory.get())};
}

NewTensor copyOf(const HostTensor& tensor) {
  NewTensor copy = allocate(tensor.type, tensor.shape);
  std::copy_n(tensor.bytes.data(), tensor.bytes.size(), copy.data);
  return copy;
}

std::vector<HostTensor> finish(ArrayRef<NewTensor> tensors) {
  std::vector<HostTensor> results;
  for (const NewTensor& each : tensors) results.push_back(each.tensor);
  return results;
}

const HostTensor& Environment::operator[](mlir::Value value) const {
  const auto found = tensors.find(value);
  if (found == tensors.end()) fail("internal error: a tensor is used where it has no value");
  return found->second;
}

std::vector<HostTensor> Environment::operator[](mlir::ValueRange values) const {
  std::vector<HostTensor> all;
  for (mlir::Value value : values) all.push_back((*this)[value]);
  return all;
}

void Environment::set(mlir::Value value, HostTensor tensor) {
  const ElementType type = ir::elementOf(value);
  const std::vector<int64_t> shape = shapeOf(value);
  if (tensor.type != type || tensor.shape != shape ||
      tensor.bytes.size() != denseByteSize(type, shape))
    fail("internal error: {} bytes of {} stand for {}", tensor.bytes.size(),
         typeText(tensor.type, tensor.shape), typeText(type, shape));
  tensors[value] = std::move(tensor);
}

}  // namespace ingot::reference

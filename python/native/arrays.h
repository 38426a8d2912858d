// Python's arrays as the C API's tensors, and back, without copies.
#pragma once

#include <optional>
#include <vector>

#include <ingot/ingot.h>
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

namespace ingot::python {

namespace nb = nanobind;

/// The memory of an object with the buffer protocol. It needs the GIL to be made and destroyed.
class Buffer {
 public:
  Buffer() = default;
  /// Throws unless the memory is one row-major block.
  explicit Buffer(nb::handle object, int flags = 0);
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer() { PyBuffer_Release(&view_); }

  /// Takes the memory of `object` if it is one row-major block, and says whether it did.
  bool borrow(nb::handle object);
  /// Nothing for a type that the buffer protocol cannot name, or for a foreign byte order.
  std::optional<ingot_type> type() const;
  ingot_tensor tensor(ingot_type type) const;
  void* data() const { return view_.buf; }
  size_t size() const { return view_.len; }

 private:
  Py_buffer view_{};
};

/// A writable NumPy array that keeps `owner` alive. Elements of a type that NumPy lacks become
/// unsigned integers of their size.
nb::object arrayOf(const ingot_tensor& tensor, nb::handle owner);

/// A read-only NumPy view of a DLPack tensor in host memory, in the same way, and its ingot_type.
nb::tuple viewOfDlpack(nb::handle tensor);

/// A row-major DLPack tensor on a GPU.
struct GpuArray {
  explicit GpuArray(nb::handle capsule);

  nb::ndarray<nb::ro> array;
  ingot_tensor tensor;
};

/// A DLPack capsule of a tensor on the GPU that DLPack names by those two numbers.
nb::object capsuleOf(const ingot_tensor& tensor, int deviceType, int deviceIndex, nb::handle owner);

}  // namespace ingot::python

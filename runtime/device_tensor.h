// A tensor that stays in a device's memory from one call to the next.
#pragma once

#include "format/host_tensor.h"
#include "runtime/driver.h"

namespace ingot::runtime {

/// Dense and row-major. Its elements never change, so copies share them. An Instance makes it, and
/// any instance on the same device takes it.
class DeviceTensor {
 public:
  ElementType type() const { return tensor_.type; }
  std::span<const int64_t> shape() const { return tensor_.shape; }
  size_t byteSize() const { return tensor_.bytes.size(); }

  /// Copies the elements to the host.
  void read(std::span<std::byte> destination) const {
    if (destination.size() != byteSize())
      fail("the tensor has {} bytes, and the destination {}", byteSize(), destination.size());
    device_->read({const_cast<std::byte*>(tensor_.bytes.data()), byteSize()}, 0, destination);
  }

  /// In the memory of a CUDA or HIP device. Null on any other.
  const void* address() const { return device_->hasAddresses() ? tensor_.bytes.data() : nullptr; }
  /// Its memory is not used again before what is now queued on a stream has run.
  void keepFor(void* stream) const { device_->follow(stream); }

 private:
  friend class Instance;

  std::shared_ptr<Device> device_;
  /// The address of its bytes is the handle of a buffer.
  HostTensor tensor_;
};

}  // namespace ingot::runtime

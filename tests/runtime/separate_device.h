// A device that behaves as a GPU does: it has a limited memory of its own.
#pragma once

#include <atomic>

#include "format/error.h"
#include "runtime/driver.h"

namespace ingot::runtime {

class SeparateDevice : public Device {
 public:
  explicit SeparateDevice(unsigned threads) : cpu_(openDevice("cpu", threads)) {}

  std::string_view target() const override { return "cpu"; }
  std::string description() const override { return "the CPU, as if it had its own memory"; }
  bool sharesHostMemory() const override { return false; }

  Buffer allocate(size_t size) override {
    if (size > capacity || used + size > capacity) fail("the device is out of memory");
    used += size;
    return cpu_->allocate(size);
  }
  void free(Buffer buffer) noexcept override {
    used -= buffer.size;
    cpu_->free(buffer);
  }
  void write(Buffer buffer, std::span<const std::byte> source) override {
    cpu_->write(buffer, source);
  }
  void read(Buffer buffer, size_t offset, std::span<std::byte> destination) override {
    cpu_->read(buffer, offset, destination);
  }
  std::unique_ptr<Code> load(const format::VariantT& variant) override {
    return cpu_->load(variant);
  }
  void run(const CommandList& commands) override { cpu_->run(commands); }

  /// In bytes.
  size_t capacity = SIZE_MAX / 2;
  std::atomic<size_t> used = 0;

 private:
  std::shared_ptr<Device> cpu_;
};

}  // namespace ingot::runtime

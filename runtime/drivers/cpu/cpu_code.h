// Loads a variant's machine code, after checking that this processor can run it.
#pragma once

#include "format/bytes.h"
#include "format/cpu_abi.h"
#include "runtime/driver.h"

namespace ingot::runtime {

class CpuCode final : public Code {
 public:
  explicit CpuCode(const format::VariantT& variant);

  format::CpuKernel kernel(size_t index) const { return kernels_[index]; }
  /// Throws the error that a kernel's nonzero status stands for.
  [[noreturn]] void failWith(size_t kernel, int32_t status) const;

 private:
  const format::VariantT& variant_;
  Bytes code_;
  std::vector<format::CpuKernel> kernels_;
};

}  // namespace ingot::runtime

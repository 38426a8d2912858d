// Compiles CUDA C++ with NVRTC, or HIP with HIPRTC, for one GPU.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "runtime/drivers/cuda/api.h"
#include "runtime/drivers/gpu/library.h"

namespace ingot::runtime::gpu::cuda {

class Compiler {
 public:
  /// The newest that suits both. The compute capability is 10 * major + minor, and the driver's
  /// version of CUDA is 1000 * major + 10 * minor.
  static Compiler nvrtc(int capability, int driverVersion);
  /// The architecture is such as `gfx942:sramecc+:xnack-`.
  static Compiler hiprtc(const std::string& architecture);

  /// An image to load: machine code, or PTX for a GPU that is newer than NVRTC.
  std::string compile(std::string_view source) const;
  /// Whether it compiles for sm_90a.
  bool hasWgmma() const { return hasWgmma_; }

 private:
  /// Returns why this NVRTC does not suit, or nothing.
  std::string adoptNvrtc(const Library& library, int capability, int driverVersion);
  void check(Result result) const;

  INGOT_SHARED_COMPILER_FUNCTIONS(INGOT_CUDA_POINTER)
  INGOT_NVRTC_FUNCTIONS(INGOT_CUDA_POINTER)

  const char* name_ = nullptr;
  bool givesPtx_ = false, hasWgmma_ = false;
  std::vector<std::string> options_;
};

/// Where a library of ROCm 6 or 7 may be.
std::vector<std::string> placesOfRocm(std::string_view library);

}  // namespace ingot::runtime::gpu::cuda

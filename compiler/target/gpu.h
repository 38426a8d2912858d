// What the code generator knows of a kind of GPU. Limits are those that all its devices have.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace ingot {

enum class ShaderLanguage : uint8_t { Spirv, Wgsl, Msl, Cuda };

struct GpuTarget {
  std::string_view name;
  ShaderLanguage language;
  std::string_view fileExtension;
  /// Storage buffers of one kernel, the status word included.
  size_t maxBuffers;
  /// Bytes of memory that the threads of a workgroup share.
  int64_t workgroupBytes;
  /// Threads of a workgroup. More would leave a tile's threads too few registers.
  int64_t maxThreads = 256;
  /// Threads that keep a device of some tens of cores busy.
  double busyThreads = 16384;
  /// Columns of a panel of packed weights, and those of the narrowest tile.
  int64_t panelColumns = 64, fewestColumns = 16;

  bool hasFloat64 = false;
  /// See format/gpu_abi.h.
  bool hasSubgroups = false;
  /// Whether its compilers compare NaNs and keep sums in order, as IEEE 754 says.
  bool followsIeee = true;
  /// Whether its compilers fold `x * 0` and `x - x` as if x were finite.
  bool assumesFinite = false;
  /// Whether it may run on Mesa's lavapipe, which ends all loops once a thread has made 65535
  /// trips.
  bool mayCutLoops = false;
  /// Whether each kernel is a shader of its own, and not one entry point among many.
  bool hasShaderPerKernel = false;
};

std::span<const GpuTarget> gpuTargets();

}  // namespace ingot

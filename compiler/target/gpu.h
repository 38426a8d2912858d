// What the code generator knows of a kind of GPU. Limits are those that all its devices have.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "format/element_type.h"

namespace ingot {

enum class ShaderLanguage : uint8_t { Spirv, Wgsl, Msl, Cuda, Hip };

/// An instruction by which a subgroup adds the product of two small matrices to sums of f32 or i32.
struct MatrixUnit {
  ElementType factor;
  int64_t rows, columns, depth;
  /// What a device needs for it: see format/gpu_abi.h.
  std::string feature;
  /// Whether the second factor may be stored with its columns side by side, and not its terms.
  bool readsAcross = false;
  /// Whether it drops digits of the factors, as TF32 does.
  bool isLossy = false;
  /// NVIDIA's manual says which thread holds which element, for `mma` and for `wgmma`, in which
  /// four subgroups work together. To all other languages a fragment is opaque.
  enum class Kind : uint8_t { Opaque, Mma, Wgmma } kind = Kind::Opaque;

  bool isTensorCore() const { return kind != Kind::Opaque; }
};

struct GpuTarget {
  /// That of `--target`, and for all but the portable record the kind of device.
  std::string_view name, family;
  ShaderLanguage language;
  std::string_view fileExtension;
  /// Storage buffers of one kernel, the status word included.
  size_t maxBuffers;
  /// Bytes of memory that the threads of a workgroup share.
  int64_t workgroupBytes;
  /// Threads of a workgroup. More would leave a tile's threads too few registers.
  int64_t maxThreads = 256;
  /// Threads that keep the device busy: some hundreds for each core.
  double busyThreads = 16384;
  /// Of a usual device of the family, if it has tensor cores.
  double cores = 0;
  /// Columns of a panel of depthwise weights, and those of the narrowest tile.
  int64_t panelColumns = 64, fewestColumns = 16;
  /// Threads that can exchange values by shuffles, and that share a matrix unit. Zero for none.
  int64_t subgroupSize = 0;
  std::vector<MatrixUnit> matrixUnits;
  /// Whether it can copy to workgroup memory asynchronously.
  bool copiesAsynchronously = false;

  bool hasFloat64 = false;
  /// Whether it converts f16 by itself, with subnormals, and stores 8 and 16 bits.
  bool hasNarrowTypes = false;
  /// Whether its compilers compare NaNs and keep sums in order, as IEEE 754 says.
  bool followsIeee = true;
  /// Whether its compilers fold `x * 0` and `x - x` as if x were finite, and its square roots and
  /// roundings need not keep infinities, NaNs and the sign of zero.
  bool assumesFinite = false;
  /// Whether it may run on Mesa's lavapipe, which ends all loops once a thread has made 65535
  /// trips.
  bool mayCutLoops = false;
  /// Whether each kernel is a shader of its own, and not one entry point among many.
  bool hasShaderPerKernel = false;
};

/// Those of one name stand together, from the best to the portable one.
std::span<const GpuTarget> gpuTargets();

}  // namespace ingot

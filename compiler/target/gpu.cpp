#include "compiler/target/gpu.h"

#include "format/gpu_abi.h"

namespace ingot {
namespace {

namespace abi = format::gpu;
using enum ElementType;
using enum ShaderLanguage;
using Units = std::vector<MatrixUnit>;

GpuTarget familyOf(GpuTarget target, std::string_view family, int64_t subgroupSize,
                   Units units = {}) {
  target.family = family;
  target.subgroupSize = subgroupSize;
  target.matrixUnits = std::move(units);
  return target;
}

/// Sixteen rows and columns. The 16-bit types have 16 terms.
Units squares(std::string_view feature, int64_t termsOfBytes) {
  return {{F16, 16, 16, 16, std::string(feature), true},
          {BF16, 16, 16, 16, std::string(feature), true},
          {I8, 16, 16, termsOfBytes, std::string(feature)}};
}

GpuTarget cooperative(GpuTarget target, std::string_view family, int64_t subgroupSize,
                      Units units) {
  for (MatrixUnit& unit : units)
    unit.feature =
        abi::cooperativeMatrices(unit.rows, unit.columns, unit.depth, nameOf(unit.factor));
  target.workgroupBytes = 32 << 10;
  return familyOf(std::move(target), family, subgroupSize, std::move(units));
}

GpuTarget withTensorCores(GpuTarget target, std::string_view family, MatrixUnit::Kind kind,
                          int64_t workgroupBytes, double cores) {
  Units units = squares(family, 32);
  units.push_back({F32, 16, 16, 8, std::string(family), false, true});
  for (MatrixUnit& unit : units) unit.kind = kind;
  target.workgroupBytes = workgroupBytes;
  target.copiesAsynchronously = true;
  target.cores = cores;
  return familyOf(std::move(target), family, 32, std::move(units));
}

std::vector<GpuTarget> allTargets() {
  // clang-format off
  const GpuTarget vulkan = {.name = "vulkan", .language = Spirv, .fileExtension = "spv",
      .maxBuffers = 16, .workgroupBytes = 16 << 10, .busyThreads = 32768, .hasFloat64 = true,
      .assumesFinite = true, .mayCutLoops = true, .hasShaderPerKernel = true};
  const GpuTarget webgpu = {.name = "webgpu", .language = Wgsl, .fileExtension = "wgsl",
      .maxBuffers = 8, .workgroupBytes = 16 << 10, .followsIeee = false,
      .assumesFinite = true, .mayCutLoops = true, .hasShaderPerKernel = true};
  const GpuTarget metal = {.name = "metal", .language = Msl, .fileExtension = "metal",
      .maxBuffers = 30, .workgroupBytes = 32 << 10, .subgroupSize = 32, .hasNarrowTypes = true};
  const GpuTarget cuda = {.name = "cuda", .language = Cuda, .fileExtension = "cu",
      .maxBuffers = 200, .workgroupBytes = 48 << 10, .busyThreads = 65536, .subgroupSize = 32,
      .hasFloat64 = true, .hasNarrowTypes = true};
  const GpuTarget hip = {.name = "hip", .language = Hip, .fileExtension = "hip",
      .maxBuffers = 200, .workgroupBytes = 64 << 10, .busyThreads = 65536, .subgroupSize = 32,
      .hasFloat64 = true, .hasNarrowTypes = true};
  // clang-format on
  const std::string apple(abi::kApple7);

  return {
      // NVIDIA's, AMD's, any with subgroups of 32, and lavapipe.
      cooperative(vulkan, "matrices-16x16x32", 32, squares("", 32)),
      cooperative(vulkan, "matrices-16x16x16", 32, squares("", 16)),
      familyOf(vulkan, "subgroups-32", 32),
      cooperative(vulkan, "matrices-8x8x8", 8, {{F16, 8, 8, 8, "", true}, {I8, 8, 8, 8}}),
      vulkan,
      webgpu,
      familyOf(metal, abi::kApple7, 32, {{F16, 8, 8, 8, apple, true}, {F32, 8, 8, 8, apple, true}}),
      metal,
      withTensorCores(cuda, abi::kSm90a, MatrixUnit::Kind::Wgmma, 227 << 10, 132),
      withTensorCores(cuda, abi::kSm80, MatrixUnit::Kind::Mma, 99 << 10, 108),
      cuda,
      familyOf(hip, abi::kCdna3, 64, squares(abi::kCdna3, 32)),
      familyOf(hip, abi::kRdna4, 32, squares(abi::kRdna4, 16)),
      familyOf(hip, abi::kRdna3, 32, squares(abi::kRdna3, 16)),
      hip,
  };
}

}  // namespace

std::span<const GpuTarget> gpuTargets() {
  static const std::vector<GpuTarget> kAll = allTargets();
  return kAll;
}

}  // namespace ingot

#include "compiler/target/target.h"

#include "format/error.h"

namespace ingot {

std::span<const GpuTarget> gpuTargets() {
  using enum ShaderLanguage;
  // clang-format off
  static constexpr auto kAll = std::to_array<GpuTarget>({
      {.name = "vulkan", .language = Spirv, .fileExtension = "spv",
       .maxBuffers = 16, .workgroupBytes = 16 << 10, .hasFloat64 = true,
       .assumesFinite = true, .mayCutLoops = true, .hasShaderPerKernel = true},
      {.name = "webgpu", .language = Wgsl, .fileExtension = "wgsl",
       .maxBuffers = 8, .workgroupBytes = 16 << 10, .followsIeee = false,
       .assumesFinite = true, .mayCutLoops = true, .hasShaderPerKernel = true},
      {.name = "metal", .language = Msl, .fileExtension = "metal",
       .maxBuffers = 30, .workgroupBytes = 32 << 10, .hasSubgroups = true},
      {.name = "cuda", .language = Cuda, .fileExtension = "cu",
       .maxBuffers = 200, .workgroupBytes = 48 << 10, .hasFloat64 = true, .hasSubgroups = true},
  });
  // clang-format on
  return kAll;
}

int64_t Target::columnMultiple(ElementType type) const {
  return cpu ? cpu->isa->lanes(type) : gpu.value().fewestColumns;
}

int64_t Target::panelColumns(ElementType type) const {
  return cpu ? cpu->isa->lanes(type) * std::ssize(cpu->isa->tileRows) : gpu.value().panelColumns;
}

Target chooseTarget(const std::string& name, const CpuOptions& options) {
  if (name == "cpu") {
    const CpuTarget cpu = chooseCpu(options);
    // Half of the cache is left for the rows. A gain of under a tenth is within the model's error.
    return {.cpu = cpu, .costs = {.panelBytes = cpu.residentBytes / 2, .winogradShare = 0.9}};
  }
  const std::span<const GpuTarget> gpus = gpuTargets();
  const auto found = std::ranges::find(gpus, name, &GpuTarget::name);
  if (found == gpus.end())
    fail("the target '{}' is not available; the targets are: cpu, {}", name,
         fmt::join(llvm::map_range(gpus, std::mem_fn(&GpuTarget::name)), ", "));
  // Fewer queries fill no tile. Each tile of features computes the scores anew.
  return {.gpu = *found,
          .costs = {.queriesToFuse = 8,
                    .mostFusedFeatures = 128,
                    .sorters = static_cast<int64_t>(found->busyThreads)}};
}

}  // namespace ingot

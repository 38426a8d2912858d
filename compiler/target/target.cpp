#include "compiler/target/target.h"

#include "format/error.h"

namespace ingot {

int64_t Target::columnMultiple(ElementType type) const {
  return cpu ? cpu->isa->lanes(type) : gpu.value().fewestColumns;
}

int64_t Target::panelColumns(ElementType type) const {
  return cpu ? cpu->isa->lanes(type) * std::ssize(cpu->isa->tileRows) : gpu.value().panelColumns;
}

Target chooseTarget(const std::string& name, const CpuOptions& options) {
  if (name == "cpu") {
    const CpuTarget cpu = chooseCpu(options);
    // A microcontroller has one core, and no room for transformed weights or blocked sums.
    if (cpu.architecture->isBare) return {.cpu = cpu, .costs = {.sorters = 1}};
    // With 16 lanes, unpacking a weight for each tile is cheap beside a trip through the cache.
    const int64_t rowsToUnpack = cpu.isa->lanes(ElementType::F32) >= 16 ? 21 : 5;
    // Half of the cache is left for the rows. A gain of under a tenth is within the model's error.
    return {.cpu = cpu,
            .costs = {.panelBytes = cpu.residentBytes / 2,
                      .gathersSlowly = true,
                      .bytesToReuse = static_cast<double>(cpu.residentBytes) / 2,
                      .winogradShare = 0.9,
                      .busyTasks = 16,
                      .shortestPart = 512,
                      .shortestPartOfRow = 65536,
                      .longestNetwork = 4096,
                      .stages = {.rowsToUnpack = rowsToUnpack}}};
  }
  Target target;
  std::vector<std::string_view> names;
  for (const GpuTarget& gpu : gpuTargets()) {
    if (gpu.family.empty()) names.push_back(gpu.name);
    if (gpu.name == name && gpu.family.empty()) target.gpu = gpu;
    if (gpu.name == name && !gpu.family.empty()) target.betterGpus.push_back(gpu);
  }
  if (!target.gpu)
    fail("the target '{}' is not available; the targets are: cpu, {}", name,
         fmt::join(names, ", "));
  const double threads = target.gpu->busyThreads;
  // Fewer queries fill no tile, and no tile has more features.
  target.costs = {.queriesToFuse = 8,
                  .mostFusedFeatures = 256,
                  .busyThreads = threads,
                  .busyTasks = threads / static_cast<double>(target.gpu->maxThreads),
                  .sorters = static_cast<int64_t>(threads)};
  return target;
}

}  // namespace ingot

// Changes to a target's record, by which tests reach forms that small programs would not get.
#pragma once

#include "compiler/pipeline.h"
#include "compiler/target/target.h"

namespace ingot {

/// Every optimization is taken wherever it is right, and in blocks of a few rows.
inline void ignoreCosts(Target& target) {
  target.costs.queriesToFuse = target.costs.keysToSearchMask = 0;
  target.costs.mostFusedFeatures = INFINITY;
  target.costs.shortestPart = target.costs.shortestPartOfRow = 0;
  target.costs.updatesToSort = 2;
  target.costs.longestSerialScan = 0;
  if (!target.cpu) return;
  target.costs.winogradShare = INFINITY;
  target.costs.productsToTestRange = target.costs.usesToTestRange = 0;
  target.costs.panelBytes = 4 << 10;
  target.costs.bytesToReuse = target.costs.bytesToStream = target.costs.tilesToInterleave = 0;
  target.cpu->wideRowBytes = target.cpu->bytesToSweep = 0;
  if (target.cpu->is("x86_64")) target.cpu->bytesToBypassCaches = 1;
  if (target.cpu->has("avx512bw")) target.cpu->bytesToGather = 1;
  target.costs.stages = {.leastBytes = 0,
                         .leastEstimatedBytes = 0,
                         .fewestBlocks = 0,
                         .sharedBytes = INFINITY,
                         .fewestRows = 7,
                         .mostRows = 7,
                         .usualRows = 7,
                         .fewestTiles = 7,
                         .rowsToUnpack = 4,
                         .mostRowsToUnpack = 7};
}

/// Takes the tiles of the architecture's widest vectors of at most `bytes`, which LLVM makes of
/// those that the CPU has. The widest of all come with every dot product.
inline void useVectorsOf(int64_t bytes, Target& target) {
  if (!target.cpu) return;
  CpuTarget& cpu = *target.cpu;
  const std::vector<Isa>& isas = cpu.architecture->isas;
  cpu.isa = &*std::ranges::find_if(
      isas, [&](const Isa& isa) { return isa.feature.empty() || isa.vectorBytes <= bytes; });
  cpu.multiplierLanes = cpu.isa->lanes(ElementType::F32);
  if (bytes < isas[0].vectorBytes) return;
  cpu.dots.clear();
  for (const auto& [dot, feature] : cpu.architecture->dots) cpu.dots.push_back(dot);
}

/// For a test of a choice that differs between processors.
inline CompileOptions forProcessor(std::string cpu, std::string triple = "x86_64-linux") {
  CompileOptions options;
  options.cpu = std::move(cpu);
  options.triple = std::move(triple);
  return options;
}

/// Zero bytes leave the CPU's own vectors.
inline CompileOptions withVectorsOf(int64_t bytes, CompileOptions options) {
  if (bytes == 0) return options;
  options.adjustTarget = [bytes, earlier = options.adjustTarget](Target& target) {
    if (earlier) earlier(target);
    useVectorsOf(bytes, target);
  };
  return options;
}

}  // namespace ingot

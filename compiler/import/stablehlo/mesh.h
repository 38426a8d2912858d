// Shardy's meshes of devices, and the regions that `jax.shard_map` runs on each of them.
#pragma once

#include "compiler/import/mlir/front_end.h"

namespace ingot::mlir_import::stablehlo {

OpRules shardyOps();
/// `all_reduce` and its kin, and `partition_id`.
OpRules collectiveOps();

/// The devices that a region runs on. Ingot runs them all on its one device.
struct Shards {
  std::vector<std::string> axes;
  Axes sizes;
  /// For each shard, its coordinates in the mesh.
  std::vector<Axes> places = {{}};
  /// The shard whose ops are being translated.
  size_t current = 0;

  size_t axisNamed(llvm::StringRef name) const;
  /// A shard's row-major position along the named axes, and how many positions there are.
  std::pair<int64_t, int64_t> positionOf(size_t shard, ArrayRef<std::string> along) const;
  int64_t idOf(size_t shard) const { return positionOf(shard, axes).first; }
};

/// One list of values for each shard.
using Sharded = std::vector<Values>;

/// Runs a region for all of the translator's `Shards`, op by op, so that collectives find the
/// operands of each.
Sharded runInLockstep(Translator& translator, mlir::Region& region, const Sharded& arguments);

}  // namespace ingot::mlir_import::stablehlo

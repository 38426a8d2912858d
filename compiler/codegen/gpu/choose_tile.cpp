#include "compiler/codegen/gpu/choose_tile.h"

#include <bit>

#include "compiler/codegen/gpu/memory_access.h"
#include "compiler/ir/rewriting.h"

namespace ingot::gpu {
namespace {

using codegen::Kernel;

constexpr int64_t kFewFeatures = 32, kMostFeatures = 256;

/// In vec4s.
int64_t roomForStep(const Tile& tile, int64_t columns, int64_t depth, const TiledSum& sum,
                    const MatrixUnit* unit, bool stagesRows) {
  return Panel(unit, columns, depth, sum.liesAlongTerms).size() +
         (stagesRows ? Panel(unit, tile.rows, depth, true).size() : 0);
}

void sortBy(std::vector<Tile>& tiles, function_ref<double(const Tile&)> cost) {
  std::ranges::stable_sort(tiles, {}, [&](const Tile& tile) {
    return std::tuple(cost(tile), -tile.rows, -tile.columns);
  });
}

/// For FMAs and for opaque fragments.
class PlainTiles {
 public:
  PlainTiles(const Kernel& kernel, const TiledForm& form, const GpuTarget& target)
      : kernel_(kernel), form_(form), target_(target), unit_(matrixUnitFor(form, target)) {}

  std::vector<Tile> ranked() const {
    std::vector<Tile> tiles;
    for (Tile tile : form_.attention ? ofAttention() : std::vector(kTiles.begin(), kTiles.end())) {
      tile.matrixUnits = unit_ != nullptr;
      tile.stages = unit_ || (target_.copiesAsynchronously && !form_.attention) ? 2 : 1;
      // A deeper step has fewer barriers for its work.
      for (const int64_t vec4s : {4, 2}) {
        tile.depth = vec4s * runOf(unit_);
        if (!fits(tile)) continue;
        tiles.push_back(tile);
        break;
      }
    }
    sortBy(tiles, [&](const Tile& tile) { return cost(tile); });
    return tiles;
  }

 private:
  /// In multiplications by FMA: a load from workgroup memory, and one from a buffer. A matrix unit
  /// does kMatrixSpeed in the time of one.
  static constexpr double kWorkgroupLoad = 2, kBufferLoad = 8, kMatrixSpeed = 8;
  static constexpr auto kTiles = std::to_array<Tile>({
      {128, 128, 8, 8},
      {128, 64, 8, 8},
      {64, 64, 8, 4},
      {32, 64, 4, 4},
      {32, 32, 4, 4},
      {64, 16, 4, 4},
      {16, 64, 4, 4},
  });

  /// A thread has four rows, and a tile has all of a head's features.
  std::vector<Tile> ofAttention() const {
    const auto columns = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(
        std::clamp<double>(estimate(kernel_.domain.back()), kFewFeatures, kMostFeatures))));
    const int64_t across = columns == kFewFeatures ? 8 : 16;
    std::vector<Tile> tiles;
    for (const int64_t rows : {64, 32, 16})
      tiles.push_back({rows, columns, kVec4, columns / across});
    return tiles;
  }

  /// In vec4s, for a sum with so many columns.
  int64_t roomFor(const Tile& tile, int64_t columns, const TiledSum& sum, bool stagesRows) const {
    return std::max(
        tile.stages * roomForStep(tile, columns, tile.depth, sum, unit_, stagesRows),
        unit_ ? rowsOfRound(tile, columns, *unit_, target_.subgroupSize) * (columns / kVec4 + 1)
              : tile.threads());
  }

  bool fits(const Tile& tile) const {
    int64_t vec4s = roomFor(tile, tile.columns, form_.outer, !form_.attention);
    if (form_.attention) {
      const int64_t keys = keysOfBlock(tile, unit_);
      if (const std::optional<TiledSum>& scores = form_.attention->product)
        vec4s = std::max(vec4s, roomFor(tile, keys, *scores, true));
      vec4s += Panel(unit_, tile.rows, keys, true).size();
      if (keys % tile.depth != 0) return false;
    }
    return vec4s * kVec4Bytes <= target_.workgroupBytes && tile.threads() <= target_.maxThreads &&
           tile.threads() >= kTiles.back().threads() &&
           (!unit_ || (tile.rows >= unit_->rows && tile.depth >= unit_->depth));
  }

  /// The best wastes least on padding, on loads, and on cores that have no work.
  double cost(const Tile& tile) const {
    const double threads =
        ir::estimateCount(tileCounts(kernel_, form_.outer, tile)) * tile.threads();
    const double loads = kWorkgroupLoad * (tile.threadRows + tile.threadColumns) +
                         kBufferLoad * (tile.rows + tile.columns) / tile.threads();
    const double products = tile.threadRows * tile.threadColumns;
    return std::hypot(threads, target_.busyThreads / 2) *
           (unit_ ? products / kMatrixSpeed + loads * kVec4 / runOf(unit_) : products + loads);
  }

  const Kernel& kernel_;
  const TiledForm& form_;
  const GpuTarget& target_;
  const MatrixUnit* const unit_;
};

/// A warp has 8 rows for each row of a thread, and 4 columns for each column.
class TensorCoreTiles {
 public:
  TensorCoreTiles(const Kernel& kernel, const TiledForm& form, const GpuTarget& target,
                  const MatrixUnit& unit)
      : kernel_(kernel), form_(form), target_(target), unit_(unit) {}

  std::vector<Tile> ranked() const {
    std::vector<Tile> tiles = form_.attention ? ofAttention() : ofMatmul();
    for (Tile& tile : tiles) tile.matrixUnits = true;
    sortBy(tiles, [&](const Tile& tile) { return cycles(tile); });
    return tiles;
  }

 private:
  static constexpr auto kOfWgmma = std::to_array<Tile>({
      {128, 256, 2, 64},
      {128, 192, 2, 48},
      {128, 128, 4, 32},
      {128, 64, 4, 16},
      {64, 128, 2, 32},
      {64, 64, 2, 16},
      {64, 32, 2, 8},
  });
  static constexpr auto kOfMma = std::to_array<Tile>({
      {128, 256, 8, 16},
      {128, 128, 8, 16},
      {128, 64, 8, 8},
      {64, 64, 4, 8},
      {32, 64, 2, 8},
      {32, 32, 2, 4},
      {64, 16, 2, 4},
      {16, 64, 2, 4},
  });

  bool isWgmma() const { return unit_.kind == MatrixUnit::Kind::Wgmma; }

  /// Whether both factors are copied as they lie. Others pass through registers.
  bool isCopied(const TiledSum& c) const {
    return comesInVec4s(kernel_, c, 0, unit_.factor, true) &&
           comesInVec4s(kernel_, c, 1, unit_.factor, c.liesAlongTerms || !unit_.readsAcross);
  }

  /// Two workgroups on a core hide each other's waits. With no more, longer pipelines have to.
  int64_t stagesFor(const Tile& tile) const {
    constexpr int64_t kUsualStages = 4, kMostStages = 8;
    const int64_t step =
        roomForStep(tile, tile.columns, tile.depth, form_.outer, &unit_, true) * kVec4Bytes;
    const int64_t sharers = isWgmma() ? kResidentThreads / tile.threads() : 1;
    const int64_t usual = std::min(kUsualStages, target_.workgroupBytes / sharers / step);
    if (countOf(tile) > 2 * target_.cores) return usual;
    return std::clamp(target_.workgroupBytes / 2 / step, usual, kMostStages);
  }

  std::vector<Tile> ofMatmul() const {
    constexpr int64_t kMostSumsBesideFactors = 64;
    const bool copied = isCopied(form_.outer);
    const bool isDeep =
        isWgmma() && copied && estimate(form_.outer.sum.length()) > 4 * runOf(&unit_);
    std::vector<Tile> tiles;
    for (Tile tile : isWgmma() ? ArrayRef<Tile>(kOfWgmma) : ArrayRef<Tile>(kOfMma)) {
      if (!copied && tile.threadRows * tile.threadColumns > kMostSumsBesideFactors) continue;
      tile.depth = (isDeep ? 8 : 4) * runOf(&unit_);
      tile.stages = stagesFor(tile);
      tiles.push_back(tile);
    }
    return tiles;
  }

  /// A warp has 16 queries, with all their features and all the keys of a block.
  std::vector<Tile> ofAttention() const {
    constexpr int64_t kMostSums = 128 + 32;
    const int64_t columns = llvm::alignTo(
        std::clamp<double>(estimate(kernel_.domain.back()), 1, kMostFeatures), kFewFeatures);
    std::vector<Tile> tiles;
    for (int64_t rows = 128; rows >= (isWgmma() ? 64 : 16); rows /= 2)
      for (int64_t keys = isWgmma() ? 128 : 64; keys >= 16; keys /= 2) {
        const Tile tile = {rows, columns, 2, columns / 4, keys, 2};
        int64_t vec4s = 2 * roomForStep(tile, columns, keys, form_.outer, &unit_, false);
        if (const std::optional<TiledSum>& scores = form_.attention->product) {
          const int64_t depth = depthOfScores(*scores, unit_);
          vec4s += roomForStep(tile, keys, depth, *scores, &unit_, true) +
                   roomForStep(tile, keys, depth, *scores, &unit_, !keepsQueries(*scores));
        }
        const bool isHalfEmpty = keys > 16 && 2 * rangeOf(form_.outer.sum.length()).high <= keys;
        if (isHalfEmpty || vec4s * kVec4Bytes > target_.workgroupBytes ||
            (columns + keys) / 2 > kMostSums)
          continue;
        tiles.push_back(tile);
        break;
      }
    return tiles;
  }

  double countOf(const Tile& tile) const {
    return ir::estimateCount(tileCounts(kernel_, form_.outer, tile));
  }

  /// Of the core with the most tiles. A step waits for its products or for its loads.
  double cycles(const Tile& tile) const {
    // What a core does in a cycle: products, by the bytes of one factor; bytes from the
    // second-level cache; and results.
    const double productBytes = isWgmma() ? 4096 : 2048, loadedBytes = 40, results = 8;
    const double steps = std::ceil(estimate(form_.outer.sum.length()) / tile.depth);
    const double bytes = tile.depth * byteSize(unit_.factor), sums = tile.rows * tile.columns;
    const double step =
        std::max(sums * bytes / productBytes, (tile.rows + tile.columns) * bytes / loadedBytes);
    return std::ceil(countOf(tile) / target_.cores) * (steps * step + sums / results);
  }

  const Kernel& kernel_;
  const TiledForm& form_;
  const GpuTarget& target_;
  const MatrixUnit& unit_;
};

}  // namespace

std::vector<Tile> tilesFor(const Kernel& kernel, const TiledForm& form, const GpuTarget& target) {
  const MatrixUnit* unit = matrixUnitFor(form, target);
  return unit && unit->isTensorCore() ? TensorCoreTiles(kernel, form, target, *unit).ranked()
                                      : PlainTiles(kernel, form, target).ranked();
}

}  // namespace ingot::gpu

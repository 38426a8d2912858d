#include "compiler/codegen/gpu/tile.h"

#include <bit>

#include "compiler/codegen/gpu/memory_access.h"
#include "compiler/ir/rewriting.h"

namespace ingot::gpu {
namespace {

/// In multiplications by FMA: a load from workgroup memory, and one from a buffer. A matrix unit
/// does kMatrixSpeed in the time of one.
constexpr double kWorkgroupLoad = 2, kBufferLoad = 8, kMatrixSpeed = 8;
constexpr int64_t kMostFeatures = 256;

constexpr auto kTiles = std::to_array<Tile>({
    {128, 128, 8, 8},
    {128, 64, 8, 8},
    {64, 64, 8, 4},
    {32, 64, 4, 4},
    {32, 32, 4, 4},
    {64, 16, 4, 4},
    {16, 64, 4, 4},
});

int64_t runOf(const MatrixUnit* unit) {
  return unit ? std::min<int64_t>(kVec4Bytes / byteSize(unit->factor), unit->depth) : kVec4;
}

/// In vec4s, for a sum with so many columns.
int64_t roomFor(const Tile& tile, int64_t columns, const TiledSum& sum, const MatrixUnit* unit,
                bool stagesRows, const GpuTarget& target) {
  const int64_t step = Panel(unit, columns, tile.depth, sum.liesAlongTerms).size() +
                       (stagesRows ? Panel(unit, tile.rows, tile.depth, true).size() : 0);
  if (!unit) return std::max(step, tile.threads());
  return std::max(2 * step,
                  rowsOfRound(tile, columns, *unit, target.subgroupSize) * (columns / kVec4 + 1));
}

bool fits(const Tile& tile, const TiledForm& form, const MatrixUnit* unit,
          const GpuTarget& target) {
  int64_t vec4s = roomFor(tile, tile.columns, form.outer, unit, !form.attention, target);
  if (form.attention) {
    const int64_t keys = keysOfBlock(tile, unit);
    if (const std::optional<TiledSum>& scores = form.attention->product)
      vec4s = std::max(vec4s, roomFor(tile, keys, *scores, unit, true, target));
    vec4s += Panel(unit, tile.rows, keys, true).size();
    if (keys % tile.depth != 0) return false;
  }
  return vec4s * kVec4Bytes <= target.workgroupBytes && tile.threads() <= target.maxThreads &&
         tile.threads() >= kTiles.back().threads() &&
         (!unit || (tile.rows >= unit->rows && tile.depth >= unit->depth));
}

/// A thread of attention has four rows, and a tile has all of a head's features.
std::vector<Tile> attentionTiles(double features) {
  constexpr int64_t kFewFeatures = 32;
  const auto columns = static_cast<int64_t>(std::bit_ceil(
      static_cast<uint64_t>(std::clamp<double>(features, kFewFeatures, kMostFeatures))));
  const int64_t across = columns == kFewFeatures ? 8 : 16;
  std::vector<Tile> tiles;
  for (const int64_t rows : {64, 32, 16}) tiles.push_back({rows, columns, kVec4, columns / across});
  return tiles;
}

}  // namespace

/// Lines for matrix units are a vec4 longer than they need be, so that eight of them start in
/// different banks.
Panel::Panel(const MatrixUnit* unit, int64_t width, int64_t depth, bool liesAlongTerms)
    : run(runOf(unit)),
      alongTerms(liesAlongTerms || (unit && !unit->readsAcross)),
      lines(alongTerms ? width : depth),
      vec4s((alongTerms ? depth : width) / run),
      stride(unit ? vec4s | 1 : vec4s) {}

Dim Panel::place(const Dim& line, const Dim& vec4) const {
  if (!isInterleaved) return line * stride + vec4;
  return vec4 * lines + mod(line, kVec4) * (lines / kVec4) + floorDiv(line, kVec4);
}

const MatrixUnit* matrixUnitFor(const TiledForm& form, const GpuTarget& target) {
  const ElementType type = form.outer.type;
  const bool isOfOneType =
      !form.attention || !form.attention->product || form.attention->product->type == type;
  auto find = [&](ElementType factor) {
    const auto found = std::ranges::find(target.matrixUnits, factor, &MatrixUnit::factor);
    return found == target.matrixUnits.end() ? nullptr : &*found;
  };
  if (const MatrixUnit* own = isOfOneType ? find(type) : nullptr) return own;
  return isFloat(type) ? find(ElementType::F32) : nullptr;
}

int64_t keysOfBlock(const Tile& tile, const MatrixUnit* unit) {
  return tile.threadsAcross() * runOf(unit);
}

std::pair<int64_t, int64_t> subgroupGrid(const Tile& tile, int64_t columns, const MatrixUnit& unit,
                                         int64_t subgroupSize) {
  int64_t down = 1, across = 1;
  while (down * across * subgroupSize < tile.threads()) {
    const bool isTaller = tile.rows / down > columns / across && tile.rows / down > unit.rows;
    (isTaller || columns / across == unit.columns ? down : across) *= 2;
  }
  return {down, across};
}

int64_t rowsOfRound(const Tile& tile, int64_t columns, const MatrixUnit& unit,
                    int64_t subgroupSize) {
  return std::max(subgroupGrid(tile, columns, unit, subgroupSize).first * unit.rows,
                  tile.threadsDown());
}

std::vector<Tile> tilesFor(const codegen::Kernel& kernel, const TiledForm& form,
                           const GpuTarget& target) {
  const MatrixUnit* unit = matrixUnitFor(form, target);
  const std::vector<Tile> shapes = form.attention ? attentionTiles(estimate(kernel.domain.back()))
                                                  : std::vector(kTiles.begin(), kTiles.end());
  std::vector<Tile> tiles;
  for (Tile tile : shapes) {
    tile.matrixUnits = unit != nullptr;
    // A deeper step has fewer barriers for its work.
    for (const int64_t vec4s : {4, 2}) {
      tile.depth = vec4s * runOf(unit);
      if (!fits(tile, form, unit, target)) continue;
      tiles.push_back(tile);
      break;
    }
  }
  // The best wastes least on padding, on loads, and on cores that have no work.
  auto cost = [&](const Tile& tile) {
    const double threads = ir::estimateCount(tileCounts(kernel, form.outer, tile)) * tile.threads();
    const double loads = kWorkgroupLoad * (tile.threadRows + tile.threadColumns) +
                         kBufferLoad * (tile.rows + tile.columns) / tile.threads();
    const double products = tile.threadRows * tile.threadColumns;
    return std::hypot(threads, target.busyThreads / 2) *
           (unit ? products / kMatrixSpeed + loads * kVec4 / runOf(unit) : products + loads);
  };
  std::ranges::sort(tiles, {}, [&](const Tile& tile) {
    return std::tuple(cost(tile), -tile.rows, -tile.columns);
  });
  return tiles;
}

Shape tileCounts(const codegen::Kernel& kernel, const TiledSum& contraction, const Tile& tile) {
  Shape counts = sizesOf(kernel, contraction.batchAxes);
  counts.push_back(ceilDiv(product(sizesOf(kernel, contraction.rowAxes)), tile.rows));
  counts.push_back(ceilDiv(kernel.domain.back(), tile.columns));
  return counts;
}

}  // namespace ingot::gpu

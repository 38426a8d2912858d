#include "compiler/codegen/gpu/tile.h"

#include <numeric>

#include "compiler/codegen/gpu/memory_access.h"

namespace ingot::gpu {
namespace {

/// In vec4s.
constexpr int64_t kPeriodOfSwizzle = 64;
constexpr int64_t kMostKeptTerms = 256;

}  // namespace

/// Lines for opaque fragments are a vec4 longer than they need be, so that eight of them start in
/// different banks.
Panel::Panel(const MatrixUnit* unit, int64_t width, int64_t depth, bool liesAlongTerms)
    : run(runOf(unit)),
      alongTerms(liesAlongTerms || (unit && !unit->readsAcross)),
      isSwizzled(unit && unit->isTensorCore()),
      lines(alongTerms ? width : depth),
      vec4s((alongTerms ? depth : width) / run),
      band(isSwizzled ? std::gcd(vec4s, kWidestBand) : vec4s),
      stride(unit && !isSwizzled ? band | 1 : band) {}

int64_t Panel::size() const {
  return isSwizzled ? llvm::alignTo(lines * vec4s, kPeriodOfSwizzle) : lines * stride;
}

Dim Panel::place(const Dim& line, const Dim& vec4) const {
  if (isInterleaved)
    return vec4 * lines + mod(line, kVec4) * (lines / kVec4) + floorDiv(line, kVec4);
  if (isSwizzled) return (floorDiv(vec4, band) * lines + line) * band + mod(vec4, band);
  return line * stride + vec4;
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

ElementType storedType(const TiledSum& c, const MatrixUnit* unit) {
  return unit ? unit->factor : isFloat(c.type) ? ElementType::F32 : ElementType::I32;
}

int64_t runOf(const MatrixUnit* unit) {
  return unit ? std::min<int64_t>(kVec4Bytes / byteSize(unit->factor), unit->depth) : kVec4;
}

int64_t keysOfBlock(const Tile& tile, const MatrixUnit* unit) {
  return unit && unit->isTensorCore() ? tile.depth : tile.threadsAcross() * runOf(unit);
}

bool keepsQueries(const TiledSum& scores) {
  const int64_t terms = scores.sum.length().constant().value_or(0);
  return terms > 0 && terms <= kMostKeptTerms;
}

int64_t depthOfScores(const TiledSum& scores, const MatrixUnit& unit) {
  const int64_t least = 2 * unit.depth;
  return keepsQueries(scores) ? llvm::alignTo(scores.sum.length().value(), least) : least;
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

Shape tileCounts(const codegen::Kernel& kernel, const TiledSum& contraction, const Tile& tile) {
  Shape counts = sizesOf(kernel, contraction.batchAxes);
  counts.push_back(ceilDiv(product(sizesOf(kernel, contraction.rowAxes)), tile.rows));
  counts.push_back(ceilDiv(kernel.domain.back(), tile.columns));
  return counts;
}

}  // namespace ingot::gpu

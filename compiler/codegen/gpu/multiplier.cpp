#include "compiler/codegen/gpu/multiplier.h"

namespace ingot::gpu {
namespace {

/// Each thread keeps its own sums.
class FmaMultiplier final : public Multiplier {
 public:
  FmaMultiplier(const Scratch& scratch, ThreadLayout layout, int64_t depth)
      : code_(scratch.code),
        indexing_(scratch.indexing),
        layout_(std::move(layout)),
        vec4s_(depth / kVec4) {}

  Values start(ArrayRef<Value> sums) override { return Values(sums); }
  Values finish(ArrayRef<Value> accumulators) override { return Values(accumulators); }

  Values step(ArrayRef<Value> accumulators, const Staged& rows, const Staged& columns) override {
    return code_.loop(
        code_.word(0), code_.word(vec4s_), 1, accumulators, [&](Value vec4, ArrayRef<Value> sums) {
          return addFourTerms(Values(sums), rows, columns, indexing_.bind(vec4, vec4s_));
        });
  }

 private:
  static Value load(const Staged& factor, const Dim& line, const Dim& vec4) {
    return factor.memory.load(factor.place(line, vec4));
  }

  Values addFourTerms(Values sums, const Staged& rows, const Staged& columns,
                      const Dim& vec4) const {
    auto element = [&](Value words, int64_t i) {
      return isFloat(sums[0]) ? fromBits(words.part(i)) : words.part(i);
    };
    Values ownRows;
    for (const Dim& row : layout_.rows) ownRows.push_back(load(rows, row, vec4));
    // Four terms of four columns are four vec4s, which lie one way or the other.
    const bool alongTerms = columns.panel.alongTerms;
    for (int64_t line = 0; line < kVec4; ++line)
      for (auto [j, run] : llvm::enumerate(layout_.runs)) {
        const Value words = alongTerms ? load(columns, run * kVec4 + line, vec4)
                                       : load(columns, vec4 * kVec4 + line, run);
        for (int64_t part = 0; part < kVec4; ++part)
          for (auto [i, row] : llvm::enumerate(ownRows)) {
            Value& sum = sums[i * layout_.columns() + j * kVec4 + (alongTerms ? line : part)];
            sum = mulAdd(element(row, alongTerms ? part : line), element(words, part), sum);
          }
      }
    return sums;
  }

  ShaderBuilder& code_;
  Indexing& indexing_;
  const ThreadLayout layout_;
  /// Of terms, in a step.
  const int64_t vec4s_;
};

/// Each subgroup keeps fragments of sums, which are interleaved with those of the others. How a
/// fragment lies among its threads is the device's affair, so the sums reach the threads that go on
/// with them through workgroup memory.
class MatrixMultiplier final : public Multiplier {
 public:
  MatrixMultiplier(const TilePoints& points, const Scratch& scratch, ThreadLayout layout)
      : scratch_(scratch),
        code_(scratch.code),
        layout_(std::move(layout)),
        unit_(*points.unit),
        tile_(points.tile),
        columns_(layout_.columns() * tile_.threadsAcross()) {
    code_.use(unit_);
    const int64_t size = code_.target().subgroupSize;
    std::tie(subgroupsDown_, subgroupsAcross_) = subgroupGrid(tile_, columns_, unit_, size);
    subgroup_ = floorDiv(points.thread, size);
    fragmentsDown_ = tile_.rows / subgroupsDown_ / unit_.rows;
    fragmentsAcross_ = columns_ / subgroupsAcross_ / unit_.columns;
  }

  Values start(ArrayRef<Value>) override {
    return Values(fragmentsDown_ * fragmentsAcross_, code_.zeroFragment());
  }

  Values step(ArrayRef<Value> accumulators, const Staged& rows, const Staged& columns) override {
    Values sums(accumulators);
    for (int64_t term = 0; term < tile_.depth; term += unit_.depth) {
      Values ownColumns;
      for (int64_t j = 0; j < fragmentsAcross_; ++j)
        ownColumns.push_back(load(Type::ColumnFragment, columns, columnOf(j), unit_.columns, term));
      for (int64_t i = 0; i < fragmentsDown_; ++i) {
        const Value row = load(Type::RowFragment, rows, rowOf(i), unit_.rows, term);
        for (auto [j, column] : llvm::enumerate(ownColumns)) {
          Value& sum = sums[i * fragmentsAcross_ + j];
          sum = code_.multiplyFragments(row, column, sum);
        }
      }
    }
    return sums;
  }

  Values finish(ArrayRef<Value> accumulators) override {
    code_.barrier();
    const int64_t stride = columns_ / kVec4 + 1;
    int64_t height = rowsOfRound(tile_, columns_, unit_, code_.target().subgroupSize);
    scratch_.reserve(height * stride);
    while (height < tile_.rows && 2 * height * stride <= scratch_.size()) height *= 2;
    const int64_t rounds = tile_.rows / height;

    Values sums;
    for (int64_t round = 0; round < rounds; ++round) {
      for (int64_t i = round * fragmentsDown_ / rounds; i < (round + 1) * fragmentsDown_ / rounds;
           ++i)
        for (int64_t j = 0; j < fragmentsAcross_; ++j) {
          const Dim place = (rowOf(i) * unit_.rows - round * height) * stride +
                            columnOf(j) * (unit_.columns / kVec4);
          code_.storeFragment(scratch_.number(), scratch_.indexing.wrapped(place), stride,
                              accumulators[i * fragmentsAcross_ + j]);
        }
      code_.barrier();
      for (int64_t i = round * tile_.threadRows / rounds;
           i < (round + 1) * tile_.threadRows / rounds; ++i)
        for (const Dim& run : layout_.runs) {
          const Value words = scratch_.load(
              scratch_.indexing.wrapped((layout_.rows[i] - round * height) * stride + run));
          for (int64_t part = 0; part < kVec4; ++part)
            sums.push_back(isFloat(unit_.factor) ? fromBits(words.part(part)) : words.part(part));
        }
      code_.barrier();
    }
    return sums;
  }

 private:
  /// These two count fragments.
  Dim rowOf(int64_t i) const { return i * subgroupsDown_ + floorDiv(subgroup_, subgroupsAcross_); }
  Dim columnOf(int64_t j) const { return j * subgroupsAcross_ + mod(subgroup_, subgroupsAcross_); }

  /// Fragment `number`, of `width` rows or columns, from one term on.
  Value load(Type type, const Staged& factor, const Dim& number, int64_t width,
             int64_t term) const {
    const Panel& panel = factor.panel;
    const Value place = panel.alongTerms ? factor.place(number * width, term / panel.run)
                                         : factor.place(term, number * (width / panel.run));
    return code_.loadFragment(type, factor.memory.number(), place, panel.stride, !panel.alongTerms);
  }

  const Scratch scratch_;
  ShaderBuilder& code_;
  const ThreadLayout layout_;
  const MatrixUnit& unit_;
  const Tile tile_;
  const int64_t columns_;
  Dim subgroup_;
  int64_t subgroupsDown_, subgroupsAcross_;
  /// Of one subgroup.
  int64_t fragmentsDown_, fragmentsAcross_;
};

}  // namespace

/// What is the same in each step is added first, and a constant last, where it costs nothing.
Value Staged::place(const Dim& line, const Dim& vec4) const {
  Indexing& indexing = memory.indexing;
  if (!panel.isSwizzled) return indexing.wrapped(first + panel.place(line, vec4));
  const Dim inBand = mod(vec4, panel.band), start = panel.place(line, vec4) - inBand;
  const Value exchanged =
      indexing.wrapped(inBand) ^
      indexing.wrapped(mod(floorDiv(line, kWidestBand / panel.band), panel.band));
  return indexing.wrapped(start - start.offset()) + exchanged +
         indexing.wrapped(first - first.offset()) + (start.offset() + first.offset());
}

std::unique_ptr<Multiplier> plainMultiplier(const TilePoints& points, const Scratch& scratch,
                                            const ThreadLayout& layout) {
  if (points.unit) return std::make_unique<MatrixMultiplier>(points, scratch, layout);
  return std::make_unique<FmaMultiplier>(scratch, layout, points.tile.depth);
}

}  // namespace ingot::gpu
